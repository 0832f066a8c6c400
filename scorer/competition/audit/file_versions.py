"""The versions of a directory's files that git holds, or would take with the next `git add`."""

import io
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from scorer.git import is_in_repository, list_git_paths, parse_changes, read_git_output, run_git
from scorer.io.sources import Source, make_file_source

AuditScope = Literal["everything", "files", "staged"]
"""`files` omits earlier commits, and `staged` is only what the next commit changes."""
FileLocation = Literal["working tree", "index", "history"]

_REGULAR_FILE_MODE = "100"
_LIST_UNTRACKED = ("ls-files", "--others", "--exclude-standard", "-z")


@dataclass
class FileVersion:
    """One version of the file `path` under `root`. Without `blob_id`, it is the version on disk."""

    root: Path
    path: str
    location: FileLocation
    blob_id: str = ""

    def get_source(self) -> Source:
        if not self.blob_id:
            return make_file_source(self.root / self.path)
        size = int(read_git_output(self.root, "cat-file", "-s", self.blob_id))
        return Source(self.path, lambda: io.BytesIO(run_git(self.root, "cat-file", "blob", self.blob_id)), size)


def list_file_versions(root: Path, scope: AuditScope) -> Iterator[FileVersion]:
    if not is_in_repository(root):
        yield from _list_working_tree_versions(root, _list_files_of_first_commit(root))
        return
    records = (line.split(maxsplit=3) for line in list_git_paths(root, "ls-files", "--stage", "-z"))
    index = {path: blob_id for mode, blob_id, _, path in records if mode.startswith(_REGULAR_FILE_MODE)}
    if scope == "staged":
        staged = list_git_paths(root, "diff", "--cached", "--name-only", "--relative", "-z")
        yield from (FileVersion(root, path, "index", index[path]) for path in staged if path in index)
        return
    modified = set(list_git_paths(root, "ls-files", "--modified", "-z"))
    yield from (FileVersion(root, path, "index", index[path] if path in modified else "") for path in index)
    yield from _list_working_tree_versions(root, [*sorted(modified), *list_git_paths(root, *_LIST_UNTRACKED)])
    if scope == "everything":
        for path, blob_id in _list_committed_versions(root):
            if index.get(path) != blob_id:
                yield FileVersion(root, path, "history", blob_id)


def _list_working_tree_versions(root: Path, paths: list[str]) -> Iterator[FileVersion]:
    return (FileVersion(root, path, "working tree") for path in paths if (root / path).is_file())


def _list_committed_versions(root: Path) -> list[tuple[str, str]]:
    """Return the path and the blob id of every version on any branch."""
    options = ["--branches", "--format=", "--raw", "-z", "--no-renames", "--no-abbrev", "--relative"]
    changes = parse_changes(filter(None, read_git_output(root, "log", *options, "--", ".").split("\0")))
    versions = ((change.path, change.blob) for change in changes if change.mode.startswith(_REGULAR_FILE_MODE))
    return list(dict.fromkeys(versions))


def _list_files_of_first_commit(root: Path) -> list[str]:
    if not shutil.which("git"):
        return []
    with tempfile.TemporaryDirectory() as git_directory:
        run_git(Path(git_directory), "init", "--quiet", "--bare")
        return list_git_paths(root, f"--git-dir={git_directory}", "--work-tree=.", *_LIST_UNTRACKED)
