"""The feature cache: damage, its size limit, and writing while the next arrays are computed."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest

from baselines.runtime.cache import compute_cached, get_cache_path
from scorer.errors import InputError


def find_cache_misses(*texts, **options):
    """Return the texts that were not in the cache. Each array takes 100 kB."""
    misses = []

    def compute(chunk):
        misses.extend(chunk)
        return [np.full(12_500, len(text), float) for text in chunk]

    arrays = compute_cached(["lengths"], texts, compute, **options)
    assert [set(array) for array in arrays] == [{len(text)} for text in texts]
    return misses


def execute_sql(statement):
    with closing(sqlite3.connect(get_cache_path())) as database, database:
        database.executescript(statement)


def test_a_text_is_computed_once():
    assert find_cache_misses("bb", "a", "bb") == ["a", "bb"] and find_cache_misses("a", "ccc", "bb") == ["ccc"]


@pytest.mark.parametrize("has_no_uses_table", [False, True])
@pytest.mark.parametrize("damage", ["NULL", "7", "'text'", "x''", "substr(content, 1, 20)", "substr(content, 1, 999)"])
def test_a_damaged_row_is_computed_again(damage, has_no_uses_table):
    find_cache_misses("a", "bb")
    execute_sql(f"UPDATE arrays SET content = {damage} WHERE rowid = 1;" + "DROP TABLE uses" * has_no_uses_table)
    assert find_cache_misses("a", "bb") == ["a"] and find_cache_misses("a", "bb") == []


def test_changed_values_fail_the_checksum():
    find_cache_misses("a")
    execute_sql("UPDATE arrays SET content = CAST(substr(content, 1, 999) || zeroblob(length(content) - 999) AS BLOB)")
    assert find_cache_misses("a") == ["a"]


def test_a_damaged_file_gives_a_one_line_error():
    find_cache_misses("a")
    get_cache_path().write_bytes(b"no database" * 99)
    with pytest.raises(InputError, match="safe to delete"):
        find_cache_misses("a")


def test_least_recently_used_arrays_are_evicted_except_permanent_ones(monkeypatch):
    monkeypatch.setenv("BASELINES_CACHE_GB", "0.0005")
    find_cache_misses("paid", is_permanent=True)
    for text in ["old", "used", *"abcdef"]:
        find_cache_misses(text)
        find_cache_misses("used")
        assert get_cache_path().stat().st_size <= 500_000
    assert find_cache_misses("paid", "used", "f") == [] and find_cache_misses("old") == ["old"]


def test_a_job_larger_than_the_cache_gets_all_its_arrays(monkeypatch):
    monkeypatch.setenv("BASELINES_CACHE_GB", "0")
    assert find_cache_misses(*"abc", chunk_size=1) == find_cache_misses(*"abc") == list("abc")


@pytest.mark.parametrize("limit", ["10GB", "-1", "nan"])
def test_an_invalid_size_limit_is_rejected(monkeypatch, limit):
    monkeypatch.setenv("BASELINES_CACHE_GB", limit)
    with pytest.raises(InputError, match="BASELINES_CACHE_GB"):
        find_cache_misses("a")


def test_computing_does_not_wait_for_writing():
    def compute(chunk):
        # The first part's arrays cannot be written until the second part is being computed.
        connection.execute("BEGIN EXCLUSIVE" if chunk == ["a"] else "COMMIT")
        return [np.zeros(1)]

    find_cache_misses("makes the file")
    with closing(sqlite3.connect(get_cache_path(), isolation_level=None)) as connection:
        compute_cached(["zeros"], ["a", "bb"], compute, chunk_size=1)
        assert connection.execute("SELECT count(*) FROM arrays").fetchone() == (3,)


def test_a_failed_job_keeps_what_it_had_computed():
    with pytest.raises(KeyError):
        compute_cached(["lengths"], ["a", "bb"], lambda chunk: [{"a": np.ones(1)}[chunk[0]]], chunk_size=1)
    assert find_cache_misses("a", "bb") == ["bb"]
