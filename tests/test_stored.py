"""Files that earlier releases wrote must open in this one."""

import pytest

from baselines import load
from tests.support import ROOT, read_jsonl, run_as_json, scorer

STORED = ROOT / "tests" / "stored" / "format-1"


@pytest.mark.parametrize("expected", read_jsonl(STORED / "predictions.jsonl"), ids=lambda row: row["model"])
def test_saved_models_give_the_stored_scores(expected, monkeypatch):
    if expected.get("neural"):
        pytest.importorskip("torch")
        monkeypatch.chdir(STORED)  # Their backbone has a relative path.
    (actual,) = load(STORED / "models" / expected["model"]).scores([expected["text"]])
    assert actual.tolist() == pytest.approx(expected["scores"], abs=1e-3 if expected.get("neural") else 1e-5)


def test_competition_with_encrypted_gold_and_submissions_opens(monkeypatch):
    monkeypatch.setenv("SCORER_KEY", "01" * 32)
    actual = run_as_json(scorer, "leaderboard", STORED / "competition" / "submissions")
    ((standing,),) = (board["standings"] for board in actual["boards"])
    assert (actual["invalid"], actual["boards"][0]["rows"], standing["description"]) == ([], 24, "Always human")
    assert standing["score"] == pytest.approx(3 / 24)
