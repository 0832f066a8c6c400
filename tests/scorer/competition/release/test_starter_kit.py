"""Sample submissions, tracks.toml, published files and the overview's images."""

import base64
import shutil
from contextlib import chdir
from pathlib import Path

import pytest

from tests.scorer.competition.competition_fixtures import (
    SECRET_DIRECTORY,
    generate_labelled_rows,
    get_secret_path,
    get_standings,
    init_competition,
    list_committed_files,
    replace_in_config,
    write_predictions,
)
from tests.support import ROOT, SAMPLE, read_jsonl, run_as_json, run_expecting_error, scorer, write_jsonl


def list_data_page():
    return {file["path"]: file["kind"] for file in run_as_json(scorer, "leaderboard")["data"]}


def test_sample_submission_of_every_track_and_phase_is_accepted():
    scorer("init", "--gold", SAMPLE)
    samples = [path for path, kind in list_data_page().items() if kind == "sample"]
    for path in samples:
        scorer("submit", path, "--team", "owls")
    assert len(get_standings()) == len({Path(path).name for path in samples}) == 8
    assert set(samples) <= set(list_committed_files())


def test_sample_submission_follows_a_correction_and_waits_for_its_phase():
    init_competition(test="opens = 2999-01-01T00:00:00Z")
    write_jsonl(get_secret_path("dev"), generate_labelled_rows("dev", 50))
    scorer("admin", "correct", "--gold", SECRET_DIRECTORY)
    (sample,) = [path for path, kind in list_data_page().items() if kind == "sample"]
    assert len(read_jsonl(sample)) == 50


def test_data_directory_is_enough_to_validate_a_custom_track():
    scorer("init", "--gold", write_jsonl("../all.jsonl", generate_labelled_rows("all", label=["human", "AI"] * 20)))
    replace_in_config('metric = "accuracy"', 'metric = "auroc"')
    assert "differs from the tracks" in scorer("admin", "check").stderr
    scorer("init")
    assert "differs" not in scorer("admin", "check").stderr and list_data_page()["data/tracks.toml"] == "tracks"
    sample = "data/sample_submissions/subtask_main.dev.sample.jsonl"
    scorer("submit", sample, "--team", "owls")
    shutil.copytree("data", "../participant/data")
    with chdir("../participant"):
        assert "main" in scorer("validate", sample, "--against", "data/main_dev.jsonl").stdout


def test_published_file_is_listed_and_committed():
    write_jsonl("../extra.csv", [])
    init_competition("--publish", ROOT / "LICENSE", "--publish", "../extra.csv")
    paths = {path for path, kind in list_data_page().items() if kind == "other"}
    assert paths == {"data/files/LICENSE", "data/files/extra.csv"} <= set(list_committed_files())


@pytest.mark.parametrize("is_first_init", [True, False])
def test_file_with_gold_texts_is_not_published(is_first_init):
    write_jsonl(get_secret_path("dev"), generate_labelled_rows("dev"))
    if not is_first_init:
        init_competition()
    path = write_jsonl("../examples.jsonl", generate_labelled_rows("dev")[:1])
    assert "contains gold texts" in run_expecting_error(scorer, "init", "--gold", SECRET_DIRECTORY, "--publish", path)
    assert not Path("data/files").exists()


def test_check_audits_a_listed_file_that_git_ignores():
    init_competition()
    write_predictions("test", path="data/files/answers.jsonl")
    assert "The Data page lists it" in run_expecting_error(scorer, "admin", "check")


def test_overview_embeds_only_images_inside_the_competition():
    init_competition()
    for path in ("my plot.png", "../outside.png"):
        Path(path).write_bytes(b"image")
    kept = "`![code](my%20plot.png)` ![b](../outside.png) ![c](competition.toml) ![d](https://example.org/a.png)"
    Path("overview.md").write_text(f'![a](my%20plot.png "Plot") {kept}\n\n[ref]: <./my plot.png>')
    uri = f"data:image/png;base64,{base64.b64encode(b'image').decode()}"
    assert run_as_json(scorer, "leaderboard")["description"] == f'![a]({uri} "Plot") {kept}\n\n[ref]: {uri}'
