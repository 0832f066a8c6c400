"""Every preset must learn an easy task, survive a save and load, and produce a valid submission."""

import random
import shutil
from functools import cache
from importlib.util import find_spec
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import pytest

from baselines import Row, load, train
from baselines.model.presets import build_detector, load_presets
from scorer import InputError
from scorer.tracks.definitions import TRACKS
from tests.support import baselines, read_jsonl, scorer, write_jsonl

EDGE_CASE_TEXTS = ["", " ", "a  b\r\nc\td", "汤凉了 😀 مرحبا", "half \ud83d <pad> </s> [SEP]", "so long " * 300]
# Each author has its own few words, its own kind of them, and its own length.
WORDS = {0: ["I", "of", "to", "is", "was"], 1: ["Overall"], 4: ["?", ".", ","]}
LENGTHS = {0: 12, 1: 24, 4: 2}
PARAGRAPH = 4
# Settings under which a tiny random model learns in a few steps. It runs in fp32, so that comparisons can be tight.
FAST_SETTINGS = {
    "precision": "fp32",
    "max_length": 64,
    "epochs": 8,
    "warmup": 0.2,
    "batch_size": 8,
    "learning_rate": 5e-3,
    "dropout": 0,
    "group_by_length": False,  # Or each batch would hold one class.
    "shifted_rows": 2,
}
TESTED_ELSEWHERE = {"fine-tuned"}  # It needs a model that is already trained.


def select_tracks(preset):
    """One track, or for a preset that is made of others, one for each of its forms."""
    tracks = [track for track in TRACKS.values() if preset.supports_track(track)]
    if preset.kind == "majority":
        return ["b", "c"]
    if "members" in preset.get_settings(tracks[0]):
        return {str(preset.get_settings(track)): track.name for track in tracks}.values()
    return ["b" if "B" in preset.subtasks else tracks[0].name]


CASES = [
    (name, track)
    for name, preset in load_presets().items()
    if name not in TESTED_ELSEWHERE
    for track in select_tracks(preset)
]


def generate_easy_rows(track, count, seed):
    rng = random.Random(seed)
    if track.is_boundary:
        return [generate_boundary_row(PARAGRAPH * (1 + index % 4), rng) for index in range(count)]
    authors = islice(cycle(label for label in WORDS if label < len(track.classes)), count)
    return [Row(" ".join(rng.choices(WORDS[label], k=LENGTHS[label] + rng.randrange(3))), label) for label in authors]


def generate_boundary_row(boundary, rng):
    """Five paragraphs, since some detectors put the boundary at the start of one."""
    words = rng.choices(WORDS[0], k=boundary) + rng.choices(WORDS[1], k=5 * PARAGRAPH - boundary)
    paragraphs = [" ".join(words[start : start + PARAGRAPH]) for start in range(0, len(words), PARAGRAPH)]
    return Row("\n ".join(paragraphs), boundary)


def build_tiny_settings(name, track, request):
    """Settings that swap each pretrained model for a tiny one of its architecture. Only those need torch."""
    try:
        detector = build_detector(name, track, {})
    except InputError:
        if find_spec("torch"):
            raise
        pytest.skip("this preset needs torch")
    changes = {}
    for member in getattr(detector, "member_names", ()):
        changes |= {f"{member}.{key}": value for key, value in build_tiny_settings(member, track, request).items()}
    if getattr(detector, "english", False):
        changes |= {
            f"english.{key}": value for key, value in build_tiny_settings(name, TRACKS["a-mono"], request).items()
        }
    for key, value in detector.settings.items():
        if key in detector.ignored_settings:
            continue
        if key in FAST_SETTINGS:
            changes[key] = FAST_SETTINGS[key]
        elif key.endswith("model") and value:
            get_tiny_model = request.getfixturevalue("get_tiny_model")
            from tests.tiny_models import get_architecture

            changes[key] = ",".join(
                scale_up_weights(get_tiny_model(get_architecture(hub_id))) for hub_id in value.split(",")
            )
    return changes


@cache
def scale_up_weights(directory):
    """A copy with larger weights. As it is drawn, a tiny model answers alike for all texts, and is slow to stop."""
    from safetensors.torch import load_file, save_file

    weights = load_file(f"{directory}/model.safetensors")
    larger = {name: 6 * matrix for name, matrix in weights.items() if matrix.ndim > 1 and matrix.std() < 0.03}
    copy = shutil.copytree(directory, f"{directory}-livelier")
    save_file(weights | larger, f"{copy}/model.safetensors", {"format": "pt"})
    return copy


def assert_has_learned(model):
    """The best constant answer gets a half or a third of the rows right, or is 4 words off."""
    metric_value = model.evaluate(generate_easy_rows(model.track, 24, seed=1))
    assert metric_value <= 1 if model.track.is_boundary else metric_value >= 0.75, metric_value


@pytest.mark.parametrize(("name", "subtask"), CASES)
def test_preset(name, subtask, request, server, monkeypatch):
    server.answer = lambda path, body: (200, {"documents": [{"completely_generated_prob": 0.25}]})
    monkeypatch.setenv("GPTZERO_URL", server.url)
    monkeypatch.setenv("GPTZERO_API_KEY", "key")
    track = TRACKS[subtask]
    trained = train(
        name,
        track,
        generate_easy_rows(track, 72, seed=0),
        out="model",
        settings=build_tiny_settings(name, track, request),
    )
    loaded = load("model")
    if load_presets()[name].kind not in ("majority", "gptzero", "prompt"):
        assert_has_learned(loaded)

    texts = [row.text for row in generate_easy_rows(track, 3, seed=2)] + EDGE_CASE_TEXTS
    write_jsonl("texts.jsonl", [{"id": f"t{index}", "text": text} for index, text in enumerate(texts)])
    baselines("predict", "model", "texts.jsonl", "--out", track.submission_file)
    scorer("validate", track.submission_file, "--against", "texts.jsonl")
    assert len(server.requests) == (len(texts) - 2 if name == "gptzero" else 0)
    rows = read_jsonl(track.submission_file)
    assert [row["label"] for row in rows] == [row["label"] for row in trained.predict(texts)]

    scores = trained.scores(texts)
    for text, expected, actual, row in zip(texts, scores, loaded.scores(texts), rows, strict=True):
        assert actual == pytest.approx(expected, abs=1e-6)
        if track.is_boundary:
            assert 0 <= row["label"] <= len(actual) == len(text.split(" "))
        else:
            assert sum(row["probs"]) == pytest.approx(1)
    # Each text is judged alone.
    assert loaded.scores(texts[:1])[0] == pytest.approx(scores[0], abs=1e-5)
    assert_holds_no_code(Path("model"))


@pytest.mark.parametrize("name", ["longformer", "deberta-tagger", "xlnet", "bigbird", "t5-finetune", "llmixtic"])
def test_half_precision(name, request):
    """Some architectures break only in bf16. The engine's own tests cover the classifiers."""
    track = TRACKS[select_tracks(load_presets()[name])[0]]
    settings = build_tiny_settings(name, track, request) | {"precision": "bf16", "epochs": 1}
    model = train(name, track, generate_easy_rows(track, 8, seed=0), settings=settings)
    texts = [row.text for row in generate_easy_rows(track, 3, seed=1)]
    rounded = np.concatenate(model.scores(texts))
    model.detector.precision = "fp32"
    assert rounded == pytest.approx(np.concatenate(model.scores(texts)), abs=0.05)


def assert_holds_no_code(directory):
    assert not [path for path in directory.rglob("*") if path.suffix in (".bin", ".pt", ".pkl", ".joblib", ".py")]
    for path in directory.rglob("*.npz"):
        with np.load(path, allow_pickle=False) as arrays:
            assert not any(array.dtype.hasobject for array in arrays.values())
