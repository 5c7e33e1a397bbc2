"""Write half of a simulation study to a folder, as tests/data/saved/study was.

The folder of a released format version is never rewritten. For a new version, pass a new one.
"""

import sys

import jax
import numpy as np

import jaxglmm as jg


def design(key):
    return {"x": jax.random.normal(key, (120,)), "site": np.arange(120) % 12}


def run(output=None, **options):
    return jg.simulation_study(
        "y ~ x + (1 | site)",
        {"effect": [0.0, 0.5]},
        {"mixed": {"n_agq": 1}, "plain": {"formula": "y ~ x", "link": jg.links.probit}},
        8,
        design=design,
        coef={"x": "effect"},
        re_sd=1.0,
        output=output,
        **options,
    )


if __name__ == "__main__":
    run(sys.argv[1], shard=(0, 2))
