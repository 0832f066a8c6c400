"""Saving and loading: what is replaced, what code is imported, and whether a model comes back the same."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import baselines as api
from scorer import InputError
from tests.support import ROOT, SAMPLE, baselines, build_set_options, read_jsonl, run_expecting_error, write_labels

TRAIN, DEV = SAMPLE / "subtaskB_train.jsonl", SAMPLE / "subtaskB_dev.jsonl"
PAIRS = [("a", 0), ("ab", 0), ("abcdef", 1), ("abcdefg", 1)]
STORED = ROOT / "tests" / "stored"
LATER_FORMATS = [STORED / f"format-{model_format}" / "models" for model_format in (2, 3)]
LENGTH = """
import numpy as np
from baselines import Detector
import early

open("imported", "w").close()

class Length(Detector):
    margin: int = 0

    def fit(self, rows, dev):
        self.usual_ = np.median([len(row.text) for row in rows])

    def predict(self, texts):
        import late
        return [[0, 1] if len(text) > self.usual_ + self.margin else [1, 0] for text in texts]
"""


def run_train(name="ngram", *options, status=0):
    return baselines("train", name, "--subtask", "b", "--train", TRAIN, "--out", "model", *options, status=status)


def test_a_saved_model_of_either_format_is_replaced():
    shutil.copytree(STORED / "format-1" / "models" / "majority", "model")
    run_train("majority")
    run_train()
    assert api.load("model").name == "ngram"


@pytest.mark.parametrize("name", ["notes.txt", "state/notes.json"])
def test_a_model_with_a_users_file_in_it_needs_force(name):
    run_train("majority")
    Path("model", name).write_text("mine")
    stderr = run_train(status=1).stderr
    assert "--force" in stderr and Path("model", name).exists()
    run_train("ngram", "--force")
    assert api.load("model").name == "ngram"


def test_another_programs_directory_with_the_same_layout_is_kept():
    Path("model/state").mkdir(parents=True)
    Path("model/state/weights.bin").write_text("a week of work")
    Path("model/model.json").write_text('{"format": "layers-model"}')
    assert "--force" in run_train(status=1).stderr and Path("model/state/weights.bin").exists()


def test_a_directory_that_contains_an_input_is_never_replaced():
    rows = shutil.copy(TRAIN, Path("data").mkdir() or "data")
    arguments = ["train", "ngram", "--subtask", "b", "--train", rows, "--out", "data", "--force"]
    assert "contains the input" in run_expecting_error(baselines, *arguments) and Path(rows).exists()


def test_a_damaged_or_newer_model_is_named():
    run_train()
    Path("model/state/arrays.npz").write_bytes(b"PK\x03\x04")
    assert "damaged" in run_expecting_error(baselines, "predict", "model", DEV)
    Path("model/state/values.json").unlink()
    assert "lacks state/values.json" in run_expecting_error(baselines, "predict", "model", DEV)
    manifest = json.loads(Path("model/model.json").read_text())
    Path("model/model.json").write_text(json.dumps(manifest | {"format": 99}))
    assert "newer version" in run_expecting_error(baselines, "predict", "model", DEV)
    assert "no such directory" in run_expecting_error(baselines, "predict", "modle", DEV)


def test_user_code_is_imported_only_when_named_and_sys_path_is_restored(write_user_modules):
    write_user_modules(mine=LENGTH, early="", late="")
    rows, path = write_labels("rows.jsonl", [0, 0, 1], text=["a", "ab", "abcdef"]), list(sys.path)
    baselines(
        "train", "mine:Length", "--subtask", "a-mono", "--train", rows, "--out", "model", *build_set_options(margin=1)
    )
    write_user_modules()
    Path("imported").unlink()
    assert "--detector mine:Length" in run_expecting_error(baselines, "predict", "model", rows)
    assert not Path("imported").exists()
    baselines("predict", "model", rows, "--detector", "mine:Length", "--out", "out.jsonl")
    assert [row["label"] for row in read_jsonl("out.jsonl")] == [0, 0, 1]
    write_user_modules()
    assert api.load("model", "mine:Length").detector.margin == 1
    assert sys.path == path


class IntegerKeyDetector(api.Detector):
    def fit(self, rows, dev):
        self.by_length_ = {0: 0.1, 1: 0.9}

    def predict(self, texts):
        machine = np.array([self.by_length_.get(int(len(text) > 3), 0.5) for text in texts])
        return np.column_stack([1 - machine, machine])


class UnsavedStateDetector(api.Detector):
    """`fit` sets an attribute that is not saved."""

    threshold = 100

    def fit(self, rows, dev):
        self.threshold = 3

    def predict(self, texts):
        return [[0, 1] if len(text) > self.threshold else [1, 0] for text in texts]


def test_a_dict_with_integer_keys_survives_a_roundtrip():
    api.train(IntegerKeyDetector, "a-mono", PAIRS, out="model")
    assert np.array(api.load("model", IntegerKeyDetector).scores(["a", "abcd"]))[:, 1].tolist() == [0.1, 0.9]


def test_a_model_that_changes_in_a_roundtrip_is_not_saved():
    with pytest.raises(InputError, match="would predict differently once it is saved.*underscore"):
        api.train(UnsavedStateDetector, "a-mono", PAIRS, out="model")
    assert not Path("model").exists()


def edit_manifest(**changes):
    path = Path("model/model.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_a_removed_setting_is_migrated_only_from_the_format_that_had_it():
    trained = api.train("ngram", "b", TRAIN, out="model")
    edit_manifest(settings=trained.detector.settings | {"clip": None})
    with pytest.raises(InputError, match='the setting "clip", which ngram does not have'):
        api.load("model")
    edit_manifest(format=1)
    assert api.load("model").predict("Overall, yes.") == trained.predict("Overall, yes.")


def test_a_builtin_class_is_saved_under_its_kind_and_its_old_path_is_migrated():
    api.train(api.Ngram, "b", TRAIN, out="model")
    assert api.load("model").kind == "ngram"
    edit_manifest(format=3, kind="baselines.detectors.classify.ngram:Ngram")
    assert api.load("model", api.Ngram).kind == "ngram"


@pytest.mark.parametrize("model_format", [1, 3])
def test_an_old_ngram_model_keeps_its_hashing_when_it_is_saved_again(model_format):
    """Calibrating a format 1 model used to save it as format 3, with its state unchanged."""
    shutil.copytree(STORED / "format-1" / "models" / "ngram", "model")
    expected = api.load("model").predict("Overall, the old oven failed twice.")
    edit_manifest(format=model_format, settings=api.load("model").detector.settings)
    api.save(api.load("model"), "copy")
    assert api.load("copy").predict("Overall, the old oven failed twice.") == expected


def test_saved_weights_have_the_mode_of_the_other_files(get_tiny_model):
    api.train("roberta", "b", DEV, out="model", settings={"model": get_tiny_model("roberta"), "epochs": 1})
    assert len({path.stat().st_mode for path in Path("model").rglob("*") if path.is_file()}) == 1


def test_a_relative_pretrained_path_is_found_after_chdir_and_after_a_move(get_tiny_model, monkeypatch):
    shutil.copytree(get_tiny_model("gpt2"), "project/models/reader")
    monkeypatch.chdir("project")
    trained = api.train("gltr-lr", "b", DEV, out="model", settings={"model": "models/reader"})
    monkeypatch.chdir("..")
    expected = trained.predict("Overall, yes.")
    assert api.load("project/model").predict("Overall, yes.") == expected
    Path("project").rename("moved")
    assert api.load("moved/model").predict("Overall, yes.") == expected
    shutil.rmtree("moved/models")
    with pytest.raises(InputError, match="that directory does not exist"):
        api.load("moved/model")


def test_a_module_may_be_named_by_its_file_and_a_typo_gets_a_suggestion(write_user_modules):
    write_user_modules(mine="def commas(texts): return [0] * len(texts)")
    run_train("./mine.py:commas")
    baselines("predict", "model", DEV, "--detector", "mine:commas")
    assert "Did you mean commas?" in run_train("mine:comas", status=1).stderr
    assert "Did you mean ngram?" in run_train("ngam", status=2).stderr


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize(
    ("directory", "expected"),
    [(directory, row) for directory in LATER_FORMATS for row in read_jsonl(directory / "predictions.jsonl")],
    ids=lambda value: value.parent.name if isinstance(value, Path) else value["model"],
)
def test_models_of_later_formats_predict_what_they_did(directory, expected):
    model = api.load(directory / expected["model"])
    (prediction,) = model.predict(expected["text"])
    assert (prediction["label"], prediction.get("verdict")) == (expected["label"], expected["verdict"])
    assert model.scores([expected["text"]])[0] == pytest.approx(expected["scores"], abs=1e-5)
