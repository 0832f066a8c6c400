"""Verify a copy of the official data files."""

import hashlib
from pathlib import Path

from scorer.checks.file_validation import ValidationResult
from scorer.checks.schema import check_reference
from scorer.errors import InputError
from scorer.io.records import read_table
from scorer.io.sources import get_single_source
from scorer.tracks.definitions import TRACKS, Track

OFFICIAL_ROW_COUNTS = {
    "a-mono": {"train": 119_757, "dev": 5_000, "test": 34_272},
    "a-multi": {"train": 172_417, "dev": 4_000, "test": 42_378},
    "b": {"train": 71_027, "dev": 3_000, "test": 18_000},
    "c": {"train": 3_649, "dev": 505, "test": 11_123},
}
CHECKSUMS = Path(__file__).with_name("official.sha256")


def list_missing_files(directory: Path) -> list[str]:
    """Return the names of the official files that `directory` lacks."""
    splits = [(track, split) for track in TRACKS.values() for split in OFFICIAL_ROW_COUNTS[track.name]]
    return [
        track.get_data_file_names(split)[-1] for track, split in splits if not track.find_data_file(directory, split)
    ]


def verify_official_files(directory: Path) -> list[ValidationResult]:
    """Return the result for each official file in `directory`. Raises `InputError` if there is none."""
    results = [
        _verify_file(path, track, split)
        for track in TRACKS.values()
        for split in OFFICIAL_ROW_COUNTS[track.name]
        if (path := track.find_data_file(directory, split))
    ]
    if not results:
        raise InputError(f"{directory} contains no official file, such as subtaskB_dev.jsonl")
    return results


def _verify_file(path: Path, track: Track, split: str) -> ValidationResult:
    try:
        rows = _count_checked_rows(path, track, split)
        if rows != (expected := OFFICIAL_ROW_COUNTS[track.name][split]):
            raise InputError(f"{path} has {rows:,} rows, but the official file has {expected:,}")
    except InputError as error:
        return ValidationResult(str(path), error=error)
    is_known = (
        f"{_compute_checksum(path)}  {track.get_data_file_names(split)[-1]}" in CHECKSUMS.read_text().splitlines()
    )
    warning = f"{path}: unknown checksum. The organisers have revised files before, so this is not proof of damage."
    return ValidationResult(str(path), track.name, rows, warnings=[] if is_known else [warning])


def _count_checked_rows(path: Path, track: Track, split: str) -> int:
    # Test files were first published without labels.
    required, optional = (["id", "text"], ["label"]) if split == "test" else (["id", "text", "label"], [])
    table = read_table(path, required, optional, convert={"text": type})
    check_reference(table, "official data", track if table.has_field("label") else None)
    return len(table)


def _compute_checksum(path: Path) -> str:
    digest = hashlib.sha256()
    for block in get_single_source(path).iter_blocks():
        digest.update(block)
    return digest.hexdigest()
