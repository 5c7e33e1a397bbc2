"""Model matrices against R's model.matrix and lme4's lFormula (see reference/design.R)."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from support import assert_allclose, read_spec, stored_spec

from jaxglmm.design import build

R = json.loads((Path(__file__).parent / "reference" / "design.json").read_text())
TRAIN, NEW = pd.DataFrame(R["train"]), pd.DataFrame(R["new"])


def each(kind):
    return pytest.mark.parametrize("case", R[kind], ids=lambda case: case["formula"])


@each("fixed")
def test_training_matrix(case):
    frame = build(case["formula"], TRAIN)
    assert list(frame.spec.columns) == case["columns"]
    assert [term.label for term in frame.spec.terms] == case["terms"]
    for number, term in enumerate(frame.spec.terms, 1):
        assert_array_equal(term.columns, np.flatnonzero(np.array(case["assign"]) == number))
    assert frame.X.flags.c_contiguous and frame.X.dtype == np.float64
    assert_allclose(frame.X[: len(case["X"])], case["X"], rtol=1e-10, atol=1e-11)


@each("fixed")
def test_new_rows_from_a_stored_spec(case):
    trained = build(case["formula"], TRAIN).spec
    spec = read_spec(stored_spec(trained))
    assert spec == trained == pickle.loads(pickle.dumps(trained))
    frame = spec.apply(NEW.drop(columns="y"))
    assert_allclose(frame.X, case["new"], rtol=1e-10, atol=1e-11)
    assert_allclose(spec.apply(NEW[1:2]).X, frame.X[1:2], rtol=1e-12, atol=1e-14)
    assert spec.apply(NEW[:0]).X.shape == (0, len(spec.columns))
    if case["offset"]:
        assert_allclose(frame.offset, case["offset"])


@each("random")
def test_groupings(case):
    random = {grouping.name: grouping for grouping in build(case["formula"], TRAIN).random}
    assert random.keys() == case["groups"].keys()
    for name, expected in case["groups"].items():
        assert {key: list(getattr(random[name], key)) for key in expected} == expected


@each("incomplete")
def test_missing_values_drop_the_rows_that_r_drops(case):
    plain = pd.DataFrame(R["gaps"])
    for table in (plain, plain.convert_dtypes().astype({"a": "category"}), pl.DataFrame(R["gaps"])):
        frame = build(case["formula"], table)
        assert frame.rows.tolist() == case["rows"]
        assert frame.n_dropped == len(plain) - len(case["rows"])
        assert list(frame.spec.columns) == case["columns"]
        assert_allclose(frame.X[:, 1:], case["X"], rtol=1e-10)
        assert_array_equal(frame.offset, case["offset"])
        assert_array_equal(frame.spec.apply(frame.data).X, frame.X)


@each("incomplete")
def test_a_row_with_gaps_is_predicted_alone_as_in_its_table(case):
    spec = read_spec(stored_spec(build(case["formula"], R["gaps"]).spec))
    expected = dict(zip(case["rows"], case["X"], strict=True))
    for row in range(1, 81, 4):
        alone = spec.apply({name: [values[row]] for name, values in R["gaps"].items()})
        assert_allclose(alone.X[:, 1:].tolist(), [expected[row]] if row in expected else [], rtol=1e-10)
