"""Fitted attributes survive a round trip, and a file cannot name code to run."""

import os
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.preprocessing import FunctionTransformer

from baselines.core.serialization import load_fitted_attributes, save_fitted_attributes

KEYS = st.sampled_from([None, True, 0, -1.5, float("inf"), "0", "", "汤", "__container__", (), (1, "a")])
VALUES = st.recursive(
    KEYS | st.sets(KEYS, max_size=1) | st.lists(KEYS, max_size=3).map(Counter),
    lambda inner: st.lists(inner, max_size=3) | st.tuples(inner, inner) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)


def save_and_load(value):
    save_fitted_attributes({"value_": value}, Path())
    return load_fitted_attributes(Path())["value_"]


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(VALUES)
def test_builtin_values_keep_their_types(value):
    assert repr(save_and_load(value)) == repr(value)
    assert not Path("objects.skops").exists()


def test_numpy_numbers_can_still_be_keys():
    assert save_and_load({np.int64(1): np.float32(0.5)})[np.int64(1)] == 0.5
    assert {3: "found"}[save_and_load(np.int64(3))] == "found"


def test_other_objects():
    assert save_and_load(defaultdict(int, {4: 1}))[5] == 0
    assert (save_and_load(sparse.eye(2, format="csr")).toarray() == np.eye(2)).all()
    assert save_and_load([np.arange(2)])[0].tolist() == [0, 1]


@pytest.mark.parametrize("function", [os.system, eval, np.load])
def test_a_function_that_was_not_named_is_neither_saved_nor_loaded(function):
    import skops.io

    with pytest.raises(ValueError, match="could run code"):
        save_and_load(FunctionTransformer(function))
    skops.io.dump({"value_": FunctionTransformer(function)}, "objects.skops")
    with pytest.raises(ValueError, match="could run code"):
        load_fitted_attributes(Path(), trusted_code=["mine"])
