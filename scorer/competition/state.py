"""The immutable state that the event log reduces to. Nothing here reads a file or a clock.

An index is an event's position in the log. A query that takes one answers as of that event.
"""

import math
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from operator import attrgetter
from typing import NamedTuple

from scorer.competition import events
from scorer.competition.config import Phase

LATEST = sys.maxsize
"""An index after every event."""


class Arrival(NamedTuple):
    """When a submission or a selection of finals reached the log."""

    event_index: int
    time: datetime | None
    is_time_stated: bool
    reveals: Mapping[str, events.PhaseRevealed]
    """The reveals that preceded it in the log, by phase."""

    def is_after_reveal(self, phase_name: str) -> bool:
        """Decide by the log's order. Only a stated time can move an arrival before a reveal."""
        reveal = self.reveals.get(phase_name)
        return reveal is not None and not (self.is_time_stated and self.time and self.time <= reveal.time)


@dataclass(frozen=True)
class SubmissionRecord:
    """What the log says of one stored file."""

    event: events.SubmissionReceived
    arrival: Arrival
    run: str
    """The run's name within its team. It differs from the directory's name only after a merge."""
    sort_key: tuple[float, int]
    """Orders submissions as the log does, except that a stated time can move one earlier."""
    former_directories: frozenset[str] = frozenset()
    """The team directories from which the organiser moved it."""


class Selection(NamedTuple):
    event: events.FinalsSelected
    arrival: Arrival


class Change[Value](NamedTuple):
    """From `event_index` on, the run or phase named `key` has `value`."""

    event_index: int
    key: str
    value: Value


@dataclass(frozen=True, eq=False)
class TeamState:
    """One team's part of the state. An event replaces the object, so its identity can key a cache."""

    names: tuple[str, ...]
    """The current name, and then the former ones. Submissions may be in a directory of any of these names."""
    submissions: frozendict[str, SubmissionRecord] = frozendict()
    """By path."""
    rejections: tuple[tuple[int, events.SubmissionRejected], ...] = ()
    selections: tuple[Selection, ...] = ()
    withdrawals: tuple[Change[events.RunWithdrawn | None], ...] = ()
    extensions: tuple[Change[datetime], ...] = ()
    descriptions: frozendict[str, events.RunDescribed] = frozendict()
    """By run."""
    registration: events.TeamRegistered | None = None
    disqualification: events.TeamDisqualified | None = None

    def get_withdrawal(self, run: str, index: int = LATEST) -> events.RunWithdrawn | None:
        return _get_value(self.withdrawals, run, index)

    def get_deadline(self, phase: Phase, index: int = LATEST) -> datetime | None:
        """Return `phase.closes`, or the team's extension if that is later."""
        until = _get_value(self.extensions, phase.name, index)
        return max(phase.closes, until) if phase.closes and until else phase.closes


@dataclass(frozen=True, eq=False)
class CompetitionState:
    event_count: int = 0
    log_format: int = 0
    """0 if there is no log."""
    latest_timestamp: float = -math.inf
    """The greatest time of any submission so far."""
    teams: frozendict[str, TeamState] = frozendict()
    """By current name."""
    renames: frozendict[str, str] = frozendict()
    """The current name for each former one."""
    reveals: frozendict[str, events.PhaseRevealed] = frozendict()
    """By phase, in the order of the log."""
    phase_settings: tuple[Change[Phase], ...] = ()
    timezones: tuple[Change[str], ...] = ()
    selection_events: tuple[events.FinalsSelected, ...] = ()
    """The selections that came from finals files, including those that were superseded."""
    decisions: tuple[tuple[int, events.Decision], ...] = ()

    def apply_events(self, new_events: Iterable[events.Event]) -> CompetitionState:
        """Return the state after `new_events`. It shares every unaffected `TeamState` with this one."""
        reducer = _Reducer(self)
        for event in new_events:
            reducer.apply_event(event)
        return reducer.build_state()

    def get_current_name(self, team: str) -> str:
        return self.renames.get(team, team)

    def get_team(self, name: str) -> TeamState:
        """Return the state of the team that has or had `name`. It is empty if the log does not mention the team."""
        return self.teams.get(self.get_current_name(name)) or TeamState((name,))

    def get_all_names(self, team: str) -> tuple[str, ...]:
        return self.get_team(team).names

    def list_teams(self) -> list[str]:
        """Return the sorted names of the teams that have submitted anything."""
        return sorted(
            name for name, team in self.teams.items() if team.submissions or team.rejections or team.selections
        )

    def get_submissions(self, team: str) -> list[SubmissionRecord]:
        """Return a team's stored files in the order of the log."""
        return sorted(self.get_team(team).submissions.values(), key=attrgetter("arrival.event_index"))

    def get_withdrawal(self, team: str, run: str) -> events.RunWithdrawn | None:
        return self.get_team(team).get_withdrawal(run)

    def get_deadline(self, team: str, phase: Phase) -> datetime | None:
        return self.get_team(team).get_deadline(phase)

    def get_reveal(self, phase_name: str) -> events.PhaseRevealed | None:
        return self.reveals.get(phase_name)

    def get_phase_settings(self, phase_name: str, index: int = LATEST) -> Phase | None:
        return _get_value(self.phase_settings, phase_name, index)

    def get_timezone(self, index: int = LATEST) -> str | None:
        return _get_value(self.timezones, "", index)

    def build_arrival(self, time: datetime, *, is_time_stated: bool = False) -> Arrival:
        """Return the arrival that the next event would have."""
        return Arrival(self.event_count + 1, time, is_time_stated, self.reveals)


def _get_value[Value](changes: tuple[Change[Value], ...], key: str, index: int) -> Value | None:
    return next(
        (change.value for change in reversed(changes) if change.key == key and change.event_index <= index), None
    )


class _Reducer:
    """A mutable copy of the top level of a state."""

    def __init__(self, state: CompetitionState) -> None:
        self.index, self.log_format, self.latest_timestamp = state.event_count, state.log_format, state.latest_timestamp
        self.teams, self.renames, self.reveals = dict(state.teams), dict(state.renames), state.reveals
        self.phase_settings, self.timezones = state.phase_settings, state.timezones
        self.selection_events, self.decisions = list(state.selection_events), list(state.decisions)

    def build_state(self) -> CompetitionState:
        return CompetitionState(
            event_count=self.index,
            log_format=self.log_format,
            latest_timestamp=self.latest_timestamp,
            teams=frozendict(self.teams),
            renames=frozendict(self.renames),
            reveals=self.reveals,
            phase_settings=self.phase_settings,
            timezones=self.timezones,
            selection_events=tuple(self.selection_events),
            decisions=tuple(self.decisions),
        )

    def apply_event(self, event: events.Event) -> None:
        self.index += 1
        match event:
            case events.LogCreated():
                self.log_format = max(self.log_format, event.format)
            case events.SubmissionReceived():
                self._add_submission(event)
            case events.TeamRenamed(old=name, new=target) | events.TeamsMerged(team=name, into=target):
                self._move_team(name, target)
            case events.PhaseConfigured(settings=settings):
                self.phase_settings = self._add_setting(self.phase_settings, settings.name, settings, event)
                return
            case events.TimezoneConfigured():
                self.timezones = self._add_setting(self.timezones, "", event.timezone, event)
                return
            case events.PhaseRevealed():
                first = self.reveals.get(event.phase, event)
                reveal = events.PhaseRevealed(first.time, event.phase, first.by_setting and event.by_setting)
                self.reveals |= {event.phase: reveal}
            case events.RevealReverted():
                self.reveals = frozendict(item for item in self.reveals.items() if item[0] != event.phase)
            case events.GoldCorrected() | events.AnnouncementPosted():
                pass
            case _:
                self._put_team(self._update_team(self._get_team(event.team), event))
        if isinstance(event, events.Decision):
            self.decisions.append((self.index, event))

    def _add_setting[Value](
        self, changes: tuple[Change[Value], ...], key: str, value: Value, event: events.SettingsChange
    ) -> tuple[Change[Value], ...]:
        """The first value applies from the start, and only a later, different one is a decision."""
        previous = _get_value(changes, key, LATEST)
        if previous == value:
            return changes
        if previous:
            self.decisions.append((self.index, event))
        return (*changes, Change(self.index if previous else 0, key, value))

    def _get_team(self, name: str) -> TeamState:
        return self.teams.get(self.renames.get(name, name)) or TeamState((name,))

    def _put_team(self, team: TeamState) -> None:
        self.teams[team.names[0]] = team

    def _update_team(self, team: TeamState, event: events.Event) -> TeamState:
        match event:
            case events.SubmissionRejected():
                return replace(team, rejections=(*team.rejections, (self.index, event)))
            case events.FinalsSelected():
                return self._add_selection(team, event)
            case events.RunDescribed():
                return replace(team, descriptions=team.descriptions | {event.run: event})
            case events.RunWithdrawn():
                return replace(team, withdrawals=(*team.withdrawals, Change(self.index, event.run, event)))
            case events.RunRestored():
                return replace(team, withdrawals=(*team.withdrawals, Change(self.index, event.run, None)))
            case events.DeadlineExtended():
                return replace(team, extensions=(*team.extensions, Change(self.index, event.phase, event.until)))
            case events.TeamRegistered():
                return replace(team, registration=event)
            case events.TeamDisqualified():
                return replace(team, disqualification=event)
            case events.TeamReinstated():
                return replace(team, disqualification=None)
        raise TypeError(f"{type(event).__name__} is not an event of one team")

    def _add_submission(self, event: events.SubmissionReceived) -> None:
        arrival = Arrival(self.index, event.time, event.via in events.STATED_ORIGINS, self.reveals)
        timestamp = event.time.timestamp() if event.time else math.inf
        if event.time:
            self.latest_timestamp = max(self.latest_timestamp, timestamp)
            # The receiver's clock can go back, so its times never reorder the log.
            timestamp = timestamp if arrival.is_time_stated else self.latest_timestamp
        record = SubmissionRecord(event, arrival, event.run, (timestamp, self.index))

        previous = self._get_team(event.team).submissions.get(event.path)
        if event.moved_from:
            previous = self._remove_moved_file(event) or previous
        if previous and previous.event.digest == event.digest:
            record = _revise_record(previous, record)
        if event.moved_from:
            directories = record.former_directories | {event.moved_from.partition("/")[0]}
            record = replace(record, former_directories=directories)
        team = self._get_team(event.team)
        self._put_team(replace(team, submissions=team.submissions | {event.path: record}))

    def _remove_moved_file(self, event: events.SubmissionReceived) -> SubmissionRecord | None:
        """Remove and return the record at `event.moved_from`. Its withdrawals apply to the new run too."""
        source = self._get_team(event.moved_from.partition("/")[0])
        if not (record := source.submissions.get(event.moved_from)):
            return None
        remaining = frozendict(item for item in source.submissions.items() if item[0] != event.moved_from)
        self._put_team(replace(source, submissions=remaining))
        withdrawals = [change._replace(key=event.run) for change in source.withdrawals if change.key == record.run]
        target = self._get_team(event.team)
        self._put_team(replace(target, withdrawals=_sort_changes(*target.withdrawals, *withdrawals)))
        return record

    def _add_selection(self, team: TeamState, event: events.FinalsSelected) -> TeamState:
        arrival, selections = Arrival(self.index, event.time, event.via in events.STATED_ORIGINS, self.reveals), []
        for selection in team.selections:
            other = selection.event
            is_same = (other.team, other.phase, other.runs) == (event.team, event.phase, event.runs)
            if is_same and event.via == "github" and other.via in ("found", "claim"):
                # GitHub's record of the author and time replaces the provisional one.
                arrival = arrival._replace(reveals=selection.arrival.reveals)
            else:
                selections.append(selection)
        if event.via != "submit":
            self.selection_events.append(event)
        return replace(team, selections=(*selections, Selection(event, arrival)))

    def _move_team(self, name: str, target_name: str) -> None:
        """Rename the team `name`, and merge it into the team `target_name` if there is one."""
        team, target = self._get_team(name), self._get_team(target_name)
        self.teams.pop(team.names[0], None)
        if target.names[0] == team.names[0] or target.names[0] not in self.teams:
            team = replace(team, names=tuple(dict.fromkeys([target_name, *team.names])))
        else:
            team = _merge_teams(team, target, self.index)
        self._put_team(team)
        self.renames |= dict.fromkeys(team.names, team.names[0])
        del self.renames[team.names[0]]


def _revise_record(previous: SubmissionRecord, record: SubmissionRecord) -> SubmissionRecord:
    """Combine two records of the same content: it was moved, or its time was corrected."""
    event = record.event
    # Limits are filled in merge order, so only GitHub's record of a provisionally timed file takes a new index.
    is_merge = event.via == "github" and previous.event.via != "github" and not event.moved_from
    index = record.arrival.event_index if is_merge else previous.arrival.event_index
    is_same_time = (event.time, event.via) == (previous.event.time, previous.event.via)
    return SubmissionRecord(
        event=event,
        arrival=record.arrival._replace(event_index=index, reveals=previous.arrival.reveals),
        run=previous.run if previous.event.path == event.path else record.run,
        sort_key=previous.sort_key if is_same_time else (record.sort_key[0], index),
        former_directories=previous.former_directories,
    )


def _merge_teams(team: TeamState, target: TeamState, index: int) -> TeamState:
    """A run of `team` whose name `target` also uses becomes "NAME (TEAM)". The selections are those of `target`."""
    used_names = {record.run.casefold() for record in target.submissions.values()}

    def rename_run(run: str) -> str:
        return f"{run} ({team.names[0]})" if run.casefold() in used_names else run

    records = {path: replace(record, run=rename_run(record.run)) for path, record in team.submissions.items()}
    withdrawals = [change._replace(key=rename_run(change.key)) for change in team.withdrawals]
    deadlines = [{change.key: change.value for change in side.extensions} for side in (team, target)]
    longer_extensions = [
        Change(index, phase, max(deadlines[0][phase], deadlines[1][phase]))
        for phase in deadlines[0].keys() & deadlines[1].keys()
    ]
    return replace(
        target,
        names=(*target.names, *team.names),
        submissions=target.submissions | records,
        rejections=(*target.rejections, *team.rejections),
        selections=target.selections if target.submissions else team.selections,
        withdrawals=_sort_changes(*target.withdrawals, *withdrawals),
        extensions=_sort_changes(*target.extensions, *team.extensions, *longer_extensions),
        descriptions=target.descriptions | {rename_run(run): event for run, event in team.descriptions.items()},
    )


def _sort_changes[Value](*changes: Change[Value]) -> tuple[Change[Value], ...]:
    return tuple(sorted(changes, key=attrgetter("event_index")))
