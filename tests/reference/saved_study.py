"""Write half of a simulation study to a folder, as those in tests/data/saved were.

Name some models after the folder to keep only those: `plain` made glm_study.

The folder of a released format version is never rewritten. For a new version, pass a new one.
"""

import sys

import jax
import numpy as np

import jaxglmm as jg


def design(key):
    return {"x": jax.random.normal(key, (120,)), "site": np.arange(120) % 12}


MODELS = {"mixed": {"n_agq": 1}, "plain": {"formula": "y ~ x", "link": jg.links.probit}}


def run(output=None, models=MODELS, **options):
    return jg.simulation_study(
        "y ~ x + (1 | site)",
        {"effect": [0.0, 0.5]},
        models,
        8,
        design=design,
        coef={"x": "effect"},
        re_sd=1.0,
        output=output,
        **options,
    )


if __name__ == "__main__":
    run(sys.argv[1], {name: MODELS[name] for name in sys.argv[2:]} or MODELS, shard=(0, 2))
