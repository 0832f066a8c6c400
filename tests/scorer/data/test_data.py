from pathlib import Path
from types import SimpleNamespace

import gdown
import pytest

from scorer.data.download import DRIVE_DIRECTORY_IDS
from tests.support import read_jsonl, run_expecting_error, scorer, write_labels


class MockDrive:
    """A mock of gdown. Each file's id is its name, and a failed download leaves a partial file, as gdown's does."""

    def __init__(self):
        a, b, c, _ = DRIVE_DIRECTORY_IDS.values()
        self.directories = {a: ["notes.pdf"], b: ["mine.jsonl", "extra.jsonl"], c: ["subtaskC_dev.jsonl"]}
        self.failing, self.fetched, self.resumed = set(), [], []

    def download_folder(self, id, skip_download, **options):
        assert skip_download
        if id in self.failing:
            raise gdown.DownloadError("too many accesses")
        return [SimpleNamespace(id=name, path=f"Inner/{name}") for name in self.directories.get(id, [])]

    def download(self, id, output, resume, **options):
        part = Path(output + ".part")
        if id in self.failing:
            part.write_text("{")
            raise gdown.DownloadError("too many accesses")
        if resume and part.exists():
            self.resumed.append(id)
            part.unlink()
        self.fetched.append(id)
        write_labels(output, [0] * 505, text=["a"] * 505)


@pytest.fixture
def drive(monkeypatch):
    mock_drive = MockDrive()
    monkeypatch.setattr(gdown, "download_folder", mock_drive.download_folder)
    monkeypatch.setattr(gdown, "download", mock_drive.download)
    return mock_drive


def test_download_continues_after_failures_and_resumes(drive):
    write_labels("official/mine.jsonl", [1])
    drive.failing = {DRIVE_DIRECTORY_IDS["subtask A"], "extra.jsonl"}
    message = run_expecting_error(scorer, "data", "download", "official")
    assert drive.fetched == ["subtaskC_dev.jsonl"] and not Path("official/extra.jsonl").exists()
    assert "the directory of subtask A" in message and "file/d/extra.jsonl/view" in message
    assert "subtaskB_dev.jsonl" in message.partition("still lacks")[2]
    assert "subtaskC_dev.jsonl" not in message.partition("still lacks")[2]

    drive.failing, drive.fetched = set(), []
    result = scorer("data", "download", "official")
    assert drive.fetched == drive.resumed == ["extra.jsonl"]
    assert "subtaskC_dev.jsonl: valid" in result.stdout and "notes.pdf" in result.stderr
    assert read_jsonl("official/mine.jsonl") == [{"id": 0, "label": 1}]
    assert not Path("official/.download").exists()


def test_download_explains_an_unreachable_drive(server, monkeypatch):
    for name in ("HTTPS_PROXY", "https_proxy"):
        monkeypatch.setenv(name, server.url)  # A proxy on loopback that refuses every tunnel.
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    assert "ask the organisers" in run_expecting_error(scorer, "data", "download", "official")
    assert not list(Path("official").iterdir())


def test_verify_counts_rows_and_names_the_missing_files():
    write_labels("copy/subtaskC_dev.jsonl", [0] * 505, text=["a"] * 505)
    warnings = scorer("data", "verify", "copy").stderr
    assert "unknown checksum" in warnings and "subtaskC_train.jsonl" in warnings
    scorer("data", "sample", "sample")
    assert "official file has 3,000" in scorer("data", "verify", "sample", status=1).stderr


def test_the_sample_replaces_only_itself():
    scorer("data", "sample", "data")
    scorer("data", "sample", "data")
    real = write_labels("data/subtaskB_dev.jsonl", [3])
    assert "--force" in run_expecting_error(scorer, "data", "sample", "data") and len(read_jsonl(real)) == 1
    scorer("data", "sample", "data", "--force")
    assert len(read_jsonl(real)) == 48
