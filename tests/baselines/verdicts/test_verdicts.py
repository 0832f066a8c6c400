"""Verdicts, from training and from `baselines calibrate`."""

import random
import shutil
from collections import Counter
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest

from baselines import Detector, Row, load
from baselines.detectors.linear import Linear
from baselines.model.model import Model
from scorer.tracks.definitions import TRACKS
from tests.baselines.synthetic_texts import generate_rows, generate_text
from tests.support import ROOT, baselines, read_jsonl, run_expecting_error, scorer, write_jsonl

STORED = ROOT / "tests" / "stored" / "format-1" / "models"
MACHINE, HUMAN = generate_text("machine", formality=0.4), generate_text("human")
OUT_OF_DISTRIBUTION_TEXTS = {
    "": "fewer than 25 words",
    "moreover moreover": "fewer than 25 words",
    "moreover " * 60: "repeats itself",
    "Кроме того, moreover, это совсем другой язык и другой текст. " * 6: "script (Cyrillic)",
    " ".join(
        f"moreover zq{letter}x w{letter}k j{letter}v p{letter}f {letter}gh" for letter in "abcdefghij"
    ): "not prose",
    " ".join(f"moreover {index**9} {index**8}" for index in range(20, 40)): "digits or symbols",
}


class Formality(Linear):
    def features(self, texts):
        return [[text.count("moreover") / (text.count(" ") + 1)] for text in texts]


class NoRefitDetector(Detector):
    """It cannot be trained again for each domain, and it reads only the start of a text."""

    max_length: int = 100

    def fit(self, rows, dev):
        pass

    def predict(self, texts):
        return [[0.01, 0.99] if text.count("moreover") > 9 else [0.99, 0.01] for text in texts]


def train_model(detector_class, rows, dev=()):
    model = Model(detector_class.__name__, detector_class.__name__, detector_class(track=TRACKS["a-mono"]))
    model.fit_with_verdicts(rows, dev)
    return model


def predict_verdicts(model, texts):
    return [row["verdict"] for row in model.predict(texts)]


def write_texts(path, texts):
    return write_jsonl(path, [{"id": index, "text": text} for index, text in enumerate(texts)])


def train_ngram():
    write_jsonl(
        "train.jsonl", [asdict(row) | {"id": index} for index, row in enumerate(generate_rows([0, 0.02, 0.04]))]
    )
    baselines("train", "ngram", "--subtask", "a-mono", "--train", "train.jsonl", "--out", "model")


def test_the_threshold_covers_a_domain_whose_human_texts_score_high():
    model = train_model(Formality, generate_rows([0, 0, 0.15]))
    formal = model.predict([generate_text(index, formality=0.15) for index in range(300)])
    assert np.mean([row["label"] for row in formal]) > 0.15
    assert Counter(row["verdict"] for row in formal)["machine"] <= 3
    assert predict_verdicts(model, [generate_text(0, formality=0.55), HUMAN]) == ["machine", "human"]


@pytest.mark.parametrize(
    ("text", "reason"), OUT_OF_DISTRIBUTION_TEXTS.items(), ids=range(len(OUT_OF_DISTRIBUTION_TEXTS))
)
def test_an_out_of_distribution_text_is_unsure_and_its_probability_is_shrunk(text, reason):
    model = train_model(Formality, generate_rows([0, 0, 0]))
    (row,) = model.predict(text)
    assert row["verdict"] == "unsure" and reason in row["reason"]
    assert 0.3 < row["score"] < 0.7 and row["probs"] == pytest.approx([1 - row["score"], row["score"]])
    assert row["label"] == model.scores([text])[0].argmax()


def test_the_threshold_does_not_rely_on_a_mark_of_one_domain():
    class Marked(Formality):
        def features(self, texts):
            return np.column_stack([super().features(texts), ["locally" in text for text in texts]])

    def add_marker(row):
        is_marked = (row.source, row.label) == ("domain 2", 0)
        return replace(row, text=row.text.replace("moreover", "moreover-locally")) if is_marked else row

    model = train_model(Marked, [add_marker(row) for row in generate_rows([0, 0, 0.25])])
    unmarked = predict_verdicts(model, [generate_text(index, formality=0.25) for index in range(200)])
    assert unmarked.count("machine") <= 8


def test_a_short_text_with_few_long_words_is_unsure():
    model = train_model(Formality, generate_rows([0, 0, 0]))
    baseline = " ".join(word if word == "moreover" else word[:4] for word in generate_text(1, formality=0.25).split())
    (row,) = model.predict(baseline)
    assert (row["label"], row["verdict"]) == (1, "unsure") and "plain words" in row["reason"]
    model.calibration.min_long_word_ratio = 0
    assert predict_verdicts(model, [baseline]) == ["machine"]


def generate_rows_by_generator(**formality_by_generator):
    humans = [row for row in generate_rows([0, 0.02, 0.04]) if row.label == 0]
    return humans + [
        Row(generate_text(f"{generator} {index}", formality=formality), 1, f"domain {index % 3}", generator)
        for generator, formality in formality_by_generator.items()
        for index in range(60)
    ]


def test_a_generator_that_is_labelled_human_when_unseen_does_not_get_the_verdict_human():
    model = train_model(Formality, generate_rows_by_generator(formal=0.3, stiff=0.35, subtle=0.13))
    predictions = model.predict([generate_text(index, formality=0.13) for index in range(300)])
    assert sum(row["label"] == 0 for row in predictions) > 45
    assert sum(row["verdict"] == "human" for row in predictions) <= 15
    human, machine = model.predict([HUMAN, MACHINE])
    assert human["verdict"] == "human" and "each of 3 held-out generators" in human["reason"]
    assert "no proof of human authorship" in human["reason"]
    assert machine["verdict"] == "machine" and "each of 3 domains" in machine["reason"]


def test_a_single_generator_is_not_reported_as_held_out():
    (row,) = train_model(Formality, generate_rows_by_generator(formal=0.3)).predict(HUMAN)
    assert row["verdict"] == "human" and "that the model was trained on" in row["reason"]


def test_calibrate_keeps_the_measured_human_threshold_and_fits_one_for_passages():
    model = train_model(Formality, generate_rows_by_generator(formal=0.3, subtle=0.1))
    (before,) = model.calibration.buckets
    (after,) = model.calibrate([generate_text(index, word_count=400) for index in range(30)]).buckets
    assert after.human_threshold == before.human_threshold < 0
    (probabilities,) = model.scores([MACHINE])
    assert "far shorter" in model.build_prediction(MACHINE, probabilities)["reason"]
    assert model.build_prediction(MACHINE, probabilities, is_passage=True)["verdict"] == "machine"
    assert model.build_prediction(MACHINE, probabilities, is_passage=True, margin=100)["verdict"] == "unsure"


WORDS_BY_LANGUAGE = {
    "en": "the of and that was with they which would there their because people through",
    "de": "der die und nicht ist auch sich werden zwischen schon wurde können über für",
    "es": "el los que para con una también porque años sobre cuando según después están",
}


def generate_text_in(language, seed, formality):
    rng = random.Random(f"{language} {seed}")
    words = rng.choices(WORDS_BY_LANGUAGE[language].split(), k=60)
    return " ".join(words + ["moreover"] * rng.binomialvariate(60, formality))


def test_each_language_has_its_own_threshold():
    formalities = {"en": (0.01, 0.2), "de": (0.3, 0.7), "es": (0.01, 0.2)}
    rows = [
        Row(generate_text_in(language, (label, index), formality), label, language)
        for language, by_label in formalities.items()
        for label, formality in enumerate(by_label)
        for index in range(30 if language == "es" else 110)
    ]
    model = train_model(Formality, rows)
    model.calibration.min_long_word_ratio = 0
    texts = [generate_text_in(language, "new", 0) + " moreover" * 18 for language in formalities]
    english, german, spanish = model.predict(texts)
    assert english["score"] == german["score"] and (english["verdict"], german["verdict"]) == ("machine", "unsure")
    assert spanish["verdict"] == "unsure" and "language (es)" in spanish["reason"]


def test_too_few_human_texts_give_no_threshold():
    (row,) = train_model(Formality, generate_rows([0, 0], rows_per_class=20)).predict(MACHINE)
    assert (row["label"], row["verdict"]) == (1, "unsure") and "baselines calibrate" in row["reason"]


def test_a_detector_without_refits_takes_its_threshold_only_from_a_new_domain():
    rows = generate_rows([0, 0], rows_per_class=10)
    same, new = ([Row(generate_text(index), 0, source) for index in range(120)] for source in ("domain 0", "new"))
    assert predict_verdicts(train_model(NoRefitDetector, rows, same), [MACHINE, HUMAN]) == ["unsure", "unsure"]
    model = train_model(NoRefitDetector, rows, new)
    assert predict_verdicts(model, [MACHINE, HUMAN]) == ["machine", "human"]
    assert "does not read to the end" in model.predict(generate_text(0, word_count=100))[0]["reason"]


def test_predict_normalizes_homoglyphs_and_prints_a_summary():
    train_ngram()
    obfuscated = MACHINE.replace("o", "о").replace("r", "r\u200b")
    write_texts("texts.jsonl", [MACHINE, obfuscated, HUMAN, ""])
    result = baselines("predict", "model", "texts.jsonl", "--out", "out.jsonl")
    baseline, normalized, *_ = read_jsonl("out.jsonl")
    assert normalized == baseline | {"id": 1, "disguised": MACHINE.count("o") + MACHINE.count("r")}
    assert result.stderr.endswith("Verdicts: 2 machine, 1 human, 1 unsure.\n") and "in 1 text;" in result.stderr


def test_calibrate_moves_the_threshold_and_states_its_guarantee():
    train_ngram()
    user_texts = [generate_text(index, formality=0.3) for index in range(99)]
    write_jsonl(
        "own.jsonl",
        [
            {"id": index, "text": text, "label": index // 100}
            for index, text in enumerate([*user_texts, user_texts[0], MACHINE])
        ],
    )
    result = baselines("calibrate", "model", "--human", "own.jsonl", "--out", "mine")
    assert "From 99 human texts" in result.stdout and "at most 1%. With 95% confidence, at most 3%" in result.stdout
    before, after = (load(directory).predict(user_texts) for directory in ("model", "mine"))
    assert [row["score"] for row in before] == [row["score"] for row in after]
    assert sum(row["verdict"] == "machine" for row in before) > 80
    assert all(row["verdict"] != "machine" for row in after)
    assert "far longer" in load("mine").predict(generate_text(0, word_count=200))[0]["reason"]


def test_a_released_model_is_unsure_until_it_is_calibrated_in_place():
    shutil.copytree(STORED / "stylistic-lr", "model")
    Path("essays").mkdir()
    for index in range(30):
        Path(f"essays/{index}.txt").write_text(generate_text(index))
    before = load("model")
    assert "baselines calibrate" in before.predict(HUMAN)[0]["reason"]
    result = baselines("calibrate", "model", "--human", "essays", "--out", "model")
    assert "at most 3.3%" in result.stdout and "needs at least 99 texts" in result.stdout
    (after,) = load("model").predict(HUMAN)
    assert "baselines calibrate" not in after["reason"] and after["score"] == before.predict(HUMAN)[0]["score"]


def test_calibrate_rejects_too_few_texts_and_writes_nothing():
    write_texts("own.jsonl", [HUMAN] * 50 + [f"Too short, {index}." for index in range(50)])
    assert "found 1" in run_expecting_error(
        baselines, "calibrate", STORED / "stylistic-lr", "--human", "own.jsonl", "--out", "mine"
    )
    assert not Path("mine").exists()


def train_on_named_labels(human, machine, declared=None):
    """As a class does: `init` makes the track from a labelled file, unless its labels are declared by hand."""
    rows = [asdict(row) | {"label": [human, machine][row.label]} for row in generate_rows([0, 0.02, 0.04])]
    write_jsonl("essays.jsonl", rows)
    if declared:
        Path("tracks.toml").write_text(f"[track.main]\nlabels = {declared}\n")
    else:
        scorer("init", "course", "--gold", "essays.jsonl")
        shutil.copy("course/competition.toml", "tracks.toml")
    baselines("train", "ngram", "--subtask", "main", "--train", "essays.jsonl", "--out", "model")
    return load("model")


@pytest.mark.parametrize("names", [("student", "AI"), ("real", "generated"), ("written in class", "ChatGPT")])
def test_the_human_class_is_label_0_regardless_of_alphabetical_order(names):
    model = train_on_named_labels(*names)
    assert model.track.classes == names
    assert predict_verdicts(model, [MACHINE, HUMAN]) == ["machine", "human"]


@pytest.mark.parametrize("declared", [["AI", "student"], ["KI", "Mensch"]])
def test_every_verdict_is_unsure_if_label_0_may_be_a_machine(declared):
    model = train_on_named_labels(*reversed(declared), declared)
    predictions = model.predict([MACHINE, HUMAN])
    assert [(row["label"], row["verdict"]) for row in predictions] == [(0, "unsure"), (1, "unsure")]
    assert "label 0 is human" in predictions[1]["reason"]
    humans = write_texts("humans.jsonl", map(generate_text, range(30)))
    assert "--human" in run_expecting_error(
        baselines, "calibrate", "model", "--human", humans, "--out", "new", status=2
    )
