"""One rule for inputs on every route: labels, level order, overwritten arrays, folds and kept columns.

The expected values are least squares by NumPy, or the same call on plain arrays that are in order.
"""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from support import assert_allclose

import jaxglmm as jg
from jaxglmm.design import build
from jaxglmm.design.labels import RowLabels, match_columns, match_names
from jaxglmm.design.table import as_pandas
from jaxglmm.inference.sandwich import cluster_codes
from jaxglmm.model import ownership
from jaxglmm.sklearn import GLMRegressor

N = 60
rng = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "one": 1.0,
        "x": rng.normal(size=N),
        "z": rng.normal(size=N),
        "w": rng.uniform(0.5, 2, N),
        "o": rng.normal(size=N),
        "g": np.arange(N) % 6,
    }
)
DATA["y"] = 1 + 2 * DATA.x + DATA.g + rng.normal(size=N)
DATA["sick"] = (rng.logistic(size=N) < 2 * DATA.x).astype(int)
SORTED = DATA.sort_values("x")
SHUFFLED = DATA.sample(frac=1, random_state=1)
COLUMNS = ["one", "x", "z"]


def least_squares(table, y="y"):
    """With weights w and offset o."""
    root = np.sqrt(table.w.to_numpy())
    return np.linalg.lstsq(table[COLUMNS].to_numpy() * root[:, None], (table[y] - table.o) * root)[0]


def unmatched(name):
    return pytest.raises(ValueError, match=f"Cannot match {name} to the rows by label.*to_numpy")


# Labels.


@pytest.mark.parametrize(
    ("rows", "given", "places"),
    [
        ([2, 0, 1], [0, 1, 2], [2, 0, 1]),
        ([0, 1, 2], [2, 0, 1], [1, 2, 0]),
        ([7, 7, 8], [7, 7, 8], [0, 1, 2]),
        ([1, 4], [0, 1, 2, 3, 4], [1, 4]),
        (["b", "b", "a"], ["a", "b"], [1, 1, 0]),
        ([(1, "a"), (0, "b")], [(0, "b"), (1, "a")], [1, 0]),
        ([0, 2, 5], [0, 1, 2], None),  # a filtered table, and values numbered afresh
        ([0, 1, 2], [0, 2, 5], None),
        ([1, 0], [0, 1, 2, 3], None),  # the table may have been filtered and numbered afresh
        ([0, 1, 0, 1], [0, 1, 2, 3], None),  # two tables put end to end
        ([7, 7, 8], [8, 7, 7], None),
        (["0", "1"], [0, 1], None),
        ([(1, "a"), (0, "b")], [0, 1], None),
        ([0, 1], [(1, "a"), (0, "b")], None),
    ],
)
def test_values_are_matched_by_label_or_refused(rows, given, places):
    labels = RowLabels(pd.Index(rows), len(rows))
    values = pd.Series(range(len(given)), pd.Index(given))
    if places is None:
        with unmatched("w"):
            labels.match(values, "w")
    else:
        assert labels.match(values, "w").tolist() == places


def test_parameters_and_columns_are_matched_by_name_or_refused():
    assert match_names(pd.Series({"b": 2, "a": 1}), ["a", "b"], "coef").tolist() == [1, 2]
    assert match_names(pd.Series([2, 1]), ["a", "b"], "coef").tolist() == [2, 1]
    covariance = pd.DataFrame([[4, 1], [1, 9]], ["b", "a"], ["b", "a"])
    assert match_names(covariance, ["a", "b"], "re_cov").to_numpy().tolist() == [[9, 1], [1, 4]]
    with pytest.raises(ValueError, match="coef names 'c'"):
        match_names(pd.Series({"b": 2, "a": 1, "c": 0}), ["a", "b"], "coef")
    with pytest.raises(ValueError, match="several columns named 'x'"):
        match_columns(DATA[["x", "x", "z"]], ["z", "x"])


def test_every_route_to_a_fit_aligns_series():
    beside = {"family": "gaussian", "weights": SHUFFLED.w, "offset": DATA.o}
    series = {"y": SORTED.y, "x": DATA.x, "z": SHUFFLED.z, "w": SHUFFLED.w, "o": DATA.o, "part": 0 * DATA.g}
    fits = [
        jg.glm("y ~ x + z", SORTED, **beside),
        jg.glm("y ~ x + z", series, **beside),
        jg.stepwise("y ~ x + z", SORTED, keep=["x", "z"], **beside),
        jg.fit_glm(SORTED[COLUMNS], DATA.y, **beside),
        jg.fit_glm(SORTED[COLUMNS], SORTED.x, "gaussian").refit(DATA.y, weights=SHUFFLED.w, offset=DATA.o),
        jg.fit_glm(SORTED[COLUMNS].to_numpy(), SORTED.x, "gaussian").refit(
            DATA.y, weights=SHUFFLED.w, offset=DATA.o
        ),
        jg.fit_stepwise(SORTED[COLUMNS], DATA.y, keep=["x", "z"], **beside),
        jg.fit_many("y ~ x + z", series, family="gaussian", weights="w", offset="o", by="part"),
    ]
    for fit in fits:
        assert_allclose(np.ravel(fit.coef), least_squares(DATA), rtol=1e-8)


def test_series_that_disagree_beside_unlabelled_rows_are_refused():
    with unmatched("weights"):
        jg.fit_glm(DATA[COLUMNS].to_numpy(), SORTED.y, "gaussian", weights=DATA.w)
    with unmatched("offset"):
        build("y ~ x", pl.from_pandas(DATA), weights=DATA.w, offset=SORTED.o)
    mixed = {"x": DATA.x.to_numpy(), "y": DATA.y, "z": SORTED.z}
    for route in (lambda table: build("y ~ x + z", table), as_pandas):
        with unmatched("column 'z'"):
            route(mixed)
    with unmatched("groups"):
        jg.draw_folds(N, 3, strata=DATA.sick, groups=SORTED.g)
    with pytest.raises(ValueError, match="y has the row labels of X in another order"):
        GLMRegressor().fit(SORTED[["x"]], DATA.y)


@pytest.mark.parametrize("saved", [False, True])
def test_a_fit_that_dropped_rows_takes_values_over_the_whole_table(saved, tmp_path):
    table = SORTED.assign(z=SORTED.z.mask(SORTED.index % 7 == 0))
    kept = table.dropna()
    fit = jg.glm("sick ~ x + z", table, "gaussian", weights="w", offset="o")
    if saved:
        fit.save(tmp_path / "fit.json", rows=True)
        fit = jg.load(tmp_path / "fit.json")
    for y in (DATA.y, kept.y[::-1], table.y.to_numpy(), kept.y.to_numpy()):
        assert_allclose(fit.refit(y).coef, least_squares(kept), rtol=1e-8)
    both = [least_squares(kept), least_squares(kept, "sick")]
    for batch in (DATA[["y", "sick"]], SHUFFLED[["y", "sick"]].T, [DATA.y, SHUFFLED.sick]):
        assert_allclose(fit.refit(batch).coef, both, rtol=1e-8)
    assert_array_equal(cluster_codes(fit._estimates, DATA.g), pd.factorize(kept.g)[0])
    with unmatched("cluster"):
        fit.robust(cluster=kept.g.reset_index(drop=True))


def test_a_saved_fit_remembers_whether_its_rows_had_labels(tmp_path):
    beside = {"family": "gaussian", "weights": SORTED.w.to_numpy(), "offset": SORTED.o.to_numpy()}
    unlabelled = jg.glm("sick ~ x + z", pl.from_pandas(SORTED), **beside)
    labelled = jg.fit_glm(SORTED[COLUMNS], SORTED.sick, **beside)
    for fit, y in [(unlabelled, SORTED.y), (labelled, DATA.y)]:
        fit.save(tmp_path / "fit.json", rows=True)
        assert_allclose(jg.load(tmp_path / "fit.json").refit(y).coef, least_squares(DATA), rtol=1e-8)


def test_a_mixed_model_matches_groups_and_z_in_training_and_prediction():
    arrays = SORTED[COLUMNS].to_numpy(), SORTED.g.to_numpy(), SORTED[["one", "z"]].to_numpy()
    X, groups, Z = arrays
    with warnings.catch_warnings(action="ignore", category=jg.FitWarning):
        plain = jg.fit_glmm(X, SORTED.y.to_numpy(), groups, Z, "gaussian")
        fit = jg.fit_glmm(SORTED[COLUMNS], DATA.y, SHUFFLED.g, DATA[["one", "z"]], "gaussian")
    assert_allclose(fit.loglik, plain.loglik, rtol=1e-10)
    found = fit.predict(SORTED, groups=DATA.g, Z=SHUFFLED[["z", "one"]], offset=DATA.o)
    assert_allclose(found, plain.predict(X, groups=groups, Z=Z) + SORTED.o, rtol=1e-8)


def test_predictions_match_columns_by_name():
    beside = {"family": "gaussian", "weights": DATA.w, "offset": DATA.o}
    expected = SORTED[COLUMNS].to_numpy() @ least_squares(DATA) + SORTED.o
    for fit, options, tolerance in [
        (jg.fit_glm(DATA[COLUMNS], DATA.y, **beside), {}, 1e-8),
        (jg.fit_stepwise(DATA[COLUMNS], DATA.y, keep=["x", "z"], **beside), {}, 1e-8),
        (jg.fit_lasso(DATA[["x", "z"]], DATA.y, lambdas=1e-9, tolerance=1e-9, **beside), {"at": 1e-9}, 1e-6),
    ]:
        assert_allclose(fit.predict(SORTED.iloc[:, ::-1], offset=DATA.o, **options), expected, atol=tolerance)
        from_polars = fit.predict(pl.from_pandas(SORTED), offset=SORTED.o, **options)
        assert_allclose(from_polars, expected, atol=tolerance)
        with pytest.raises(ValueError, match="no column 'z'"):
            fit.predict(DATA[["one", "x", "w"]], offset=0, **options)


def test_folds_groups_splits_and_scores_are_aligned():
    for fit in (
        jg.lasso("y ~ x + z", SORTED, "gaussian", folds=DATA.g),
        jg.fit_lasso(SORTED[["x", "z"]], DATA.y, "gaussian", folds=DATA.g + 1),
    ):
        assert_array_equal(fit.folds, SORTED.g + 1)
    for fit in (
        jg.lasso("y ~ x + z", SORTED, "gaussian", folds=6, groups=DATA.g),
        jg.fit_lasso(SORTED[["x", "z"]], DATA.y, "gaussian", folds=6, groups=DATA.g),
    ):
        assert len(set(zip(fit.folds, SORTED.g, strict=True))) == 6
    train = pd.DataFrame({"first": DATA.g > 1, "second": DATA.g < 4})
    study = jg.resplit("sick", SORTED, ["x"], "glm", splits=train)
    assert_array_equal(study.splits > 0, [SORTED.g > 1, SORTED.g < 4])
    assert_array_equal(
        jg.quantile_bins(SORTED.x, train=DATA.g > 2), jg.quantile_bins(DATA.x, train=DATA.g > 2)[SORTED.index]
    )
    pairs = DATA.x[DATA.sick == 1].to_numpy()[:, None] > DATA.x[DATA.sick == 0].to_numpy()
    assert jg.metrics.auc(DATA.sick, SORTED.x) == pytest.approx(pairs.mean())
    with unmatched("score"):
        jg.metrics.auc(DATA.sick[10:], pd.Series(DATA.x[10:].to_numpy()))


# Level order.

LABELS = ["mid", "top", "low", "mid", "low", "top"]
DECLARED = ["top", "unused", "mid", "low"]


def tables_with(route, tmp_path):
    """A column `a`, by each road that leads from its first container."""
    path = tmp_path / "table.parquet"
    y = np.arange(6.0)
    if route == "pandas":
        table = pd.DataFrame({"y": y, "a": pd.Categorical(LABELS, DECLARED)})
        table.to_parquet(path, row_group_size=2)
        backed = pd.read_parquet(path, dtype_backend="pyarrow")
        others = [backed, {"y": y, "a": pa.array(table.a)}, {"y": y, "a": pa.table(backed)["a"]}]
    else:
        kind = pl.Enum(DECLARED) if route == "enum" else pl.Categorical
        table = pl.DataFrame({"y": y, "a": pl.Series(LABELS, dtype=kind)})
        table.write_parquet(path, row_group_size=2)
        others = [pl.read_parquet(path), table.to_dict()]
    return [table, jg.read_table(path), *others]


@pytest.mark.parametrize(
    ("route", "levels"),
    [("pandas", ("top", "mid", "low")), ("enum", ("top", "mid", "low")), ("polars", ("low", "mid", "top"))],
)
def test_levels_keep_one_order_on_every_road(route, levels, tmp_path):
    for table in tables_with(route, tmp_path):
        for given in (table, as_pandas(table)):
            spec = build("y ~ a + (1 | a)", given).spec
            assert spec.codings["a"] == spec.group_levels["a"] == levels
            assert build("a ~ y", given, rows=[0, 2]).spec.response_labels == tuple(
                level for level in levels if level != "top"
            )


# Arrays that change later.


def arrays_of_a_batch():
    X = DATA[COLUMNS].to_numpy(copy=True)
    y = np.stack([DATA.y, DATA.sick])
    return {"X": X, "y": y, "weights": DATA.w.to_numpy(copy=True), "offset": DATA.o.to_numpy(copy=True)}


def squared_errors(y):
    residuals = DATA[y] - DATA.o - DATA[COLUMNS] @ least_squares(DATA, y)
    return DATA.w @ residuals**2


def test_a_fit_outlives_the_arrays_that_it_was_given():
    arrays = arrays_of_a_batch()
    fits = jg.fit_glm(family="gaussian", **arrays)
    refits = fits.refit(arrays["y"], weights=arrays["weights"])
    chosen = jg.fit_stepwise(family="gaussian", keep=["x1", "x2"], **arrays)
    for array in arrays.values():
        array[...] = 1
    for fit in (fits, refits):
        assert_allclose(fit.deviance, [squared_errors("y"), squared_errors("sick")], rtol=1e-8)
    assert_allclose(chosen.predict()[0], DATA[COLUMNS] @ least_squares(DATA) + DATA.o, rtol=1e-8)


@pytest.mark.parametrize("name", ["X", "y", "weights", "offset"])
def test_an_array_too_large_to_copy_is_checked_before_it_is_read(name, monkeypatch):
    monkeypatch.setattr(ownership, "MOST_COPIED", 0)
    arrays = arrays_of_a_batch()
    fits = jg.fit_glm(family="gaussian", **arrays)
    assert np.shares_memory(getattr(fits._estimates.training.inputs, name), arrays[name])
    assert_allclose(fits[1].deviance, squared_errors("sick"), rtol=1e-8)
    refits = fits.refit()
    arrays[name][...] = np.roll(arrays[name], 1, -1)
    for fit in (fits, fits[1], refits):
        with pytest.raises(ValueError, match=f"{name} was overwritten after the fit"):
            fit.residuals()
    assert_allclose(fits.coef[0], least_squares(DATA), rtol=1e-8)


@pytest.mark.parametrize("dtype", [bool, np.int8, np.float32, float])
def test_a_checksum_sees_small_changes_to_any_layout(dtype, monkeypatch):
    monkeypatch.setattr(ownership, "BLOCK", 8)  # several pieces a member
    array = (np.arange(120) % 7 < 3).astype(dtype).reshape(3, 20, 2).T
    loan = ownership.Borrowed.of("X", array)
    loan.narrowed(np.array([1]), array[[1]].copy()).require_unchanged()
    before = array.copy()
    one_entry = before.copy()
    one_entry[-1, -1, -1] = not one_entry[-1, -1, -1]
    negated = ~before if dtype is bool else -before
    for changed in (one_entry, negated, before[::-1], before[:, ::-1], np.roll(before, 2, 1)):
        array[...] = changed
        with pytest.raises(ValueError, match="X was overwritten"):
            loan.require_unchanged()


def test_large_binary_responses_are_kept_as_booleans(monkeypatch):
    monkeypatch.setattr(ownership, "MOST_COPIED", 2 * N)
    arrays = arrays_of_a_batch()
    arrays["y"][0] = DATA.sick
    fits = jg.fit_glm(family="gaussian", **arrays)
    arrays["y"][...] = 0
    assert_allclose(fits.deviance, [squared_errors("sick")] * 2, rtol=1e-8)


# Folds.


def lasso_with(folds, **options):
    return jg.fit_lasso(DATA[["x", "z"]].to_numpy(), DATA.y.to_numpy(), "gaussian", folds=folds, **options)


@pytest.mark.parametrize(
    "folds",
    [
        np.arange(N) % 5,
        np.arange(N) % 2,
        np.arange(N) // 25,
        np.repeat([0, 1, 2], [35, 15, 10]),
        np.zeros(N, int),
        rng.integers(5, size=(3, N)),
        [rng.permutation(N) % 5 for _ in range(3)],
        jg.draw_folds(N, 5) - 1,
    ],
)
def test_folds_counted_from_zero_are_refused(folds):
    with pytest.raises(ValueError, match="folds has the label 0"):
        lasso_with(folds)


def test_rows_that_are_meant_to_be_left_out_still_are():
    splits = jg.draw_splits(N, 2, test=0.2, folds=4)  # as many test rows as each fold has
    with warnings.catch_warnings(action="error"):
        assert lasso_with(splits).nobs.tolist() == [48, 48]
        assert lasso_with(splits[1]).nobs == 48
        assert lasso_with(lasso_with(splits[1]).folds).nobs == 48
        assert lasso_with(np.array(splits), weights=splits > 0).nobs.tolist() == [48, 48]
    with pytest.warns(UserWarning, match="leaves out the rows labelled 0, up to 18"):
        assert lasso_with(np.array(jg.draw_splits(N, 2, folds=6))).nobs.tolist() == [42, 42]


# What results keep and show.


def test_a_fit_with_gaps_in_an_unused_branch_is_saved_whole(tmp_path):
    known = DATA.g > 2
    table = DATA.assign(
        count=DATA.g.astype("Int64").where(known),
        flag=(DATA.z > 0).astype("boolean").where(known),
        text=pd.Series(np.where(DATA.o > 0, "up", "down")).where(known),
        kind=pd.Series(pd.Categorical(np.where(DATA.w > 1, "big", "small"))).where(known),
        size=DATA.x.where(known),
    )
    formula = "y ~ ifelse(g > 2, count + size, 0) + I(flag & g > 2) + I(text %in% 'up') + I(kind %in% 'big')"
    tests = [DATA.z > 0, DATA.o > 0, DATA.w > 1]
    X = np.column_stack([DATA.one, *(known * column for column in [DATA.g + DATA.x, *tests])])
    jg.glm(formula, table, "gaussian").save(tmp_path / "fit.json", rows=True)
    loaded = jg.load(tmp_path / "fit.json")
    expected = X @ np.linalg.lstsq(X, DATA.y)[0]
    assert_allclose(loaded.fitted, expected, rtol=1e-8)
    assert_allclose(loaded.predict(table), expected, rtol=1e-8)


def test_results_keep_no_other_column_and_ignore_a_repeated_one():
    table = DATA.assign(name="Jane Secret", again="Jane Secret").rename(columns={"again": "name"})
    results = [
        jg.resplit("sick", table, ["x", "z"], "glm", splits=2, bins={"z": 2}, comparators="w"),
        jg.scan_link("sick ~ x", table, grid={"m": [1, 2]}),
        jg.screen("sick ~ x + z", table),
        jg.lasso("y ~ x + z", table, "gaussian", folds="g"),
        jg.stepwise("y ~ x + z", table, "gaussian"),
    ]
    for result in results:
        assert b"Jane Secret" not in pickle.dumps(result)


def test_selected_models_show_their_rows_and_their_success(tmp_path):
    table = DATA.assign(sick=np.where(DATA.sick, "yes", "no"), z=DATA.z.mask(DATA.index < 3))
    jg.lasso("sick ~ x + z", table, folds="g").save(tmp_path / "lasso.json")
    for fit in (jg.load(tmp_path / "lasso.json"), jg.stepwise("sick ~ x + z", table)):
        assert "57 (3 dropped for missing values)" in str(fit.summary())
        assert "sick = yes (against no)" in str(fit.summary())


def test_a_resplit_leaves_the_warning_filters_alone(monkeypatch):
    seen = []
    auc = jg.metrics.auc

    def watched(*args):
        seen.append(list(warnings.filters))
        return auc(*args)

    monkeypatch.setattr(jg.metrics, "auc", watched)
    splits = [DATA.g > 1, (DATA.sick == 1) | (DATA.g > 0)]  # the second tests one class
    with pytest.warns(UserWarning) as caught:
        jg.resplit("sick", DATA, ["x"], "glm", splits=splits)
        assert seen == [warnings.filters]
    assert [str(warning.message)[:21] for warning in caught] == ["1 splits lack an AUC "]
