from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from baselines.core.detector import Row
from baselines.data.loading import read_in_memory_texts, read_rows, read_texts, stream_texts
from baselines.data.splits import split_validation_rows
from scorer import InputError
from scorer.io.atomic import write_file
from scorer.io.columns import ColumnMapping
from scorer.io.records import write_rows
from scorer.tracks.definitions import TRACKS
from tests.support import write_jsonl

TEXTS, BINARY = ["one two", "three"], TRACKS["a-mono"]
ROWS = [Row("one two", 0), Row("three", 1)]


@pytest.mark.parametrize(
    "rows",
    [
        ROWS,
        [("one two", 0), ("three", "machine")],
        {"text": np.array(TEXTS), "label": np.array([False, True])},
        pd.DataFrame({"Text": TEXTS, "label": [0.0, 1.0], "model": [np.nan, None]}, index=[7, 3]),
    ],
)
def test_labelled_rows_in_memory(rows):
    assert read_rows(rows, BINARY) == ROWS


def test_labelled_rows_under_other_names():
    write_rows(Path("train.csv"), [{"essay": "one two", "human": 1}, {"essay": "three", "human": 0}])
    assert (
        read_rows("train.csv", BINARY, columns=ColumnMapping.from_arguments({"text": "essay", "label": "human"}, 1))
        == ROWS
    )
    with pytest.raises(InputError, match='no column "autor"'):
        read_rows(ROWS, BINARY, columns=ColumnMapping.from_arguments({"model": "autor"}))


def test_a_table_gives_its_texts_and_not_its_column_names():
    batch = read_in_memory_texts(pd.DataFrame({"id": ["a", "b"], "text": TEXTS}))
    assert (batch.ids, batch.texts) == (["a", "b"], TEXTS)
    assert read_in_memory_texts(pd.Series(TEXTS)).texts == read_in_memory_texts(iter(TEXTS)).texts == TEXTS
    assert (read_in_memory_texts("one").texts, read_in_memory_texts([]).texts) == (["one"], [])
    for misuse in (pd.DataFrame({"essay": TEXTS}), ["one", None], 7):
        with pytest.raises(InputError):
            read_in_memory_texts(misuse)


def test_texts_stream_in_order_with_their_row_numbers():
    texts = [f"text number {number}" for number in range(3000)]
    write_rows(Path("texts.csv"), ({"text": text} for text in texts))
    batches = list(stream_texts(["texts.csv"], batch_characters=10_000))
    assert len(batches) > 4
    assert [text for batch in batches for text in batch.texts] == texts
    assert [row_id for batch in batches for row_id in batch.ids] == read_texts(["texts.csv"]).ids == list(range(3000))


@pytest.mark.parametrize("last", [{"id": "0", "text": "again"}, {"id": -1, "text": None}, {"text": "no id"}])
def test_an_error_on_the_last_line_is_raised_before_the_first_batch(last):
    write_jsonl("texts.jsonl", [*({"id": number, "text": "x" * 100} for number in range(5000)), last])
    with pytest.raises(InputError, match="line 5001"):
        stream_texts(["texts.jsonl"], batch_characters=100)


def test_no_file_in_a_directory_is_silently_skipped():
    for name in ("essays/ann.txt", "essays/late/bob.MD", "essays/.DS_Store", "essays/.git/config"):
        write_file(Path(name), "An essay.")
    assert read_texts(["essays"]).ids == ["essays/ann.txt", "essays/late/bob.MD"]
    write_file(Path("essays/cat.pages"), b"PK")
    write_jsonl("essays/rows.txt", [{"text": "An essay."}])
    assert list(read_texts(["essays"]).errors) == ["essays/cat.pages", "essays/rows.txt"]
    write_jsonl("tables/rows.jsonl", [{"text": "An essay."}])
    with pytest.raises(InputError, match="tables contains no"):
        read_texts(["tables"])
    with pytest.raises(InputError, match="must be the only input"):
        read_texts(["essays", "tables/rows.jsonl"])


def test_copies_of_a_text_are_held_out_together():
    rows = [Row(form.format(number), number % 2) for number in range(20) for form in ("Café {}", "CAFE\u0301  {}\n")]
    train_rows, validation_rows = split_validation_rows(rows, (), BINARY, fraction=0.3, seed=0)
    assert len(validation_rows) == 12
    assert not {row.text.split()[1] for row in train_rows} & {row.text.split()[1] for row in validation_rows}
