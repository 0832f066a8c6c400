"""`corpus stats`: counts, duplicates and dataset artifacts."""

import random

import pytest

from tests.support import RESEARCH_DATA, baselines, needs_real_data, run_as_json, write_labels


def compute_stats(texts, classes, **columns):
    write_labels("rows.jsonl", classes, text=texts, source=["s"] * len(texts), **columns)
    return run_as_json(baselines, "corpus", "stats", "rows.jsonl")


def generate_texts(count):
    rng = random.Random(0)
    vocabulary = [f"w{number}" for number in range(300)]
    return [" ".join(rng.choices(vocabulary, k=rng.randint(40, 90))) + "." for _ in range(count)]


def test_counts_and_duplicates():
    texts = [f"a b\nc {n}" for n in range(10)] + [f"a b d {n}" for n in range(10)]
    write_labels("train.jsonl", [0] * 10 + [1] * 10, text=texts, source=["s"] * 20)
    write_labels("test.jsonl", [0], text=["A b c 0"], source="t")
    actual = run_as_json(baselines, "corpus", "stats", "train.jsonl", "test.jsonl")
    expected = {"texts": 10, "unigrams": 13, "bigrams": 12, "unigram_overlap": 12 / 14}
    assert actual["groups"][1].items() >= expected.items()
    assert "train.jsonl and test.jsonl share 1 texts" in actual["warnings"]
    assert "machine" in baselines("corpus", "stats", "train.jsonl").stdout


@pytest.mark.parametrize(
    ("human", "machine", "feature"),
    [
        ("a,\r\nb.", "a.\r\nb.", "a line break inside a sentence"),
        ("## a.", "a # b.", "Markdown"),
        (" a.", "a.", "white space at the start"),
        ("a.\n", "A.\nB.", "white space at the end"),
        ("a é ", "a. ", "no full stop at the end"),
        ("汉字.", "ab.", "mostly Han script"),
        ("a long text.", "a long.", "more than 7 characters"),
    ],
)
def test_formatting_artifact_is_reported(human, machine, feature):
    actual = compute_stats([human] * 10 + [machine] * 10, [0] * 10 + [1] * 10)
    assert f"in s, 100% of human and 0% of machine texts have {feature}" in actual["warnings"]


def test_unlisted_marks_and_words_are_reported_and_noise_is_not():
    texts, classes = generate_texts(120), [0, 1] * 60
    assert compute_stats(texts, classes)["giveaways"] == []
    assert compute_stats(texts[:24], classes[:24])["giveaways"] == []
    prefixes = {0: "{|} ", 1: "Certainly "}
    actual = compute_stats([prefixes.get(number % 4, "") + text for number, text in enumerate(texts)], classes)
    assert actual["warnings"] == [
        'in s, 50% of human and 0% of machine texts have the mark "{|}"',
        'in s, 0% of human and 50% of machine texts have the word "Certainly"',
    ]


def test_artifact_of_one_generator_is_reported():
    models = ["human", "m1", "m2", "m3", "m4", "m5"] * 30
    texts = [text + " Hope." * (model == "m3") for text, model in zip(generate_texts(180), models, strict=True)]
    actual = compute_stats(texts, [int(model != "human") for model in models], model=models)
    assert actual["warnings"] == ['in s, 100% of m3 and 0% of other generators\' texts have the word "Hope"']


@needs_real_data
def test_artifacts_of_real_m4_files():
    actual = run_as_json(baselines, "corpus", "stats", RESEARCH_DATA / "data" / "m4")["giveaways"]
    features = {(artifact["source"][:4], artifact["trait"]) for artifact in actual}
    assert {("eli5", 'the word "URL"'), ("wiki", 'the word "References"'), ("baik", "mostly Han script")} <= features
