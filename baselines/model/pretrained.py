"""References to the pretrained models that a detector reads but does not save: their paths and revisions."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from baselines.core.detector import Detector
from baselines.model.presets import translate_import_errors
lazy from baselines.engine.revisions import get_revision, pin_revision


def resolve_pretrained_paths(detector: Detector) -> None:
    """Make each directory in the detector's `frozen_settings` absolute. Hub ids are unchanged."""
    for setting, names in _get_model_names(detector).items():
        setattr(detector, setting, ",".join(_format_path(name) if os.path.isdir(name) else name for name in names))


def get_pretrained_revisions(detector: Detector) -> dict[str, str]:
    """Return the revision of each model in the detector's `frozen_settings`, by model name."""
    with translate_import_errors():
        return {name: get_revision(name) for names in _get_model_names(detector).values() for name in names}


def restore_revisions(detector: Detector, revisions: Mapping[str, str], model_directory: Path) -> None:
    """Point each name in `frozen_settings` at the weights that the detector in `model_directory` was trained on."""
    with translate_import_errors():
        for setting, names in _get_model_names(detector).items():
            setattr(detector, setting, ",".join(_locate(name, revisions.get(name), model_directory) for name in names))


def _locate(name: str, revision: str | None, model_directory: Path) -> str:
    for path in _iter_candidate_paths(Path(name), model_directory):
        if os.path.isdir(path) and get_revision(str(path)) == revision:
            return _format_path(path)
    return pin_revision(name, revision)


def _iter_candidate_paths(original: Path, model_directory: Path) -> Iterator[Path]:
    """Yield the original path, and then the paths that it would have if it had been moved with the saved model."""
    yield original
    for start in range(len(original.parts)):
        for base in (Path.cwd(), *model_directory.resolve().parents):
            yield base.joinpath(*original.parts[start:])


def _get_model_names(detector: Detector) -> dict[str, list[str]]:
    """A setting lists its models with commas."""
    return {setting: str(getattr(detector, setting)).split(",") for setting in detector.frozen_settings}


def _format_path(directory: str | Path) -> str:
    """Return the absolute path, or the relative one if the absolute path contains the separator, a comma."""
    absolute_path = os.path.abspath(directory)
    return os.path.relpath(directory) if "," in absolute_path else absolute_path
