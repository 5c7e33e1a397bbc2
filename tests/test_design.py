"""Tables, responses, groups, prediction, storage and refusals."""

import copy
import itertools
import random
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from support import assert_allclose, read_spec, stored_spec

from jaxglmm.design import build

COLUMNS = {
    "y": [0, 1, 1, 0, 1, 0, 1, 1],
    "x": [0.5, -1.0, 2.0, 0.0, 1.5, 3.0, -2.0, 1.0],
    "t": [1, 2, 3, 4, 5, 6, 7, 8],
    "a": ["p", "q", "r", "p", "q", "r", "p", "q"],
    "g": [10, 10, 2, 2, 7, 7, 10, 2],
    "flag": [True, False, True, True, False, False, True, False],
}
DATA = pd.DataFrame(COLUMNS, index=range(101, 109))


def refused(*words):
    return pytest.raises(ValueError, match="".join(f"(?=.*{re.escape(word)})" for word in words))


@pytest.mark.parametrize(
    "table",
    [
        dict,
        pd.DataFrame,
        pl.DataFrame,
        lambda columns: pd.DataFrame(columns).convert_dtypes(),
        lambda columns: pd.DataFrame(columns).convert_dtypes(dtype_backend="pyarrow"),
        lambda columns: pd.DataFrame(columns, dtype=object),
        lambda columns: pl.DataFrame(columns).cast({"a": pl.Categorical}),
    ],
)
def test_one_mask_for_every_kind_of_table(table):
    columns = copy.deepcopy(COLUMNS) | {"unused": [None] * 8, "score": [None, *range(7)]}
    columns["a"][1] = columns["g"][2] = columns["flag"][3] = None
    frame = build(
        "y ~ x + a + flag + (1 | g)", table(columns), weights=[1, 1, 1, 1, 2, 3, 4, 5], extra=["score"]
    )
    assert (frame.rows.tolist(), frame.index.tolist(), frame.n_dropped) == ([4, 5, 6, 7], [4, 5, 6, 7], 4)
    assert frame.spec.columns == ("(Intercept)", "x", "aq", "ar", "flagTRUE")
    assert frame.X.tolist() == [[1, 1.5, 1, 0, 0], [1, 3, 0, 1, 0], [1, -2, 0, 0, 1], [1, 1, 1, 0, 0]]
    assert (frame.random[0].levels, frame.random[0].codes.tolist()) == (("2", "7", "10"), [1, 1, 2, 0])
    assert (frame.weights.tolist(), frame.extra["score"].tolist()) == ([2, 3, 4, 5], [3, 4, 5, 6])
    assert_array_equal(build(frame.spec.formula, frame.data).X, frame.X)


def test_dropped_rows_teach_nothing():
    gappy = DATA.assign(y=[None, *COLUMNS["y"][1:]], t=[0, *COLUMNS["t"][1:]])
    formula = "y ~ scale(x) + ns(log(t), 2)"
    assert_array_equal(build(formula, gappy).X, build(formula, DATA[1:]).X)


def test_a_frame_does_not_share_the_callers_memory():
    columns = {"y": np.arange(4.0), "x": np.arange(4.0)}
    frame = build("y ~ x", columns, weights=columns["x"])
    columns["y"][:] = columns["x"][:] = 9
    assert frame.y.tolist() == frame.weights.tolist() == frame.data["x"].tolist() == [0, 1, 2, 3]


def test_many_rows_and_many_terms():
    rng = np.random.default_rng(0)
    x, a = rng.normal(size=20_000), rng.integers(3, size=20_000)
    frame = build("y ~ 0 + x:factor(a)", {"y": a, "x": x, "a": a})
    assert_array_equal(frame.X, np.eye(3)[a] * x[:, None])
    wide = {f"x{k}": rng.normal(size=3) for k in range(3000)}
    frame = build("y ~ 0 + " + " + ".join(wide), wide | {"y": [0, 1, 0]})
    assert_array_equal(frame.X.T, list(wide.values()))


@pytest.mark.parametrize(
    ("values", "y", "labels"),
    [
        (["yes", "no", "no"], [1, 0, 0], ("no", "yes")),
        (["benign", "Malignant", "benign"], [0, 1, 0], ("benign", "Malignant")),
        (pd.Categorical(["yes", "no", "no"], ["yes", "unused", "no"]), [0, 1, 1], ("yes", "no")),
        (pd.Categorical(["b", "b", "b"], ["a", "b"]), [1, 1, 1], ("a", "b")),
        (pl.Series(["hi", "lo", "hi"], dtype=pl.Enum(["lo", "hi"])), [1, 0, 1], ("lo", "hi")),
        ([True, False, True], [1, 0, 1], ("FALSE", "TRUE")),
        ([2, 4, 2], [2, 4, 2], None),
    ],
)
def test_the_later_level_is_success(values, y, labels):
    frame = build("y ~ 1", {"y": values})
    assert (frame.y.tolist(), frame.spec.response_labels) == (y, labels)
    assert frame.spec.apply({"y": values[:1]}, response=True).y.tolist() == y[:1]


def test_counts_weights_and_offsets():
    frame = build("cbind(y, t - y) ~ x + offset(log(t))", DATA, weights="g", offset="x")
    assert (frame.y.tolist(), frame.trials.tolist()) == (COLUMNS["y"], COLUMNS["t"])
    assert frame.weights.tolist() == COLUMNS["g"]
    new = frame.spec.apply({"x": [2.0], "t": [10]})
    assert_allclose(new.offset, [2 + np.log(10)])
    assert new.y is new.trials is new.weights is None


def test_an_offset_array_is_needed_again():
    spec = build("y ~ x", DATA, offset=np.ones(8)).spec
    with refused("offset"):
        spec.apply(DATA)
    assert spec.apply({"x": [1]}, offset=[3]).offset.tolist() == [3]


def test_dot_leaves_out_columns_with_another_role():
    spec = build("y ~ . + (1 | g)", DATA, weights="t", extra=["flag"]).spec
    assert [term.label for term in spec.terms] == ["x", "a"]


@pytest.mark.parametrize(
    ("bars", "effects", "blocks"),
    [
        ("(x | g)", "(Intercept) x", (2,)),
        ("(x || g)", "(Intercept) x", (1, 1)),
        ("(1 | g) + (0 + x | g)", "(Intercept) x", (1, 1)),
        ("(a || g)", "(Intercept) aq ar", (1, 1, 1)),
        ("(x | g:a) + (t - 1 | a:g)", "(Intercept) x t", (2, 1)),
    ],
)
def test_bars_on_one_factor_merge(bars, effects, blocks):
    (grouping,) = build(f"y ~ {bars}", DATA).random
    assert (grouping.effects, grouping.blocks) == (tuple(effects.split()), blocks)
    known = DATA.assign(**{"(Intercept)": 1, "aq": DATA.a == "q", "ar": DATA.a == "r"})
    assert_array_equal(grouping.Z, known[effects.split()].astype(float))


def test_groups_never_merge_by_accident():
    data = {"y": [0, 1], "a": ["1:2", "1"], "b": ["3", "2:3"], "id": [2**60, 2**60 + 1]}
    frame = build("y ~ (1 | a:b) + (1 | id)", data)
    assert [grouping.codes.tolist() for grouping in frame.random] == [[1, 0], [0, 1]]
    assert [grouping.codes.tolist() for grouping in frame.spec.apply(data).random] == [[1, 0], [0, 1]]


def test_new_levels_and_groups():
    spec = build("y ~ a + (x | g)", DATA).spec
    new = {"a": ["r", None, "p"], "x": [1, 2, 3], "g": [7.0, 2.0, 99.0]}
    with refused("g has", "'99'"):
        spec.apply(new)
    frame = spec.apply(new, groups="allow")
    assert (frame.random[0].codes.tolist(), frame.rows.tolist(), frame.n_dropped) == ([1, -1], [0, 2], 1)
    assert spec.apply({"a": ["q"]}, groups="ignore").random == ()
    with refused("a has", "'south'"):
        spec.apply({"a": ["south"]}, groups="ignore")
    with refused("x", "'high'"):
        spec.apply({"a": ["p"], "x": ["high"], "g": [2]})


def test_summaries_keep_their_training_value():
    spec = build("y ~ I((t - mean(t)) / sd(t))", DATA).spec
    assert_allclose(spec.apply({"t": [10]}).X, [[1, 5.5 / np.sqrt(6)]])


def test_predictors():
    spec = build("y ~ log(t) + C(g) + a:x + flag", DATA).spec
    levels = {"t": None, "g": (2, 7, 10), "a": ("p", "q", "r"), "x": None, "flag": (False, True)}
    assert dict(spec.predictors) == levels


def test_with_terms():
    spec = build("cbind(y,t) ~ a*x - 1 + offset(log(t)) + (1|g)", DATA).spec
    assert spec.with_terms(["x"]) == "cbind(y, t) ~ 0 + x + offset(log(t)) + (1 | g)"
    assert spec.terms[2].variables == {"a", "x"}
    assert build("y ~ .", DATA).spec.with_terms([]) == "y ~ 1"
    full = build("y ~ (x > 0) * a + I(t / 3)", DATA)
    assert_array_equal(build(full.spec.with_terms(term.label for term in full.spec.terms), DATA).X, full.X)
    with refused("'z'"):
        spec.with_terms(["z"])


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ~ flga", ["'flga'", "Did you mean 'flag'"]),
        ("y ~ . - flga", ["'flga'"]),
        ("y ~ log(abs(x))", ["log(abs(x))", "-inf", "row 104"]),
        ("y ~ scale(sqrt(x))", ["sqrt(x)", "row 102"]),
        ("y ~ I(log(x) > 0)", ["log(x)", "row 102"]),
        ("y ~ offset(log(y))", ["offset(log(y))", "row 101"]),
        ("cbind(t, y - 1) ~ 1", ["y - 1", "row 101"]),
        ("cbind(t/2, y) ~ 1", ["t/2", "0.5", "row 101"]),
        ("a ~ x", ["response a", "'r'"]),
        ("y ~ y + x", ["response y"]),
        ("y ~ x^2", ["I(x^2)"]),
        ("y ~ 2 * x", ["I()"]),
        ("y ~ log(a)", ["log(a)", "'p'"]),
        ("y ~ poly(g, 3)", ["poly(g, 3)", "distinct"]),
        ("y ~ relevel(a, 'z')", ["'z'"]),
        ("y ~ x + 1 | g", ["parentheses"]),
        ("y ~ (1 | g) + (x | g)", ["(Intercept)", "twice"]),
        ("y ~ x:(1 | g)", ["of its own"]),
        ("y ~ my dose", ["backticks"]),
        ("y ~ (x + t", ["')'"]),
        ("x + t", ["~"]),
        ("y ~ open('file')", ["open()"]),
        ("y ~ I(x.sum())", ["x.sum()"]),
        pytest.param("y ~ " + "(" * 5000 + "x", ["nests"], id="deep"),
        pytest.param("y ~ I(" + "x * " * 5000 + "x)", ["chains"], id="long"),
    ],
)
def test_bad_formulas_are_named(formula, words):
    with refused(*words):
        build(formula, DATA)


@pytest.mark.parametrize(
    ("x", "words"),
    [
        ([1.5, 2.5, "oops", 4, 5, 6, 7, 8], ["'oops' in row 103"]),
        (["1", "2", "?", "1", "2", "1", "2", "1"], ["'?' in row 103"]),
        ([f"{k},5" for k in range(8)], ["stored as text"]),
        ([f"({k}.5)" for k in range(8)], ["stored as text"]),
        ([f"{k}.5 kg" for k in range(8)], ["stored as text"]),
        (["Bern", "Bern.", "f", "f"] * 2, ["'Bern.'"]),
        (["Male", "male", "f", "f"] * 2, ["'Male'", "'male'"]),
        (["m", "m ", "f", "f"] * 2, ["'m '"]),
        (pd.date_range("2020-01-01", periods=8), ["dates"]),
    ],
)
def test_suspect_columns_need_an_explicit_factor(x, words):
    with refused(*words):
        build("y ~ x", DATA.assign(x=x))
    assert build("y ~ factor(x)", DATA.assign(x=x)).X.shape == (8, len(set(x)))


def test_a_spoiling_cell_is_named_even_in_a_dropped_row():
    with refused("x holds", "'?'"):
        build("y ~ x", {"y": [None, 0, 1, 1], "x": ["?", "1", "2", "3"]})


def test_a_few_numbered_labels_are_a_factor():
    assert build("y ~ k", DATA.assign(k=["0", "1", "2", "3+"] * 2)).spec.columns[1:] == ("k1", "k2", "k3+")


@pytest.mark.parametrize(
    ("data", "options", "words"),
    [
        (DATA, {"weights": "x"}, ["weights", "row 102"]),
        (DATA, {"weights": [1, 2]}, ["weights", "2 values"]),
        (DATA, {"offset": DATA.t.reset_index(drop=True)}, ["offset", "by label", "to_numpy"]),
        (DATA.assign(x=np.nan), {}, ["'x' is missing in 8"]),
        (DATA.assign(x="same"), {}, ["only the level 'same'"]),
        (DATA.assign(x=[[1]] * 8), {}, ["'x'"]),
        (DATA[:0], {}, ["no rows"]),
        (DATA.rename(columns={"t": "x"}), {}, ["several columns named 'x'"]),
        (np.ones((3, 2)), {}, ["ndarray"]),
    ],
)
def test_bad_tables_are_named(data, options, words):
    with refused(*words):
        build("y ~ x", data, **options)


def test_oversized_models_are_refused():
    ids = np.arange(200_000)
    data = {"y": ids % 2, "id": ids, "a": ids % 100, "b": ids % 4001, "c": ids % 101} | {
        f"x{k}": ids for k in range(30)
    }
    for term in ["factor(id)", "factor(a):factor(c)", "factor(b)"]:
        with refused(term, "limit"):
            build(f"y ~ {term}", data)
    with refused(".^9", "limit"):
        build("y ~ .^9", data)


def test_random_formulas_build_or_are_refused():
    rng = random.Random(0)
    atoms = ["x", "x", "t", "a", "g", "flag", ".", "0", "1", "2", "3", "0.5", "'p'", "TRUE", "c()", "c(1, 2)"]
    calls = "I log poly bs ns scale factor relevel ifelse offset c mean round as.numeric pmin".split()  # noqa: SIM905
    operators = [*"++++-*/:^|&>~=,", "||", "==", "!=", "%in%", "%%"]

    def piece(depth):
        shape = rng.random() * depth
        if shape < 0.5:
            return rng.choice(atoms)
        if rng.random() < 0.5:
            return (
                f"{rng.choice(calls)}({', '.join(piece(depth - 1) for _ in range(rng.choice([1, 1, 2, 3])))})"
            )
        return rng.choice(["{}{}{}", "({}{}{})"]).format(
            piece(depth - 1), rng.choice(operators), piece(depth - 1)
        )

    built = 0
    for _ in range(6000):
        formula = f"{rng.choice(['y', 'y', 'y', piece(1)])} ~ {piece(rng.choice([1, 2, 3]))}"
        cut = rng.randrange(10 * len(formula))
        try:
            frame = build(formula[:cut] + formula[cut + 1 :], COLUMNS)
        except ValueError as error:
            assert re.fullmatch(r".*[.?]", str(error)), formula  # our own sentence, not a library's
            continue
        built += 1
        again = read_spec(stored_spec(frame.spec)).apply(COLUMNS, response=True)
        assert_array_equal(np.c_[again.X, again.y], np.c_[frame.X, frame.y])
    assert built > 500


def test_damaged_specs_are_refused():
    stored = stored_spec(build("flag ~ poly(x, 2) + a + (1 | g)", DATA).spec)
    junk = [-1.5, [[]], [None], {"x": "y"}, {"poly(x, 2)": [float("nan")]}]
    damaged = [stored | {key: value} for key, value in itertools.product(stored, junk)]
    damaged += [{key: stored[key] for key in stored if key != gone} for gone in stored]
    damaged += [None, stored | {"new": 1}, stored | {"codings": stored["codings"] | {"a": 2}}]
    for value in damaged:
        with refused("damaged"):
            read_spec(value)
    with refused("print()"):
        read_spec(stored | {"formula": "y ~ print(x)"})
    with refused("poly(x, 2)", "training values"):
        read_spec(stored | {"learned": {"poly(x, 2)": [1.0]}}).apply(DATA)


@pytest.mark.parametrize(
    "days", [["2024-01-03", "2024-01-08", "2024-01-13"], ["3/1/24", "8/1/24", "13/1/24"]]
)
def test_dates_written_as_text_do_not_become_a_factor(days):
    with pytest.raises(ValueError, match="date"):
        build("y ~ d", {"y": [0, 1, 0], "d": days})
    assert build("y ~ factor(d)", {"y": [0, 1, 0], "d": days}).X.shape == (3, 3)
