"""Linear detectors: sparse features, settings without effect, and splitting into passages."""

import numpy as np
import pytest
from scipy import sparse

from baselines import Linear, train
from baselines.data.augmentation import build_error_augmented_rows
from scorer.errors import UsageError
from tests.baselines.synthetic_texts import generate_rows, generate_text
from tests.support import SAMPLE, baselines, build_set_options, run_expecting_error

ROWS = generate_rows([0, 0, 0])


class SparseCounts(Linear):
    def features(self, texts):
        return sparse.coo_matrix([[text.count("moreover"), text.count("the")] for text in texts])


def test_sparse_features_train_and_predict():
    model = train(SparseCounts, "a-mono", ROWS)
    assert [row["label"] for row in model.predict([generate_text(0), generate_text(0, formality=0.3)])] == [0, 1]
    with pytest.raises(UsageError, match="clip=3.0 needs dense features"):
        train(SparseCounts, "a-mono", ROWS, settings={"clip": 3})


def test_ngram_has_no_clip():
    options = [
        "--subtask",
        "b",
        "--train",
        SAMPLE / "subtaskB_train.jsonl",
        "--out",
        "model",
        *build_set_options(clip=3),
    ]
    assert "no setting 'clip'" in run_expecting_error(baselines, "train", "ngram", *options, status=2)


def test_zero_shot_detector_rejects_training_settings(get_tiny_model):
    options = ["--subtask", "a-mono", "--model", get_tiny_model("llama"), "--out", "model", *build_set_options(clip=3)]
    assert "without training rows" in run_expecting_error(baselines, "train", "fast-detectgpt", *options, status=2)


def test_machine_passage_at_the_end_of_a_long_text_is_detected(get_tiny_model):
    settings = {
        "model": get_tiny_model("roberta"),
        "passage_words": 20,
        "max_length": 64,
        "layers": 2,
        "C": 1,
        "error_augmentation_rate": 0,
    }
    model = train("probe", "a-mono", generate_rows([0, 0], rows_per_class=40, machine_formality=0.8), settings=settings)
    prefix = generate_text("opening", word_count=80)
    human, mixed = model.predict([f"{prefix} {generate_text('end', 20, formality)}" for formality in (0, 0.9)])
    assert (human["label"], mixed["label"]) == (0, 1)


def test_augmented_rows_are_human_and_independent_of_row_order():
    copies = build_error_augmented_rows(ROWS, 0.25)
    assert len(copies) == pytest.approx(len(ROWS) / 4, rel=0.25) and not any(row.label for row in copies)
    assert not {row.text for row in copies} & {row.text for row in ROWS}
    assert build_error_augmented_rows(ROWS[::-1], 0.25) == copies[::-1]
    assert np.mean([len(row.text.split()) for row in copies]) == pytest.approx(60, abs=3)


def test_ngram_on_many_rows_agrees_with_liblinear(monkeypatch):
    rows = generate_rows([0, 0], rows_per_class=300, machine_formality=0.05)
    texts = [generate_text(seed, formality=0.05 * (seed % 2)) for seed in range(200)]
    expected = np.array(train("ngram", "a-mono", rows).scores(texts))[:, 1]
    monkeypatch.setattr("baselines.detectors.classification.ngram._LARGE_FILE_ROWS", 100)
    actual = np.array(train("ngram", "a-mono", rows).scores(texts))[:, 1]
    assert not np.array_equal(actual, expected) and np.corrcoef(actual, expected)[0, 1] > 0.98
