"""`corpus import`: reading, cleaning, labelling and splitting."""

import csv
import json
import re
import shlex
from collections import Counter
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import pytest

from baselines.corpus.authors import get_author_label
from baselines.corpus.cleaning import clean_corpus_text
from scorer.errors import InputError
from scorer.tracks.definitions import TRACKS
from tests.memory import measure_peak_memory
from tests.support import (
    RESEARCH_DATA,
    baselines,
    needs_real_data,
    read_jsonl,
    run_as_json,
    run_expecting_error,
    run_git,
    scorer,
    write_jsonl,
    write_labels,
)

PROSE = "The river rises in the hills and flows north for ninety kilometres to the sea."


def build_command(*arguments, subtask="a-mono", min_length=10, out="out"):
    length_option = ["--min-length", min_length] if min_length else []
    return ["corpus", "import", *arguments, "--subtask", subtask, "--out", out, *length_option]


def import_splits(*arguments, **options):
    baselines(*build_command(*arguments, **options))
    return {re.search("train|dev|test", path.name)[0]: read_jsonl(path) for path in Path("out/gold").iterdir()}


def flatten_splits(splits):
    return [row for rows in splits.values() for row in rows]


def write_pairs(path, count=20, **fields):
    rows = [{"human_text": f"A human's text {n}.", "machine_text": f"A machine's text {n}."} for n in range(count)]
    return write_jsonl(path, [row | fields for row in rows])


def test_every_m4_file_layout_is_read():
    count = range(40)
    paper = "Human paper\nnumber {} [1] here.".format
    chat = [{"human_text": paper(n), "machine_text": f"- Chat paper {n}.", "model": "gpt-3.5-turbo"} for n in count]
    bloomz = [{"abstract": paper(n), "machine_text": "Echo", "machine_abstract": f"Bloom paper {n}."} for n in count]
    reviews = [
        {"human_text": [f"Human review {n} {k}" for k in "ab"], "machine_text": [f"Cohere review {n}", "short"]}
        for n in count
    ]
    for name, rows in {"arxiv_chatGPT": chat, "arxiv_bloomz": bloomz, "peerread_cohere": reviews}.items():
        write_jsonl(f"m4/{name}.jsonl", rows)
    splits = import_splits("m4", subtask="b")
    rows = flatten_splits(splits)
    strata = [("arxiv", 0), ("arxiv", 1), ("arxiv", 4), ("peerread", 0), ("peerread", 2)]
    assert Counter((row["source"], row["label"]) for row in rows) == dict.fromkeys(strata, 40)
    assert {"Human paper number 7 here.", "Chat paper 7.", "Bloom paper 7."} <= {row["text"] for row in rows}
    assert len({(split, row["pair"]) for split, split_rows in splits.items() for row in split_rows}) == 80
    test = splits["test"]
    assert len(test) == 30
    assert read_jsonl("out/texts/subtaskB_test.jsonl") == [{"id": row["id"], "text": row["text"]} for row in test]
    assert [row["label"] for row in test] != sorted(row["label"] for row in test)


@pytest.mark.parametrize(
    ("raw", "cleaned"),
    [
        ("See [my answer](_URL_0_), or [this] (_URL_12_).", "See my answer, or this."),
        ("Read [the page](https://example.org/a_(b)) now.", "Read the page now."),
        ("Try _URL_3_ or www.example.org (https://example.org/x).", "Try or."),
        ("## Title\n> A **bold** and *slanted* ~~old~~ word.\n---\n1. One", "Title A bold and slanted old word. One"),
        ("Fish &amp; chips &gt; pie", "Fish & chips > pie"),
        ("请看http://example.org/a这个网站。", "请看这个网站。"),
        (
            "A C*-algebra and a W*-algebra: 2 * 3 * 4, f(), 0.5 .25",
            "A C*-algebra and a W*-algebra: 2 * 3 * 4, f(), 0.5 .25",
        ),
    ],
)
def test_cleaning_removes_markup_and_keeps_prose(raw, cleaned):
    assert clean_corpus_text(raw, "reddit", one_line=True) == cleaned


def test_cleaning_keeps_only_the_paragraphs_of_a_wikipedia_article():
    article = [
        "Ana Reed (; born 1950) is a geographer who mapped the rivers of the north ().",
        "",
        "Early life and career",
        PROSE,
        '|- align="center" bgcolor="white" | a row of a table which is long enough to pass for a paragraph',
        "References ",
        "Reed, Ana. The Rivers of the North and How They Were Mapped. London, 1990.",
        "1950 births",
    ]
    first = "Ana Reed (born 1950) is a geographer who mapped the rivers of the north."
    assert clean_corpus_text("\n".join(article), "wikipedia-20220301.en", one_line=False) == f"{first}\n{PROSE}"
    categories = "Academics of the Royal Academy of Music and of other colleges\nLiving people"
    assert clean_corpus_text(f"{PROSE}\n\n{categories}", "wikipedia", one_line=True) == PROSE
    assert clean_corpus_text(f"{PROSE} References Reed, Ana. 1950 births", "wikipedia", one_line=True) == PROSE


@needs_real_data
def test_real_m4_files_have_no_markup_after_import():
    result = baselines(*build_command(RESEARCH_DATA / "data" / "m4", min_length=None))
    rows = [row for path in Path("out/gold").iterdir() for row in read_jsonl(path)]
    sizes = Counter(row["source"] for row in rows)
    assert sizes["baike"] > 180 and sizes["eli5"] == 200 and sizes["wikipedia-20220301.en"] > 140
    markup = re.compile(r"_URL_|\]\(|\*\*|External links|See also [A-Z]|Living people|\d{4} births")
    assert [row["id"] for row in rows if markup.search(row["text"])] == []
    # Llama 2 answered nearly all of the Chinese questions in English.
    assert "Warning: in baike" in result.stderr
    artifacts = run_as_json(baselines, "corpus", "stats", "out/gold")["giveaways"]
    assert {artifact["source"] for artifact in artifacts if artifact["kind"] == "formatting"} == {"baike"}


def test_chinese_pair_has_a_minimum_of_100_characters():
    chinese = [{"human_text": f"{n}" + "汉字" * 60, "machine_text": f"{n} " + "An answer. " * 15} for n in range(20)]
    english = [{"human_text": f"{n} " + "Words. " * 60, "machine_text": f"{n} " + "More. " * 60} for n in range(20)]
    rows = flatten_splits(import_splits(write_jsonl("qa.jsonl", chinese + english), min_length=None))
    assert len(rows) == 40 and not any("Words" in row["text"] or "More" in row["text"] for row in rows)


@pytest.mark.parametrize(
    ("author", "label"),
    [("text-davinci-003", 3), ("bigscience/bloomz", 4), ("command-xlarge", 2), ("ChatGPT-humanized", 1), ("human", 0)],
)
def test_generator_maps_to_the_class_that_its_name_contains(author, label):
    assert get_author_label(author, TRACKS["b"]) == label


@pytest.mark.parametrize("author", ["gpt4-humanized", "human-like-gpt4", "coherent-7b", "commander", "dolly-vs-cohere"])
def test_name_that_only_resembles_a_class_is_rejected(author):
    assert get_author_label(author, TRACKS["a-mono"]) == 1
    with pytest.raises(InputError, match="exactly one class"):
        get_author_label(author, TRACKS["b"])


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"label": [1, 0], "model": ["gpt-4", "student"]}, "label 0 with a generator's name"),
        ({"label": [0, 1], "model": ["human", "Human-written"]}, "a machine label on a human text"),
        ({"label": ["machine", "real"]}, "could mean human or machine"),
        ({"label": [1, -1]}, "could mean human or machine"),
        ({"label": [1, None]}, "no author"),
    ],
)
def test_ambiguous_author_is_rejected_with_its_line(fields, problem):
    write_labels("essays_2020.jsonl", fields.pop("label"), text=["One text.", "Another."], **fields)
    message = run_expecting_error(baselines, *build_command("essays_2020.jsonl"))
    assert problem in message and "line 2" in message and "line 1" not in message


def test_authors_come_from_labels_and_file_names():
    write_jsonl("in/news_chatGPT.jsonl", [{"text": f"From the file's name {n}"} for n in range(20)])
    write_jsonl("in/news.jsonl", [{"text": f"From the label {n}", "label": ["Human", 5][n % 2]} for n in range(40)])
    rows = flatten_splits(import_splits("in", subtask="b"))
    assert len(rows) == 60
    for row in rows:
        assert row["label"] == (1 if "name" in row["text"] else 5 if row["text"][-1] in "13579" else 0)


@pytest.mark.parametrize(
    ("human", "machine", "labelled"),
    [
        ("human.jsonl", "machine.jsonl", True),
        ("real.jsonl", "fake.jsonl", True),
        ("human.jsonl", "machines/alpaca-7b.jsonl", False),
        ("human/{}.txt", "machine/{}.txt", False),
    ],
)
def test_files_or_directories_named_by_class_form_one_domain(human, machine, labelled):
    for label, name in enumerate([human, machine]):
        rows = [{"text": f"Text {n} of class {label}"} | ({"label": label} if labelled else {}) for n in range(12)]
        if name.endswith(".jsonl"):
            write_jsonl(Path("in", name), rows)
            continue
        Path("in", name).parent.mkdir(parents=True)
        for number, row in enumerate(rows):
            Path("in", name.format(number)).write_text(row["text"])
    rows = flatten_splits(import_splits("in"))
    assert len(rows) == 24 and all(row["text"].endswith(str(row["label"])) for row in rows)


@needs_real_data
def test_pan_directory_layout_is_read():
    assert len(flatten_splits(import_splits(RESEARCH_DATA / "cases" / "other-tools" / "by_class"))) == 24


def test_dropped_and_rejected_inputs_are_reported_with_the_cause():
    write_pairs("in/news_gpt4.jsonl")
    write_jsonl("in/poems.jsonl", [{"text": f"Only people wrote poem {n}."} for n in range(9)])
    assert "one class only, and are dropped: poems" in baselines(*build_command("in")).stderr
    assert "all texts have the class human" in run_expecting_error(baselines, *build_command("in/poems.jsonl"))
    assert "--min-length" in run_expecting_error(baselines, *build_command("in", min_length=None))
    Path("in/notes.docx").write_bytes(b"PK")
    assert "notes.docx" in run_expecting_error(baselines, *build_command("in"))


def test_csv_with_custom_columns_and_labels():
    with open("essays.csv", "w", newline="") as stream:
        csv.writer(stream).writerows([["Essay", "real"], *([f"Essay {n} is {n % 2}", n % 2] for n in range(40))])
    assert "--column" in run_expecting_error(baselines, *build_command("essays.csv"))
    rows = flatten_splits(import_splits("essays.csv", "--column", "text=Essay", "--column", "label=real", "--human", 1))
    assert len(rows) == 40 and all(row["label"] == int(row["text"].endswith("0")) for row in rows)


@pytest.mark.parametrize("has_pairs", [True, False])
def test_held_out_boundary_rows_share_no_prefix(has_pairs):
    rows = []
    for passage in range(40):
        words = [f"passage{passage}word{n}" for n in range(30)]
        for model, boundary in (("m1", 7), ("m2", 20), ("m3", 20)):
            text = " ".join([*words[:boundary], f"{model} goes on."])
            rows.append({"text": text, "label": boundary, "model": model} | ({"pair": passage} if has_pairs else {}))
    splits = import_splits(write_jsonl("mixed.jsonl", rows), subtask="c")
    held_out = [row["text"] for row in splits["dev"] + splits["test"]]
    assert len(held_out) >= 10 and len(splits["train"]) >= 45
    for first, second in combinations([row["text"] for row in flatten_splits(splits)], 2):
        if first in held_out or second in held_out:
            assert first.split()[0] != second.split()[0]


def test_printed_command_creates_a_competition_without_the_inputs():
    run_git("init")
    Path("competition").mkdir()
    message = baselines(*build_command(write_pairs("pairs.jsonl", 60), out="my corpus")).stderr
    _, *arguments = shlex.split(re.search("`(scorer init .*)`", message)[1])
    scorer(*arguments)
    (config_path,) = Path().glob("*/competition.toml")
    assert config_path.parent == Path("competition-2") and not list(config_path.parent.rglob("pairs.jsonl"))
    run_git("add", ".")
    assert "competition.toml" in run_git("ls-files") and not re.search("pairs|corpus/gold", run_git("ls-files"))


def test_tracked_input_gets_a_warning():
    run_git("init")
    run_git("add", write_pairs("pairs.jsonl"))
    assert "Warning: pairs.jsonl is in a git repository" in baselines(*build_command("pairs.jsonl")).stderr
    assert not Path(".gitignore").exists()


def test_only_an_earlier_corpus_is_replaced():
    command = build_command(write_pairs("pairs.jsonl"))
    baselines(*command)
    baselines(*command, "--seed", 1)
    Path("out/notes.txt").write_text("mine")
    assert "--force" in run_expecting_error(baselines, *command) and Path("out/notes.txt").exists()
    assert "input out/pairs.jsonl" in run_expecting_error(
        baselines, *build_command(write_pairs("out/pairs.jsonl")), "--force"
    )


def test_track_whose_label_0_is_machine_is_rejected():
    with pytest.raises(InputError, match="label 0 to be human"):
        get_author_label("human", replace(TRACKS["a-mono"], classes=("AI", "student")))


@pytest.mark.parametrize(("path", "author"), [("claude.jsonl", "claude"), ("AI/1.txt", "AI")])
def test_generator_name_in_the_path_is_the_author(path, author):
    write_jsonl(Path("news", path), [{"text": PROSE}] if path.endswith("jsonl") else [PROSE])
    (group,) = run_as_json(baselines, "corpus", "stats", "news")["groups"]
    assert (group["model"], group["source"]) == (author, "news")


def test_ambiguous_directory_name_is_rejected():
    write_jsonl("news/ai-essays/1.txt", [PROSE])
    assert "does not identify the author" in run_expecting_error(baselines, *build_command("news"))


def test_unknown_label_is_a_generator_if_a_later_row_is_labelled_human():
    write_labels("rows.jsonl", ["falcon-x"] * 20 + ["human"] * 20, text=[f"{PROSE} {n}" for n in range(40)])
    rows = flatten_splits(import_splits("rows.jsonl"))
    assert Counter((row["model"], row["label"]) for row in rows) == {("falcon-x", 1): 20, ("human", 0): 20}


@pytest.mark.parametrize("command", [build_command("rows.jsonl"), ["corpus", "stats", "rows.jsonl"]])
def test_texts_are_not_all_in_memory(command):
    baselines(*[write_pairs("small.jsonl") if argument == "rows.jsonl" else argument for argument in command])
    path = write_labels("rows.jsonl", [0, 1] * 200, text=[f"{row} " + "x" * 20_000 for row in range(400)])
    assert measure_peak_memory(lambda: baselines(*command)) < path.stat().st_size / 2


def test_json_object_with_a_list_of_human_and_a_list_of_machine_texts():
    templates = {"original": "Bus {} was late again.", "sampled": "Route {} may experience delays."}
    pairs = {name: list(map(template.format, range(20))) for name, template in templates.items()}
    Path("pairs.json").write_text(json.dumps(pairs, indent=4))
    command = ["corpus", "import", "pairs.json", "--subtask", "a-mono", "--min-length", 10, "--out", "out"]
    assert "--column human_text=NAME --column machine_text=NAME" in run_expecting_error(baselines, *command)
    baselines(*command, "--column", "human_text=original", "--column", "machine_text=sampled")
    labels = {row["text"]: row["label"] for path in Path("out/gold").glob("*.jsonl") for row in read_jsonl(path)}
    assert labels == dict.fromkeys(pairs["original"], 0) | dict.fromkeys(pairs["sampled"], 1)
