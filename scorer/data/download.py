"""Fetch the official files from the organisers' Google Drive."""

import sys
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePath

import gdown

from scorer.data.official import list_missing_files
from scorer.errors import InputError, escape_unprintable

REPOSITORY = "https://github.com/mbzuai-nlp/SemEval2024-task8"
DRIVE_DIRECTORY_IDS = {
    "subtask A": "1CAbb3DjrOPBNm0ozVBfhvrEh9P9rAppc",
    "subtask B": "11YeloR2eTXcTzdwI04Z-M2QVvIeQAU6-",
    "subtask C": "16bRUuoeb_LxnCkcKM-ed6X6K5t_1C6mL",
    "the labelled test sets": "13aFJK4UyY3Gxg_2ceEAWfJvzopB1vkPc",
}
PARTIAL_DIRECTORY = ".download"
_TIMEOUT_SECONDS = 60
_RETRIES = 3
_DOWNLOAD_ERRORS = (gdown.DownloadError, OSError)


@dataclass
class _Downloader:
    directory: Path
    log: Callable[[str], None]
    failures: list[str] = field(default_factory=list)

    def fetch_directory(self, title: str, drive_id: str) -> None:
        try:
            files = gdown.download_folder(
                id=drive_id, skip_download=True, quiet=True, use_cookies=False, timeout=_TIMEOUT_SECONDS
            )
        except _DOWNLOAD_ERRORS as error:
            link = f"https://drive.google.com/drive/folders/{drive_id}"
            self.failures.append(f"the directory of {title} ({type(error).__name__}): {link}")
            return
        for file in files:
            assert not isinstance(file, str)
            self.fetch_file(PurePath(file.path).name, file.id)

    def fetch_file(self, name: str, drive_id: str) -> None:
        target = self.directory / name
        if target.suffix != ".jsonl":
            self.log(f"Left {escape_unprintable(name)} on Drive, since it is not a data file")
            return
        if target.exists():
            self.log(f"Kept {escape_unprintable(str(target))}")
            return
        # Named by Drive's id, so that one file is never resumed with the bytes of another.
        partial_path = self.directory / PARTIAL_DIRECTORY / drive_id
        partial_path.parent.mkdir(exist_ok=True)
        try:
            gdown.download(
                id=drive_id,
                output=str(partial_path),
                resume=True,
                retries=_RETRIES,
                use_cookies=False,
                timeout=_TIMEOUT_SECONDS,
            )
        except _DOWNLOAD_ERRORS as error:
            link = f"https://drive.google.com/file/d/{drive_id}/view"
            self.failures.append(f"{escape_unprintable(name)} ({type(error).__name__}): {link}")
            return
        partial_path.rename(target)
        self.log(f"Saved {escape_unprintable(str(target))}")


def download_official_files(directory: Path, log: Callable[[str], None]) -> None:
    """Fetch every file that `directory` lacks, and `log` the outcome for each.

    A failure does not stop the other downloads, and a partial file is kept for the next call. If a failure leaves
    an official file missing, this raises `InputError` at the end.
    """
    directory.mkdir(parents=True, exist_ok=True)
    downloader = _Downloader(directory, log)
    with redirect_stdout(sys.stderr):  # Standard output is for results.
        for title, drive_id in DRIVE_DIRECTORY_IDS.items():
            downloader.fetch_directory(title, drive_id)
    with suppress(OSError):
        (directory / PARTIAL_DIRECTORY).rmdir()

    missing = list_missing_files(directory)
    if downloader.failures and missing:
        lines = [
            "could not download:",
            *(f"  {failure}" for failure in downloader.failures),
            f"{directory} still lacks {', '.join(missing)}.",
            "If you are online, Google Drive may be limiting downloads. Run this command again later, and it fetches",
            f"only what is missing; or try the links in a browser, or ask the organisers at {REPOSITORY}.",
            "`scorer data verify` checks a copy from any source.",
        ]
        raise InputError("\n".join(lines))
    for failure in downloader.failures:
        log(f"Could not download {failure}")
