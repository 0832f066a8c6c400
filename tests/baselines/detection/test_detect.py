"""`baselines detect` and `baselines.detect`: inputs, outputs, passage verdicts and the report."""

import csv
import json
import math
import random
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import load_workbook
from scipy.special import expit

from baselines import Detector, Model, detect, load, train
from baselines.data.passage_spans import find_passage_spans, pool_log_odds
from baselines.verdicts.calibration import Calibration
from baselines.verdicts.thresholds import LengthBucket
from scorer import InputError
from scorer.tracks.definitions import TRACKS
from tests.baselines.data.test_documents import wrap_text, write_docx, write_pdf
from tests.baselines.synthetic_texts import generate_text
from tests.scorer.display.browser_fixtures import check_accessible
from tests.support import baselines, read_jsonl, run_expecting_error, write_jsonl, write_labels

THRESHOLD = 2.0


class NumberReader(Detector):
    """A passage's log odds are the number that it starts with, and a text's are pooled from its passages'."""

    pools_passages = True

    def fit(self, rows, dev):
        pass

    def predict(self, texts):
        self.word_count_ = getattr(self, "word_count_", 0) + sum(len(text.split()) for text in texts)
        return [expit([-log_odds, log_odds]) for log_odds in map(self.read_log_odds, texts)]

    def read_log_odds(self, text):
        spans = find_passage_spans(text)
        return pool_log_odds(spans, [float(text[span.start : span.end].split()[0]) for span in spans])


@pytest.fixture
def number_model():
    bucket = LengthBucket(25, 400, 999, machine_threshold=THRESHOLD, human_threshold=0.0)
    calibration = Calibration(buckets=[bucket], covers_longer_texts=True)
    return Model("numbers", "numbers", NumberReader(track=TRACKS["a-mono"]), calibration=calibration)


def build_document(*log_odds):
    """Return a text with one 90-word passage for each value, which `NumberReader` scores with that value."""
    return "\n\n".join(f"{value:.3f} " + "word " * 88 + "end." for value in log_odds)


def get_passage_verdicts(document):
    return [passage["verdict"] for passage in document["passages"]]


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("detect") / "model"
    rows = [(generate_text(seed, word_count=150, formality=0.4 * (seed % 2)), seed % 2) for seed in range(240)]
    train("ngram", "a-mono", rows, out=directory)
    return directory


@pytest.fixture
def essays():
    """Write a human essay, a machine essay, one with a machine's last third, and one that is too short."""
    human, machine = (generate_text(1000 + label, word_count=270, formality=0.4 * label) for label in (0, 1))
    mixed = (
        f"{generate_text(1002, word_count=360, formality=0)}\n\n{generate_text(1003, word_count=180, formality=0.4)}"
    )
    texts = {"human": human, "machine": machine, "mixed": mixed, "short": "<img src=x> Too short."}
    Path("essays").mkdir()
    for name, text in texts.items():
        Path(f"essays/{name}.txt").write_text(text)
    return {f"essays/{name}.txt": text for name, text in texts.items()}


def test_each_passage_has_its_own_score_and_each_word_is_scored_once(number_model):
    text = build_document(-4, -3, -1)
    (document,) = detect(text, number_model)
    assert number_model.detector.word_count_ == 270
    assert [text[passage["start"] : passage["end"]] for passage in document["passages"]] == text.split("\n\n")
    assert [passage["score"] for passage in document["passages"]] == pytest.approx(expit([-4, -3, -1]))
    (expected,) = number_model.predict(text)
    assert document["score"] == pytest.approx(expected["score"]) and document["verdict"] == expected["verdict"]


def test_machine_passage_decides_a_text_that_is_human_on_average(number_model):
    text = build_document(-6, -6, 6)
    (document,) = detect(text, number_model)
    assert number_model.predict(text)[0]["verdict"] == "human"
    assert get_passage_verdicts(document) == ["human", "human", "machine"]
    assert (document["verdict"], document["label"]) == ("machine", 1)
    assert document["reason"].startswith("1 of its 3 passages scores above")


def test_threshold_rises_with_the_passage_count_and_falls_with_the_flagged_count(number_model):
    def get_verdicts(high_count, total):
        (document,) = detect(
            build_document(*[THRESHOLD + 1.5] * high_count, *[-9] * (total - high_count)), number_model
        )
        return document["verdict"], get_passage_verdicts(document).count("machine")

    assert get_verdicts(1, 3) == ("machine", 1)
    assert get_verdicts(1, 30) == ("unsure", 0)
    assert get_verdicts(10, 30) == ("machine", 10)


@pytest.mark.parametrize("passage_count", [5, 40])
def test_false_positive_rate_of_a_document_does_not_grow_with_its_length(number_model, passage_count):
    # 10% of these human passages pass the threshold, so 41% and 99% of the documents have such a passage.
    rng = np.random.default_rng(0)
    log_odds = THRESHOLD - math.log(10) + rng.exponential(size=(100, passage_count))
    documents = detect([build_document(*row) for row in log_odds], number_model)
    assert 0 < sum(document["verdict"] == "machine" for document in documents) <= 17


@given(st.integers(0, 500), st.integers(0, 99))
def test_passages_cover_every_word_and_ignore_white_space(word_count, seed):
    rng = random.Random(seed)
    words = rng.choices(["one", "two,", "three", "four", "five", "end.", "Dr."], k=word_count)
    wrapped = "".join(word + rng.choice([" ", "\n", "\r\n\r\n"]) for word in words)
    first, second = (
        [text[span.start : span.end].split() for span in find_passage_spans(text)]
        for text in (" ".join(words), wrapped)
    )
    assert first == second and [word for passage in first for word in passage] == words
    assert all(min(word_count, 40) <= len(passage) <= 160 for passage in first)


def test_table_and_rows_match_predict(model_directory, essays):
    result = baselines("detect", "essays", "--model", model_directory, "--out", "rows.jsonl")
    rows = read_jsonl("rows.jsonl")
    assert [row["verdict"] for row in rows] == ["human", "machine", "machine", "unsure"]
    table = [line.split(maxsplit=2) for line in result.stdout.splitlines()]
    assert table == [["file", "verdict", "reason"], *([row["id"], row["verdict"], row["reason"]] for row in rows)]
    assert "2 machine, 1 human, 1 unsure" in result.stderr
    assert get_passage_verdicts(rows[2]) == ["human"] * 4 + ["machine"] * 2

    predictions = map(json.loads, baselines("predict", model_directory, "essays").stdout.splitlines())
    for row, prediction in zip(rows, predictions, strict=True):
        assert row.keys() == {*prediction, "passages"}
        assert "mixed" in row["id"] or row.items() > prediction.items()
    assert (
        list(detect(Path("essays"), model_directory)) == list(detect(list(map(Path, essays)), model_directory)) == rows
    )


def test_spreadsheet_outputs_have_the_passages_as_json(model_directory, essays):
    for name in ("rows.jsonl", "rows.csv", "rows.csv", "rows.xlsx", "rows.xlsx"):
        baselines("detect", "essays", "--model", model_directory, "--out", name)
    expected = [(row["verdict"], row["passages"]) for row in read_jsonl("rows.jsonl")]
    header, *cells = load_workbook("rows.xlsx").active.values
    csv_rows = csv.DictReader(Path("rows.csv").read_text("utf-8-sig").splitlines())
    for rows in (csv_rows, [dict(zip(header, row, strict=True)) for row in cells]):
        assert [(row["verdict"], json.loads(row["passages"])) for row in rows] == expected


def test_text_option_tables_and_standard_input_give_one_result(model_directory):
    text = generate_text(1001, word_count=120, formality=0.4)
    table = write_jsonl("texts.jsonl", [{"id": "a", "text": text}])
    cases = [
        (["--text", text], None, "text 1"),
        ([], text, "standard input"),
        (["-"], text, "standard input"),
        ([table], None, "a"),
        (["-"], table.read_text(), "a"),
        ([], f'id,text\na,"{text}"\n', "a"),
        (["--column", "text=essay"], f'essay\n"{text}"\n', 0),
    ]
    (expected,) = detect(text, load(model_directory))
    for arguments, stdin, row_id in cases:
        baselines("detect", *arguments, "--model", model_directory, "--out", "rows.jsonl", stdin=stdin)
        assert read_jsonl("rows.jsonl") == [{"id": row_id, **expected}]
    assert "standard input" in baselines("detect", "--model", model_directory, stdin=f"Essay\n{text}").stdout


def test_formats_give_one_result_and_an_unreadable_file_gets_its_own_row(model_directory, open_page):
    text = generate_text(1001, word_count=200, formality=0.4)
    Path("essays").mkdir()
    write_docx("essays/a.docx", [text])
    write_pdf("essays/b.pdf", [wrap_text(text, 60)])
    Path("essays/c.txt").write_text(text)
    write_pdf("essays/scan.pdf", [[]])
    *rows, scan = detect(Path("essays"), model_directory)
    assert len(rows[0]["passages"]) == 2 and [row | {"id": ""} for row in rows] == [rows[0] | {"id": ""}] * 3
    assert (scan["verdict"], scan["passages"], "score" in scan) == ("unsure", [], False)
    for name in ("rows.csv", "report.html"):
        output = baselines("detect", "essays", "--model", model_directory, "--out", name).stdout
        assert output.splitlines()[-1].split(maxsplit=2) == ["essays/scan.pdf", "unsure", scan["reason"]]
    assert scan["reason"] in open_page("report.html").inner_text("#document-4")


def test_paths_and_texts_go_together(model_directory, essays):
    baselines("detect", "essays", "--text", "Hello", "--model", model_directory, "--out", "rows.jsonl")
    assert [row["id"] for row in read_jsonl("rows.jsonl")] == [*essays, "text 1"]


def test_paths_as_strings_are_not_checked_as_texts(model_directory, essays):
    for argument in (list(essays), "essays/"):
        with pytest.raises(InputError, match=r"pass Path\('essays/"):
            detect(argument, model_directory)
    assert [row["id"] for row in detect(list(map(Path, essays)), model_directory)] == list(essays)


def test_invalid_arguments_are_rejected_and_no_file_is_lost(model_directory, essays):
    command = ["detect", "essays", "--model", model_directory]
    assert "must end in .html" in run_expecting_error(baselines, *command, "--out", "report.pdf", status=2)
    for name in ("grades.csv", "grades.html"):
        Path(name).write_text("id,score\nana,9\n")
        assert "--force" in run_expecting_error(baselines, *command, "--out", name)
        assert Path(name).read_text() == "id,score\nana,9\n"
    baselines(
        "train", "majority", "--subtask", "c", "--train", write_labels("c.jsonl", [1], text=["a b"]), "--out", "c"
    )
    assert "needs a model for subtask A" in run_expecting_error(baselines, *command[:2], "--model", "c", status=2)


def test_report_lists_sorts_and_shades_the_documents(model_directory, essays, open_page):
    for _ in range(2):
        baselines("detect", "essays", "--model", model_directory, "--out", "essays/report.html")
    page = open_page("essays/report.html")
    assert "No verdict is proof" in page.inner_text(".guide")
    page.get_by_role("button", name="verdict").click()
    assert page.locator("tbody .verdict").all_inner_texts() == ["machine", "machine", "unsure", "human"]
    page.get_by_role("link", name="essays/mixed.txt").click()
    passages = page.locator(":target .passage").all()
    assert " ".join(passage.inner_text() for passage in passages).split() == essays["essays/mixed.txt"].split()
    intensities = [float(passage.get_attribute("style").split()[-1]) for passage in passages]
    assert intensities[:4] == [0] * 4 and min(intensities[4:]) > 0.5
    assert page.locator(":target .passage.machine").count() == 2
    check_accessible(page)
