"""Edits .gitignore files."""

import re
from collections.abc import Iterable
from pathlib import Path

from scorer.git import is_in_repository, try_git
from scorer.io.atomic import write_file

MAX_COMMITTED_BYTES = 50 * 2**20
"""A competition's repository ignores larger data files, which GitHub warns of."""


def append_missing_lines(path: Path, lines: Iterable[str]) -> bytes:
    """Return the content of `path`, which need not exist, followed by those of `lines` that it lacks."""
    existing = path.read_bytes().splitlines() if path.exists() else []
    required = dict.fromkeys(line.encode(errors="surrogateescape") for line in lines)
    return b"\n".join([*existing, *(line for line in required if line not in existing)]) + b"\n"


def format_ignore_pattern(relative_path: str) -> str:
    """Return the .gitignore pattern that matches only `relative_path`."""
    return "/" + re.sub(r"([\\\[*? ])", r"\\\1", relative_path)


def ignore_files(directory: Path, names: Iterable[str]) -> None:
    """Add `names` to the .gitignore in `directory`. A new .gitignore also ignores itself."""
    path = directory / ".gitignore"
    self_pattern = [] if path.exists() else ["/.gitignore"]
    # The last pattern is for what a killed `write_file` leaves.
    write_file(path, append_missing_lines(path, [*self_pattern, *map(format_ignore_pattern, names), "/.*.partial"]))


def would_be_committed(path: Path) -> bool:
    """Return whether `path` is in a repository that does not ignore it. Only its directory must exist."""
    directory = path.absolute().parent
    if not is_in_repository(directory):
        return False
    return try_git(directory, "--no-literal-pathspecs", "check-ignore", "-q", "--", f"./{path.name}") is None
