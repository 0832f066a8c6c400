"""Save and load models. A saved model is a directory with model.json and state/, and contains no pickle or code."""

import json
import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Sequence
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path

import numpy as np

from baselines.core.detector import Detector, FloatArray, Row
from baselines.core.settings import to_json_value
from baselines.data.normalization import replace_surrogates
from baselines.model.fine_tuned import is_transformers_model, load_transformers_model
from baselines.model.manifest import (
    MANIFEST_FILE,
    SAVED_MODEL,
    STATE_DIRECTORY,
    ModelManifest,
    list_model_files,
    read_manifest,
)
from baselines.model.migrations import MODEL_FORMAT, migrate_detector, migrate_kind
from baselines.model.model import Model
from baselines.model.presets import get_detector_class, get_preset, is_custom_kind, wrap_as_detector_class
from baselines.model.pretrained import get_pretrained_revisions, restore_revisions
from baselines.runtime.plugins import UNIMPORTABLE_MODULE, is_toolkit_module
from scorer.checks.overwrite import check_output
from scorer.errors import InputError, Parameter, UsageError, escape_unprintable, format_value
from scorer.io.atomic import create_directory_atomically
from scorer.io.sources import StrPath
from scorer.tracks.definitions import Track
from scorer.tracks.discovery import discover_track

BUNDLED_MODELS = ("general-english",)
_BUNDLED_DIRECTORY = Path(__file__).with_name("bundled")
_ROUNDTRIP_TEXT_COUNT = 8
_ROUNDTRIP_TOLERANCE = 1e-3
_ROUNDTRIP_HINT = "End the name of each attribute that `fit` sets in an underscore, or override `save` and `load`."

# The user code that was passed to `load`, by kind. It also applies to the members of an ensemble.
_trusted_code: ContextVar[dict[str, object]] = ContextVar("trusted_code")


def check_model_output(directory: Path, *, inputs: Iterable[object] = (), force: bool = False) -> None:
    """Raise `InputError` unless a model may be saved in `directory`."""
    check_output(directory, SAVED_MODEL, inputs=inputs, force=force)


def check_serializable(model: Model) -> None:
    """Raise `InputError` if the model's code has no import name, or if a setting has no JSON form."""
    name = type(model.detector).__name__
    if not model.detector.portable_kind and model.kind.startswith(UNIMPORTABLE_MODULE):
        raise InputError(
            t"{name} cannot be saved, since a saved model contains no code, and this code has no name to import it by. "
            t"Define it at the top level of a module or notebook, or train without {Parameter('out')}."
        )
    try:
        to_json_value(model.detector.settings)
    except TypeError as error:
        raise InputError(f"{name} cannot be saved: {error}") from error


def save(model: Model, folder: StrPath, *, force: bool = False) -> None:
    """Save a trained model atomically.

    Args:
        model: The result of `train` or `load`.
        folder: A new or empty directory, or an earlier saved model, which is replaced.
        force: Replace a directory that contains anything else.

    Raises:
        InputError: The directory contains other files, or part of the model cannot be serialized.

    Example:
        baselines.save(baselines.train("ngram", "b", frame), "my-model")
    """
    if not isinstance(model, Model):
        raise InputError(f"`model` must be a Model from `train` or `load`, got {type(model).__name__}")
    check_serializable(model)
    check_model_output(Path(folder), force=force)
    with create_directory_atomically(Path(folder), replace=True) as directory:
        (directory / STATE_DIRECTORY).mkdir()
        model.detector.save(directory / STATE_DIRECTORY)
        manifest = ModelManifest(
            format=MODEL_FORMAT,
            name=model.name,
            kind=model.detector.portable_kind or model.kind,
            track=model.track,
            settings=dict(model.detector.settings),
            record=dict(model.record),
            revisions=get_pretrained_revisions(model.detector),
            calibration=model.calibration,
            unmasks=model.unmasks,
            trained_on=model.trained_on,
            files=sorted(list_model_files(directory)),
        )
        (directory / MANIFEST_FILE).write_text(json.dumps(to_json_value(manifest), indent=1) + "\n")
        copy_mode_to_weights(directory / MANIFEST_FILE)


def copy_mode_to_weights(reference: Path) -> None:
    """Give the weight files in and below the directory of `reference` its mode. safetensors ignores the umask."""
    for path in reference.parent.rglob("*.safetensors"):
        shutil.copymode(reference, path)


def load(
    folder: StrPath,
    detector: object = None,
    *,
    subtask: str | Track | None = None,
    labels: str | Sequence[str] = (),
) -> Model:
    """Load a saved model, or a transformers classifier or tagger that is already fine-tuned. No code in it is run.

    Args:
        folder: The directory of a saved model, the directory or hub id of a transformers model, or "general-english"
            for the detector that comes with the package.
        detector: If your own code made the model, that code again: its `module:name`, the object itself, or a list
            of those for an ensemble. Without it, such a model is rejected.
        subtask: The track of a transformers model, if its outputs do not determine it.
        labels: The class of each output of a transformers model, as in `["machine", "human"]`, if its configuration
            does not determine them.

    Returns:
        The model, ready to predict.

    Raises:
        InputError: There is no such model, it is damaged, or it needs one of the arguments above.

    Example:
        model = baselines.load("my-model")
        print(model.predict(["Overall, the old oven failed twice."]))
    """
    if not isinstance(folder, str | os.PathLike):
        raise InputError(f"`folder` must be a path or a hub id, got {type(folder).__name__}")
    track = discover_track(subtask) if subtask else None
    if folder in BUNDLED_MODELS and not os.path.isdir(folder):
        return replace(load(_BUNDLED_DIRECTORY / folder, subtask=track, labels=labels), name=os.fspath(folder))
    if is_transformers_model(os.fspath(folder)):
        return load_transformers_model(os.fspath(folder), track, labels)
    saved_track = read_manifest(Path(folder)).track
    if labels or (track and track.classes != saved_track.classes):
        raise UsageError(
            t"{folder} was trained for track {saved_track.name}; omit {Parameter('subtask')} and {Parameter('labels')}"
        )
    user_code = detector if isinstance(detector, list | tuple) else [detector]
    with _trusted_code.set({get_preset(code).kind: code for code in user_code if code is not None}):
        return load_member(Path(folder))


def load_member(directory: Path) -> Model:
    """Load a saved model, trusting only the user code that was passed to the enclosing `load`."""
    manifest = read_manifest(directory)
    if missing_files := set(manifest.files or ()) - list_model_files(directory):
        raise InputError(f"{directory} is damaged: it lacks {escape_unprintable(min(missing_files))}")
    kind = migrate_kind(manifest.format, manifest.kind)
    detector_class = _get_trusted_class(kind, directory)
    settings, attribute_defaults = migrate_detector(manifest.format, detector_class, manifest.settings)
    if unknown_names := settings.keys() - detector_class.get_setting_names():
        raise InputError(
            f"{directory / MANIFEST_FILE} has the setting {format_value(min(unknown_names))}, which "
            f"{escape_unprintable(kind)} does not have; load it with the code that saved it, or train it again"
        )
    detector = detector_class.restore(manifest.track, settings)
    vars(detector).update(attribute_defaults)
    restore_revisions(detector, manifest.revisions, directory)
    try:
        detector.load(directory / STATE_DIRECTORY)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{directory} is damaged: {escape_unprintable(str(error))}") from error
    return Model(
        manifest.name, kind, detector, manifest.record, manifest.calibration, manifest.unmasks, manifest.trained_on
    )


def _get_trusted_class(kind: str, directory: Path) -> type[Detector]:
    if not is_custom_kind(kind):
        return get_detector_class(kind)
    code = _trusted_code.get({}).get(kind)
    if code is None:
        name = escape_unprintable(kind)
        raise InputError(
            t"{directory} was made by the code {name}; if you trust that code, pass {Parameter('detector', name)}"
        )
    return get_detector_class(kind) if isinstance(code, str) else wrap_as_detector_class(code, kind)


def find_custom_detectors(detector: Detector) -> list[Detector]:
    """Return the user-defined detectors among `detector` and its parts, recursively."""
    custom = [] if is_toolkit_module(type(detector).__module__) else [detector]
    return custom + [member for part in detector.parts for member in find_custom_detectors(part)]


def check_roundtrip(detector: Detector, rows: Sequence[Row]) -> None:
    """Raise `InputError` if a user-defined detector would predict differently on `rows` after saving and loading."""
    if is_toolkit_module(type(detector).__module__) or detector.hosted:
        return
    texts = [replace_surrogates(row.text) for row in rows[:_ROUNDTRIP_TEXT_COUNT]]
    name = type(detector).__name__
    with tempfile.TemporaryDirectory() as directory:
        detector.save(Path(directory))
        reloaded = type(detector).restore(detector.track, detector.settings)
        expected = _predict_arrays(detector, texts)
        try:
            reloaded.load(Path(directory))
            actual = _predict_arrays(reloaded, texts)
        except Exception as error:  # The original detector has just succeeded, so the round trip is the cause.
            raise InputError(f"{name} would not work once it is saved ({error}). {_ROUNDTRIP_HINT}") from error
    # A nondeterministic detector also differs from itself.
    if not _are_close(actual, expected) and _are_close(_predict_arrays(detector, texts), expected):
        raise InputError(f"{name} would predict differently once it is saved. {_ROUNDTRIP_HINT}")


def _predict_arrays(detector: Detector, texts: Sequence[str]) -> list[FloatArray]:
    return [np.asarray(row, float) for row in detector.predict(texts)] if texts else []


def _are_close(actual: Sequence[FloatArray], expected: Sequence[FloatArray]) -> bool:
    pairs = zip(actual, expected, strict=True)
    return all(np.allclose(*pair, atol=_ROUNDTRIP_TOLERANCE, equal_nan=True) for pair in pairs)
