"""`corpus survey`: the sheet, its gold file, and the page in a real browser."""

from collections import Counter
from pathlib import Path

from playwright.sync_api import expect

from tests.support import (
    SAMPLE,
    baselines,
    read_jsonl,
    run_as_json,
    run_expecting_error,
    scorer,
    write_jsonl,
    write_labels,
)

MARKUP = "<img src=x onerror=alert(1)>"


def create_survey(out="survey", *options, each=2, status=0):
    if not Path("rows.jsonl").exists():
        write_labels("rows.jsonl", [0, 1] * 20, text=[f"{MARKUP} Привет 你好\u2028{number}" for number in range(40)])
    arguments = ["rows.jsonl", "--subtask", "a", "--each", each, "--examples", 2, "--out", out, *options]
    return baselines("corpus", "survey", *arguments, status=status)


def test_sheet_is_blind_and_balanced_and_can_be_scored():
    only = [part for name in ("human", "cohere", "dolly") for part in ("--only", name)]
    baselines("corpus", "survey", SAMPLE / "subtaskB_train.jsonl", "--subtask", "b", "--each", 4, *only, "--out", "s")
    sheet = read_jsonl("s/sheet.jsonl")
    assert Counter(row["label"] for row in read_jsonl("s/gold.jsonl")) == {0: 4, 2: 4, 5: 4}
    assert {row["label"] for row in sheet} == {None}
    assert not {row["text"] for row in sheet} & {row["text"] for row in read_jsonl("s/examples.jsonl")}
    write_jsonl("s/sheet.jsonl", [row | {"label": "Cohere"} for row in sheet])
    assert run_as_json(scorer, "score", "s/sheet.jsonl", "s/gold.jsonl")["metrics"]["accuracy"] == 1 / 3


def test_sheet_has_at_most_one_text_of_a_pair():
    write_labels("rows.jsonl", [0, 1] * 6, text=[f"{n // 2} {n}" for n in range(12)], pair=[n // 2 for n in range(12)])
    create_survey()
    rows = read_jsonl("survey/sheet.jsonl") + read_jsonl("survey/examples.jsonl")
    assert sorted(row["text"][0] for row in rows) == list("012345")


def test_sheet_has_no_ascii_escapes():
    create_survey()
    lines = Path("survey/sheet.jsonl").read_text("utf-8").splitlines()
    assert len(lines) == 4 and all("Привет 你好" in line for line in lines)


def test_answers_are_rejected_by_another_surveys_gold():
    create_survey("one")
    create_survey("other", "--seed", 1)
    write_jsonl("answers.jsonl", [{"id": row["id"], "label": 1} for row in read_jsonl("one/sheet.jsonl")])
    scorer("score", "answers.jsonl", "one/gold.jsonl")
    assert "survey-" in run_expecting_error(scorer, "score", "answers.jsonl", "other/gold.jsonl")


def test_another_survey_and_a_completed_sheet_are_not_replaced():
    create_survey()
    create_survey()
    assert "--force" in create_survey("survey", "--seed", 1, status=1).stderr
    write_jsonl("survey/sheet.jsonl", [row | {"label": 0} for row in read_jsonl("survey/sheet.jsonl")])
    assert "--force" in create_survey(status=1).stderr


def test_page_stores_saves_and_clears_answers_after_confirmation(open_page):
    create_survey()
    create_survey("other", "--seed", 1)
    page = open_page("survey/sheet.html")
    for choice in page.get_by_label("machine").all()[:3]:
        choice.check()
    assert open_page("other/sheet.html").get_by_role("status").inner_text() == "0 of 4 answered"
    page = open_page("survey/sheet.html")
    page.reload()
    assert page.get_by_role("status").inner_text() == "3 of 4 answered"
    page.get_by_label("machine").last.check()
    with page.expect_download() as download:
        page.get_by_role("button", name="Save").click()
    download.value.save_as("answers.jsonl")
    assert run_as_json(scorer, "score", "answers.jsonl", "survey/gold.jsonl")["metrics"]["recall"] == 1
    assert "Saved as answers.jsonl" in page.get_by_role("status").inner_text()

    page.get_by_text("another reader").click()
    page.once("dialog", lambda dialog: dialog.dismiss())
    page.get_by_role("button", name="Clear").click()
    page.reload()
    assert page.get_by_role("status").inner_text() == "4 of 4 answered"
    page.get_by_text("another reader").click()
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Clear").click()
    page.reload()
    assert page.get_by_role("status").inner_text() == "0 of 4 answered"


def test_two_tabs_keep_each_others_answers(browser):
    create_survey()
    with browser.new_context() as context:
        first, second = context.new_page(), context.new_page()
        for page in (first, second):
            page.goto(Path("survey/sheet.html").resolve().as_uri())
        for choice in first.get_by_label("machine").all()[:3]:
            choice.check()
        second.get_by_label("human").last.check()
        for page in (first, second):
            expect(page.get_by_role("status")).to_have_text("4 of 4 answered")
        first.reload()
        assert [choice.is_checked() for choice in first.get_by_label("machine").all()] == [True, True, True, False]


def test_each_domain_has_as_many_questions_of_each_class():
    sources = ["news"] * 90 + ["essays"] * 10 + ["news"] * 10 + ["essays"] * 60 + ["poems"] * 30
    write_labels("rows.jsonl", [0] * 100 + [1] * 100, text=[f"Text {n}" for n in range(200)], source=sources)
    create_survey(each=10)
    counts = Counter((row["source"], row["label"]) for row in read_jsonl("survey/gold.jsonl"))
    assert counts == {("news", 0): 5, ("news", 1): 5, ("essays", 0): 5, ("essays", 1): 5}
    assert "has only 20 sets of texts" in create_survey("large", each=20, status=1).stderr


def test_arabic_that_starts_with_a_latin_word_is_right_to_left(open_page):
    texts = [f"Google أعلنت الشركة عن نموذج جديد {n}" if n % 2 else f"مرحبا is an Arabic word {n}" for n in range(12)]
    write_labels("rows.jsonl", [0, 1] * 6, text=texts)
    create_survey()
    elements = open_page("survey/sheet.html").locator(".text").all()
    directions = {(element.inner_text().split()[0], element.get_attribute("dir")) for element in elements}
    assert directions == {("Google", "rtl"), ("مرحبا", "ltr")}
