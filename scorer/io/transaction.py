"""Changes to several files that take effect together, even if the process is killed.

Files are first written to a staging directory. `commit` then writes a journal that lists them, and moves them to their
targets. Once the journal exists the change is decided, and `complete_transaction` finishes it after a crash.
Callers hold a lock that keeps other writers out of `root`.
"""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from scorer.errors import CompetitionConfigError, format_value
from scorer.io.atomic import write_file

_STAGING_DIRECTORY = ".scorer/transaction"
_JOURNAL_FILE = "journal.json"


class _Journal(msgspec.Struct):
    """All paths are relative to the root, so that a copied or moved directory completes its own transaction."""

    moves: dict[str, str] = {}
    """The name of the staged file for each target."""
    appends: dict[str, tuple[int, bytes]] = {}
    """The target's size when the append was staged, and the bytes to append."""
    deletions: list[str] = []


class FileTransaction:
    """Writes and deletions under `root`, none of which is visible before `commit`."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._journal = _Journal()

    def get_staging_path(self, target: Path) -> Path:
        """Return the path to write the file that `commit` moves to `target`. It has the same suffix."""
        moves = self._journal.moves
        name = moves.setdefault(os.path.relpath(target, self._root), f"{len(moves)}-{target.name[-100:]}")
        return self._root / _STAGING_DIRECTORY / name

    def write(self, target: Path, content: str | bytes, *, durable: bool = True) -> None:
        """Stage `content`. `durable=False` skips fsync, for many small files that can be generated again."""
        if durable:
            write_file(self.get_staging_path(target), content)
        else:
            self.get_staging_path(target).write_bytes(content.encode() if isinstance(content, str) else content)

    def append(self, target: Path, content: bytes) -> None:
        """Stage an append to `target`, which need not exist. Appends are applied after all writes."""
        name, size = os.path.relpath(target, self._root), target.stat().st_size if target.exists() else 0
        offset, staged = self._journal.appends.get(name, (size, b""))
        self._journal.appends[name] = offset, staged + content

    def delete(self, target: Path) -> None:
        self._journal.deletions.append(os.path.relpath(target, self._root))

    def commit(self) -> None:
        """Apply the changes, in the order of their first staging. Raise `OSError` first if a target is unwritable."""
        for name in [*self._journal.moves, *self._journal.appends]:
            _check_writable(self._root / name)
        write_file(self._root / _STAGING_DIRECTORY / _JOURNAL_FILE, msgspec.json.encode(self._journal))
        _apply_journal(self._root, self._journal)


@contextmanager
def open_transaction(root: Path) -> Iterator[FileTransaction]:
    """Complete any interrupted transaction, and yield a new one. Without a commit, `root` is left as it was."""
    complete_transaction(root)
    staging_directory = root / _STAGING_DIRECTORY
    shutil.rmtree(staging_directory, ignore_errors=True)
    new_directories = [directory for directory in staging_directory.parents if not directory.exists()]
    staging_directory.mkdir(parents=True)
    try:
        (staging_directory / ".gitignore").write_text("*\n")
        yield FileTransaction(root)
    finally:
        if not has_pending_transaction(root):
            shutil.rmtree(staging_directory, ignore_errors=True)
            for directory in new_directories:
                with suppress(OSError):  # It is not empty after a commit.
                    directory.rmdir()


def has_pending_transaction(root: Path) -> bool:
    return (root / _STAGING_DIRECTORY / _JOURNAL_FILE).exists()


def complete_transaction(root: Path) -> None:
    """Apply what remains of a committed transaction under `root`, if there is one."""
    if not has_pending_transaction(root):
        return
    path = root / _STAGING_DIRECTORY / _JOURNAL_FILE
    try:
        journal = msgspec.json.decode(path.read_bytes(), type=_Journal)
    except msgspec.DecodeError as error:
        raise CompetitionConfigError(f"{path} is not a valid journal: {error}") from error
    # A journal can also arrive in a cloned repository, so it must not reach other files or git's hooks.
    for name in [*journal.moves, *journal.moves.values(), *journal.appends, *journal.deletions]:
        target = (root / name).resolve()
        if not target.is_relative_to(root.resolve()) or ".git" in Path(name.lower()).parts or ".." in Path(name).parts:
            raise CompetitionConfigError(
                f"{path} lists {format_value(name)}, which is not a file of {root}; delete the journal, and repeat "
                "the command that was interrupted"
            )
    _apply_journal(root, journal)


def _apply_journal(root: Path, journal: _Journal) -> None:
    """Every step is idempotent, since a crash can interrupt this too."""
    staging_directory = root / _STAGING_DIRECTORY
    for target, staged_name in journal.moves.items():
        if (staging_directory / staged_name).exists():
            (root / target).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(staging_directory / staged_name, root / target)
    for target, (offset, content) in journal.appends.items():
        _append_once(root / target, offset, content)
    for target in journal.deletions:
        (root / target).unlink(missing_ok=True)
    if os.name != "nt":  # Windows cannot open a directory.
        for directory in {root / parent for target in journal.moves for parent in Path(target).parents}:
            descriptor = os.open(directory, os.O_RDONLY)
            os.fsync(descriptor)
            os.close(descriptor)
    (staging_directory / _JOURNAL_FILE).unlink()


def _append_once(path: Path, offset: int, content: bytes) -> None:
    with path.open("a+b") as stream:
        stream.seek(offset)
        tail = stream.read()
        if content not in tail:
            stream.write(content.removeprefix(tail))
        stream.flush()
        os.fsync(stream.fileno())


def _check_writable(target: Path) -> None:
    parent = next(directory for directory in target.absolute().parents if directory.exists())
    if target.is_dir():
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), str(target))
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        code = errno.EACCES if parent.is_dir() else errno.ENOTDIR
        raise OSError(code, os.strerror(code), str(parent))
