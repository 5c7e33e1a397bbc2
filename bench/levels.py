"""How often the default tests reject a true null at the 5% level: `python bench/levels.py [SEED] [WORD]`.

Responses are drawn with NumPy alone. WORD keeps the designs whose name holds it.
"""

import sys
import warnings

import numpy as np
import pandas as pd

import jaxglmm as jg

REFITS = 4000


def crossing(**counts):
    return pd.MultiIndex.from_product(map(range, counts.values()), names=list(counts)).to_frame(index=False)


def designs(rng):
    """Each one's name, terms, table, and a function that draws the random part of eta. The null term is x."""

    def effect(codes, sd):
        return sd * rng.normal(size=(REFITS, codes.max() + 1))[:, codes]

    def trial(name, table, sd=0.5, terms="x + (1 | g)"):
        return name, terms, table, lambda: effect(table.g, sd)

    yield trial("8 clusters of 16", crossing(g=8, row=16).eval("x = g % 2"), 0.7)
    yield trial("8 clusters of 16, SD 0.2", crossing(g=8, row=16).eval("x = g % 2"), 0.2)
    yield trial("8 clusters of 100", crossing(g=8, row=100).eval("x = g % 2"))
    uneven = pd.DataFrame({"g": np.repeat(np.arange(10), [3, 40, 5, 8, 30, 4, 12, 20, 6, 10])})
    yield trial("10 uneven clusters", uneven.eval("x = g % 2"))
    arms = crossing(g=9, row=12)
    yield trial("3 arms in 9 clusters", arms.assign(x=pd.Categorical(arms.g % 3)))

    blocks = crossing(site=4, x=2, year=6)

    def of_blocks():
        return effect(blocks.site, 0.4) + effect(2 * blocks.site + blocks.x, 0.3) + effect(blocks.year, 0.3)

    yield "4 blocks by 6 years", "x + (1 | site/x) + (1 | year)", blocks, of_blocks

    times = crossing(g=8, time=6).eval("x = time / 2 - 1.25")

    def of_slopes():
        return effect(times.g, 0.6) + effect(times.g, 0.4) * times.x.to_numpy()

    yield "8 slopes", "x + (x | g)", times, of_slopes


def families(rng):
    """Each one's name, response, options, and a function that draws it from the random part of eta."""

    def normal(eta):
        return eta + 0.7 * rng.normal(size=eta.shape)

    def binomial(trials):
        return lambda eta: rng.binomial(trials, 1 / (1 + np.exp(0.3 - eta)))

    def overdispersed(eta):
        return rng.poisson(np.exp(2 + eta) * rng.gamma(4, 1 / 4, eta.shape))

    yield "Gaussian", "y", {"family": "gaussian"}, normal
    yield "REML", "y", {"family": "gaussian", "reml": True}, normal
    yield "binary", "y", {}, binomial(1)
    yield "10 trials", "cbind(y, 10 - y)", {}, binomial(10)
    yield "Poisson", "y", {"family": "poisson"}, lambda eta: rng.poisson(np.exp(2 + eta))
    yield "negative binomial", "y", {"family": "negative_binomial"}, overdispersed
    yield "Gamma", "y", {"family": "gamma", "link": "log"}, lambda eta: rng.gamma(4, np.exp(eta) / 4)


def main(seed=0, word=""):
    warnings.simplefilter("ignore", jg.FitWarning)
    rng = np.random.default_rng(int(seed))
    print("% rejected by the default test (and by z)")
    for name, terms, table, random_part in designs(rng):
        if word not in name:
            continue
        cells = []
        for family, response, options, draw in families(rng):
            y = draw(random_part())
            fits = jg.glmm(f"{response} ~ {terms}", table.assign(y=y[0]), **options).refit(y=y)
            default, by_z = (np.mean(f.contrast("x").p_value < 0.05) for f in (fits, fits.with_test("z")))
            cells.append(f"{family} {100 * default:.1f} ({100 * by_z:.1f})")
        print(f"{name}: {', '.join(cells)}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
