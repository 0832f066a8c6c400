"""An on-disk cache of feature arrays, shared between detectors. Texts are stored only as hashes."""

import hashlib
import io
import os
import sqlite3
import time
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import batched
from pathlib import Path

import numpy as np

from baselines.core.detector import AnyArray
from baselines.runtime.distributed import create_progress_bar, map_sharded
from scorer.errors import InputError, format_value

ComputeFunction = Callable[[Sequence[str]], Iterable[AnyArray]]

DEFAULT_GIGABYTES = 10
_LOCK_TIMEOUT_SECONDS = 600
_ROW_OVERHEAD_BYTES = 200  # The digest, in two tables and their indexes.
# Only an array with a row in `uses` can be evicted.
_SCHEMA = """
PRAGMA auto_vacuum = FULL;
CREATE TABLE IF NOT EXISTS arrays (digest BLOB PRIMARY KEY, content BLOB);
CREATE TABLE IF NOT EXISTS uses (digest BLOB PRIMARY KEY, used REAL, size INTEGER, checksum INTEGER) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS uses_by_age ON uses (used, size);
"""


def get_cache_path() -> Path:
    cache_home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("BASELINES_CACHE") or cache_home / "baselines", "features-1.sqlite")


def compute_cached(
    key: Sequence[object],
    texts: Sequence[str],
    compute: ComputeFunction,
    chunk_size: int = 64,
    is_permanent: bool = False,
) -> list[AnyArray]:
    """Return each text's array, calling `compute` on cache misses, `chunk_size` texts at a time, shortest first.

    `key` starts with the progress bar's title, and holds everything besides the text that determines an array.
    Each chunk is written while the next is computed. With `is_permanent`, for results that cost money, it is written
    synchronously and never evicted.
    """

    def fetch_shard(shard: Sequence[str]) -> list[AnyArray]:
        with closing(_ArrayStore(is_permanent)) as store:
            return _fetch_arrays(store, key, shard, compute, chunk_size)

    try:
        return map_sharded(fetch_shard, texts)
    except sqlite3.Error as error:
        raise InputError(f"cannot use the cache {get_cache_path()}: {error}. It is safe to delete.") from error


def _fetch_arrays(
    store: _ArrayStore, key: Sequence[object], texts: Sequence[str], compute: ComputeFunction, chunk_size: int
) -> list[AnyArray]:
    prefix = f"{key!r}\0"
    digests = {text: hashlib.sha256((prefix + text).encode()).digest() for text in texts}
    arrays = store.read(digests.values())
    missing_texts = sorted((text for text, digest in digests.items() if digest not in arrays), key=len)
    with create_progress_bar(str(key[0]), len(missing_texts)) as bar:
        for chunk in map(list, batched(missing_texts, chunk_size, strict=False)):
            computed_arrays = {digests[text]: array for text, array in zip(chunk, compute(chunk), strict=True)}
            store.write(computed_arrays)
            arrays |= computed_arrays
            bar.update(len(chunk))
    return [arrays[digests[text]] for text in texts]


class _ArrayStore:
    """The SQLite file. Above its size limit, the least recently used arrays are evicted."""

    def __init__(self, is_permanent: bool) -> None:
        self.is_permanent = is_permanent
        self.max_bytes = _get_size_limit()
        get_cache_path().parent.mkdir(parents=True, exist_ok=True)
        self.database = sqlite3.connect(get_cache_path(), timeout=_LOCK_TIMEOUT_SECONDS, check_same_thread=False)
        if not self.database.execute("SELECT 1 FROM sqlite_master WHERE name = 'uses_by_age'").fetchone():
            self.database.executescript(_SCHEMA)
        self.executor = ThreadPoolExecutor(1)
        self.pending_write = self.executor.submit(lambda: None)

    def read(self, digests: Iterable[bytes]) -> dict[bytes, AnyArray]:
        """Return the arrays that are present and undamaged, and record their use."""
        query = "SELECT content, checksum FROM arrays LEFT JOIN uses USING (digest) WHERE digest = ?"
        arrays = {}
        for digest in digests:
            row = self.database.execute(query, [digest]).fetchone()
            if row and (array := _parse_array(*row)) is not None:
                arrays[digest] = array
        now = time.time()
        with self.database:
            self.database.executemany("UPDATE uses SET used = ? WHERE digest = ?", ((now, digest) for digest in arrays))
        return arrays

    def write(self, arrays: Mapping[bytes, AnyArray]) -> None:
        self.pending_write.result()
        self.pending_write = self.executor.submit(self._insert_arrays, arrays)
        if self.is_permanent:
            self.pending_write.result()

    def close(self) -> None:
        self.executor.shutdown()
        self.database.close()
        self.pending_write.result()

    def _insert_arrays(self, arrays: Mapping[bytes, AnyArray]) -> None:
        contents = {digest: _serialize_array(array) for digest, array in arrays.items()}
        now = time.time()
        uses = [
            (digest, now, len(content) + _ROW_OVERHEAD_BYTES, zlib.crc32(content))
            for digest, content in contents.items()
        ]
        with self.database:
            self.database.executemany("INSERT OR REPLACE INTO arrays VALUES (?, ?)", contents.items())
            if not self.is_permanent:
                self.database.executemany("INSERT OR REPLACE INTO uses VALUES (?, ?, ?, ?)", uses)
                self._evict_arrays()

    def _evict_arrays(self) -> None:
        pages = "SELECT (page_count - freelist_count) * page_size"
        query = f"{pages} FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        (size,) = self.database.execute(query).fetchone()
        excess_bytes = size - self.max_bytes
        evicted_digests = []
        with closing(self.database.execute("SELECT digest, size FROM uses ORDER BY used")) as cursor:
            for digest, array_size in cursor:
                if excess_bytes <= 0:
                    break
                evicted_digests.append([digest])
                excess_bytes -= array_size
        self.database.executemany("DELETE FROM arrays WHERE digest = ?", evicted_digests)
        self.database.executemany("DELETE FROM uses WHERE digest = ?", evicted_digests)


def _get_size_limit() -> float:
    gigabytes = os.environ.get("BASELINES_CACHE_GB") or str(DEFAULT_GIGABYTES)
    if not gigabytes.replace(".", "", 1).isdecimal():
        raise InputError(
            f"BASELINES_CACHE_GB must be a number of gigabytes, such as 2.5, got {format_value(gigabytes)}"
        )
    return float(gigabytes) * 1e9


def _serialize_array(array: AnyArray) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    return buffer.getvalue()


def _parse_array(content: bytes, checksum: int | None) -> AnyArray | None:
    """Return the array in `content`, or None if it is damaged."""
    try:
        if checksum not in (None, zlib.crc32(content)):
            return None
        return np.asarray(np.load(io.BytesIO(content), allow_pickle=False))
    except Exception:  # NumPy raises many kinds of error for a damaged header.
        return None
