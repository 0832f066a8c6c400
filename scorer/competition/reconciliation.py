"""Creates the events for what changed on disk without the service: by a merge, a pull, a copy or an edit."""

import hashlib
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from scorer.cache import PersistentCache
from scorer.competition.config import CompetitionConfig
from scorer.competition.dataset import Competition
from scorer.competition.events import (
    Event,
    FinalsSelected,
    PhaseConfigured,
    PhaseRevealed,
    RevealReverted,
    SettingsChange,
    SubmissionReceived,
    TimezoneConfigured,
)
from scorer.competition.github.event_source import GitEventSource
from scorer.competition.state import LATEST, CompetitionState
from scorer.competition.submissions.storage import MAX_SUBMISSION_BYTES, SubmissionFile, TeamDirectory, parse_finals
from scorer.errors import InputError

# Files that reach the disk this close together came in one copy or pull, whose order is arbitrary.
_MAX_GAP_IN_BATCH = timedelta(seconds=1)
# A file can change twice within the resolution of its timestamps, so its digest is cached only at this age.
_MIN_CACHEABLE_AGE_NS = 2 * 10**9
_RECORDED_BY_SERVICE = ("submit", "import", "stated")


def compute_digest(file: SubmissionFile, cache: PersistentCache[str] | None = None) -> str:
    """Return a hash of the file's content without carriage returns, since git may convert line endings."""
    stat = file.stat
    key = f"{file.path} {stat.st_ino} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}" if stat else ""
    if cache and (cached_digest := cache.get(key)):
        return cached_digest
    try:
        content = file.source.read(MAX_SUBMISSION_BYTES)
    except InputError:
        return "unreadable"
    digest = hashlib.sha256(content.replace(b"\r", b"")).hexdigest()[:32]
    if cache and stat and time.time_ns() - stat.st_ctime_ns > _MIN_CACHEABLE_AGE_NS:
        cache.put(key, digest)
    return digest


@dataclass
class Reconciler:
    """Compares the files with `state`. Once its events are applied, a second comparison yields none."""

    competition: Competition
    state: CompetitionState
    directories: Mapping[str, TeamDirectory]
    digest_cache: PersistentCache[str]
    git_source: GitEventSource
    use_self_reported_times: bool
    """True only where no better time was recorded: in a participant's clone, and before a log was created."""
    needs_times: bool
    """Whether a file with no self-reported time gets that of its commit or its last modification."""

    def list_events(self) -> list[Event]:
        """Return git's events in commit order, each under its commit's settings, and then those of the disk."""
        config, now = self.competition.config, datetime.now(UTC)
        git_events, new_files = self._compare_files()
        if any(phase.counts == "finals" for phase in config.phases):
            recorded = self.state.selection_events
            git_events += [item for item in self.git_source.list_selections() if item[1] not in recorded]
        local_reveals, reverts = [], []
        for phase in config.phases:
            reveal = self.state.get_reveal(phase.name)
            if reveal and reveal.by_setting and not phase.revealed:
                reverts.append(RevealReverted(now, phase.name))
            elif phase.revealed and not reveal and (committed_reveal := self.git_source.find_reveal(phase.name)):
                git_events.append(committed_reveal)
            elif phase.revealed and not reveal:
                local_reveals.append(PhaseRevealed(now, phase.name, by_setting=True))

        events: list[Event] = [*reverts]
        state = self.state  # Only its settings are kept up to date.
        for position, event in sorted(git_events, key=lambda item: item[0]):
            committed = self.git_source.find_config(position)
            if committed and (changes := _list_settings_changes(state, committed.config, committed.time)):
                events, state = [*events, *changes], state.apply_events(changes)
            events.append(event)
        if changes := _list_settings_changes(state, config, now):
            # A workflow does not save these events, so each of its runs must derive the same time.
            head = self.git_source.find_config(LATEST)
            events += [
                replace(change, time=head.time) if head and head.config == config else change for change in changes
            ]
        selections = [*self.state.selection_events, *(event for event in events if isinstance(event, FinalsSelected))]
        return [
            *events,
            *self._build_local_events(new_files),
            *self._compare_finals_files(selections, now),
            *local_reveals,
        ]

    def _compare_files(self) -> tuple[list[tuple[int, Event]], list[tuple[SubmissionFile, str]]]:
        """Return git's new events with their positions, and the other new files with their digests."""
        candidates = []
        for name, directory in self.directories.items():
            records = self.state.get_team(name).submissions
            for path, file in directory.files.items():
                digest, record = compute_digest(file, self.digest_cache), records.get(path)
                recorded = record.event if record and record.event.digest == digest else None
                if not (recorded and recorded.via in _RECORDED_BY_SERVICE):
                    candidates.append((file, digest, recorded))
        git_events: list[tuple[int, Event]] = []
        new_files = []
        for file, digest, recorded in sorted(candidates, key=lambda item: item[0].self_reported_sort_key):
            if positioned_event := self.git_source.get_received_event(file, digest):
                position, event = positioned_event
                if not recorded or _supersedes(event, recorded):
                    git_events.append(
                        (position, replace(event, data_version=self.competition.get_data_version(event.time)))
                    )
            elif not recorded:
                new_files.append((file, digest))
        return git_events, new_files

    def _build_local_events(self, new_files: list[tuple[SubmissionFile, str]]) -> Iterator[SubmissionReceived]:
        missing_files = self._find_missing_files() if new_files else {}
        times = self._get_arrival_times([file for file, _ in new_files])
        for file, digest in sorted(new_files, key=lambda item: times[item[0].path] or datetime.max.replace(tzinfo=UTC)):
            is_modified = file.path in self.state.get_team(file.team).submissions
            previous, arrival_time = None if is_modified else missing_files.get(digest), times[file.path]
            if previous and (previous.team == file.team or previous.team not in self.directories):
                del missing_files[digest]
                yield replace(
                    previous, team=file.team, run=file.run, file=file.name, login="", moved_from=previous.path
                )
            elif self.use_self_reported_times:
                version = self.competition.get_data_version(arrival_time) if arrival_time else 0
                yield SubmissionReceived(
                    arrival_time, file.team, file.run, file.name, digest, "claim", data_version=version
                )
            else:
                version = self.competition.get_data_version()
                yield SubmissionReceived(
                    arrival_time, file.team, file.run, file.name, digest, "found", data_version=version
                )

    def _find_missing_files(self) -> dict[str, SubmissionReceived]:
        """Return the events of the recorded files that are no longer on disk, by digest."""
        return {
            record.event.digest: record.event
            for team in self.state.teams.values()
            for path, record in team.submissions.items()
            if record.event.team not in self.directories or path not in self.directories[record.event.team].files
        }

    def _get_arrival_times(self, files: list[SubmissionFile]) -> dict[str, datetime | None]:
        if not self.use_self_reported_times:
            # This disk sets ctime, and neither a copy nor a zip can preserve it.
            return {**_merge_batches({file.path: _to_datetime(file.stat.st_ctime) for file in files if file.stat})}
        fallbacks = {
            file.path: self.git_source.get_commit_date(file) or _to_datetime(file.stat.st_mtime)
            for file in files
            if self.needs_times and file.stat and not file.metadata.submitted
        }
        return {file.path: file.metadata.submitted for file in files} | _merge_batches(fallbacks)

    def _compare_finals_files(self, selections: list[FinalsSelected], now: datetime) -> Iterator[FinalsSelected]:
        """Yield an event for each finals file that differs from its last recorded content."""
        recorded = {(event.team, event.phase): event.runs for event in selections}
        paths = {
            (team, phase): path
            for team, directory in self.directories.items()
            for phase, path in directory.finals.items()
        }
        for team, phase in sorted(recorded.keys() | paths.keys()):
            path = paths.get((team, phase))
            runs = parse_finals(path.read_bytes()) if path else ()
            if runs == recorded.get((team, phase), ()):
                continue
            if self.use_self_reported_times:
                yield FinalsSelected(None, team, phase, runs, "claim")
            else:
                yield FinalsSelected(_to_datetime(path.stat().st_ctime) if path else now, team, phase, runs, "found")


def _list_settings_changes(
    state: CompetitionState, config: CompetitionConfig, change_time: datetime
) -> list[SettingsChange]:
    phases = [replace(phase, revealed=False) for phase in config.phases]  # A reveal has its own event.
    changes: list[SettingsChange] = [
        PhaseConfigured(change_time, phase) for phase in phases if phase != state.get_phase_settings(phase.name)
    ]
    if config.timezone != state.get_timezone():
        changes.append(TimezoneConfigured(change_time, config.timezone))
    return changes


def _supersedes(git_event: SubmissionReceived, recorded: SubmissionReceived) -> bool:
    if (
        recorded.via == "found"
        and not git_event.login
        and recorded.time
        and git_event.time
        and recorded.time < git_event.time
    ):
        return False  # The organiser had the file before pushing it.
    return any(getattr(git_event, name) != getattr(recorded, name) for name in ("time", "via", "login", "editor"))


def _to_datetime(timestamp: float) -> datetime:
    return datetime.fromtimestamp(timestamp, UTC)


def _merge_batches(times_by_path: dict[str, datetime]) -> dict[str, datetime]:
    """Give every file of one copy the time of its first file."""
    merged = {}
    batch_start = previous = datetime.min.replace(tzinfo=UTC)
    for path, arrival_time in sorted(times_by_path.items(), key=lambda item: item[1]):
        if arrival_time - previous > _MAX_GAP_IN_BATCH:
            batch_start = arrival_time
        merged[path], previous = batch_start, arrival_time
    return merged
