"""The leak audit: which checks each file of a competition must pass."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from scorer.competition.audit.file_versions import AuditScope, FileLocation, FileVersion, list_file_versions
from scorer.competition.audit.leak_checks import LeakCheck, LeakChecker, find_first_problem
from scorer.competition.dataset import OVERVIEW_FILE, TRAINING_SPLIT, Competition
from scorer.competition.encryption import ENCRYPTED_SUFFIX
from scorer.competition.events import EVENT_LOG_FILE
from scorer.competition.release.manifest import get_manifest_path
from scorer.competition.vendoring import VENDOR_DIRECTORY
from scorer.errors import escape_unprintable
from scorer.io.sources import Source, make_file_source
from scorer.text.near_duplicates import NearDuplicateIndex

_SUBMISSIONS_PREFIX = "submissions/"
_FILES_THAT_MAY_QUOTE_TEXTS = ("README.md", OVERVIEW_FILE)
_ADVICE = {
    "working tree": "Move it out of the competition's directory, or add it to .gitignore.",
    "index": "Stage a clean version, or remove it from git with `git rm --cached` and add it to .gitignore.",
    "history": "It is in an earlier commit, which a push would publish: start a new repository without it.",
    "data": "`scorer admin correct` with your labelled files writes the participants' files again.",
    "starter kit": "The Data page lists it, so delete it.",
}


@dataclass
class LeakFinding:
    path: str
    """Relative to the competition's directory."""
    location: FileLocation | Literal["data", "starter kit"]
    problem: str

    @property
    def is_submission(self) -> bool:
        """A submission reveals only its team's predictions, and no gold."""
        return self.path.startswith(_SUBMISSIONS_PREFIX)

    def __str__(self) -> str:
        return f"{escape_unprintable(self.path)} {self.problem}. {_ADVICE[self.location]}"


class LeakAudit:
    """`get_gold_index` returns an index of the gold texts, for a caller that already has one."""

    def __init__(self, competition: Competition, get_gold_index: Callable[[], NearDuplicateIndex] | None = None):
        self._competition, self._root = competition, competition.root
        self._checker = LeakChecker(competition, get_gold_index)
        self._is_gold_secret = not competition.config.public_gold
        self._split_by_path = {self._make_relative(path): split for split, path in self._checker.text_paths.items()}
        training_paths = (competition.find_data_path(track, TRAINING_SPLIT) for track in competition.tracks.values())
        self._training_paths = {self._make_relative(path) for path in training_paths if path} - set(self._split_by_path)
        manifest_paths = (get_manifest_path(self._root, track) for track in competition.tracks.values())
        self._exempt_paths = {EVENT_LOG_FILE, *map(self._make_relative, manifest_paths)}

    def find_leaks(self, scope: AuditScope = "everything", *, include_data_files: bool = True) -> list[LeakFinding]:
        """Audit what git holds or would take, and the participants' files.

        `include_data_files=False` skips the texts and training files on disk, which take most of the time.
        """
        findings = [] if scope == "staged" else list(self._audit_starter_kit())
        if include_data_files and scope != "staged" and self._is_gold_secret:
            findings += self._audit_data_files()
        for version in list_file_versions(self._root, scope):
            # Removing a file from the index does not remove it from earlier commits, so both are reported.
            locations = [finding.location for finding in findings if finding.path == version.path]
            is_reported = bool(locations) and (version.location != "history" or "history" in locations)
            checks = [] if is_reported else self._select_checks(version)
            if checks and (problem := find_first_problem(version.get_source(), checks)):
                findings.append(LeakFinding(version.path, version.location, problem))
        return findings

    def check_public_file(self, source: Source) -> str | None:
        """Return why `source` must not be given to participants, or None."""
        return find_first_problem(source, self._list_general_checks())

    def _audit_data_files(self) -> Iterator[LeakFinding]:
        for path, split in self._split_by_path.items():
            source = make_file_source(self._root / path)
            if problem := self._checker.check_text_file(source) or self._checker.check_shared_prefixes(*split):
                yield LeakFinding(path, "data", problem)
        for path in sorted(self._training_paths):
            if problem := self._checker.check_training_file(make_file_source(self._root / path)):
                yield LeakFinding(path, "data", problem)

    def _audit_starter_kit(self) -> Iterator[LeakFinding]:
        """These files are published whether or not git has them."""
        for file in self._competition.list_public_files(all_phases=True):
            is_audited_as_data = file.path in self._split_by_path or file.path in self._training_paths
            if not is_audited_as_data and (problem := self.check_public_file(make_file_source(self._root / file.path))):
                yield LeakFinding(file.path, "starter kit", problem)

    def _select_checks(self, version: FileVersion) -> list[LeakCheck]:
        path, checker = version.path, self._checker
        if path.startswith(f"{VENDOR_DIRECTORY}/") or path.endswith(ENCRYPTED_SUFFIX) or path in self._exempt_paths:
            return []
        if path.startswith(_SUBMISSIONS_PREFIX):
            return [] if version.location == "history" else [checker.check_submission]
        if not self._is_gold_secret or path in _FILES_THAT_MAY_QUOTE_TEXTS:
            return [checker.check_private_key]
        if path in self._training_paths:
            return [checker.check_training_file] if version.blob_id else []
        if path in self._split_by_path or path.startswith(f"{self._competition.config.ids}/"):
            return [checker.check_text_file]
        return self._list_general_checks()

    def _list_general_checks(self) -> list[LeakCheck]:
        gold_checks = [self._checker.check_labels, self._checker.check_gold_texts] if self._is_gold_secret else []
        return [self._checker.check_private_key, *gold_checks]

    def _make_relative(self, path: Path) -> str:
        return path.relative_to(self._root).as_posix()
