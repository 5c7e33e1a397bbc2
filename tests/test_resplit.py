"""Resplit studies against R (tests/reference/resplit.R), and the promise that test rows teach nothing."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from support import assert_allclose

import jaxglmm as jg
from jaxglmm.design import build
from jaxglmm.experiments.paired import paired_tests

HERE = Path(__file__).parent
DATA = pd.read_csv(HERE / "data/step_mixed.csv")
R = json.loads((HERE / "reference/resplit.json").read_text())
SCOPE = "x1 + x2 + x3 + x4 + f + g + x1:f + x2:g + f:g"
METHODS = ["lasso", "stepwise", "glm"]

pytestmark = pytest.mark.filterwarnings("ignore::jaxglmm.FitWarning")


@pytest.fixture(scope="module")
def study():
    comparators = {"reader": "x3", "fixed": ("x3", 0.0)}
    return jg.resplit("event", DATA, SCOPE, METHODS, comparators=comparators, splits=R["splits"])


@pytest.mark.parametrize("method", METHODS)
def test_scores_match_r(study, method):
    expected = pd.DataFrame(R["scores"][method])
    assert_allclose(study.table[study.table.method == method][expected.columns], expected, atol=1e-9)


def test_a_comparators_cutoff_is_the_best_on_training_rows_unless_fixed(study):
    wrong = lambda cutoff, rows: np.mean(((DATA.x3 > cutoff) != DATA.event)[rows])  # noqa: E731
    for row in study.table[study.table.covariates == ""].itertuples():
        train = study.splits[row.split - 1] > 0
        assert row.error == pytest.approx(wrong(row.cutoff, ~train))
        if row.method == "fixed":
            assert row.cutoff == 0
        else:
            assert wrong(row.cutoff, train) == min(wrong(cutoff, train) for cutoff in DATA.x3)


def test_coefficients_are_of_all_rows_and_frequencies_of_the_splits(study):
    X = build(f"event ~ {SCOPE}", DATA).X
    residual = DATA.event - 1 / (1 + np.exp(-X @ study.coef["glm"].to_numpy()))
    assert_allclose(residual @ X / np.abs(X).max(0), 0, atol=1e-8)
    assert list(study.coef) == list(study.frequency) == METHODS
    assert_allclose(study.frequency.sum(), study.means.terms[METHODS])


def test_comparisons_pair_the_splits(study):
    first = study.compare("auc").iloc[0]
    gaps = pd.DataFrame(R["scores"]["lasso"]).auc - pd.DataFrame(R["scores"]["stepwise"]).auc
    assert (first["first"], first["second"]) == ("lasso", "stepwise")
    assert first.upper == pytest.approx(gaps.mean() + 2.570582 * gaps.std() * np.sqrt(1 / 6 + 30 / 90))


@pytest.mark.parametrize("case", R["tests"])
def test_paired_tests_match_r(case):
    found = paired_tests(np.array(case["differences"]), 0.0, 40 / 99)
    for name in ("p_corrected", "p_paired_t", "p_wilcoxon"):
        assert getattr(found, name) == pytest.approx(case[name], rel=1e-8)
    assert paired_tests(np.ones(5), np.ones(5), 0.4).p_corrected == 1


def test_plots_and_summary(study):
    assert len(study.plot_box("error", Figure().subplots()).get_xticklabels()) == 5
    assert len(study.plot_frequency(Figure().subplots(), top=4).get_yticklabels()) == 4
    assert study.plot_path(ax=Figure().subplots()).get_ylabel() == "Coefficient"
    assert study.plot_cv(ax=Figure().subplots()).get_ylabel() == "Mean deviance"
    assert "6, of 90 training and 30 test rows" in study.summary()


def test_nothing_is_learned_from_test_rows():
    splits = np.array(R["splits"])
    test, spoiled = splits[0] == 0, DATA.copy()
    spoiled.loc[test, ["x1", "x2", "x3"]] = 5 + 3 * DATA.loc[test, ["x1", "x2", "x3"]]
    spoiled.loc[test, "event"] = 1 - DATA.event[test]
    options = {"comparators": "x3", "splits": splits, "bins": {"x2": 3}}
    a, b = (jg.resplit("event", data, "ns(x1, 3) + x2", "glm", **options) for data in (DATA, spoiled))
    assert_allclose(*(s.probabilities("glm").loc[1, ~test] for s in (a, b)), atol=1e-9)
    assert_allclose(*(s.table.cutoff[s.table.split == 1] for s in (a, b)), atol=1e-9)


def test_drawn_splits_are_seeded_stratified_and_on_shared_rows():
    data = DATA.assign(patient=np.arange(120) // 3, reader=DATA.x3.mask(DATA.index < 10))
    a, b, c = (
        jg.resplit("event", data, SCOPE, "glm", comparators="reader", splits=6, seed=s) for s in (1, 1, 2)
    )
    assert (a.splits == b.splits).all() and (a.splits != c.splits).any()
    assert (a.n_dropped, list(a.index)) == (10, list(range(10, 120)))
    assert np.abs((a.splits == 0) @ DATA.event[10:] - 0.3 * DATA.event[10:].sum()).max() <= 1
    grouped = jg.resplit("event", data, SCOPE, "glm", groups="patient", splits=6)
    assert np.ptp(grouped.splits.reshape(6, 40, 3), axis=2).max() == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"response": "count"}, "count must have two classes"),
        ({"response": "event ~ x1"}, "response must be a column"),
        ({"covariates": ["x1", "x9"]}, "x9"),
        ({"methods": "forest"}, "'forest' must be one of"),
        ({"methods": {"glm": {"alpha": 1}}}, "no option 'alpha'"),
        ({"comparators": "f"}, "comparator f"),
        ({"splits": 0}, "splits"),
        ({"splits": np.ones((2, 7))}, "120 columns"),
        ({"splits": np.ones((2, 120))}, "Split 1 of splits has no test rows"),
        ({"splits": R["splits"], "groups": "g"}, "both its training and its test rows"),
        ({"bins": {"x1": 1}}, "bins"),
        ({"bins": {"f": 3}}, "f must hold numbers"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        jg.resplit(**{"response": "event", "data": DATA, "covariates": ["x1"], "methods": "glm"} | options)


def test_readers_are_pooled_by_majority_and_median():
    grade = pd.CategoricalDtype(["low", "mid", "high"], ordered=True)
    readings = {
        "halo": [[1, 0, 1], [0, 0, 1], [1, None, 1]],
        "size": [[1, 5, 2], [3, 3, 1], [1, None, 2]],
        "shape": [["oval", "round", "oval"], ["round"] * 3, [None, "oval", None]],
        "grade": [["high", "low", "mid"], ["high", "high", "low"], [None, None, "low"]],
    }
    table = pd.concat([pd.DataFrame(rows).add_prefix(name) for name, rows in readings.items()], axis=1)
    table = table.astype({f"grade{k}": grade for k in range(3)}).assign(case=[7, 8, 9])
    pooled = jg.pool_readers(table, {name: [f"{name}{k}" for k in range(3)] for name in readings})
    assert pooled.to_dict("list") == {
        "case": [7, 8, 9],
        "halo": [1, 0, 1],
        "size": [2, 3, 1.5],
        "shape": ["oval", "round", "oval"],
        "grade": ["mid", "high", "low"],
    }


def test_an_even_split_is_not_settled_silently():
    table, ratings = {"a": [1, 0], "b": [0, 0]}, {"halo": ["a", "b"]}
    with pytest.warns(UserWarning, match="split evenly on halo in 1 rows"):
        assert jg.pool_readers(table, ratings).halo.isna().tolist() == [True, False]
    assert [jg.pool_readers(table, ratings, ties=rule).halo[0] for rule in ("higher", "lower")] == [1, 0]


def test_quantile_bins():
    assert (jg.quantile_bins(DATA.x1).cat.codes == pd.qcut(DATA.x1, 4, labels=False)).all()
    bins = jg.quantile_bins([1, 2, 3, 50, None], 2, train=np.arange(5) < 3, missing="unknown")
    assert list(bins) == ["Q1", "Q1", "Q2", "Q2", "unknown"]
