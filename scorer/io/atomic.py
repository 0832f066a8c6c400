"""Atomic writes of files and directories."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO

from scorer.errors import InputError


def write_file(path: Path, content: str | bytes, mode: int = 0o666) -> None:
    """Write `content` to `path` atomically, and create its parent directories."""
    with create_file_atomically(path, mode) as stream:
        stream.write(content.encode(errors="backslashreplace") if isinstance(content, str) else content)


@contextmanager
def create_file_atomically(path: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    """Yield a temporary file that replaces `path` when the block ends. After an exception, `path` is unchanged."""
    if path.is_char_device() or path.is_fifo():
        with path.open("wb") as stream:
            yield stream
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = _make_temporary_path(path)
    try:
        with open(temporary_path, "xb", opener=partial(os.open, mode=mode)) as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        temporary_path.replace(path)
    except OSError as error:
        if error.filename not in (None, str(temporary_path)):
            raise
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        temporary_path.unlink(missing_ok=True)


@contextmanager
def create_directory_atomically(path: Path, *, replace: bool = False, durable: bool = False) -> Iterator[Path]:
    """Yield a temporary directory that is renamed to `path` when the block ends.

    Without `replace`, the rename fails if `path` is not empty, even when two processes race for it.
    With `durable`, the directory is synced to disk, so that it survives a power failure.
    """
    path = path.resolve()
    temporary_path, backup_path = _make_temporary_path(path), _make_temporary_path(path)
    temporary_path.mkdir(parents=True)
    try:
        yield temporary_path
        if durable:
            _sync_paths(*temporary_path.rglob("*"), temporary_path)
        if replace and path.exists():
            path.rename(backup_path)
        try:
            temporary_path.rename(path)
        except OSError as error:
            if backup_path.exists():
                backup_path.rename(path)
            raise FileExistsError(error.errno, error.strerror, str(path)) from error
        if durable:
            _sync_paths(path.parent)
        shutil.rmtree(backup_path, ignore_errors=True)
    finally:
        shutil.rmtree(temporary_path, ignore_errors=True)


def _sync_paths(*paths: Path) -> None:
    for path in paths:
        if path.is_dir() and os.name == "nt":
            continue  # Windows cannot open a directory.
        descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _make_temporary_path(path: Path) -> Path:
    return path.with_name(f".{path.name}.{os.urandom(4).hex()}.partial")
