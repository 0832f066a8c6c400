"""Validation splits, stratified samples and cross-validation folds of labelled rows. A fold is a mask of its rows."""

import hashlib
import random
import zlib
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import islice, zip_longest

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from baselines.core.detector import BoolArray, IntArray, Row
from scorer.text.normalization import hash_prefix, hash_text
from scorer.tracks.definitions import Track

_MAX_DOMAIN_FOLDS = 8
_MAX_GENERATOR_FOLDS = 4
_RANDOM_FOLD_COUNT = 4


def split_validation_rows(
    rows: Sequence[Row], dev: Sequence[Row], track: Track, fraction: float, seed: int
) -> tuple[Sequence[Row], Sequence[Row]]:
    """Return training and validation rows: `rows` and `dev`, or without `dev` a stratified split by `fraction`."""
    if dev:
        return rows, dev
    split_keys = [get_split_key(row, track) for row in rows]
    groups: dict[int, dict[str, None]] = defaultdict(dict)
    for row, key in zip(rows, split_keys, strict=True):
        groups[0 if track.is_boundary else row.label][key] = None
    rng = random.Random(seed)
    validation_keys = {key for keys in groups.values() for key in rng.sample(list(keys), int(fraction * len(keys)))}
    train_rows = [row for row, key in zip(rows, split_keys, strict=True) if key not in validation_keys]
    validation_rows = [row for row, key in zip(rows, split_keys, strict=True) if key in validation_keys]
    return train_rows, validation_rows


def sample_stratified_rows(rows: Sequence[Row], size: int, seed: int) -> list[Row]:
    """Sample `size` rows round-robin from the classes, and within a class from the domains and generators.

    A smaller sample is a prefix of a larger one, whatever the order of `rows`, so cached features are reused.
    """
    classes: dict[int, dict[object, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row in sorted(rows, key=lambda row: hashlib.sha256(f"{seed} {row.text}".encode()).digest()):
        classes[row.label][row.source, row.model].append(row)
    return list(islice(_interleave(_interleave(groups.values()) for groups in classes.values()), size))


def _interleave(groups: Iterable[Iterable[Row]]) -> Iterator[Row]:
    return (row for items in zip_longest(*groups) for row in items if row)


def compute_fingerprint(rows: Sequence[Row]) -> str:
    """Return a digest of every row's text, label, source and model, in order."""
    digest = hashlib.sha256()
    for row in rows:
        digest.update(f"{row.label} {row.source!a} {row.model!a} {len(row.text)} {row.text}".encode(errors="replace"))
    return digest.hexdigest()[:16]


def get_split_key(row: Row, track: Track) -> str:
    """Return a key that rows on different sides of a split must not share. In C, it is the human prefix."""
    return hash_prefix(row.text, row.label) if track.is_boundary else hash_text(row.text)


def build_domain_folds(rows: Sequence[Row]) -> list[BoolArray]:
    """Return a fold for each `source`, or no folds if there is only one."""
    _, domains = np.unique([row.source or "" for row in rows], return_inverse=True)
    return _build_masks(domains % _MAX_DOMAIN_FOLDS)


def build_generator_folds(rows: Sequence[Row], *, binary: bool) -> list[BoolArray]:
    """Return a fold for each generator, each with a random part of the human rows.

    The folds are random if there is only one generator, or if the generators are the classes.
    """
    generators = sorted({row.model or "" for row in rows if row.label})
    if not binary or len(generators) < 2:
        return build_random_folds(rows)
    fold_indices = [generators.index(row.model or "") if row.label else _hash_row(row) for row in rows]
    return _build_masks(np.array(fold_indices) % min(len(generators), _MAX_GENERATOR_FOLDS))


def build_random_folds(rows: Sequence[Row]) -> list[BoolArray]:
    """Return folds by text hash, so that duplicates are in the same fold."""
    return _build_masks(np.array([_hash_row(row) for row in rows], int) % _RANDOM_FOLD_COUNT)


def _hash_row(row: Row) -> int:
    return zlib.crc32(row.text.encode())


def _build_masks(fold_indices: IntArray) -> list[BoolArray]:
    distinct_indices = np.unique(fold_indices)
    return [fold_indices == index for index in distinct_indices] if len(distinct_indices) > 1 else []


def find_connected_groups(*columns: Sequence[Hashable | None]) -> list[int]:
    """Return a group index for each row. Rows with an equal value in any column are connected, transitively.

    None connects nothing. `find_connected_groups("aab", [1, None, 1])` puts all three rows in one group.
    """
    size = len(columns[0])
    rows: list[int] = []
    first_rows: list[int] = []
    for column in columns:
        first_row_by_value: dict[Hashable, int] = {}
        for row, value in enumerate(column):
            if value is not None:
                rows.append(row)
                first_rows.append(first_row_by_value.setdefault(value, row))
    links = coo_array((np.ones(len(rows)), (rows, first_rows)), shape=(size, size))
    _, groups = connected_components(links, directed=False)
    return [int(group) for group in groups]
