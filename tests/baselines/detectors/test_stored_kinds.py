"""A saved model of every kind, as 0.3.0 wrote it, loads and predicts what that release did."""

import pytest

from baselines import load
from tests.support import ROOT, read_jsonl

MODEL_DIRECTORY = ROOT / "tests" / "stored" / "format-3" / "every-kind"


@pytest.mark.parametrize(
    "expected", read_jsonl(MODEL_DIRECTORY / "predictions.jsonl"), ids=lambda row: row["directory"]
)
def test_stored_model_predictions_are_unchanged(expected, server, monkeypatch):
    if expected["neural"]:
        pytest.importorskip("torch")
    monkeypatch.chdir(MODEL_DIRECTORY)  # The manifests name their frozen models by relative paths.
    monkeypatch.setenv("GPTZERO_URL", server.url)
    monkeypatch.setenv("GPTZERO_API_KEY", "key")
    server.answer = lambda path, body: (200, {"documents": [{"completely_generated_prob": 0.25}]})

    model = load(expected["directory"], "user_function:count_commas" if expected["kind"] == "function" else None)

    for scores, expected_scores in zip(model.scores(expected["texts"]), expected["scores"], strict=True):
        assert scores.tolist() == pytest.approx(expected_scores, abs=1e-4)
    assert [row["label"] for row in model.predict(expected["texts"])] == expected["labels"]
