"""`baselines explain`: the weights, their ranking, and the page."""

import math
import random
import re
import sys
from pathlib import Path
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from baselines import load, train
from baselines.explanations.explanation import explain_prediction
from baselines.explanations.segmentation import SegmentedText
from tests.support import (
    RESEARCH_DATA,
    ROOT,
    SAMPLE,
    baselines,
    needs_real_data,
    read_jsonl,
    run_as_json,
    run_expecting_error,
    write_jsonl,
    write_labels,
)

FILLER = " ".join(f"Sentence {n} has word{n}a and word{n}b in it." for n in range(200))


@pytest.fixture
def train_counting_model(monkeypatch):
    """Train a model whose log odds are `bias` plus the weighted counts of substrings. Return the command."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def train_model(weights, bias=0, subtask="a-mono"):
        Path("counting.py").write_text(
            "import math\nimport baselines\n"
            "class Counter(baselines.Detector):\n"
            "    def fit(self, rows, dev): pass\n"
            "    def predict(self, texts):\n"
            f"        sums = [{bias} + sum(text.count(k) * w for k, w in {weights!a}.items()) for text in texts]\n"
            "        padding = [0] * (len(self.track.classes) - 2)\n"
            "        return [[1 / (1 + math.exp(odds)), 1 / (1 + math.exp(-odds)), *padding] for odds in sums]\n"
        )
        rows = write_labels("rows.jsonl", [0, 1], text=["One.", "Two."])
        baselines("train", "counting:Counter", "--subtask", subtask, "--train", rows, "--out", "model")
        return ["explain", "model", "--detector", "counting:Counter"]

    yield train_model
    sys.modules.pop("counting", None)


def test_weights_are_exact_changes_in_log_odds(train_counting_model):
    command = train_counting_model({"،": 1.5, "delve": 1, "\n": -0.5, "dog": 0.01}, bias=20)
    text = "نعم، لا، We delve\ninto a dog <script>"
    actual = run_as_json(baselines, *command, "--text", text)
    expected = {"،": 3, "delve": 1, "\n": -0.5}
    assert [part for part, _ in actual["strongest"]] == list(expected)
    assert dict(actual["strongest"]) == pytest.approx(expected)
    assert "".join(piece for piece, _ in actual["pieces"]) == text
    assert "arabic comma" in baselines(*command, "--text", text).stdout


def test_weights_ignore_the_seed_and_sentences_prioritize_words_in_a_long_text(train_counting_model):
    command = [*train_counting_model({"delve": 2}), "--text", f"{FILLER} So we delve. {FILLER}"]
    first, second = run_as_json(baselines, *command), run_as_json(baselines, *command, "--seed", 1)
    assert first["strongest"] == second["strongest"] == [["delve", pytest.approx(2)]]
    assert [text for text, weight in first["sentences"] if weight > 1] == [
        t for t, _ in first["sentences"] if "delve" in t
    ]
    assert "".join(text for text, _ in first["sentences"]) == command[-1]
    assert "number of samples" in first["notes"][0] and first["check"]["strongest"] > 1 > first["check"]["others"]


def test_colour_scale_is_fixed_and_omits_small_weights(train_counting_model, open_page):
    command = [*train_counting_model({"cat": 0.001, "dog": 0.5, "delve": 9}), "--out", "page.html", "--text"]

    def read_intensities(text):
        output = baselines(*command, text).stdout
        spans = open_page("page.html").locator(".text span").all()
        return output, {span.inner_text(): float(span.get_attribute("style").split()[-1]) for span in spans}

    output, actual = read_intensities("A cat <img src=x> sat")
    assert actual == {} and "No single part" in output and "No single part" in Path("page.html").read_text("utf-8")
    assert read_intensities("A cat and a dog")[1] == {"dog": 0.25}
    assert read_intensities("A cat and a dog delve")[1] == {"dog": 0.25, "delve": 1}


def test_verdict_matches_predict_and_invalid_input_is_rejected():
    data = SAMPLE / "subtaskA_train_monolingual.jsonl"
    baselines("train", "ngram", "--subtask", "a-mono", "--train", data, "--out", "model")
    (predicted,) = load("model").predict(["Hello there"])
    output = baselines("explain", "model", "--text", "Hello there", "--out", "page.html").stdout
    assert output.startswith(f"Verdict: unsure. {predicted['reason']}")
    assert "Verdict: unsure" in Path("page.html").read_text("utf-8")
    assert "select one with --id" in run_expecting_error(baselines, "explain", "model", data)
    assert "nothing to remove" in baselines("explain", "model", "--text", "Hello").stdout
    assert "the text is empty" in run_expecting_error(baselines, "explain", "model", "--text", " ")
    Path("mine.html").write_text("<p>Mine</p>")
    assert "--force" in run_expecting_error(baselines, "explain", "model", data, "--id", 0, "--out", "mine.html")


def measure_removal_effects(model, text):
    """Return the changes in log odds without the top token and without ten random ones, removed by a regex."""
    actual = explain_prediction(model, text, 100, 0)
    label = model.track.classes.index(actual.towards)

    def measure_removal(part):
        pattern = rf"(?i)(?<!\w){re.escape(part)}(?!\w) ?" if part[0].isalnum() else re.escape(part)
        (scores,) = model.scores([re.sub(pattern, "", text)])
        return abs(actual.log_odds - math.log(scores[label] / (scores.sum() - scores[label])))

    first = actual.strongest[0].text
    others = sorted({piece.text.lower() for piece in actual.pieces if piece.text.strip()} - {first.lower()})
    return measure_removal(first), [measure_removal(part) for part in random.Random(0).sample(others, 10)]


@pytest.mark.parametrize(
    ("directory", "subtask", "name", "step"),
    [
        (SAMPLE, "b", "subtaskB_{}.jsonl", 1),
        pytest.param(
            RESEARCH_DATA / "data" / "practice", "a-multi", "subtaskA_{}_multilingual.jsonl", 3, marks=needs_real_data
        ),
    ],
)
def test_top_token_changes_the_score_more_than_random_tokens(directory, subtask, name, step):
    model = train("ngram", subtask, write_jsonl("train.jsonl", read_jsonl(directory / name.format("train"))[::step]))
    rows = read_jsonl(directory / name.format("dev"))
    effects = [measure_removal_effects(model, row["text"]) for row in rows[:: len(rows) // 8]]
    assert all(first > 2 * fmean(others) for first, others in effects)
    assert fmean(first > max(others) for first, others in effects) > 0.85


def test_boundary_and_interval_are_marked(open_page, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    Path("sloping.py").write_text(
        "import baselines\n"
        "class Slope(baselines.Detector):\n"
        "    gives_interval = True\n"
        "    def fit(self, rows, dev): pass\n"
        "    def predict(self, texts): return [[0, 0.2, 0.4, 0.7, 0.99, 1] for text in texts]\n"
    )
    rows = write_labels("c.jsonl", [1], text=["a b"])
    baselines("train", "sloping:Slope", "--subtask", "c", "--train", rows, "--out", "model")
    command = ["explain", "model", "--detector", "sloping:Slope", "--text", "u v w x y z", "--out", "page.html"]
    assert "u [earliest] v w [machine starts] x [latest] y z" in baselines(*command).stdout
    assert run_as_json(baselines, *command).items() >= {"boundary": 3, "interval": [1, 4]}.items()
    page = open_page("page.html")
    assert page.locator(".text").text_content() == "u earliestv w machine startsx latesty z"
    assert page.locator(".in-interval").all_text_contents() == ["v ", "w ", "x "]


@given(st.text())
def test_tokens_and_sentences_cover_any_text(text):
    tokens = SegmentedText(text)
    assert (
        "".join(tokens.tokens)
        == "".join(part.text for part in tokens.get_sentences(3))
        == tokens.remove_segments([])
        == text
    )


@pytest.mark.parametrize(
    ("removed", "expected"),
    [
        ("The", "well-known cat, dog.\nEnd"),
        ("-", "The well known cat, the dog.\nEnd"),
        ("cat", "The well-known, the dog.\nEnd"),
        ("\n", "The well-known cat, the dog. End"),
    ],
)
def test_removal_leaves_normal_spacing(removed, expected):
    tokens = SegmentedText("The well-known cat, the dog.\nEnd")
    assert (
        tokens.remove_segments([part for part in tokens.get_words() + tokens.get_marks() if part.text == removed])
        == expected
    )


def test_changepoint_explanation_matches_its_prediction(open_page, monkeypatch):
    pytest.importorskip("torch")
    page_path, text = Path("page.html").resolve(), read_jsonl(SAMPLE / "subtaskC_dev.jsonl")[0]["text"]
    monkeypatch.chdir(ROOT / "tests" / "stored" / "format-3" / "every-kind")  # The manifest has relative paths.
    explanation = run_as_json(baselines, "explain", "changepoint", "--text", text, "--out", page_path)
    (prediction,) = load("changepoint").predict(text)
    assert (explanation["boundary"], explanation["interval"]) == (prediction["label"], prediction["interval"])
    weights = [weight for _, weight in explanation["pieces"]]
    assert explanation["has_word_scores"] and weights == sorted(weights)
    assert "probability that the machine text has started" in open_page(page_path).inner_text("main")


def test_boundary_regressor_shows_no_word_probabilities(open_page):
    rows = write_labels("c.jsonl", [2], text=["a b c"])
    baselines("train", "majority", "--subtask", "c", "--train", rows, "--out", "model")
    explanation = run_as_json(baselines, "explain", "model", "--text", "u v w x", "--out", "page.html")
    assert (explanation["boundary"], explanation["has_word_scores"]) == (2, False)
    page = open_page("page.html")
    assert page.locator(".text").text_content() == "u v machine startsw x"
    assert "no score for each word" in page.inner_text("main") and "%" not in page.inner_text("main")
    assert page.locator(".positive, .negative").count() == 0


def test_untrusted_score_is_shown_neither_as_probability_nor_as_log_odds(train_counting_model, open_page):
    command = [*train_counting_model({"delve": 6}), "--out", "page.html", "--text"]
    assert not run_as_json(baselines, *command, "We delve into it.")["is_score_trusted"]
    content = open_page("page.html").inner_text("main")
    assert "not reliable for this text" in content
    assert "with a probability" not in content and "The whole text has" not in content


def test_trusted_score_has_matching_probability_and_log_odds(train_counting_model, open_page):
    text = "We delve into it. " + " ".join(f"word{letter}" for letter in "abcdefghijklmnopqrstuvwxyz")
    command = train_counting_model({"delve": 1}, subtask="b")
    baselines(*command, "--out", "page.html", "--text", text)
    content = open_page("page.html").inner_text("main")
    assert "probability of 0.73" in content and "The whole text has +1.00" in content


def test_page_under_another_formats_suffix_is_rejected():
    message = run_expecting_error(baselines, "explain", "model", "--text", "Hello", "--out", "why.pdf", status=2)
    assert "--out why.html" in message and not Path("why.pdf").exists()
