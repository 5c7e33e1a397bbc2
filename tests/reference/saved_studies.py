"""Write the first half of some small studies to folders, as those in tests/data/saved/version2/studies were.

With `saved_study.py`, they cover each kind of generator and model that a folder's fingerprint describes.
The folders of a released format version are never rewritten. For a new version, pass a new parent folder.
"""

import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd

import jaxglmm as jg


def table():
    rng = np.random.default_rng(4)
    rows = pd.DataFrame({"x": rng.normal(size=60), "z": rng.normal(size=60), "arm": np.tile(["a", "b"], 30)})
    return rows.assign(y=rng.poisson(np.exp(0.5 + 0.4 * rows.x)), exposure=rng.uniform(-0.2, 0.2, 60))


def counts(**options):
    return jg.simulation_study(
        "y ~ x + arm",
        {"spread": [0.5]},
        {"true": {}, "poisson": {"family": "poisson", "test": "lr"}},
        8,
        design=table(),
        family="negative_binomial",
        offset="exposure",
        coef={"(Intercept)": 1.0, "x": 0.3},
        dispersion="spread",
        seed=3,
        **options,
    )


def pilot(**options):
    fit = jg.glm("y ~ scale(x) + arm", table(), "gaussian")
    return jg.simulation_study(fit, None, None, 8, dispersion=2.0, terms="scale(x)", level=0.9, **options)


def own_link(**options):
    def design(rng):
        return {"x": rng.normal(size=80)}

    link = jg.Link(lambda eta, m: jax.nn.sigmoid(eta) ** m, "power", {"m": (1.0, 0.1, 10.0)}).fix(m=2.0)
    return jg.simulation_study("y ~ x", None, None, 8, design=design, link=link, coef=[1.0, 1.0], **options)


def selectors(**options):
    def generator(rng):
        x, z = rng.normal(size=(2, 60))
        return {"x": x, "z": z, "y": x + rng.normal(size=60)}

    models = {
        "lasso": {"method": "lasso", "formula": "y ~ x + z", "folds": 3},
        "stepwise": {"method": "stepwise", "formula": "y ~ x + z", "criterion": "bic"},
    }
    truth = {"x": 1.0, "z": 0.0}
    return jg.simulation_study(generator, None, models, 8, family="gaussian", truth=truth, **options)


STUDIES = {study.__name__: study for study in (counts, pilot, own_link, selectors)}

if __name__ == "__main__":
    for name, study in STUDIES.items():
        study(output=Path(sys.argv[1], name), shard=(0, 2))
