"""Find the files of a directory that are named only for their splits, such as train.csv and test.parquet."""

import re
from collections.abc import Iterable
from pathlib import Path

from scorer.errors import InputError
from scorer.io.sources import ROW_SUFFIXES
from scorer.tracks.definitions import Track

_SPLIT_BY_STEM = {"train": "train", "test": "test", **dict.fromkeys(("dev", "val", "valid", "validation"), "dev")}
_SINGLE_SHARD = re.compile(r"-0+-of-0*1$")  # As in train-00000-of-00001.parquet, from the Hugging Face hub.
SPLIT_NAMES_HINT = "files named train, dev and test, such as train.csv"


def find_split_files(directory: Path) -> dict[str, Path]:
    """Return the file of each split that `directory` has. Raises `InputError` if a split has two."""
    paths: dict[str, Path] = {}
    for path in sorted(directory.glob("*.*")):
        stem, _, suffix = path.name.lower().partition(".")
        split = _SPLIT_BY_STEM.get(_SINGLE_SHARD.sub("", stem))
        if split and f".{suffix}".removesuffix(".gz") in ROW_SUFFIXES and path.is_file():
            if split in paths:
                raise InputError(f"{directory} has two {split} files, {paths[split].name} and {path.name}; keep one")
            paths[split] = path
    return paths


def find_track_files(track: Track, directory: Path, splits: Iterable[str] = ("dev", "test")) -> dict[str, Path]:
    """Return the file of each of `splits`, and of the training split, that has the file name of `track`."""
    return {split: path for split in ("train", *splits) if (path := track.find_data_file(directory, split))}
