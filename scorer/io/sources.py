"""Byte sources with size limits: files, gzip streams, standard input and zip members."""

import gzip
import io
import os
import sys
import zlib
from codecs import BOM_UTF8
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, partial
from itertools import chain
from pathlib import PurePosixPath
from typing import IO
lazy import zipfile

from scorer.errors import InputError, escape_unprintable

MAX_LINE_BYTES = 16 * 2**20
MAX_FILE_BYTES = 2**30
MAX_ZIP_MEMBERS = 1000
_BLOCK_BYTES = 2**16
_GZIP_SIGNATURE = b"\x1f\x8b"

OS_METADATA_FILES = (".ds_store", "thumbs.db", "desktop.ini")
# Suffixes that always mean rows, all those of row formats, and those that may also mean notes or settings.
TABLE_SUFFIXES = (".jsonl", ".ndjson", ".csv", ".tsv", ".parquet", ".xlsx")
ROW_SUFFIXES = (*TABLE_SUFFIXES, ".json")
_AMBIGUOUS_SUFFIXES = (".json", ".txt")

StrPath = str | os.PathLike[str]


@dataclass(frozen=True)
class Source:
    """Named bytes that are opened only when read. `size` is 0 where it is not known, as for a pipe.

    `modified` is the time that a zip states for a member. It has no time zone, and anyone can set it.
    """

    name: str
    open: Callable[[], AbstractContextManager[IO[bytes]]]
    size: int = 0
    modified: datetime | None = None

    @classmethod
    def from_bytes(cls, name: str, content: bytes) -> Source:
        return cls(name, lambda: io.BytesIO(content), len(content))

    def read(self, limit: int = MAX_FILE_BYTES) -> bytes:
        """Return the bytes without decompressing them. Raises `InputError` if `size` is over `limit`."""
        if self.size > limit:
            raise InputError(f"{self.name} is over the limit of {limit:,} bytes")
        with _translate_read_errors(self.name), self.open() as stream:
            return stream.read()

    def iter_blocks(self) -> Generator[bytes]:
        """Yield the decompressed content in blocks of whole lines. A line over `MAX_LINE_BYTES` is cut short."""
        check_size(self.name, self.size)
        byte_count = 0
        with _translate_read_errors(self.name), self.open() as raw_stream:
            stream = _open_decompressed(raw_stream)
            while block := stream.read(_BLOCK_BYTES):
                block += stream.readline(MAX_LINE_BYTES + 1)
                byte_count += len(block)
                check_size(self.name, byte_count)
                yield block

    @contextmanager
    def open_content(self) -> Iterator[SourceContent]:
        with closing(self.iter_blocks()) as blocks:
            head, second = next(blocks, b""), next(blocks, b"")
            yield SourceContent(self, head, not second, chain(filter(None, [head, second]), blocks))


@dataclass
class SourceContent:
    """An open source. `head` is its first block, which `blocks` also yields."""

    source: Source
    head: bytes
    is_head_complete: bool
    """Whether `head` is the entire content."""
    blocks: Iterator[bytes]

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def suffix(self) -> str:
        return get_format_suffix(self.name)

    @cached_property
    def start(self) -> bytes:
        """The first bytes that are neither a byte-order mark nor white space."""
        return self.head.removeprefix(BOM_UTF8).lstrip()[:100]

    @contextmanager
    def open_seekable(self) -> Iterator[IO[bytes]]:
        """Yield the content as a seekable stream. Unless the source is an uncompressed file, it is read into memory."""
        if self.source.size:
            with self.source.open() as raw_stream:
                if isinstance(raw_stream, io.BufferedReader | io.BytesIO) and raw_stream.read(2) != _GZIP_SIGNATURE:
                    raw_stream.seek(0)
                    yield raw_stream
                    return
        yield io.BytesIO(b"".join(self.blocks))


def _open_decompressed(raw_stream: IO[bytes]) -> IO[bytes] | gzip.GzipFile:
    if hasattr(raw_stream, "peek"):
        start = raw_stream.peek(2)[:2]
    else:
        start = raw_stream.read(2)
        raw_stream.seek(0)
    return gzip.GzipFile(fileobj=raw_stream) if start == _GZIP_SIGNATURE else raw_stream


def make_file_source(path: StrPath | Source) -> Source:
    """Return `path` as one source, even if it is a zip. The path "-" is standard input."""
    if isinstance(path, Source):
        return path
    path = os.fspath(path)
    if path == "-":
        return Source("standard input", lambda: nullcontext(sys.stdin.buffer))
    if os.path.isdir(path):
        raise InputError(f"{escape_unprintable(path)} is a directory; name a file in it")
    with _translate_read_errors(escape_unprintable(path)):
        return Source(escape_unprintable(path), lambda: open(path, "rb"), os.stat(path).st_size)


def list_sources(path: StrPath | Source) -> list[Source]:
    """Return the source at `path`, or one source for each file of rows if it is a zip."""
    source = make_file_source(path)
    members = list_zip_members(source)
    if members is None:
        return [source]
    candidates = [member for member in members if may_hold_predictions(member.name)]
    if not candidates:
        raise InputError(f"{source.name} contains no .jsonl file, and no other file of rows")
    return [member for member in candidates if is_table_name(member.name)] or candidates


def get_single_source(path: StrPath | Source) -> Source:
    sources = [path] if isinstance(path, Source) else list_sources(path)
    if len(sources) > 1:
        raise InputError(f"{path} contains {len(sources)} files where one is needed; unzip it and name one")
    return sources[0]


def list_zip_members(source: Source) -> list[Source] | None:
    """Return the non-hidden files in a zip, or None if `source` is not a zip or is an Office document."""
    if not source.size:
        return None
    with _translate_read_errors(source.name), source.open() as stream:
        if stream.read(4) not in (b"PK\x03\x04", b"PK\x05\x06"):
            return None
    check_size(source.name, source.size)
    with _translate_read_errors(source.name):
        archive = zipfile.ZipFile(io.BytesIO(source.read()))
    if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
        return None
    members = [member for member in archive.filelist if not member.is_dir() and not is_hidden(member.filename)]
    check_zip(archive, source.name)
    return [_make_member_source(archive, member, source.name) for member in members]


def _make_member_source(archive: zipfile.ZipFile, member: zipfile.ZipInfo, archive_name: str) -> Source:
    try:
        modified = datetime(*member.date_time)
    except ValueError:
        modified = None
    name = escape_unprintable(f"{archive_name}/{member.filename}")
    return Source(name, partial(archive.open, member), member.file_size, modified)


def check_zip(archive: zipfile.ZipFile, name: str) -> None:
    if len(archive.filelist) > MAX_ZIP_MEMBERS:
        raise InputError(f"{name} contains more than the limit of {MAX_ZIP_MEMBERS:,} files")
    check_size(name, sum(member.file_size for member in archive.filelist))
    # Other methods are decompressed without a bound on memory.
    if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in archive.filelist):
        raise InputError(f"{name} uses a rare compression method; zip it again with the default, deflate")


def get_format_suffix(name: str) -> str:
    """Return the suffix that gives a file's format: ".csv" for Pred.CSV.gz."""
    return PurePosixPath(name.lower().removesuffix(".gz")).suffix


def is_hidden(relative_path: str) -> bool:
    """Return whether a path is hidden, or is metadata that macOS, Windows or Office created."""
    parts = PurePosixPath(relative_path.lower()).parts
    return any(part.startswith((".", "__macosx", "~$")) or part in OS_METADATA_FILES for part in parts)


def is_table_name(name: str) -> bool:
    """Return whether the file `name` certainly means a file of rows."""
    is_named_for_track = PurePosixPath(name.lower()).name.startswith("subtask")
    return get_format_suffix(name) in TABLE_SUFFIXES or (
        is_named_for_track and get_format_suffix(name) in _AMBIGUOUS_SUFFIXES
    )


def may_hold_predictions(name: str) -> bool:
    """Return False for README files, hidden files, and suffixes that never mean rows."""
    path = PurePosixPath(name.lower())
    if is_hidden(path.name) or path.name.startswith("readme") or "__macosx" in path.parts:
        return False
    return get_format_suffix(name) in (*TABLE_SUFFIXES, *_AMBIGUOUS_SUFFIXES)


def check_size(name: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"{name} is over the limit of {MAX_FILE_BYTES // 2**30} GiB, packed or unpacked")


@contextmanager
def _translate_read_errors(name: str) -> Iterator[None]:
    """Convert the exceptions for a missing file, or a damaged or encrypted archive, to `InputError`."""
    try:
        yield
    except Exception as error:
        if not isinstance(error, OSError | EOFError | zlib.error | zipfile.BadZipFile | RuntimeError | ValueError):
            raise
        raise InputError(
            f"cannot read {name}: {escape_unprintable(str(getattr(error, 'strerror', None) or error))}"
        ) from error


@contextmanager
def translate_library_errors(name: str, format_name: str) -> Iterator[None]:
    """Convert any exception to `InputError`, since format libraries raise many types for a damaged file."""
    try:
        yield
    except InputError:
        raise
    except ImportError as error:
        raise InputError(f"reading {name} as {format_name} needs a library: pip install {error.name}") from error
    except Exception as error:
        raise InputError(f"cannot read {name} as {format_name}: {escape_unprintable(str(error))[:200]}") from error
