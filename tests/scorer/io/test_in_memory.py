"""Rows in Python objects."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from scorer import InputError
from scorer.checks.inputs import load_aligned_inputs
from scorer.io.columns import ColumnMapping
from tests.support import write_labels

GOLD, PREDICTED, IDS = [0, 1, 1, 0], [0, 1, 0, 0], ["a", "007", 7, "d"]


def load_predictions(predicted, gold=GOLD, **options):
    return load_aligned_inputs([predicted], gold, allow_scores_only=True, **options).predictions[0]


@pytest.mark.parametrize(
    "convert",
    [
        list,
        tuple,
        iter,
        np.array,
        pd.Series,
        pa.array,
        lambda values: np.array(values, bool),
        lambda values: np.array(values, float)[:, None],
        lambda values: list(np.array(values)),
        lambda values: pd.Series(values, dtype="category"),
        lambda values: pd.Series(values, index=[9, 4, 7, 5]),
        lambda values: pd.DataFrame({"Label": values}),
        lambda values: pa.table({"label": values}),
        lambda values: np.rec.fromarrays([values], names="label"),
        lambda values: {"label": values},
        lambda values: [{"label": value} for value in values],
        lambda values: pd.DataFrame({"label": values}).itertuples(),
        lambda values: [["human", "machine"][value] for value in values],
    ],
)
def test_rows_without_ids_are_matched_by_position(convert):
    assert load_predictions(convert(PREDICTED)).labels == PREDICTED
    assert load_predictions(convert(PREDICTED), write_labels("gold.jsonl", GOLD, id=IDS)).labels == PREDICTED
    if np.ndim(convert(GOLD)) != 2:
        assert load_aligned_inputs([PREDICTED], convert(GOLD)).gold.table["label"] == GOLD


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame,
        lambda frame: frame.set_index("id"),
        lambda frame: frame.set_index("id")["label"],
        lambda frame: frame.to_dict("records"),
        lambda frame: frame.to_dict("list"),
        lambda frame: dict(zip(frame["id"], frame["label"], strict=True)),
    ],
)
def test_rows_with_ids_are_matched_by_id(convert):
    backwards = pd.DataFrame({"id": IDS, "label": PREDICTED})[::-1]
    assert load_predictions(convert(backwards), write_labels("gold.jsonl", GOLD, id=IDS)).labels == PREDICTED


def test_a_datasets_object():
    datasets = pytest.importorskip("datasets")
    gold = datasets.Dataset.from_dict({"id": [3, 2, 1, 0], "label": GOLD[::-1]})
    assert load_predictions(write_labels("pred.jsonl", PREDICTED), gold).labels == PREDICTED[::-1]
    assert load_predictions(PREDICTED, gold["label"]).labels == PREDICTED
    assert load_predictions(gold.to_iterable_dataset(), write_labels("gold.jsonl", GOLD)).labels == GOLD
    human_last = gold.cast_column("label", datasets.ClassLabel(names=["machine", "human"]))
    assert load_aligned_inputs([PREDICTED], human_last).gold.table["label"] == [1, 0, 0, 1]
    with pytest.raises(InputError, match="student"):
        load_aligned_inputs([PREDICTED], gold.cast_column("label", datasets.ClassLabel(names=["AI", "student"])))
    with pytest.raises(InputError, match="several tables"):
        load_predictions(PREDICTED, datasets.DatasetDict(train=gold, test=gold))


def test_arrays_of_scores_and_of_probabilities():
    scores = np.array([0.25, 0.75, 0.375, 0.0])
    scores_only = load_predictions(scores)
    assert (scores_only.labels, scores_only.scores) == (None, list(scores))
    assert load_predictions(pd.Series([1, 7, 3, 0], name="score")).scores == [1, 7, 3, 0]
    assert load_predictions({1: 0.75, 0: 0.25}, write_labels("gold.jsonl", [0, 1])).scores == [0.25, 0.75]
    both = load_predictions(np.stack([1 - scores, scores], axis=1))
    assert (both.labels, both.scores) == (PREDICTED, list(scores))
    assert load_predictions(np.eye(6)[[5, 2]], [5, 3]).labels == [5, 2]


def test_columns_and_human_values():
    raid = pd.DataFrame({"model": ["human", "gpt4", "llama", "Human"]})
    assert (
        load_aligned_inputs(
            [PREDICTED], raid, columns=ColumnMapping.from_arguments({"label": "model"}, "human")
        ).gold.table["label"]
        == GOLD
    )


@pytest.mark.parametrize(
    ("predicted", "gold", "expected"),
    [
        (PREDICTED[:3], GOLD, "3 predictions for 4 gold rows"),
        (None, GOLD, "type NoneType"),
        ({0, 1}, GOLD, "type set"),
        (np.int64(1), GOLD, "type int64"),
        ([], GOLD, "no rows"),
        ([0, 1, None, 0], GOLD, "row 3: null"),
        (pd.Series([0, 1, np.nan, 0]), GOLD, "row 3: null"),
        (pd.DataFrame({"guess": PREDICTED}), GOLD, '["guess"]'),
        ({"id": [0, 1], "label": PREDICTED}, GOLD, "differ in length"),
        (pd.Series(PREDICTED).sort_values(), pd.Series(GOLD), "another order"),
        (pd.DataFrame({"id": [3, 2, 1, 0], "label": PREDICTED}), GOLD, "another order"),
        (np.zeros((4, 3)), GOLD, "not a label"),
    ],
)
def test_misuse_is_an_input_error(predicted, gold, expected):
    with pytest.raises(InputError) as raised:
        load_predictions(predicted, gold)
    assert expected in str(raised.value)
