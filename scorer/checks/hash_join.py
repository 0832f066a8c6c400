"""Join large tables on their ids by sorting hashes with NumPy, which avoids a dict's cache misses."""

from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from scorer.io.table import Column

_CHUNK_ROWS = 2048


class HashedIds:
    """The ids of a table, with the order that sorts their hashes."""

    def __init__(self, ids: Column) -> None:
        self._ids = _to_array(ids)
        hashes = np.fromiter(map(hash, ids), np.int64, len(ids)) if self._ids.dtype == object else self._ids
        self._order = hashes.argsort()
        self._sorted_hashes = hashes[self._order]

    def are_hashes_unique(self) -> bool:
        return bool((self._sorted_hashes[1:] != self._sorted_hashes[:-1]).all())

    def reorder_columns(self, ids: Column, columns: dict[str, Column]) -> dict[str, Column] | None:
        """Return `columns`, whose rows have `ids`, in this table's order, or None if the ids differ.

        `ids` must be as many as this table's, whose hashes must be unique.
        """
        other, indices = HashedIds(ids), np.empty_like(self._order)
        indices[self._order] = other._order
        # In chunks, each id is still in the CPU cache when it is compared and released.
        chunks = (slice(start, start + _CHUNK_ROWS) for start in range(0, len(ids), _CHUNK_ROWS))
        if not all(np.array_equal(other._ids[indices[chunk]], self._ids[chunk]) for chunk in chunks):
            return None
        return {name: _to_array(column)[indices].tolist() for name, column in columns.items()}


def _to_array(column: Column) -> NDArray[Any]:
    """Return an int64 array if every value is an int that fits, since it is faster, and otherwise an object array."""
    try:
        return np.array(msgspec.convert(column, list[int]), np.int64)
    except msgspec.ValidationError, OverflowError:
        return np.fromiter(column, object, len(column))
