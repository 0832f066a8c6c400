"""The training and test sets of each experiment protocol, and the attacks."""

import random
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from baselines.core.detector import Row
from baselines.experiments.attacks import ATTACKS, apply_attack
from baselines.experiments.dataset import ExperimentDataset
from baselines.experiments.protocols import PROTOCOLS
from scorer.tracks.definitions import TRACKS

TEXT = "The cat sat on a mat, and an owl watched the whole evening from the apple tree. " * 40


def build_dataset():
    """Forty prompts in two domains, each with a human text and two generators' texts, and nine duplicates."""
    pairs = [(pair, model) for pair in range(40) for model in ("human", "m1", "m2")]
    rows = [Row(f"{model} {pair} {'x' * 130}", int(model != "human"), f"s{pair % 2}", model) for pair, model in pairs]
    rows += [replace(row, text=row.text.upper() + " ", source="s1") for row in rows[:9]]
    values = {"model": [row.model for row in rows], "source": [row.source for row in rows]}
    return ExperimentDataset(TRACKS["a-mono"], rows, values, [str(pair) for pair, _ in pairs] + [None] * 9)


@pytest.mark.parametrize(
    ("protocol", "fields", "trial_count"),
    [
        ("matrix", ["source"], 3),
        ("matrix", ["model", "source"], 7),
        ("leave-out", ["model"], 3),
        ("leave-out", ["source"], 3),
        ("length", [], 5),
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_no_prompt_is_in_both_train_and_test(protocol, fields, trial_count, seed):
    trials = list(PROTOCOLS[protocol].iter_trials(build_dataset(), fields, seed))
    assert len(trials) == trial_count
    for trial in trials:
        test_rows = [row for rows in trial.tests.values() for row in rows]
        assert trial.train and test_rows
        assert not {row.text.split()[1] for row in trial.train} & {row.text.split()[1] for row in test_rows}
        assert sum(row.label for row in trial.train) * 2 == len(trial.train)


def test_human_rows_join_the_groups_of_their_domain():
    dataset = build_dataset()
    _, without_m1, _ = PROTOCOLS["leave-out"].iter_trials(dataset, ["model"], 0)
    assert {row.model for row in without_m1.train} == {"human", "m2"}
    assert {row.model for row in without_m1.tests["m1"]} == {"human", "m1"}
    dataset.filter_rows("source", "s0")
    trials = list(PROTOCOLS["matrix"].iter_trials(dataset, ["model"], 0))
    assert [trial.name for trial in trials] == ["m1", "m2", "all"]
    assert {(row.model, row.source) for row in trials[0].train} == {("human", "s0"), ("m1", "s0")}


def test_robustness_attacks_the_same_test_rows_of_both_classes():
    dataset = build_dataset()
    (trial,) = PROTOCOLS["robustness"].iter_trials(dataset, [], 0)
    original_rows = trial.tests["none"]
    assert set(trial.train) <= set(dataset.rows) and not set(trial.train) & set(original_rows)
    assert {row.label for row in original_rows} == {0, 1} and trial.tests.keys() > ATTACKS.keys()
    assert all([row.label for row in rows] == [row.label for row in original_rows] for rows in trial.tests.values())
    assert all("\u200b" in row.text for row in trial.tests["zero-width"])


def test_each_attack_has_its_documented_effect():
    outputs = {name: attack(TEXT, random.Random(0)) for name, attack in ATTACKS.items()}
    words = TEXT.split()

    def compute_changed_fraction(name):
        return sum(old != new for old, new in zip(words, outputs[name].split(), strict=True)) / len(words)

    assert len(outputs["homoglyphs"]) == len(TEXT) and not set("aceopT") & set(outputs["homoglyphs"])
    assert outputs["zero-width"][::2] == TEXT and set(outputs["zero-width"][1::2]) == {"\u200b"}
    assert outputs["case"].lower() == TEXT.lower() and 0.03 < compute_changed_fraction("case") < 0.07
    assert outputs["white space"].split() == words and 0.15 < outputs["white space"].count("  ") / len(words) < 0.25
    assert 0.04 < compute_changed_fraction("misspellings") < 0.08  # A fifth of the 5 words in 17 that are long enough.
    assert 80 < len(words) - len(outputs["articles"].split()) < 120 and outputs["articles"].count("and") == 40
    assert TEXT.startswith(outputs["truncation"] + " ") and 0.24 < len(outputs["truncation"]) / len(TEXT) <= 0.25


@given(st.lists(st.sampled_from(["the", "a", "", "river\n", "Owls"]), max_size=12), st.integers(0, 99))
def test_attacks_keep_the_boundary_before_the_same_word(human_words, seed):
    row = Row(" ".join([*human_words, "123", "the", "end"]), len(human_words))
    for name in ATTACKS.keys() - {"truncation"}:
        perturbed = apply_attack(row, ATTACKS[name], seed, is_boundary=True)
        assert perturbed.text.split(" ")[perturbed.label].replace("\u200b", "") == "123"
