"""Runs git as a subprocess."""

import os
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from scorer.errors import InputError

_FETCH_TIMEOUT_SECONDS = 60


class GitChange(NamedTuple):
    """One file's change in a commit. A deleted file has the blob `000…`."""

    path: str
    status: str
    mode: str
    old_blob: str
    blob: str


def run_git(directory: Path, *arguments: str) -> bytes:
    process = _run_process(directory, *arguments)
    if process.returncode:
        raise InputError(f"git failed: {process.stderr.decode(errors='replace').strip()}")
    return process.stdout


def read_git_output(directory: Path, *arguments: str) -> str:
    return os.fsdecode(run_git(directory, *arguments)).removesuffix("\n")


def try_git(directory: Path, *arguments: str) -> str | None:
    """Return git's standard output, or None if it fails, as it does for a ref that does not exist."""
    process = _run_process(directory, *arguments)
    return None if process.returncode else os.fsdecode(process.stdout).removesuffix("\n")


def list_git_paths(directory: Path, *arguments: str) -> list[str]:
    """Return the paths that a git command lists. `arguments` must include -z."""
    return [path for path in read_git_output(directory, *arguments).split("\0") if path]


def is_in_repository(directory: Path) -> bool:
    directory = directory.resolve()
    has_git_directory = any((parent / ".git").exists() for parent in (directory, *directory.parents))
    return (
        has_git_directory
        and bool(shutil.which("git"))
        and try_git(directory, "rev-parse", "--is-inside-work-tree") == "true"
    )


def fetch_refspec(directory: Path, refspec: str) -> bool:
    """Fetch from `origin` without asking for a password, and return whether that succeeded."""
    try:
        process = _run_process(
            directory, "fetch", "--quiet", "--no-tags", "origin", refspec, timeout=_FETCH_TIMEOUT_SECONDS
        )
    except subprocess.TimeoutExpired:
        return False
    return not process.returncode


def parse_changes(fields: Iterable[str]) -> Iterator[GitChange]:
    """Parse the output of `--raw -z --no-renames --no-abbrev`, split at its null bytes."""
    remaining = iter(fields)
    for summary, path in zip(remaining, remaining, strict=False):
        _, mode, old_blob, blob, status = summary.split()
        yield GitChange(path, status, mode, old_blob, blob)


def _run_process(directory: Path, *arguments: str, timeout: float | None = None) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(
        ["git", "--literal-pathspecs", "-C", directory, *arguments],
        capture_output=True,
        check=False,
        stdin=subprocess.DEVNULL,
        env=os.environ | {"GIT_TERMINAL_PROMPT": "0"},
        timeout=timeout,
    )
