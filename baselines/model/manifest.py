"""model.json, which describes a saved model and identifies its directory."""

import json
from pathlib import Path
from typing import Annotated, Any

import msgspec

from baselines.model.migrations import MODEL_FORMAT
from baselines.verdicts.calibration import Calibration
from scorer.checks.overwrite import OutputKind, list_output_files
from scorer.errors import InputError, escape_unprintable
from scorer.tracks.definitions import Track

MANIFEST_FILE = "model.json"
STATE_DIRECTORY = "state"
PREDICTIONS_FILE = "predictions.{split}.jsonl"  # `run` may add these to a model. They are replaced with it.


class ModelManifest(msgspec.Struct):
    """The contents of model.json. The defaults apply to earlier formats, which lack those fields."""

    format: Annotated[int, msgspec.Meta(ge=1, le=MODEL_FORMAT)]
    name: str
    kind: str
    track: Track
    settings: dict[str, object]
    record: dict[str, Any]
    revisions: dict[str, str] = {}
    """The revision of each pretrained model that the detector reads."""
    calibration: Calibration | None = None
    unmasks: bool = False
    trained_on: str = ""
    files: list[str] | None = None
    """The model's other files, to detect a missing file or one that the user has added."""


def read_manifest(directory: Path) -> ModelManifest:
    """Return the manifest as it is stored, before migration. Raises `InputError` if it is missing or invalid."""
    path = directory / MANIFEST_FILE
    if not directory.exists():
        hint = "A preset must be trained first, and a hub id is OWNER/NAME."
        raise InputError(f"{directory} is not a saved model: there is no such directory. {hint}")
    if not path.is_file():
        nested_path = min(directory.glob(f"*/{MANIFEST_FILE}"), default=None)
        hint = f"; name a model in it, such as {nested_path.parent}" if nested_path else ""
        raise InputError(f"{directory} is not a saved model: it has no {MANIFEST_FILE}{hint}")
    try:
        return msgspec.convert(json.loads(path.read_bytes()), ModelManifest)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged, or from a newer version: {escape_unprintable(str(error))}") from error


def list_model_files(directory: Path) -> set[str]:
    """Return the relative path of every file but the manifest."""
    return list_output_files(directory) - {MANIFEST_FILE}


def _contains_only_model_files(directory: Path) -> bool:
    listed_files = read_manifest(directory).files
    if listed_files is None:
        return all(name.startswith(f"{STATE_DIRECTORY}/") for name in list_model_files(directory))
    return list_model_files(directory) <= {
        *listed_files,
        *(PREDICTIONS_FILE.format(split=split) for split in ("dev", "test")),
    }


SAVED_MODEL = OutputKind("just a saved model", _contains_only_model_files, is_directory=True)
