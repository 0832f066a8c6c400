"""Loads a competition from disk, reloads what `stat` shows to have changed, and appends to its event log."""

import os
from collections.abc import Hashable, Iterable, Sequence
from enum import Enum, auto
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from scorer.cache import PersistentCache
from scorer.competition import migrations
from scorer.competition.config import CONFIG_FILE
from scorer.competition.dataset import DATA_DIRECTORY, OVERVIEW_FILE, Competition
from scorer.competition.encryption import get_key_path
from scorer.competition.evaluation.evaluator import SubmissionEvaluator, SubmissionScore
from scorer.competition.evaluation.metrics import APPROVALS_FILE
from scorer.competition.evaluation.snapshot import CompetitionSnapshot
from scorer.competition.events import (
    EVENT_LOG_FORMAT,
    Event,
    GoldCorrected,
    LogCreated,
    SettingsChange,
    append_events,
    decode_events,
    encode_events,
    get_event_log_path,
    read_complete_lines,
    repair_last_line,
)
from scorer.competition.github.event_source import GitEventSource
from scorer.competition.reconciliation import Reconciler
from scorer.competition.state import CompetitionState
from scorer.competition.submissions.storage import (
    TeamDirectory,
    is_submission_file,
    read_run_directory,
    read_team_directory,
)
from scorer.errors import escape_unprintable
from scorer.io.sources import is_hidden
from scorer.io.transaction import FileTransaction

StatSignature = tuple[int, ...] | None

_is_hidden = lru_cache(maxsize=2**14)(is_hidden)  # Every scan lists the same names.


class AccessMode(Enum):
    ORGANISER = auto()
    """Reads the gold, and writes the event log."""
    PARTICIPANT = auto()
    """Reads no gold, and writes no event."""
    WORKFLOW = auto()
    """In GitHub Actions: reads the gold, and stores GitHub's times as git notes instead of events."""
    REVIEW = auto()
    """As `WORKFLOW`, without the gold."""

    @property
    def reads_gold(self) -> bool:
        return self in (AccessMode.ORGANISER, AccessMode.WORKFLOW)

    @property
    def queries_github(self) -> bool:
        return self in (AccessMode.WORKFLOW, AccessMode.REVIEW)


class CompetitionRepository:
    """Not thread-safe: `CompetitionService` holds the locks."""

    def __init__(self, submissions_directory: Path, gold_directory: Path | None, mode: AccessMode) -> None:
        self.submissions_directory, self.root = submissions_directory, submissions_directory.parent
        self.log_path = get_event_log_path(submissions_directory)
        self.competition = Competition(self.root, gold_directory)
        self.state = CompetitionState()
        """The logged events, and then those in `_unsaved_events`."""
        self.orphan_files: list[str] = []
        self.warnings: list[str] = []
        self._gold_directory, self._mode = gold_directory, mode
        self._log_content, self._logged_state = b"", CompetitionState()
        self._unsaved_events: list[Event] = []
        self._directories: frozendict[str, TeamDirectory] = frozendict()
        self._evaluators: dict[tuple[str, ...], tuple[SubmissionEvaluator, dict[str, Any]]] = {}
        self._setup_signature = self._get_setup_signature()
        self._refreshed_signatures: tuple[Hashable, StatSignature] | None = None  # Of the setup files and the log.
        self._directory_signatures: dict[str, StatSignature] = {}

    @property
    def records_arrivals(self) -> bool:
        """Whether merely reading the submissions logs the new ones. That is unnecessary if no time can matter."""
        config = self.competition.config
        has_secret_gold = not config.public_gold and not migrations.has_only_self_reported_times(config.format)
        return self._mode is AccessMode.ORGANISER and (
            config.depends_on_time or has_secret_gold or self.log_path.exists()
        )

    @property
    def version(self) -> Hashable:
        published_paths = [self.root / OVERVIEW_FILE, *map(Path, _scan_directory(self.root / DATA_DIRECTORY))]
        submissions = self.state.event_count, tuple(self._directory_signatures.items())
        return self._refreshed_signatures, submissions, tuple((path, _get_signature(path)) for path in published_paths)

    @cached_property
    def _digest_cache(self) -> PersistentCache[str]:
        return PersistentCache(str, self._get_cache_path("digests"))

    @cached_property
    def _score_cache(self) -> PersistentCache[list[SubmissionScore]]:
        return PersistentCache(list[SubmissionScore], self._get_cache_path("marks"))

    def refresh_competition(self) -> None:
        """Reload the configuration, the gold and the ids if any has changed."""
        if (signature := self._get_setup_signature()) != self._setup_signature:
            self._reload_competition()
            self._setup_signature = signature

    def is_stale(self, *, scan_directories: bool) -> bool:
        if self._refreshed_signatures != (self._setup_signature, _get_signature(self.log_path)):
            return True
        return scan_directories and self._directory_signatures != self._get_directory_signatures()

    def invalidate_directories(self) -> None:
        """Make the next refresh read every run. A team directory's signature misses changes within its runs."""
        self._directory_signatures, self._refreshed_signatures = {}, None

    def refresh(self, *, save: bool) -> None:
        """Read what has changed, and create the events that the log lacks. Append them if `save`."""
        signatures, directory_signatures = (
            (self._setup_signature, _get_signature(self.log_path)),
            self._get_directory_signatures(),
        )
        self._read_log()
        if sum(isinstance(event, GoldCorrected) for _, event in self._logged_state.decisions) > len(
            self.competition.corrections
        ):
            self._reload_competition()  # The log changed after the gold did.
        self._read_directories(directory_signatures)
        self._unsaved_events = self._reconcile()
        self.state = self._logged_state.apply_events(self._unsaved_events)
        self._refreshed_signatures, self._directory_signatures = signatures, directory_signatures
        # Settings can change freely until there is something that they apply to.
        is_setup = not self._logged_state.phase_settings and not self.state.teams
        if save and any(not (is_setup and isinstance(event, SettingsChange)) for event in self._unsaved_events):
            self.append([])

    def append(self, events: Sequence[Event], transaction: FileTransaction | None = None) -> None:
        """Append the unsaved events and `events` to the log. With `transaction`, commit both as one change."""
        header = [LogCreated(EVENT_LOG_FORMAT)] if self._logged_state.log_format < EVENT_LOG_FORMAT else []
        events = [*header, *self._unsaved_events, *events]
        if transaction:
            repair_last_line(self.log_path)
            transaction.append(self.log_path, encode_events(events))
            transaction.commit()
        elif events:
            append_events(self.log_path, events)
        if self._refreshed_signatures:
            self._refreshed_signatures = self._refreshed_signatures[0], _get_signature(self.log_path)
        self._read_log()
        self.state, self._unsaved_events = self._logged_state, []

    def add_run(self, team: str, run: str) -> None:
        """Read a run that was just written and logged, so that no refresh is needed."""
        files = read_run_directory(self.submissions_directory / team / run)
        self._directories |= {team: self._directories.get(team, TeamDirectory()).add_files(files)}
        self._directory_signatures[team] = _get_signature(self.submissions_directory / team)

    def get_snapshot(self, *, reveal: bool = False) -> CompetitionSnapshot:
        previewed = [phase.name for phase in self.competition.config.phases if reveal]
        revealed = tuple(dict.fromkeys([*self.state.reveals, *previewed]))
        if revealed not in self._evaluators:
            evaluator = SubmissionEvaluator(
                self.competition, revealed, self._score_cache, with_gold=self._mode.reads_gold
            )
            self._evaluators[revealed] = evaluator, {}
        return CompetitionSnapshot(self.state, self._directories, *self._evaluators[revealed])

    def _reload_competition(self) -> None:
        self.competition, self._evaluators = Competition(self.root, self._gold_directory), {}

    def _read_log(self) -> None:
        """Apply only the new lines if the log has merely grown."""
        content, state = read_complete_lines(self.log_path), self._logged_state
        if state.log_format == EVENT_LOG_FORMAT and content.startswith(self._log_content):
            state = state.apply_events(decode_events(content, self.log_path, len(self._log_content)))
        else:
            state = CompetitionState().apply_events(
                migrations.upgrade_format_2_events(decode_events(content, self.log_path))
            )
        self._log_content, self._logged_state = content, state

    def _read_directories(self, signatures: dict[str, StatSignature]) -> None:
        directories, self.orphan_files = {}, []
        for name, signature in signatures.items():
            team = escape_unprintable(name)
            if signature is None:
                self.orphan_files += [team] if is_submission_file(Path(name)) else []
            elif signature == self._directory_signatures.get(name) and self._has_all_logged_files(team):
                directories[team] = self._directories[team]
            else:
                directories[team] = read_team_directory(self.submissions_directory / name)
        self._directories = frozendict(directories)

    def _has_all_logged_files(self, team: str) -> bool:
        records = self._logged_state.get_team(team).submissions.items()
        files = self._directories[team].files
        return all(path in files for path, record in records if record.event.team == team)

    def _reconcile(self) -> list[Event]:
        config, queries_github = self.competition.config, self._mode.queries_github
        stored_format = migrations.get_stored_format(config, self._logged_state)
        is_timed = self.records_arrivals or queries_github
        git_source = GitEventSource(
            self.submissions_directory, config, query_github=queries_github, fetch_notes=self.records_arrivals
        )
        events = Reconciler(
            competition=self.competition,
            state=self._logged_state,
            directories=self._directories,
            digest_cache=self._digest_cache,
            git_source=git_source,
            use_self_reported_times=not is_timed
            or (migrations.has_only_self_reported_times(stored_format) and not queries_github),
            needs_times=is_timed and config.depends_on_time,
        ).list_events()
        self.warnings += git_source.warnings
        if stored_format < 3:
            events += migrations.list_format_2_moves(config, self._logged_state.apply_events(events), self._directories)
        return events

    def _get_cache_path(self, cache_name: str) -> Path | None:
        """Return a path beside the key file, since the cache holds private scores. None if there is no such file."""
        public_key = self.competition.config.public_key
        if not (public_key and self._mode.reads_gold and get_key_path(public_key).exists()):
            return None
        return get_key_path(public_key).with_suffix(f".{cache_name}.cache")

    def _get_setup_signature(self) -> Hashable:
        directories = [self.competition.gold_directory, self.root / self.competition.config.ids]
        paths = [self.root / CONFIG_FILE, self.root / APPROVALS_FILE]
        paths += [Path(entry) for path in directories for entry in _scan_directory(path)]
        return tuple((path.name, _get_signature(path)) for path in paths if path.name != self.log_path.name)

    def _get_directory_signatures(self) -> dict[str, StatSignature]:
        """Return a signature for each team's directory, and None for each file beside them."""
        entries = _scan_directory(self.submissions_directory)
        return {entry.name: _get_signature(entry.path) if entry.is_dir() else None for entry in entries}


def _scan_directory(directory: Path) -> Iterable[os.DirEntry[str]]:
    if not directory.is_dir():
        return []
    with os.scandir(directory) as entries:
        return sorted((entry for entry in entries if not _is_hidden(entry.name)), key=lambda entry: entry.name)


def _get_signature(path: Path | str) -> StatSignature:
    try:
        stat = os.stat(path)
    except OSError:
        return None
    return stat.st_ino, stat.st_size, stat.st_nlink, stat.st_mtime_ns, stat.st_ctime_ns
