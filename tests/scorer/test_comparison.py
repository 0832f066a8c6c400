"""The `compare` command and function."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from scorer import InputError, compare
from scorer.tracks.definitions import TRACKS
from tests.support import run_as_json, run_expecting_error, scorer, write_jsonl, write_labels


def test_compare():
    write_labels("gold.jsonl", [0, 1] * 50)
    good, fair, poor = (write_labels(f"p{wrong}.jsonl", [1, 0] * wrong + [0, 1] * (50 - wrong)) for wrong in (2, 3, 20))
    result = run_as_json(scorer, "compare", poor, good, "gold.jsonl")
    assert (result["better"], result["difference"]) == (str(good), pytest.approx(-0.36))
    assert result["interval"] == pytest.approx([-0.455, -0.27], abs=0.015)
    assert result == run_as_json(scorer, "compare", poor, good, "gold.jsonl")
    assert "cannot tell" in scorer("compare", good, fair, "gold.jsonl").stdout


def test_scores_alone_are_compared_by_auroc():
    gold = [0, 1] * 50
    write_labels("gold.jsonl", gold)
    good = write_jsonl("good.jsonl", [{"id": row, "score": label + row / 200} for row, label in enumerate(gold)])
    poor = write_labels("poor.jsonl", gold, score=[label + row / 10 for row, label in enumerate(gold)])
    actual = run_as_json(scorer, "compare", poor, good, "gold.jsonl")
    assert (actual["metric"], actual["values"][1], actual["better"]) == ("auroc", 1, str(good))
    assert run_as_json(scorer, "compare", poor, good, "gold.jsonl", "--metric", "tpr_at_5_fpr")["values"][0] < 0.2
    assert "for good.jsonl: it needs labels" in run_expecting_error(
        scorer, "compare", poor, good, "gold.jsonl", "--metric", "accuracy"
    )
    assert "choose from" in run_expecting_error(
        scorer, "compare", poor, good, "gold.jsonl", "--metric", "mae", status=2
    )


def test_rows_in_memory():
    gold = pd.DataFrame({"generated": [0, 1] * 10})
    result = compare(np.ones(20, int), gold.generated, gold, columns={"label": "generated"})
    assert result.to_frame().loc[0, ["difference", "better"]].tolist() == [-0.5, "system 2"]
    assert "system 2 is better" in result._repr_html_()
    same = compare(gold.generated, gold.generated, gold.generated)
    assert (same.p_value, same.interval, same.better) == (1, (0, 0), None)


@pytest.mark.parametrize("seed", [-1, 0.5, "0", None])
def test_invalid_seed_is_rejected(seed):
    with pytest.raises(InputError, match="seed"):
        compare([0, 1], [1, 1], [0, 1], seed=seed)


def test_custom_track_direction_decides_the_better_system():
    evasion_track = replace(TRACKS["a-mono"], name="fooling", higher_is_better=False)
    assert compare([0, 1] * 10, [1] * 20, [0, 1] * 10, evasion_track).better == "system 2"


def test_bias_names_a_better_system_only_if_it_is_nearer_to_zero():
    gold = list(range(20, 60))
    early, late, very_late = ([label + offset for label in gold] for offset in (-3, 3, 9))
    assert compare(very_late, late, gold, "c", metric="bias").better == "system 2"
    opposite = compare(early, late, gold, "c", metric="bias")
    assert (opposite.difference, opposite.better) == (-6, None) and opposite.p_value < 0.001
