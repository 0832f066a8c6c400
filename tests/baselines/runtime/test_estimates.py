"""Time estimates before long jobs, on a simulated clock."""

import time

import pytest

from baselines import train
from tests.support import baselines, read_jsonl, write_jsonl

SIMULATED_SECONDS = [0.0]


def score_slowly(texts):
    """Takes a simulated minute to start, and then a simulated second for each 1,000 characters."""
    SIMULATED_SECONDS[0] = max(SIMULATED_SECONDS[0], 60) + sum(map(len, texts)) / 1000
    return [len(text) % 2 for text in texts]


@pytest.mark.parametrize(("text_count", "expected"), [(600, ["Prediction will take about 10 min."]), (55, [])])
def test_predict_logs_an_estimate_for_a_long_job(monkeypatch, text_count, expected):
    SIMULATED_SECONDS[0] = 0
    monkeypatch.setattr(time, "monotonic", lambda: SIMULATED_SECONDS[0])
    train(score_slowly, "a-mono", out="model")
    write_jsonl("texts.jsonl", [{"id": index, "text": "x" * (1000 + index % 2)} for index in range(text_count)])
    detector = f"{__name__}:score_slowly"
    stderr = baselines("predict", "model", "texts.jsonl", "--detector", detector, "--out", "out.jsonl").stderr
    assert [line for line in stderr.splitlines() if "will take" in line] == expected
    actual = [(row["id"], row["label"]) for row in read_jsonl("out.jsonl")]
    assert actual == [(index, index % 2) for index in range(text_count)]
