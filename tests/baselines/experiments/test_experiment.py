"""`baselines experiment`, from its arguments to its files."""

import csv
import json
import shutil
import sys
from pathlib import Path

import matplotlib.image
import pytest
from matplotlib import font_manager

from baselines.experiments.figures import render_figure
from baselines.experiments.tables import MetricSummary, MetricTable
from scorer.metrics.registry import METRICS
from scorer.tracks.definitions import TRACKS
from tests.support import ROOT, SAMPLE, baselines, read_jsonl, run_expecting_error, write_jsonl

TRAIN = SAMPLE / "subtaskA_train_monolingual.jsonl"
BY_SOURCE = ["--by", "source"]


def build_command(protocol, *arguments, data=TRAIN, subtask="a-mono"):
    return ["experiment", protocol, *arguments, "--subtask", subtask, "--data", data, "--out", "out"]


def read_results(metric="accuracy"):
    with open("out/results.csv", newline="", encoding="utf-8") as stream:
        return [row for row in csv.DictReader(stream) if row["metric"] == metric]


def read_values_by_test(metric):
    return {row["test"]: float(row["value"]) for row in read_results(metric)}


def test_experiment_writes_every_output_and_resumes():
    write_jsonl(
        "rows.jsonl", [row | {"source": row["source"].replace("garden", "=$a_b$&")} for row in read_jsonl(TRAIN)]
    )
    command = build_command("matrix", "ngram", "majority", *BY_SOURCE, "--seeds", 2, data="rows.jsonl")
    first = baselines(*command)
    assert len(read_results()) == 2 * 2 * 4 * 3 and read_results()[0]["train"] == "'=$a_b$&"
    assert {row["value"] for row in read_results() if row["detector"] == "majority"} == {"0.5"}
    assert r"=\$a\_b\$\&" in Path("out/tables.tex").read_text("utf-8")
    assert "50.0 ± 0.0" in Path("out/tables.md").read_text("utf-8")
    assert Path("out/figure.png").read_bytes().startswith(b"\x89PNG")

    deleted, truncated, short, invalid, *_ = sorted(Path("out/cells").iterdir())
    deleted.unlink()
    truncated.write_bytes(truncated.read_bytes()[:30])
    short.write_text('{"labels": [1], "scores": [0.5]}')
    cached = json.loads(invalid.read_text())
    invalid.write_text(json.dumps(cached | {"labels": [7] * len(cached["labels"])}))
    second = baselines(*command)
    assert second.stdout == first.stdout
    assert (second.stderr.count("training on"), second.stderr.count("is damaged")) == (4, 3)


@pytest.mark.parametrize(
    ("arguments", "subtask", "last_columns"),
    [
        (["leave-out", "majority", "--by", "model"], "c", "all bloomz chatGPT cohere davinci dolly"),
        (["leave-out", "majority", "--by", "model", "--from-generators"], "a-mono", "cohere davinci dolly"),
        (["leave-out", "majority", *BY_SOURCE], "b", "all garden kitchen travel"),
        (["length", "majority"], "a-mono", "full 1000 500 250 125"),
        (["robustness", "majority"], "c", "attack \\ detector majority"),
    ],
)
def test_each_protocol_prints_its_test_sets(arguments, subtask, last_columns):
    data = TRACKS["b" if "--from-generators" in arguments else subtask].find_data_file(SAMPLE, "train")
    output = baselines(*build_command(*arguments, data=data, subtask=subtask)).stdout
    assert " ".join(output.splitlines()[1].split()).endswith(last_columns)


def test_prefixed_setting_applies_to_one_detector():
    command = build_command("leave-out", "majority", "stylistic-lr", *BY_SOURCE)
    assert "NAME.KEY=VALUE" in run_expecting_error(baselines, *command, "--set", "C=3", status=2)
    baselines(*command)
    assert "--force" in run_expecting_error(baselines, *command, "--set", "stylistic-lr.C=3")
    trained = baselines(*command, "--set", "stylistic-lr.C=3", "--force").stderr
    assert "stylistic-lr, seed 0: training" in trained and "majority, seed" not in trained


def test_leaving_out_a_class_is_rejected():
    command = build_command("leave-out", "ngram", "--by", "model", data=SAMPLE / "subtaskB_train.jsonl", subtask="b")
    assert "--from-generators" in run_expecting_error(baselines, *command, status=2)


@pytest.fixture
def run_custom_detector(monkeypatch):
    """Run a custom function that detects the word in word.txt, on CSV data."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    Path("keyword_detector.py").write_text(
        "from pathlib import Path\n"
        "def detect(texts):\n    return [0.9 if Path('word.txt').read_text() in text else 0.1 for text in texts]\n"
    )
    with open("rows.csv", "w", newline="") as stream:
        rows = [[f"Text {n} comes to its end at {['last', 'delve'][n % 2]}", ["yes", "no"][n % 2]] for n in range(200)]
        csv.writer(stream).writerows([["body", "real"], *rows])
    columns = ["--column", "text=body", "--column", "label=real", "--human", "yes"]

    def run(word):
        Path("word.txt").write_text(word)
        try:
            return baselines(*build_command("robustness", "keyword_detector:detect", *columns, data="rows.csv"))
        finally:
            sys.modules.pop("keyword_detector", None)

    return run


def test_robustness_reports_each_attack_with_and_without_normalization(run_custom_detector):
    run_custom_detector("delve")
    recall = read_values_by_test("recall")
    assert recall["none"] == recall["zero-width"] == recall["homoglyphs"] == 1
    assert recall["zero-width, not undone"] == recall["homoglyphs, not undone"] == 0
    assert recall["truncation"] == 0 and 0.5 < recall["misspellings"] < 1


def test_results_of_user_code_are_not_cached(run_custom_detector):
    run_custom_detector("delve")
    assert read_values_by_test("accuracy")["none"] == 1 and not Path("out/cells").exists()
    run_custom_detector("comes")
    assert read_values_by_test("accuracy")["none"] == 0.5


def test_small_groups_are_reported_and_marked():
    rows = [{"text": f"Text {n}", "label": n % 2, "source": "big" if n < 400 else "small"} for n in range(460)]
    rows += [{"text": "Alone", "label": 1, "source": "tiny"}, {"text": "No source", "label": 1}]
    result = baselines(*build_command("matrix", "majority", *BY_SOURCE, data=write_jsonl("rows.jsonl", rows)))
    assert result.stderr.splitlines()[:4] == [
        'Warning: 1 rows belong to no group by "source", so only "all" has them.',
        "Warning: not trained, with fewer than two classes: tiny.",
        "Warning: not tested, with fewer than 5 held-out rows: tiny.",
        "Warning: imprecise, with fewer than 30 held-out rows: small (12).",
    ]
    lines = [line.split() for line in result.stdout.splitlines()]
    assert ["big", "50.0", "50.0†", "–"] in lines and ["tiny", "–", "–", "–"] in lines
    assert "† Tested on fewer than 30 rows" in Path("out/tables.md").read_text("utf-8")


def test_only_results_of_the_same_experiment_are_replaced():
    Path("out").mkdir()
    Path("out/notes.txt").write_text("mine")
    baselines(*build_command("length", "majority"))
    baselines(*build_command("length", "majority", "ngram"))
    expected = Path("out/results.csv").read_bytes()
    for other in (build_command("matrix", "majority", "ngram", *BY_SOURCE), build_command("length", "majority")):
        message = run_expecting_error(baselines, *other)
        assert "--force" in message and "training" not in message
    assert Path("out/results.csv").read_bytes() == expected
    baselines(*build_command("length", "majority"), "--force")
    assert Path("out/notes.txt").exists()
    assert "also an input" in run_expecting_error(
        baselines, *build_command("length", "majority", data="out/results.csv"), "--force"
    )


def test_manifest_of_format_2_is_recognised():
    shutil.copytree(ROOT / "tests" / "stored" / "format-2" / "research", "out")
    Path("out/results.csv").write_text("earlier")
    baselines(*build_command("length", "majority", data=shutil.copy(TRAIN, "rows.jsonl")))
    assert read_results()


def render_heatmap(names):
    summaries = {(row, column): MetricSummary(1.0, None, 100) for row in names for column in names}
    figure = render_figure(
        [MetricTable("accuracy", METRICS["accuracy"], "train", "test", names, names, summaries)], as_curves=False
    )
    Path("figure.png").write_bytes(figure.png)
    return figure, matplotlib.image.imread("figure.png")


def test_long_names_do_not_shrink_or_overflow_a_heatmap():
    def count_dark_blue_pixels(pixels):
        return ((pixels[..., 2] - pixels[..., 0]) > 0.3).sum()

    _, short = render_heatmap(["a", "b", "c"])
    _, long = render_heatmap(
        [f"meta-llama/Llama-3.1-{size}B-Instruct / wikipedia-20220301.en" for size in (8, 70, 405)]
    )
    assert count_dark_blue_pixels(long) == pytest.approx(count_dark_blue_pixels(short), rel=0.05)
    assert all((edge == 1).all() for edge in (long[0], long[-1], long[:, 0], long[:, -1]))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("has_fonts", [True, False])
def test_chinese_names_are_distinguishable(monkeypatch, has_fonts):
    if not has_fonts:
        bundled = [font for font in font_manager.fontManager.ttflist if "mpl-data" in font.fname]
        monkeypatch.setattr(font_manager.fontManager, "ttflist", bundled)
    (first, _), (second, _) = render_heatmap(["百科"]), render_heatmap(["新闻"])
    assert first.png != second.png and (has_fonts or first.has_missing_glyphs)


def test_rerun_with_fewer_seeds_keeps_the_results():
    command = build_command("leave-out", "majority", *BY_SOURCE)
    baselines(*command, "--seeds", 3)
    assert "pass --seeds 3 to keep them all" in run_expecting_error(baselines, *command)
    assert {row["seed"] for row in read_results()} == {"0", "1", "2"}
    assert "training on" not in baselines(*command, "--seeds", 3).stderr
    baselines(*command, "--force")
    assert {row["seed"] for row in read_results()} == {"0"}


def test_values_that_differ_in_case_or_white_space_are_one_group():
    sources = ["news", "news", "news", " news", "NEWS", "essays", "essays"] * 30
    rows = [{"text": f"Text {n}", "label": n % 2, "source": source} for n, source in enumerate(sources)]
    command = build_command("leave-out", "majority", *BY_SOURCE, data=write_jsonl("rows.jsonl", rows))
    assert '"news" = " news" = "NEWS"' in baselines(*command).stderr
    assert list(read_values_by_test("accuracy")) == ["all", "essays", "news"]
