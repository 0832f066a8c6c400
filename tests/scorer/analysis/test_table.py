"""`scorer table`."""

import csv
import io

import pytest
from scipy.stats import ttest_ind

from tests.scorer.display.test_tables import compile_latex
from tests.support import RESEARCH_DATA, needs_real_data, read_jsonl, run_expecting_error, scorer, write_labels

GOLD = [0, 1] * 100
SOURCES = ["news"] * 100 + ["essays"] * 100


def write_predictions(path, count, gold=GOLD, **columns):
    """Write predictions whose first `count` rows are wrong."""
    return write_labels(path, [1 - label if row < count else label for row, label in enumerate(gold)], **columns)


def run_markdown_table(*arguments):
    """Return each Markdown table as a dict from a row's first cell to its other cells."""
    blocks = [block for block in scorer("table", *arguments).stdout.split("\n\n") if block.startswith("|")]
    tables = [[line[2:-2].split(" | ") for line in block.splitlines() if "---" not in line] for block in blocks]
    return [{name: cells for name, *cells in rows} for rows in tables]


def run_csv_table(*arguments):
    text = scorer("table", *arguments, "--format", "csv").stdout
    return {row["system"]: row for row in csv.DictReader(io.StringIO(text))}


@pytest.fixture
def system_files():
    write_labels("gold.jsonl", GOLD, source=SOURCES)
    return [
        write_predictions("out/poor.jsonl", 60),
        write_predictions("out/best.jsonl", 10),
        write_predictions("out/close.jsonl", 12),
    ]


def test_best_is_bold_and_only_a_significant_difference_is_marked(system_files):
    overall, by_source = run_markdown_table(*system_files, "--gold", "gold.jsonl", "--by", "source")
    assert overall == {
        "System": ["Accuracy (%)"],
        "poor": ["70.00† (63.32–75.93)"],
        "best": ["**95.00** (91.04–97.26)"],
        "close": ["94.00 (89.81–96.53)"],
    }
    assert by_source["System"] == ["essays (n = 100)", "news (n = 100)"]
    assert [cell.split()[0] for cell in by_source["poor"]] == ["**100.00**", "40.00†"]


def test_p_values_are_corrected_for_the_slice_count():
    write_labels("gold.jsonl", GOLD, source=SOURCES)
    files = write_predictions("a.jsonl", 0), write_predictions("b.jsonl", 6)
    row = run_csv_table(*files, "--gold", "gold.jsonl", "--by", "source")["b"]
    assert float(row["Accuracy (%) p"]) == pytest.approx(1 / 32, abs=0.008)
    assert float(row["source=news Accuracy (%) p"]) == pytest.approx(2 / 32, abs=0.016)


def test_runs_under_one_name_give_mean_and_deviation():
    gold = "--gold", write_labels("gold.jsonl", GOLD, source=SOURCES)
    for seed, error_count in enumerate([8, 10, 12]):
        write_predictions(f"runs/seed-{seed}/pred.jsonl", error_count)
    files = "ours=runs/seed-*/pred.jsonl", write_predictions("base.jsonl", 60)
    overall, by_source = run_markdown_table(*files, *gold, "--by", "source")
    assert (overall["ours"], overall["base"]) == (["**95.00 ± 1.00**"], ["70.00† (63.32–75.93)"])
    assert by_source["ours"] == ["**100.00 ± 0.00**", "**90.00 ± 2.00**"]
    assert "over runs (ours: 3)" in scorer("table", *files, *gold).stdout
    row = run_csv_table(*(f"ours=runs/seed-{seed}/pred.jsonl" for seed in range(3)), *gold)["ours"]
    assert [row[f"Accuracy (%){suffix}"] for suffix in ("", " std", " runs")] == ["95.0", "1.0", "3"]


def test_difference_within_the_deviation_between_runs_is_not_significant():
    error_counts = {"best": [0, 2, 4], "noisy": [2, 30, 90], "stable": [38, 40, 44]}
    files = [
        f"{name}={write_predictions(f'{name}-{count}.jsonl', count)}"
        for name, counts in error_counts.items()
        for count in counts
    ]
    rows = run_csv_table(*files, "--gold", write_labels("gold.jsonl", GOLD))
    expected = 2 * ttest_ind(error_counts["best"], error_counts["noisy"], equal_var=False).pvalue
    assert float(rows["noisy"]["Accuracy (%) p"]) == pytest.approx(expected, abs=1e-4)
    assert float(rows["stable"]["Accuracy (%) p"]) < 0.01 < expected


def test_lowest_error_is_best():
    gold = write_labels("subtaskC_dev.jsonl", range(100, 150))
    near, far = write_labels("near.jsonl", range(101, 151)), write_labels("far.jsonl", range(110, 160))
    (table,) = run_markdown_table(
        far, near, "--gold", gold, "--no-intervals", "--metric", "mae", "--metric", "within_5"
    )
    assert table == {"System": ["MAE", "Within 5 (%)"], "far": ["10.00†", "0.00†"], "near": ["**1.00**", "**100.00**"]}


def test_auroc_by_generator():
    write_labels("gold.jsonl", GOLD, model=["human", "old"] * 50 + ["human", "new"] * 50)
    pred = write_labels("pred.jsonl", GOLD, score=[0, 1] * 50 + [0, 0] * 50)
    _, by_model = run_markdown_table(
        pred, "--gold", "gold.jsonl", "--metric", "auroc", "--by", "model", "--no-intervals"
    )
    assert by_model["pred"] == ["75.00", "50.00", "100.00"]


@pytest.mark.parametrize("layout", ["runs/{system}-{split}.jsonl", "{system}/{split}.jsonl", "{split}/{system}.jsonl"])
def test_files_with_equal_ids_are_matched_to_gold_by_path(layout):
    write_labels("gold/dev.jsonl", GOLD)
    write_labels("gold/test.jsonl", GOLD[::-1])
    files = [
        write_predictions(layout.format(system="ngram", split="test"), 20, GOLD[::-1]),
        write_predictions(layout.format(system="ngram", split="dev"), 2),
        write_predictions(layout.format(system="roberta", split="dev"), 4),
    ]
    (table,) = run_markdown_table(*files, "--gold", "gold/dev.jsonl", "--gold", "gold/test.jsonl", "--no-intervals")
    assert table == {
        "System": ["dev: Accuracy (%)", "test: Accuracy (%)"],
        "ngram": ["**99.00**", "90.00"],
        "roberta": ["98.00", "–"],
    }


def test_files_are_matched_by_ids_and_can_be_named():
    golds = "--gold", write_labels("one.jsonl", GOLD), "--gold", write_labels("two.jsonl", GOLD[:50], source=["x"] * 50)
    files = (
        f"=ours (C=1)={write_predictions('lr=1.jsonl', 5, GOLD[:50])}",
        f"=ours (C=1)={write_predictions('q.jsonl', 2)}",
    )
    row = run_csv_table(*files, *golds, "--by", "source")["'=ours (C=1)"]
    assert [row[f"{name} Accuracy (%)"] for name in ("one", "two", "two source=x")] == ["99.0", "90.0", "90.0"]


def test_unmatched_files_are_rejected():
    golds = "--gold", write_labels("dev.jsonl", GOLD), "--gold", write_labels("test.jsonl", GOLD)
    assert "ids of both" in run_expecting_error(scorer, "table", write_predictions("mine.jsonl", 1), *golds)
    assert "is for test.jsonl" in run_expecting_error(scorer, "table", write_predictions("mine-dev.jsonl", 1), *golds)
    assert "1 id missing" in run_expecting_error(
        scorer, "table", "mine-dev.jsonl", write_predictions("a-test.jsonl", 1, GOLD[:-1]), *golds
    )
    assert "twice" in run_expecting_error(scorer, "table", "a=mine.jsonl", "a=./mine.jsonl", *golds[:2], status=2)
    assert 'no field "topic"' in run_expecting_error(scorer, "table", "mine.jsonl", *golds[:2], "--by", "topic")


@pytest.mark.parametrize(
    ("name", "rows", "ranks"),
    [
        ("subtaskC.jsonl", 11_123, ["1", "2", "31"]),
        ("subtaskC_test.jsonl", 11_123, ["1", "2", "31"]),
        ("subtaskC.jsonl", 11_122, None),
        ("subtaskC_dev.jsonl", 11_123, None),
    ],
)
def test_official_rank_needs_the_official_file_name_and_row_count(name, rows, ranks):
    write_labels(name, [100] * rows)
    # The winner's MAE was 15.68, so a system that rounds to it shares first place.
    files = [
        write_labels(f"{system}.jsonl", [115 + extra] * high + [115] * (rows - high))
        for system, extra, high in [("equal", 1, 7600), ("behind", 1, 7650), ("last", 100, rows)]
    ]
    rows_by_system = run_csv_table(*files, "--gold", name)
    assert [row.get("place in 2024 among 30 teams") for row in rows_by_system.values()] == (ranks or [None] * 3)


def test_unranked_teams_are_not_counted():
    gold = [0, 1] * (34_272 // 2)
    write_labels("subtaskA_monolingual.jsonl", gold)
    (table,) = run_markdown_table(
        write_predictions("97.jsonl", 1028, gold), "--gold", "subtaskA_monolingual.jsonl", "--no-intervals"
    )
    assert table == {"System": ["Accuracy (%)", "Place in 2024 (124 teams)"], "97": ["97.00", "1"]}


def test_latex_compiles_and_fits_the_page(system_files):
    write_labels("my_gold.jsonl", GOLD, source=[f"r&d_{row % 7}" for row in range(200)])
    arguments = (
        *system_files[:2],
        f"100% [ours]={system_files[2]}",
        "--gold",
        "my_gold.jsonl",
        "--by",
        "source",
        "--format",
        "latex",
    )
    latex = scorer("table", *arguments).stdout
    assert r"\textbf{95.00}" in latex and r"70.00\rlap{\textsuperscript{$\dagger$}}" in latex
    text = compile_latex(latex)
    assert "100% [ours]" in text and "(63.32–75.93)" in text and "Table 3" in text


@needs_real_data
def test_real_submissions_on_three_gold_sets():
    data = RESEARCH_DATA / "data"
    entries = read_jsonl(next(data.rglob("entry_scores.jsonl")))
    golds = [part for gold in sorted({entry["gold"] for entry in entries}) for part in ("--gold", data / gold)]
    rows = run_csv_table(*(data / entry["pred"] for entry in entries), *golds)
    for entry in entries:
        system, gold = entry["pred"][8:20], entry["gold"][9:-6]
        column, value = ("MAE", entry["mae"]) if "mae" in entry else ("Accuracy (%)", 100 * entry["accuracy"])
        assert float(rows[system][f"{gold} {column}"]) == pytest.approx(value, abs=0.005)
