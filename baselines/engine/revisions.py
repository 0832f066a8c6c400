"""Revisions of pretrained models. A model name is a directory, a Hub id, or `HUB_ID@REVISION`."""

import hashlib
from functools import cache
from pathlib import Path

from huggingface_hub import hf_hub_download

from baselines.engine.errors import translate_load_error
from scorer.errors import InputError, escape_unprintable

_MODEL_SUFFIXES = (".safetensors", ".bin", ".json", ".model", ".txt", ".jinja")
_DIRECTORY_REVISION_LENGTH = 64  # A Hub commit hash has 40 digits.


def parse_model_name(name: str | Path) -> tuple[str, str]:
    """Return the directory or Hub id in `name`, and the revision to request."""
    if Path(name).is_dir():
        return str(name), "main"
    if Path(name).is_absolute() or str(name).startswith((".", "~")):
        raise InputError(f"cannot load the model {escape_unprintable(str(name))}: no such directory")
    hub_id, _, revision = str(name).partition("@")
    return hub_id, revision or "main"


def get_revision(name: str) -> str:
    """Return the model's commit hash on the Hub, or a hash of the files in its directory."""
    if not Path(name).is_dir():
        return _fetch_hub_commit(name)
    files = [path for path in sorted(Path(name).resolve().iterdir()) if path.suffix in _MODEL_SUFFIXES]
    digests = [_hash_file(path, path.stat().st_mtime_ns) for path in files]
    return hashlib.sha256(b"".join(digests)).hexdigest()


def pin_revision(name: str, revision: str | None) -> str:
    """Return a name that loads the model at `revision`. Raises InputError if its directory is missing or changed."""
    if revision is None:
        return name
    if len(revision) == _DIRECTORY_REVISION_LENGTH and not Path(name).is_dir():
        directory = escape_unprintable(str(Path(name).absolute()))
        raise InputError(f"this detector was trained on the model in {directory}, and that directory does not exist")
    if revision == get_revision(name):
        return name
    if Path(name).is_dir():
        raise InputError(f"the model in {escape_unprintable(name)} is not the one that this detector was trained on")
    hub_id, _ = parse_model_name(name)
    return f"{hub_id}@{revision}"


@cache
def _fetch_hub_commit(name: str) -> str:
    hub_id, revision = parse_model_name(name)
    with translate_load_error(name):
        return Path(hf_hub_download(hub_id, "config.json", revision=revision)).parent.name


@cache
def _hash_file(path: Path, _mtime_ns: int) -> bytes:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").digest()
