"""Fusion and its members."""

import json
import random
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from baselines import Row, load, train
from baselines.data.loading import read_rows
from baselines.data.splits import build_domain_folds, build_generator_folds, sample_stratified_rows
from baselines.features.words import is_english
from baselines.model.training import build_model
from scorer import InputError
from scorer.tracks.definitions import TRACKS
from tests.support import SAMPLE, baselines, build_set_options, read_jsonl, run_expecting_error, write_jsonl

TRAIN = SAMPLE / "subtaskA_train_monolingual.jsonl"
FILLER = "oak elm ash fir yew box bay fig ivy rye oat pea".split()  # noqa: SIM905


def generate_rows_with_artifact(domains):
    """Machine texts have an uppercase word in every domain, and a word that marks human texts in the next domain."""
    rng, rows = random.Random(0), []
    for domain in domains:
        for number in range(80):
            label = number % 2
            artifact = "pqr"[(domain + (not label)) % 3] + "xyz"[domain] * (len(domains) == 1)
            has_uppercase = label if rng.random() < 0.85 else not label
            text = " ".join([*rng.choices(FILLER, k=12), artifact, artifact, "NOW" if has_uppercase else "now"])
            rows.append(Row(text, label, f"domain {domain}"))
    return rows


def test_a_member_that_fails_on_other_domains_loses_its_weight():
    settings = {"members": ["ngram", "shapes"], "guard": "", "ngram.longest": 1}

    def get_ngram_weight_fraction(domains):
        weights = train("fusion", "a-mono", generate_rows_with_artifact(domains), settings=settings).detector.weights_
        return weights[0] / weights.sum()

    assert get_ngram_weight_fraction([0]) > 0.5 > 0.1 > get_ngram_weight_fraction([0, 1, 2])


def test_folds_hold_out_whole_groups():
    rows = [Row(f"{n}", int(n % 4 > 0), f"domain {n % 3}", f"generator {n % 4}") for n in range(120)]

    def get_fold_groups(folds, name):
        assert (np.sum(folds, axis=0) == 1).all()
        return [{getattr(row, name) for row in np.array(rows)[is_held_out] if row.label} for is_held_out in folds]

    assert get_fold_groups(build_domain_folds(rows), "source") == [{f"domain {n}"} for n in range(3)]
    assert get_fold_groups(build_generator_folds(rows, binary=True), "model") == [{f"generator {n}"} for n in (1, 2, 3)]
    assert all(
        len(generators) == 3 for generators in get_fold_groups(build_generator_folds(rows, binary=False), "model")
    )


def test_stratified_sample_is_balanced_and_independent_of_row_order():
    rows = [Row(f"{n}", int(n >= 20), "common" if n % 5 else "rare") for n in range(200)]
    sample = sample_stratified_rows(rows, 16, 0)
    assert set(Counter((row.label, row.source) for row in sample).values()) == {4}
    assert (
        sample_stratified_rows(rows[::-1], 999, 0)[:16] == sample and len(sample_stratified_rows(rows, 999, 0)) == 200
    )


def test_token_limit_and_member_settings_are_applied(get_tiny_model):
    torch = pytest.importorskip("torch")
    tokens = []

    def count_tokens(module, inputs, output):
        tokens.append(inputs[0].numel() * isinstance(module, torch.nn.Embedding) if inputs else 0)

    options = build_set_options(
        **{
            "tokens": 640,
            "max_length": 16,
            "token-profile.C": 7,
            "C": 2,
            "members": '["token-profile", "patterns", "style"]',
        }
    )
    with torch.nn.modules.module.register_module_forward_hook(count_tokens):
        baselines(
            "train",
            "fusion",
            "--subtask",
            "a-mono",
            "--train",
            TRAIN,
            "--model",
            get_tiny_model("llama"),
            "--out",
            "m",
            *options,
        )
    assert 640 <= sum(tokens) < 750  # Each of the three fits also checks the output head on 32 tokens.
    members = [json.loads(Path(f"m/state/{index}/model.json").read_text()) for index in range(3)]
    assert [(member["record"]["train"]["rows"], member["settings"]["C"]) for member in members] == [
        (40, 7),
        (120, 2),
        (120, 2),
    ]


def test_guard_flags_an_outlier(get_tiny_model):
    settings = {"model": get_tiny_model("llama"), "max_length": 48, "members": ["token-profile", "patterns"]}
    humans = [row["text"] for row in read_jsonl(TRAIN) if not row["label"]]
    model = train("fusion", "a-mono", TRAIN, out="model", settings=settings)
    *_, guard = load("model").detector.models
    assert np.mean([row["label"] for row in guard.predict(humans)]) < 0.15
    outliers = ["the " * 48]
    model.detector.weights_ = np.zeros(2)  # The members now give even odds, to which the guard adds at most 3.
    assert guard.scores(outliers)[0][1] > 0.9 and 0.75 < model.scores(outliers)[0][1] <= 0.8


def test_rows_with_no_source_or_generator_and_a_missing_class():
    rows = [{"text": row["text"], "label": row["label"]} for row in read_jsonl(SAMPLE / "subtaskB_train.jsonl")]
    write_jsonl("train.jsonl", [row for row in rows if row["label"] != 3])
    options = [
        "--subtask",
        "b",
        "--train",
        "train.jsonl",
        "--out",
        "model",
        *build_set_options(members='["patterns", "style"]'),
    ]
    baselines("train", "fusion", *options)
    predicted = load("model").predict([row["text"] for row in rows])
    assert all(row["probs"][3] == 0 for row in predicted) and {row["label"] for row in predicted} == {0, 1, 2, 4, 5}
    assert "for subtask A" in run_expecting_error(
        baselines, "train", "fusion", *options, *build_set_options(guard="ngram"), status=2
    )


def test_english_texts_are_routed_to_the_english_model():
    rows = read_jsonl(SAMPLE / "subtaskA_train_multilingual.jsonl") + read_jsonl(TRAIN)
    english = {"members": ["ngram", "style"], "guard": ""}
    settings = {"members": ["shapes"], **{f"english.{name}": value for name, value in english.items()}}
    train("fusion", "a-multi", rows, out="both", settings=settings)
    english_model = train("fusion", "a-mono", [row for row in rows if is_english(row["text"])], settings=english)
    multilingual_model = train("fusion", "a-multi", rows, settings={"members": ["shapes"], "english": False})
    texts = ["Es war ein sehr langer Tag in Bonn.", "It was a long day in Bonn.", "汤凉了。", ""]
    expected = [
        model.scores([text])[0]
        for model, text in zip(
            [multilingual_model, english_model, multilingual_model, multilingual_model], texts, strict=True
        )
    ]
    assert np.allclose(load("both").scores(texts), expected)
    assert not np.allclose(multilingual_model.scores(texts[1:2]), expected[1])
    held_out = load("both").detector.held_out_scores(read_rows(rows, TRACKS["a-multi"]))
    assert sorted(row.text for row in held_out.rows) == sorted(row["text"] for row in rows)


def test_no_english_model_is_trained_on_too_few_rows():
    rows = [row for row in read_jsonl(SAMPLE / "subtaskA_train_multilingual.jsonl") if not is_english(row["text"])]
    settings = {"members": ["shapes"], "english.members": ["ngram"], "english.guard": ""}
    assert train("fusion", "a-multi", rows + read_jsonl(TRAIN)[:10], settings=settings).detector.english_model is None
    with pytest.raises(InputError, match="need english=true"):
        train("fusion", "a-multi", rows, settings=settings | {"english": False})


def test_custom_binary_track_gets_the_settings_of_a_mono():
    custom_track = replace(TRACKS["a-mono"], name="main", classes=("student", "AI"))
    custom, official = (build_model("fusion", track, {}).detector for track in (custom_track, TRACKS["a-mono"]))
    assert [part.settings for part in (custom, *custom.parts)] == [
        part.settings for part in (official, *official.parts)
    ]


def test_shapes_hide_the_words():
    model = train("shapes", "a-mono", TRAIN)
    english, russian, repunctuated = model.scores(
        ["Ann sold 12 hens, NOW.", "Иван купил 7 кур, ДА.", "Ann sold 12 hens; now"]
    )
    assert np.allclose(english, russian) and not np.allclose(english, repunctuated)


def test_cascade_runs_later_members_only_on_undecided_texts(monkeypatch):
    rows = generate_rows_with_artifact([0, 1, 2])
    texts = [row.text for row in rows[:60]]
    settings = {"members": ["shapes", "ngram"], "guard": "style"}
    full = train("fusion", "a-mono", rows, settings=settings)
    first_scores = np.array(full.detector.models[0].scores(texts))
    threshold = float(first_scores.max(axis=1).mean())
    is_undecided = first_scores.max(axis=1) < threshold
    cascade = train("fusion", "a-mono", rows, settings=settings | {"cascade_threshold": threshold})
    scored_texts = []
    score_texts = cascade.detector.models[1].scores
    monkeypatch.setattr(
        cascade.detector.models[1], "scores", lambda batch: scored_texts.extend(batch) or score_texts(batch)
    )

    actual = np.array(cascade.scores(texts))

    assert 0 < len(scored_texts) < len(texts) and scored_texts == np.array(texts)[is_undecided].tolist()
    assert np.allclose(actual[is_undecided], np.array(full.scores(texts))[is_undecided])
    assert (actual.argmax(axis=1) == first_scores.argmax(axis=1))[~is_undecided].all()
    assert np.allclose(actual, [cascade.scores([text])[0] for text in texts])
