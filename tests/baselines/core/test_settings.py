"""Settings are described, validated, and rejected where they would have no effect."""

import re
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import baselines as api
from baselines.kinds import BUILTIN_KINDS
from baselines.model.presets import describe_settings, load_presets
from baselines.model.training import build_model
from scorer import InputError
from scorer.tracks.definitions import TRACKS
from tests.support import SAMPLE, baselines, build_set_options, run_as_json, run_expecting_error

TRAIN = SAMPLE / "subtaskB_train.jsonl"
FIRST_PRESET_BY_KIND = {preset.kind: name for name, preset in reversed(load_presets().items())}


def build_train_arguments(name, *options, subtask="b"):
    rows = TRACKS[subtask].find_data_file(SAMPLE, "train")
    return ["train", name, "--subtask", subtask, "--train", rows, "--out", "model", *options]


@pytest.mark.parametrize("kind", FIRST_PRESET_BY_KIND)
def test_every_setting_is_described_in_complete_sentences(kind):
    try:
        settings = describe_settings(FIRST_PRESET_BY_KIND[kind])
    except InputError:
        if find_spec("torch"):
            raise
        pytest.skip("this kind needs torch")
    assert [setting.name for setting in settings if not re.fullmatch(r"[A-Z`].{15,}\.", setting.description)] == []


def test_every_preset_has_a_registered_kind():
    assert FIRST_PRESET_BY_KIND.keys() <= BUILTIN_KINDS.keys()


def test_list_shows_each_setting_with_its_type_and_description(write_user_modules):
    assert "88.47" in baselines("list").stdout
    write_user_modules(
        mine='''
        from baselines import Ngram

        class Mine(Ngram):
            longest = 5
            share: float | None = 0.5
            """How much of it
            to keep."""
        '''
    )
    stdout = baselines("list", "mine:Mine").stdout
    assert "share = 0.5  (number, or null)\n    How much of it to keep." in stdout
    assert re.search(r"longest = 5  \(whole number, at least 1\)\n    [A-Z]", stdout)
    settings = {
        setting["name"]: setting for setting in run_as_json(baselines, "list", "ngram")["ngram"]["all_settings"]
    }
    assert settings["classifier"]["type"] == "lr | svm" and settings["classifier"]["values"]["b"] == "svm"


def test_a_subclass_changes_a_default_without_an_annotation():
    class Longer:
        longest = 4

    class Direct(api.Ngram):
        longest = 5

    class Mixed(Longer, api.Ngram):
        words: list[str] | None = None

    class Lists(Mixed):
        words = ["b"]

    class Inherits(Lists):
        pass

    track = TRACKS["b"]
    assert [cls.configure(track, {}).longest for cls in (Direct, Mixed, Inherits, api.Ngram)] == [5, 4, 4, 2]
    assert Direct.configure(track, {"longest": "3"}).longest == 3
    Inherits.configure(track, {}).words.append("c")
    assert Inherits.configure(track, {}).words == ["b"]


def test_settings_accept_numpy_scalars_and_paths():
    class Reader(api.Ngram):
        lexicon: Path = Path("words.txt")

    api.train(Reader, "b", TRAIN, settings={"lexicon": "other.txt"})
    detector = Reader.configure(TRACKS["b"], {"C": np.float64(3), "longest": np.int64(1), "lexicon": "other.txt"})
    assert (detector.C, detector.longest, detector.lexicon) == (3, 1, Path("other.txt"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (build_train_arguments("ngram", *build_set_options(clip=3)), "no setting 'clip'"),
        (build_train_arguments("ngram", "--dev", TRAIN), "would ignore them"),
        (build_train_arguments("majority", *build_set_options(clean="all")), "would ignore the setting clean"),
        (build_train_arguments("ngram", *build_set_options(C=0.1), *build_set_options(C=10)), "C is given twice"),
        (build_train_arguments("ngram", "--seed", 1, *build_set_options(seed=2)), "seed is given twice"),
        (build_train_arguments("ngram", "--seed", 1, "--seed", 2), "seed is given twice"),
        (
            build_train_arguments(
                "masontigers", *build_set_options(members='["ngram"]', weighted="false"), "--dev", TRAIN
            ),
            "would ignore them",
        ),
        (build_train_arguments("masontigers", *build_set_options(members='["ngram"]', C="many")), "setting C=many"),
        (build_train_arguments("masontigers", *build_set_options(members='["ngram"]', epochs=2)), "no member"),
        (
            build_train_arguments(
                "masontigers", *build_set_options(members='["ngram"]', clean="all"), "--set", "ngram.clean=none"
            ),
            "clean=none",
        ),
    ],
)
def test_an_argument_without_effect_is_rejected(arguments, message):
    assert message in run_expecting_error(baselines, *arguments, status=2)
    assert not Path("model").exists()


def test_a_users_own_fit_may_read_dev_and_a_setting_may_have_no_default():
    class Tuned(api.Ngram):
        goal: float

        def fit(self, rows, dev):
            self.dev_rows_ = len(dev)
            super().fit(rows, dev)

    assert api.train(Tuned, "b", TRAIN, TRAIN, settings={"goal": 1}).detector.dev_rows_ == 120
    with pytest.raises(InputError, match="no default for goal"):
        api.train(Tuned, "b", TRAIN)


def test_an_ensemble_setting_is_rejected_unless_some_member_uses_it():
    def build_ensemble(*members):
        return build_model("masontigers", TRACKS["c"], {"members": list(members), "max_length": 16})

    assert build_ensemble("tfidf-linear", "roberta-linear").detector.parts[1].max_length == 16
    with pytest.raises(InputError, match="would ignore the setting max_length"):
        build_ensemble("tfidf-linear", "ppmi-linear")
