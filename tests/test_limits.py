"""Oversized models are refused by name, before anything is compiled or a large matrix is filled."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from support import counting_traces

import jaxglmm as jg
from jaxglmm.design import build
from jaxglmm.model import limits

N = 40_000


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    sizes = {"a": 60, "b": 70, "c": 80, "item": 300, "clinic": 3000, "site": 20, "kind": 3}
    factors = {
        name: np.char.add(name, rng.integers(size, size=N).astype(str)) for name, size in sizes.items()
    }
    numbers = {"y": rng.integers(2, size=N), "x": rng.normal(size=N), "visit": np.arange(N) // 2}
    return pd.DataFrame(factors | numbers | {"id": [f"p{k}" for k in range(N)]})


@pytest.mark.parametrize(
    ("formula", "rows", "options", "words"),
    [
        ("y ~ x + id", N, {}, r"id makes 39,999 columns.*\(1 \| id\)"),
        ("y ~ x + id", 3000, {}, r"id makes 2,999 columns from 3,000 rows.*\(1 \| id\)"),
        ("y ~ a * b * c", N, {}, "a:b:c makes"),
        ("y ~ a * b", 2000, {}, "a:b makes 4,071 columns from 2,000 rows"),
        ("y ~ a * b + a * c", N, {}, "a:c makes 4,661 of them"),
        ("y ~ clinic + (1 | site)", N, {}, "limit is 1,000. clinic makes 2,999"),
        ("y ~ x + (item | site)", N, {}, r"site has 300 random effects \(\(Intercept\), item"),
        ("y ~ x + (item || site)", N, {}, "site has 300 random effects"),
        ("y ~ x + (1 | id) + (1 | visit) + (1 | clinic)", N, {}, "visit, clinic"),
        ("y ~ x + (kind | site)", 500, {"n_agq": 99}, "970,299 points for the effects of site"),
        ("y ~ x + (1 | site)", 500, {"n_agq": 500}, "199 nodes"),
    ],
)
def test_oversized_formulas(data, formula, rows, options, words):
    fitter, table = jg.glmm if "|" in formula else jg.glm, data.head(rows)
    tracemalloc.start()
    try:
        with counting_traces() as traces, pytest.raises(ValueError, match=words):
            fitter(formula, table, **options)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()
    assert not traces


def test_other_ways_in(data):
    few = data.head(3000)
    with pytest.raises(ValueError, match="id makes 2,999"):
        jg.grid(["y ~ x", "y ~ id"], few)
    with pytest.raises(ValueError, match="site has 60 random effects"):
        jg.scan_link("y ~ x + (a | site)", few, link=jg.links.richards(), grid={"m": [1, 2]}, refit=True)
    with pytest.raises(ValueError, match=r"6,000 columns.*lasso"):
        jg.fit_glm(np.ones((10, 6000)), few.y[:10])
    with pytest.raises(ValueError, match="groups has 200 random effects"):
        jg.fit_glmm(np.ones((3000, 1)), few.y, few.site, np.ones((3000, 200)))


def test_the_machines_memory_is_a_limit(data, monkeypatch):
    assert limits.memory() > 2**28
    monkeypatch.setattr(limits, "memory", lambda: 2**30)
    with pytest.raises(ValueError, match=r"needs about 5 GiB, and this machine has 1.*clinic makes 2,999"):
        jg.glm("y ~ clinic", data)
    with pytest.raises(ValueError, match="20,000 members"):
        jg.fit_glm(np.ones((120, 100)), np.zeros((20_000, 120), bool))


@pytest.mark.parametrize(
    ("formula", "rows"),
    [("y ~ item", 400), ("y ~ factor(visit)", 1200), ("y ~ item + (kind * x | site) + (1 | id)", 4000)],
)
def test_large_models_that_can_be_fitted_pass(data, formula, rows):
    assert build(formula, data.head(rows), check=limits.check_design).X.shape[1] > 200
