"""Both the dict and the vectorized join give each gold row the prediction that has its id."""

from unittest.mock import patch

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from scorer import InputError
from scorer.checks.inputs import load_aligned_inputs

mixed_ids = st.lists(st.integers(-2, 5) | st.sampled_from(["a", "07", "3"]), min_size=1, max_size=5)
consecutive_ids = st.builds(lambda first, size: list(range(first, first + size)), st.integers(-1, 2), st.integers(1, 5))
gold_ids = mixed_ids | consecutive_ids
shuffles = gold_ids.flatmap(lambda ids: st.tuples(st.just(ids), st.permutations(ids)))


@pytest.mark.parametrize("min_rows_for_numpy", [1, 1000])
@settings(max_examples=200)
@given(shuffles | st.tuples(gold_ids, mixed_ids), st.sampled_from([0, 253, 1000]))
@example(([0, 1, 2], [0, 1, -1]), 0)
@example(([0, 1, 2], [2, 1, 1]), 0)
@example(([0, 1, 2], [2, 1, 1]), 1000)
@example(([0, 2, 1, 3], [3, 2, 1, 0]), 0)
@example((["a", -1], [-2, "a"]), 0)  # -1 and -2 have the same hash.
@example((["a", -1, -2], [-2, "a", -1]), 0)
@example(([2**70, 1], [1, 2**70]), 0)
@example(([0, 0, 2], [0, 0, 2]), 0)
def test_each_gold_row_gets_the_label_of_its_id(min_rows_for_numpy, ids, first_label):
    gold, predicted = ids
    label_by_id = {str(row_id): first_label + row for row, row_id in enumerate(predicted)}
    labels = [first_label + row for row in range(len(predicted))]

    def align():
        with patch("scorer.checks.alignment.MIN_ROWS_FOR_NUMPY", min_rows_for_numpy):
            return load_aligned_inputs(
                [{"id": predicted, "label": labels}], {"id": gold, "label": [0] * len(gold)}, "c"
            )

    if len(label_by_id) == len(predicted) and sorted(label_by_id) == sorted(map(str, gold)):
        assert align().predictions[0].labels == [label_by_id[str(row_id)] for row_id in gold]
    else:
        with pytest.raises(InputError):
            align()
