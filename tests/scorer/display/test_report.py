"""The page of error analysis, in a real browser."""

import csv
from pathlib import Path

import pytest
from axe_playwright_python.sync_playwright import Axe

from tests.memory import measure_peak_memory
from tests.support import read_jsonl, run_expecting_error, scorer, write_jsonl, write_labels

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def open_report(open_page):
    def write_and_open(*options, stdin=None):
        scorer("report", "pred.jsonl", "-" if stdin else "gold.jsonl", *options, stdin=stdin)
        return open_page("report.html")

    return write_and_open


def get_texts(page, selector):
    return page.locator(selector).all_inner_texts()


def get_table_rows(page, heading):
    rows = page.locator(f"h2:text-is('{heading}') + div tbody tr").all()
    return [row.locator("th, td").all_text_contents() for row in rows]


def test_report_has_every_section(open_report):
    fields = {"source": [MARKUP, "x"] * 2, "model": "abcd", "topic": ["cats", "cats", "dogs", "dogs"]}
    write_labels("gold.jsonl", [0, 1, 1, 0], text=["a", "b", MARKUP, "d"], **fields)
    write_labels("pred.jsonl", [0, 1, 0, 0], score=[0.1, 0.9, 0.2, 0.3])
    page = open_report("--by", "topic")
    plots = ["Each class", "Confusion matrix", "ROC curve", "Calibration"]
    assert get_texts(page, "h2") == [*plots, "By topic", "By domain", "By generator", "By length in words", "Errors"]
    assert get_texts(page, ".heatmap-cell") == ["2", "0", "1", "1"]
    assert get_table_rows(page, "Each class")[1] == ["machine", "2", "100.00%", "50.00%", "66.67%"]
    assert get_table_rows(page, "By topic")[1][:6] == ["dogs", "2", "50.00%", "9.45% to 90.55%", "0 of 1", "0 of 1"]
    assert get_table_rows(page, "By generator")[0][4:6] == ["0 of 1", "–"]
    assert get_texts(page, ".error p") == [f"id 2 · score 0.2 · topic dogs · domain {MARKUP} · generator c", MARKUP]
    assert Axe().run(page).response["violations"] == []


@pytest.mark.parametrize("sign", [1, -1])
def test_both_error_types_are_shown_most_confident_first(open_report, sign):
    write_labels("gold.jsonl", [0] * 10 + [1] * 90)
    write_labels(
        "pred.jsonl", [1] * 10 + [0] * 90, score=[sign * score for score in [*range(1, 11), *range(-1, -91, -1)]]
    )
    page = open_report()
    assert "20 of 100 errors, by type, the most confident first" in page.inner_text("#error-summary")
    assert get_texts(page, "h3") == ["machine text called human: 15 of 90", "human text called machine: 5 of 10"]
    assert get_texts(page, ".error b") == [f"id {row}" for row in [*range(99, 84, -1), *range(9, 4, -1)]]


def test_every_confusion_of_generators_is_shown(open_report):
    gold, predicted = [0] * 50 + [3] * 9 + [5, 2], [1] * 50 + [0] * 9 + [4, 2]
    write_labels("gold.jsonl", gold)
    probs = [[0.3 + row / 100 if label == each else 0.01 for each in range(6)] for row, label in enumerate(predicted)]
    write_jsonl(
        "pred.jsonl", [{"id": row, "label": predicted[row], "probs": probs[row]} for row in reversed(range(61))]
    )
    page = open_report()
    titles = ["human taken for chatGPT: 13 of 50", "davinci taken for human: 6 of 9", "dolly taken for bloomz: 1 of 1"]
    assert get_texts(page, "h3") == titles
    assert get_texts(page, ".error p")[0] == "id 49 · probability 0.79"
    assert "Calibration" in get_texts(page, "h2")


def test_missing_sections_are_explained(open_report):
    write_labels("gold.jsonl", [0] * 100)
    write_labels("pred.jsonl", [1] * 100)
    page = open_report()
    missing = get_texts(page, "#missing li")
    for reason, words in zip(missing, ["ROC", "calibration", '"source"', '"model"', '"text"'], strict=True):
        assert words in reason and "because" in reason
    assert "evenly spaced" in page.inner_text("#error-summary")
    assert get_texts(page, ".error b")[::19] == ["id 2", "id 97"]


def test_calibration_plot_and_error(open_report):
    write_labels("gold.jsonl", [0] * 8 + [1] * 2 + [0] * 5 + [1] * 5)
    write_labels("pred.jsonl", [0] * 10 + [1] * 10, score=[0.2] * 10 + [0.9] * 10)
    page = open_report()
    dots = page.locator("[aria-label=Calibration] circle").all()
    assert [(dot.get_attribute("cx"), dot.get_attribute("cy")) for dot in dots] == [("60", "240"), ("270", "150")]
    assert "20.0 percentage points" in page.inner_text("main")


def test_scores_without_labels_use_a_stated_threshold(open_report):
    write_labels("gold.jsonl", [0] * 20 + [1] * 5)
    write_jsonl(
        "pred.jsonl", [{"id": row, "score": score} for row, score in enumerate([*range(20), 3, 30, 30, 30, 30])]
    )
    page = open_report()
    assert "scores above 18, the lowest threshold with a false positive rate of at most 5%" in page.inner_text("main")
    assert get_texts(page, ".error p") == ["id 19 · score 19", "id 20 · score 3"]
    assert "not probabilities" in page.inner_text("#missing")


def test_chinese_characters_count_as_words(open_report):
    write_labels("gold.jsonl", [0, 1], text=["文" * 250, "word " * 60])
    write_labels("pred.jsonl", [0, 1])
    assert [row[0] for row in get_table_rows(open_report(), "By length in words")] == ["50 to 99", "200 to 399"]


def test_boundaries_are_marked_and_an_outlier_is_clipped(open_report):
    write_labels("gold.jsonl", [1, 50, 100, 4], text=["a b c d e", "f", "g", " ".join(map(str, range(500)))])
    write_labels("pred.jsonl", [3, 50, 100, 10**8])
    page = open_report("--subtask", "c")
    outlier, near = get_texts(page, ".text")
    assert near == "a true b c predicted d e"
    assert outlier.startswith("0 1 2 3 true 4 5") and " 43 … 460 " in outlier and outlier.endswith("499 predicted ")
    assert [dot.get_attribute("cy") for dot in page.locator(".scatter circle").all()] == ["291", "150", "0"]
    assert page.locator(".clipped").count() == 1


def test_gold_can_come_from_standard_input(open_report):
    gold = write_labels("gold.jsonl", [0, 1], text=["one", "two"]).read_text()
    write_labels("pred.jsonl", [0, 0])
    assert get_texts(open_report(stdin=gold), ".text") == ["two"]


def test_every_error_is_exported():
    write_labels("gold.jsonl", [0] * 30 + [1], text=[f"=text {row}" for row in range(31)], source=["x"] * 31)
    write_labels("pred.jsonl", [1] * 31, score=range(31))
    for name in ("errors.jsonl", "errors.csv", "errors.csv"):
        scorer("report", "pred.jsonl", "gold.jsonl", "--errors", name)
    last = {"id": 29, "error": "human text called machine", "rank": 1, "gold": "human", "predicted": "machine"}
    assert read_jsonl("errors.jsonl")[29:] == [last | {"score": 29, "source": "x", "text": "=text 29"}]
    rows = list(csv.DictReader(Path("errors.csv").read_text("utf-8-sig").splitlines()))
    assert [row["text"] for row in rows] == [f"'=text {row}" for row in range(30)]


@pytest.mark.parametrize("option", ["--out", "--errors"])
def test_user_files_are_not_replaced(option):
    command = "report", write_labels("pred.jsonl", [0, 0]), write_labels("gold.html", [0, 1]), option
    user_file = write_labels("mine.html", [1, 1])
    before = user_file.read_text()
    assert "--force" in run_expecting_error(scorer, *command, user_file)
    assert "also an input" in run_expecting_error(scorer, *command, "gold.html", "--force")
    assert user_file.read_text() == before and not Path("report.html").exists()
    scorer(*command, user_file, "--force")
    assert user_file.read_text() != before


def test_texts_are_not_all_in_memory():
    gold = write_labels("gold.jsonl", [0, 1] * 1000, text=[f"{row} " + "x" * 10_000 for row in range(2000)])
    command = "report", write_labels("pred.jsonl", [0] * 2000), gold, "--errors", "errors.jsonl"
    scorer(*command)
    assert measure_peak_memory(lambda: scorer(*command)) < gold.stat().st_size / 4


def test_page_under_another_formats_suffix_is_rejected():
    files = write_labels("pred.jsonl", [0, 0]), write_labels("gold.jsonl", [0, 1])
    assert "errors.html" in run_expecting_error(scorer, "report", *files, "--out", "errors.pdf", status=2)


def test_worst_domain_is_shown_among_many(open_report):
    # "worst" is smaller than 60 perfect domains, and 30 domains of one wrong row tie with it at 0%.
    sources = [f"large{n % 60}" for n in range(1200)] + [f"tiny{n}" for n in range(30)] + ["worst"] * 10
    write_labels("gold.jsonl", [0, 1] * 620, source=sources)
    write_labels("pred.jsonl", [0, 1] * 600 + [1, 0] * 20)
    page = open_report()
    rows = {row[0]: row[2] for row in get_table_rows(page, "By domain")}
    assert len(rows) == 50 and rows["worst"] == "0.00%" and rows["large0"] == "100.00%"
    assert "50 of 91 values are the worst and the largest" in page.inner_text("main")


def test_arabic_that_starts_with_a_latin_word_is_right_to_left(open_report):
    write_labels("gold.jsonl", [0, 1], text=["Google أعلنت الشركة عن نموذج جديد", "مرحبا is an Arabic word"])
    write_labels("pred.jsonl", [1, 0])
    assert [element.get_attribute("dir") for element in open_report().locator(".text").all()] == ["rtl", "ltr"]
