"""What `scorer init` publishes."""

import ast
import itertools
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
import yaml

from tests.scorer.competition.competition_fixtures import (
    SECRET_DIRECTORY,
    generate_labelled_rows,
    generate_text,
    get_rejection_reasons,
    get_secret_path,
    get_standings,
    hide_organiser_key,
    init_competition,
    read_published_rows,
    replace_in_config,
    submit_run,
    write_predictions,
)
from tests.scorer.competition.kill_points import run_until_killed
from tests.support import (
    RESEARCH_DATA,
    SAMPLE,
    needs_real_data,
    read_jsonl,
    run_expecting_error,
    scorer,
    write_jsonl,
    write_labels,
)

ENCRYPTED_DEV = Path("gold/subtaskA_dev_monolingual.jsonl.sealed")


def read_ids_by_text(split):
    return {row["text"]: row["id"] for row in read_published_rows(split)}


def test_ids_are_new_and_rows_are_sorted_by_id():
    init_competition(student=["Ada"] * 40, model=["m"] * 40)
    for split, columns in {"dev": ("id", "text"), "train": ("id", "text", "label", "model")}.items():
        assert {tuple(row) for row in read_published_rows(split)} == {columns}
        assert set(read_ids_by_text(split).values()).isdisjoint(range(40))
    assert list(read_ids_by_text("dev").values()) == sorted(read_ids_by_text("dev").values())
    assert list(read_ids_by_text("dev")) != [row["text"] for row in generate_labelled_rows("dev")]


def test_as_is_keeps_every_id_and_row_and_declares_the_gold_public():
    write_jsonl(get_secret_path("train"), generate_labelled_rows("dev"))
    init_competition("--as-is", splits=["dev"])
    assert read_published_rows("train") == generate_labelled_rows("dev")
    assert read_ids_by_text("dev") == {row["text"]: row["id"] for row in generate_labelled_rows("dev")}
    assert "declared public" in scorer("admin", "check").stderr


@pytest.mark.parametrize("deleted_paths", [[ENCRYPTED_DEV], [ENCRYPTED_DEV, "data"], [ENCRYPTED_DEV, "data", "ids"]])
def test_init_keeps_ids_after_release_files_are_deleted(deleted_paths):
    init_competition()
    submit_run("a")
    before, rows = read_ids_by_text("dev"), generate_labelled_rows("dev")
    for path in map(Path, deleted_paths):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    rows[0]["id"] = 1000
    write_jsonl(get_secret_path("dev"), reversed(rows))
    scorer("init", "--gold", SECRET_DIRECTORY)
    assert read_ids_by_text("dev") == before and get_standings() == [("a", "run-1", 1)]


def test_init_without_a_row_keeps_submissions_valid():
    init_competition()
    submit_run("a")
    ENCRYPTED_DEV.unlink()
    write_jsonl(get_secret_path("dev"), generate_labelled_rows("dev")[1:])
    scorer("init", "--gold", SECRET_DIRECTORY)
    assert (
        len(read_published_rows("dev")) == 39 and get_standings() == [("a", "run-1", 1)] and not get_rejection_reasons()
    )


def test_second_init_republishes_training_rows_and_keeps_the_gold():
    init_competition()
    ciphertext = ENCRYPTED_DEV.read_bytes()
    for split in ("train", "dev"):
        write_jsonl(get_secret_path(split), [row | {"label": 1} for row in generate_labelled_rows(split)])
    assert "scorer admin correct" in scorer("init", "--gold", SECRET_DIRECTORY).stderr
    assert ENCRYPTED_DEV.read_bytes() == ciphertext and {row["label"] for row in read_published_rows("train")} == {1}


def reword_text(text):
    return " ".join("changed" if number % 20 == 7 else word for number, word in enumerate(text.split()))


def test_training_rows_that_duplicate_gold_are_dropped_across_tracks():
    gold = generate_text("gold", 300)
    chinese = "".join(chr(0x4E00 + number * number % 5003) for number in range(300))
    duplicates = [
        gold,
        gold.upper().replace(" ", ",\n"),
        reword_text(gold),
        gold[:400],
        f"{generate_text(1, 200)} {gold}",
        chinese[9:],
    ]
    write_labels(SECRET_DIRECTORY / "subtaskB_dev.jsonl", [0, 1], text=[gold, chinese])
    quoting_text = f"{generate_text(2, 300)} {gold[:60]}"
    write_labels(get_secret_path("train"), [0] * 7, text=[*duplicates, quoting_text])
    stderr = init_competition(splits=["dev"])
    assert [row["text"] for row in read_published_rows("train")] == [quoting_text]
    assert "Dropped 6 training rows" in stderr and len(read_jsonl("data/subtaskB_dev.jsonl")) == 2


def test_audit_agrees_with_init_on_texts_with_common_phrases():
    assert "Dropped" in scorer("init", "--gold", SAMPLE).stderr
    scorer("admin", "check")


def test_one_row_of_each_prefix_is_published():
    prefix = generate_text("opening", 30).split()

    def build_row(words, seed):
        return {"id": seed, "text": " ".join([*prefix[:words], generate_text(seed, 200)]), "label": words}

    other = {"id": 9, "text": generate_text(9), "label": 20}
    write_jsonl(SECRET_DIRECTORY / "subtaskC_test.jsonl", [build_row(20, 1), build_row(20, 2), build_row(8, 3)])
    write_jsonl(SECRET_DIRECTORY / "subtaskC_dev.jsonl", [build_row(30, 4), other])
    write_jsonl(SECRET_DIRECTORY / "subtaskC_train.jsonl", [build_row(14, 5), other | {"text": generate_text(10)}])
    stderr = scorer("init", "--gold", SECRET_DIRECTORY).stderr
    assert [len(read_jsonl(f"data/subtaskC_{split}.jsonl")) for split in ("test", "dev", "train")] == [1, 1, 1]
    assert "Left out 2 test rows" in stderr
    assert "No rank moved" in scorer("admin", "correct", "--gold", SECRET_DIRECTORY).stdout
    assert len(read_jsonl("data/subtaskC_test.jsonl")) == 1


@pytest.mark.parametrize(("first_tracks", "expected_counts"), [("AC", [1, 2]), ("C", [1, 2]), ("A", [2, 1])])
def test_human_text_and_boundary_row_with_its_prefix_are_not_both_published(first_tracks, expected_counts):
    human = generate_text("human", 200)
    continuation = " ".join([*human.split()[:20], generate_text("machine", 200)])
    files = {
        "subtaskA_dev_monolingual.jsonl": [
            {"text": human.replace(" ", "\r\n", 3), "label": 0},
            {"text": generate_text(1), "label": 1},
        ],
        "subtaskC_dev.jsonl": [{"text": continuation, "label": 20}, {"text": generate_text(2), "label": 5}],
    }
    scorer("init")
    for letters in (first_tracks, "AC"):
        for name, rows in files.items():
            if name[len("subtask")] in letters:
                write_jsonl(SECRET_DIRECTORY / name, rows)
        scorer("init", "--gold", SECRET_DIRECTORY)
    assert [len(read_jsonl(f"data/{name}")) for name in files] == expected_counts


@needs_real_data
def test_the_practice_set_publishes_none_of_its_gold_texts_with_a_label():
    for name in ("subtaskA_train_monolingual.jsonl", "subtaskA_dev_monolingual.jsonl", "subtaskB_dev.jsonl"):
        write_jsonl(SECRET_DIRECTORY / name, read_jsonl(RESEARCH_DATA / "data" / "practice" / name))
    scorer("init", "--gold", SECRET_DIRECTORY)
    training = {row["text"] for row in read_published_rows("train")}
    assert (
        training.isdisjoint(row["text"] for row in read_jsonl("data/subtaskB_dev.jsonl"))
        and 5880 < len(training) <= 5900
    )


def test_one_file_is_split_without_losing_a_row():
    rows = [
        {"Essay": generate_text(n, 3 + n), "Author": "human" if n % 10 else "AI", "Student": f"s{n}"}
        for n in range(100)
    ]
    Path("../my essays.csv").write_text(
        "Essay;Author;Student\n" + "".join(";".join(row.values()) + "\n" for row in rows)
    )
    scorer("init", "--gold", "../my essays.csv", "--column", "text=Essay", "--column", "label=Author")
    parts = {split: read_jsonl(f"data/main_{split}.jsonl") for split in ("train", "dev", "test")}
    assert [len(part) for part in parts.values()] == [60, 20, 20]
    assert Counter(row["text"] for part in parts.values() for row in part) == Counter(row["Essay"] for row in rows)
    assert set(parts["train"][0]) == {"id", "text", "label"}
    author = {row["Essay"]: row["Author"] for row in rows}
    scorer(
        "submit", write_jsonl("p.jsonl", [row | {"label": author[row["text"]]} for row in parts["dev"]]), "--team", "a"
    )
    assert get_standings() == [("a", "run-1", 1)]


def test_one_file_follows_its_split_and_pair_columns():
    write_jsonl("../named.jsonl", generate_labelled_rows("all", split=["train", "validation", "Test", "test"] * 10))
    scorer("init", "../named", "--gold", "../named.jsonl")
    assert len(read_jsonl("../named/data/subtaskA_test_monolingual.jsonl")) == 20
    write_jsonl("../paired.jsonl", generate_labelled_rows("all", pair=[f"p{n // 2}" for n in range(40)]))
    scorer("init", "--gold", "../paired.jsonl")
    assert (
        Counter(row["label"] for row in read_published_rows("train")) == {0: 12, 1: 12}
        and "pair" not in read_published_rows("train")[0]
    )


def test_label_of_a_single_row_is_rejected_as_a_typo():
    write_jsonl("../all.jsonl", generate_labelled_rows("all", label=["human", "AI"] * 19 + ["humna", "AI"]))
    assert 'line 39: no other row has the label "humna"' in run_expecting_error(
        scorer, "init", "--gold", "../all.jsonl"
    )


@pytest.mark.parametrize("directory", [".", "new/contest"])
def test_a_failed_init_leaves_nothing(directory, tmp_path):
    write_jsonl(get_secret_path("dev"), generate_labelled_rows("dev"))
    write_jsonl(get_secret_path("train"), generate_labelled_rows("train", label=[7] * 40))
    assert "not a label" in run_expecting_error(scorer, "init", directory, "--gold", SECRET_DIRECTORY)
    assert not list(Path().iterdir()) and not (tmp_path / "config").exists()


def test_init_with_an_unwritable_target_changes_nothing():
    Path(".github").write_text("a file, where a directory must go")
    Path(".gitignore").write_text("mine\n")
    write_jsonl(get_secret_path("dev"), generate_labelled_rows("dev"))
    run_expecting_error(scorer, "init", "--gold", SECRET_DIRECTORY)
    assert sorted(path.name for path in Path().iterdir()) == [".github", ".gitignore"]
    assert Path(".gitignore").read_text() == "mine\n"


def test_init_without_the_key_encrypts_nothing():
    init_competition(splits=["dev"])
    write_jsonl(get_secret_path("test"), generate_labelled_rows("test"))
    with hide_organiser_key():
        stderr = run_expecting_error(scorer, "init", "--gold", SECRET_DIRECTORY)
    assert "Restore it" in stderr and "back it up" not in stderr and len(list(Path("gold").iterdir())) == 1


def test_init_never_overwrites_the_organisers_files():
    organiser_file = write_jsonl("data/subtaskA_dev_monolingual.jsonl", generate_labelled_rows("dev"))
    assert "has labels" in run_expecting_error(scorer, "init", "--gold", ".") and read_jsonl(
        organiser_file
    ) == generate_labelled_rows("dev")
    write_jsonl(get_secret_path("dev"), generate_labelled_rows("dev"))
    write_jsonl(organiser_file, [{"id": 0, "text": "My only copy"}])
    assert (
        "--force" in run_expecting_error(scorer, "init", "--gold", SECRET_DIRECTORY)
        and len(read_jsonl(organiser_file)) == 1
    )
    write_jsonl(SECRET_DIRECTORY / "subtaskA_monolingual.jsonl", [{"id": 0, "text": "a"}])
    assert (
        "no labels" in scorer("init", "--gold", SECRET_DIRECTORY, "--force").stderr
        and len(read_jsonl(organiser_file)) == 40
    )
    assert "no data" in run_expecting_error(scorer, "submit", write_predictions(), "--team", "a", "--phase", "test")


def write_unsplit_file(names=("human", "AI"), **columns):
    rows = [{"text": generate_text(index), "label": names[index % len(names)]} for index in range(100)]
    rows = [row | {name: get_value(index) for name, get_value in columns.items()} for index, row in enumerate(rows)]
    return write_jsonl("../all.jsonl", rows)


@pytest.mark.parametrize("cell", [None, "tset"])
def test_split_column_with_one_invalid_cell_is_rejected(cell):
    path = write_unsplit_file(split=lambda index: cell if index == 6 else ["Training", "dev", "test"][index % 3])
    assert "line 7" in run_expecting_error(scorer, "init", "--gold", path)
    assert not Path("data").exists()


def test_column_that_identifies_authors_is_not_published():
    path = write_unsplit_file(Source=lambda index: f"Pupil {index}", Language=lambda index: "en")
    assert "with their language" in scorer("init", "--gold", path).stderr
    assert set(read_jsonl("data/main_train.jsonl")[0]) == {"id", "text", "label", "language"}


@pytest.mark.parametrize(
    ("names", "options", "expected"),
    [
        (("human", "Student", "AI"), (), "may mean the same"),
        (("human", "AI", "ChatGPT"), (), "may mean the same"),
        (("Mensch", "KI", "Mensh"), ("--human", "Mensch"), "Mensh"),
        (("Mensch", "KI", "Student"), ("--human", "Mensch"), "Student"),
    ],
)
def test_two_spellings_of_one_label_are_rejected(names, options, expected):
    assert expected in run_expecting_error(scorer, "init", "--gold", write_unsplit_file(names), *options)


def test_encrypted_labels_may_be_renamed_but_not_reordered():
    scorer("init", "--gold", write_unsplit_file())
    replace_in_config('["human", "AI"]', '["human", "machine"]')
    scorer("leaderboard")
    replace_in_config('["human", "machine"]', '["AI", "human"]')
    assert '["human", "AI"]' in run_expecting_error(scorer, "leaderboard")


def test_rerun_completes_an_init_that_was_killed_at_any_step():
    source = write_unsplit_file((0, 1))
    for step_count in itertools.count(step=3):
        root = Path(f"competition-{step_count}")
        if not run_until_killed(["init", root, "--gold", source], step_count):
            break
        scorer("init", root, "--gold", source)
        counts = {path.name.split("_")[1]: len(read_jsonl(path)) for path in root.glob("data/*.jsonl")}
        assert counts == {"train": 60, "dev": 20, "test": 20}, step_count
        assert len(list(root.glob("gold/*.sealed"))) == 2
        assert (root / ".github/toolkit/scorer/version.py").exists() and (root / "history.jsonl").exists()
    assert step_count > 20


def test_vendored_copy_is_outdated_by_its_version():
    assert "--upgrade" not in init_competition()
    Path(".github/toolkit/scorer/version.py").write_text('__version__ = "0.2.9"\n')
    Path(".github/toolkit/scorer/removed.py").touch()
    assert "scorer 0.2.9" in scorer("admin", "gold", "--out", "../gold").stderr
    assert "--upgrade" not in scorer("init", "--upgrade").stderr
    assert not Path(".github/toolkit/scorer/removed.py").exists()


def test_vendored_copy_names_the_python_that_it_needs():
    init_competition()
    hooks = yaml.safe_load(Path(".pre-commit-config.yaml").read_text())
    assert hooks["default_language_version"] == {"python": "python3.15"}
    assert {hook["language"] for hook in hooks["repos"][0]["hooks"]} == {"python"}
    source = Path(".github/toolkit/scorer/__init__.py").read_text()
    ast.parse(source, feature_version=(3, 7))
    command = [sys.executable, "-c", f"import sys; sys.version_info = (3, 11); exec({source!r})"]
    assert "needs Python 3.15 or later" in subprocess.run(command, capture_output=True, text=True).stderr
