"""Write a model file for each variant that saved_models.py lacks, and what the fits gave before saving.

The files of a released format version are never rewritten. For a new version, pass a new folder.
"""

import json
import sys
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd

import jaxglmm as jg

rng = np.random.default_rng(5)
n = 60
data = pd.DataFrame({"x": rng.normal(size=n).round(2), "w": rng.normal(size=n).round(2)})
data["ward"] = np.arange(n) % 6
data["tries"] = rng.integers(20, 30, n)
data["wins"] = rng.binomial(data.tries, 1 / (1 + np.exp(-data.x)))
data["y"] = (rng.logistic(size=n) < data.x).astype(int)
data["z"] = (data.x + rng.normal(size=6)[data.ward] + rng.normal(size=n)).round(2)
X = np.column_stack([np.ones(n), data.x, data.w])
ys = np.stack([data.y, data.wins > 12])
zs = np.stack([data.z, data.z + data.ward])
counts = "cbind(wins, tries - wins) ~ x + w"

own_link = jg.Link(lambda eta, m: jnp.exp(-m * jnp.logaddexp(0, -eta)), "power", {"m": (1.0, 0.1, 10)})
fits = {
    "custom": jg.glm(counts, data, link=own_link),
    "learnt": jg.glm(counts, data, link=jg.learn_link(counts, data).link),
    "robust": jg.glm("z ~ x + w", data, "gaussian").robust("HC1"),
    "batch": jg.fit_glm(X, ys, link=jg.links.richards(np.array([1.0, 1.5]))),
    "mixed": jg.glmm("z ~ x + (1 | ward)", data, "gaussian"),
    "mixed_batch": jg.fit_glmm(X, zs, data.ward.to_numpy(), family="gaussian"),
    "stepwise": jg.stepwise("y ~ x + w", data),
    "selections": jg.fit_stepwise(X, ys),
    "lasso_batch": jg.fit_lasso(X[:, 1:], ys, n_lambda=4, folds=3),
}
new = {"selections": X[:4], "batch": X[:4], "lasso_batch": X[:4, 1:]}
folder = Path(sys.argv[1])
expected = {}
for name, fit in fits.items():
    fit.save(folder / f"{name}.json", overwrite=False)
    fit.save(folder / f"{name}_rows.json", rows=True, overwrite=False)
    if name == "mixed_batch":
        predicted = fit.predict(X[:4], groups=data.ward[:4].to_numpy())
    else:
        predicted = fit.predict(new.get(name, data.head(4)))
    table = fit.to_frame().select_dtypes(float)
    expected[name] = {"predictions": np.asarray(predicted).tolist(), "table": table.to_dict("list")}
expected["data"] = data.head(4).to_dict("list")
(folder / "expected.json").write_text(json.dumps(expected) + "\n")
