"""Write tests/data/saved: model files of the current format, and what the fits predicted before saving.

The files of a released format version are never rewritten. For a new version, pass a new folder.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import jaxglmm as jg

rng, n = np.random.default_rng(3), 120
data = pd.DataFrame(
    {"x": rng.normal(3, 1, n).round(3), "arm": rng.choice(list("ab"), n), "ward": np.arange(n) % 12}
)
effects = rng.normal(size=(2, 12))[:, data.ward]
data["y"] = np.where(rng.logistic(size=n) < data.x - 3 + 1.5 * effects[0], "sick", "healthy")
data["z"] = (data.x + 3 * effects[0] + data.x * effects[1] + rng.normal(size=n)).round(3)
data["count"] = rng.negative_binomial(2, 2 / (2 + np.exp(data.x / 2)))
data.loc[7, "x"] = np.nan
complete = data.dropna()
X = np.column_stack([np.ones(n - 1), complete.x, complete.arm == "b"])

fits = {
    "glm": jg.glm("y ~ scale(x) + arm", data, link=jg.links.richards(1.4)).robust(cluster=data.ward),
    "probit": jg.glm("y ~ x", data, link=jg.links.probit),
    "counts": jg.glm("count ~ poly(x, 2)", data, "negative_binomial"),
    "glmm": jg.glmm("y ~ x + arm + (1 | ward)", data),
    "slopes": jg.glmm("z ~ x + (x | ward)", data, "gaussian", reml=True),
    "stepwise": jg.stepwise("y ~ x + arm", data),
    "selections": jg.fit_stepwise(X, np.stack([complete.y == "sick", complete["count"] > 3])),
    "lasso": jg.lasso("y ~ x + arm", data, alpha=[1, 0.5], n_lambda=8, folds=5),
}
folder = Path(sys.argv[1])
for name, fit in fits.items():
    fit.save(folder / f"{name}.json", rows=name in ("slopes", "lasso"), overwrite=False)
edges = {
    "aliased": jg.glm("y ~ x + twice", data.assign(twice=2 * data.x)),
    "separated": jg.glm("y ~ x", {"x": [-2, -1, 1, 2], "y": [0, 0, 1, 1]}),
}
for name, fit in edges.items():
    fit.save(folder / f"{name}.json", overwrite=False)
new = data.head(5)[["x", "arm", "ward"]]
predictions = {
    name: fit.predict(X[:5] if name == "selections" else new).tolist() for name, fit in fits.items()
}
expected = {"data": new.to_dict("list"), "X": X[:5].tolist(), "predictions": predictions}
(folder / "expected.json").write_text(json.dumps(expected) + "\n")
