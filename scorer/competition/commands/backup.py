"""`scorer admin backup`: a consistent archive of a competition's directory, while it may be taking uploads."""

import tarfile
from contextlib import suppress
from pathlib import Path

from scorer.checks.overwrite import OutputKind, check_output
from scorer.competition.commands.export import check_not_published
from scorer.competition.service import LOCAL_DIRECTORY, CompetitionService
from scorer.errors import UsageError
from scorer.io.atomic import create_file_atomically
from scorer.io.gitignore import ignore_files, would_be_committed

_HEADERS = {"comment": "semeval-mgt backup"}


def _is_backup(path: Path) -> bool:
    with suppress(tarfile.TarError), tarfile.open(path) as archive:
        return archive.pax_headers == _HEADERS
    return False


def write_backup(service: CompetitionService, out: Path, *, force: bool = False) -> int:
    """Write the competition's directory to the tar file `out`, and return the number of files. The key is not in it."""
    root = service.competition.root
    if out.suffix != ".tar" or out.resolve().is_relative_to(root.resolve()):
        raise UsageError(f"the backup must be a .tar file outside the competition's directory, got {out}")
    check_not_published(service.competition, out)
    check_output(out, OutputKind("an earlier backup", _is_backup), force=force)
    with (
        create_file_atomically(out, mode=0o600) as stream,
        tarfile.open(fileobj=stream, mode="w", pax_headers=_HEADERS) as archive,
    ):
        with service.transaction():
            paths = [directory / name for directory, _, names in root.walk() for name in names]
            paths = [path for path in paths if path != root / LOCAL_DIRECTORY / "lock"]
            # Stored submissions do not change, so uploads need not wait while they are copied.
            submission_paths = {path for path in paths if path.is_relative_to(root / "submissions")}
            for path in sorted(set(paths) - submission_paths):
                with suppress(FileNotFoundError):  # The server's temporary files come and go.
                    archive.add(path, path.relative_to(root))
        for path in sorted(submission_paths):
            archive.add(path, path.relative_to(root))
    if would_be_committed(out):
        ignore_files(out.parent, [out.name])
    return len(paths)
