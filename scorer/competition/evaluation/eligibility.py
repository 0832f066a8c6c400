"""The rules on authors, deadlines, limits and finals, as functions of a snapshot. Nothing here reads a clock.

A team's submissions are checked in the order of the event log, each under the rules in force when it arrived. A later
decision can admit a rejected submission, but does not reject an accepted one, unless it withdraws it.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from scorer.competition.config import BASELINE_TEAM, CompetitionConfig, Phase
from scorer.competition.dataset import Competition
from scorer.competition.evaluation.evaluator import ReceivedFile, SubmissionScore, detach_error
from scorer.competition.evaluation.snapshot import CompetitionSnapshot
from scorer.competition.events import SubmissionRejected, join_submission_path
from scorer.competition.state import LATEST, Arrival, Change, Selection, SubmissionRecord, TeamState
from scorer.competition.submissions.parser import check_single_phase, select_current_phase
from scorer.competition.submissions.storage import SubmissionFile
from scorer.competition.teams import check_team
from scorer.errors import InputError, SubmissionError, format_value


@dataclass(eq=False)
class AcceptedSubmission:
    record: SubmissionRecord
    received: ReceivedFile
    score: SubmissionScore
    description: str
    link: str
    is_late: bool = False
    """Whether it came after the reveal, in a phase with `late_submissions`. It then has no rank."""

    @property
    def name(self) -> str:
        return self.record.run

    @property
    def path(self) -> str:
        return self.received.file.path


@dataclass
class RejectedSubmission:
    directory: str
    run: str
    file: str
    error: InputError
    time: datetime | None
    track: str = ""
    """Empty if it is unknown, as is `phase`."""
    phase: str = ""
    score: SubmissionScore | None = None
    """Set if the file itself is valid."""
    withdrawn: bool = False
    record: SubmissionRecord | None = None
    """None unless it is a stored file."""

    @property
    def path(self) -> str:
        return self.record.event.path if self.record else join_submission_path(self.directory, self.run, self.file)


class QuotaKey(NamedTuple):
    track: str
    phase: str
    is_late: bool
    day: date | None
    """None for the whole phase."""


class RemainingQuota(NamedTuple):
    """A field is None if there is no such limit."""

    daily: int | None
    total: int | None


@dataclass
class TeamSubmissions:
    """The outcome of every submission of one team. It is cached, so callers must not modify it."""

    team: str
    accepted: list[AcceptedSubmission] = field(default_factory=list)
    """Oldest first, as is `late`."""
    late: list[AcceptedSubmission] = field(default_factory=list)
    rejected: list[RejectedSubmission] = field(default_factory=list)
    finals: dict[tuple[str, str], list[str]] = field(default_factory=dict)
    """The selected runs, by track and phase."""
    quota_usage: Counter[QuotaKey] = field(default_factory=Counter)

    @property
    def outcomes(self) -> list[AcceptedSubmission | RejectedSubmission]:
        return [*self.accepted, *self.late, *self.rejected]

    def get_accepted(self, track: str, phase: str, *, late: bool = False) -> list[AcceptedSubmission]:
        runs = self.late if late else self.accepted
        return [run for run in runs if run.score.track == track and run.score.phase == phase]


def evaluate_all_teams(snapshot: CompetitionSnapshot) -> list[TeamSubmissions]:
    return [evaluate_team(snapshot, team) for team in snapshot.state.list_teams()]


def evaluate_team(snapshot: CompetitionSnapshot, name: str) -> TeamSubmissions:
    """Apply the rules to the team that has or had `name`. The result is reused until one of its inputs changes."""
    team = snapshot.state.get_team(name)
    inputs = team, snapshot.state.phase_settings, snapshot.state.timezones, *map(snapshot.directories.get, team.names)
    cached: tuple[object, TeamSubmissions] | None = snapshot.team_cache.get(team.names[0])
    if not cached or cached[0] != inputs:
        cached = snapshot.team_cache[team.names[0]] = inputs, _evaluate_uncached(snapshot, team)
    return cached[1]


def check_time(snapshot: CompetitionSnapshot, team: str, phase: Phase, arrival: Arrival, index: int = LATEST) -> bool:
    """Raise `SubmissionError` unless `phase` accepts `arrival` from `team`. Return whether it is a late submission.

    `index` selects the extension that applies.
    """
    if team == BASELINE_TEAM:
        return False
    config, submitted = snapshot.config, arrival.time
    # A late score would disclose the secret rows of any unrevealed phase on the same split.
    names = (other.name for other in config.phases if other.split == phase.split)
    if phase.late_submissions and all(map(arrival.is_after_reveal, names)):
        return True
    deadline = snapshot.state.get_team(team).get_deadline(phase, index)
    if submitted and phase.opens and submitted < phase.opens:
        problem = f"opens at {config.format_time(phase.opens)}"
    elif submitted and deadline and submitted > deadline:
        problem = f"closed at {config.format_time(deadline)}"
    elif arrival.is_after_reveal(phase.name):
        raise SubmissionError(f"the results of phase {phase.name} were revealed before this submission arrived")
    else:
        return False
    raise SubmissionError(f"phase {phase.name} {problem}, and this submission is from {config.format_time(submitted)}")


def is_open_for_team(
    snapshot: CompetitionSnapshot, team: str, phase: Phase, arrival: Arrival, index: int = LATEST
) -> bool:
    """Return whether `phase` would accept `arrival` from `team` as a ranked submission, limits aside."""
    try:
        return not check_time(snapshot, team, phase, arrival, index)
    except SubmissionError:
        return False


def select_phase(snapshot: CompetitionSnapshot, team: str, phases: Sequence[Phase], arrival: Arrival) -> Phase:
    """Return the one of `phases` that is open for `team`, or else the latest. Raise if several are open."""
    team = "" if team == BASELINE_TEAM else team  # It may submit to any phase, so the dates decide.
    open_phases = [phase for phase in phases if is_open_for_team(snapshot, team, phase, arrival)]
    check_single_phase(open_phases)
    return select_current_phase(open_phases or phases, arrival.time)


def get_remaining_quota(
    config: CompetitionConfig,
    submissions: TeamSubmissions,
    track: str,
    phase: Phase,
    submitted: datetime | None,
    *,
    is_late: bool = False,
) -> RemainingQuota:
    """Return the unused part of `phase.daily_cap` on the date of `submitted`, and of `phase.total_cap`."""

    def get_remaining(limit: int | None, day: date | None) -> int | None:
        if limit is None or submissions.team == BASELINE_TEAM:
            return None
        return max(limit - submissions.quota_usage[QuotaKey(track, phase.name, is_late, day)], 0)

    daily = get_remaining(phase.daily_cap, config.get_local_date(submitted)) if submitted else None
    return RemainingQuota(daily, None if is_late else get_remaining(phase.total_cap, None))


def get_quota_reset_time(config: CompetitionConfig, moment: datetime) -> datetime:
    """Return the start of the day after `moment`, in the competition's timezone."""
    return datetime.combine(config.get_local_date(moment) + timedelta(days=1), time(), ZoneInfo(config.timezone))


def check_limits(
    config: CompetitionConfig,
    submissions: TeamSubmissions,
    track: str,
    phase: Phase,
    submitted: datetime | None,
    *,
    is_late: bool = False,
) -> None:
    quota = get_remaining_quota(config, submissions, track, phase, submitted, is_late=is_late)
    board = f"track {track}, phase {phase.name}"
    if quota.total == 0:
        raise SubmissionError(f"over the total limit of {phase.total_cap} in {board}")
    if quota.daily == 0 and submitted:
        reset_time = config.format_time(get_quota_reset_time(config, submitted))
        raise SubmissionError(f"over the daily limit of {phase.daily_cap} in {board}; it resets at {reset_time}")


def check_data_version(competition: Competition, outdated_by: int | None, data_version: int) -> None:
    """Raise `SubmissionError` if a submission lacks rows that had been added by `data_version`."""
    if outdated_by and outdated_by <= data_version:
        correction = competition.corrections[outdated_by - 1]
        raise SubmissionError(
            f"this submission lacks rows that were added to the {correction.split} data of track {correction.track} at "
            f"{competition.config.format_time(correction.time)}; download the data again"
        )


def _evaluate_uncached(snapshot: CompetitionSnapshot, team: TeamState) -> TeamSubmissions:
    result = TeamSubmissions(team.names[0])
    outcomes = [
        outcome
        for record in snapshot.state.get_submissions(result.team)
        for outcome in _evaluate_record(snapshot, team, record)
    ]
    runs = [outcome for outcome in outcomes if isinstance(outcome, AcceptedSubmission)]
    errors = _admit_runs(snapshot, team, runs, result)
    for outcome in outcomes:
        assert outcome.record
        withdrawal = team.get_withdrawal(outcome.record.run)
        error = errors.get(outcome) if isinstance(outcome, AcceptedSubmission) else outcome.error
        if withdrawal:
            error = SubmissionError(
                "withdrawn by the organiser" + (f": {withdrawal.reason}" if withdrawal.reason else "")
            )
        if error:
            result.rejected.append(_build_rejection(outcome.record, error, outcome.score, withdrawn=bool(withdrawal)))
        elif isinstance(outcome, AcceptedSubmission):
            (result.late if outcome.is_late else result.accepted).append(outcome)
    for accepted_runs in (result.accepted, result.late):
        accepted_runs.sort(key=lambda run: run.record.sort_key)
    for index, event in team.rejections:
        if not _is_superseded(snapshot, event, [run for run in runs if run.record.arrival.event_index > index]):
            error = SubmissionError(event.reason)
            result.rejected.append(
                RejectedSubmission(event.team, "", event.file, error, event.time, event.track, event.phase)
            )
    _apply_selections(snapshot, team, result)
    return result


def _build_rejection(
    record: SubmissionRecord, error: InputError, score: SubmissionScore | None = None, *, withdrawn: bool = False
) -> RejectedSubmission:
    event, (track, phase) = record.event, (score.track, score.phase) if score else ("", "")
    return RejectedSubmission(
        event.team, record.run, event.file, error, event.time, track, phase, score, withdrawn, record
    )


def _evaluate_record(
    snapshot: CompetitionSnapshot, team: TeamState, record: SubmissionRecord
) -> Iterator[AcceptedSubmission | RejectedSubmission]:
    """Apply the checks that do not depend on time or on the team's other submissions."""
    event, directory = record.event, snapshot.directories.get(record.event.team)
    try:
        if not directory or not (file := directory.files.get(event.path)):
            raise SubmissionError("this file was received, but is no longer in its directory")
        check_team(snapshot.config, snapshot.state, event.team, event.login)
        if event.editor:
            raise SubmissionError(f"changed by {event.editor} after it was submitted")
        _check_author(team, record, file)
    except SubmissionError as error:
        yield _build_rejection(record, detach_error(error))
        return
    received, details = ReceivedFile(file, event.digest, record.arrival), team.descriptions.get(record.run)
    description, link = (
        (details.description, details.link) if details else (file.metadata.description, file.metadata.web_link)
    )
    for result in snapshot.evaluator.evaluate_file(received):
        if isinstance(result, SubmissionScore):
            yield AcceptedSubmission(record, received, result, description, link)
        else:
            yield _build_rejection(record, result)


def _check_author(team: TeamState, record: SubmissionRecord, file: SubmissionFile) -> None:
    author = file.metadata.encrypted_for
    if file.is_encrypted and author and author not in team.names and author not in record.former_directories:
        raise SubmissionError(
            f"{file.source.name} was encrypted for team {format_value(author)}, and counts for no other; "
            f"create it again with `scorer submit` as team {format_value(team.names[0])}"
        )


def _admit_runs(
    snapshot: CompetitionSnapshot, team: TeamState, runs: list[AcceptedSubmission], result: TeamSubmissions
) -> dict[AcceptedSubmission, InputError]:
    """Replay the log for `runs`. Return the error of each that is not admitted, and set `result.quota_usage`."""
    state = snapshot.state
    changes: tuple[Change[Any], ...] = (*team.withdrawals, *team.extensions, *state.phase_settings, *state.timezones)
    steps: list[tuple[int, AcceptedSubmission | None]] = [(change.event_index, None) for change in changes]
    steps += [(run.record.arrival.event_index, run) for run in runs]
    admitted: dict[tuple[str, str, str], AcceptedSubmission] = {}
    errors: dict[AcceptedSubmission, InputError] = {}

    def add_quota_usage(run: AcceptedSubmission, index: int) -> None:
        withdrawal, submitted = team.get_withdrawal(run.name, index), run.received.time
        if not (withdrawal and withdrawal.refund):
            days = [None, _get_config_at(snapshot, index).get_local_date(submitted)] if submitted else [None]
            result.quota_usage.update(QuotaKey(run.score.track, run.score.phase, run.is_late, day) for day in days)

    for index, new_run in sorted(steps, key=lambda step: step[0]):
        if not new_run:  # A decision can refund quota, or admit runs that were rejected.
            result.quota_usage.clear()
            for run in admitted.values():
                add_quota_usage(run, index)
        for run in [new_run] if new_run else list(errors):
            key = run.name, run.score.track, run.score.phase
            try:
                if key in admitted:
                    raise SubmissionError(f"this run already has a file for track {run.score.track}")
                run.is_late = _check_run(snapshot, run, result, index)
            except SubmissionError as error:
                errors[run] = detach_error(error)
            else:
                errors.pop(run, None)
                admitted[key] = run
                add_quota_usage(run, index)
    for run in admitted.values():
        # No team was told that such a run was accepted, so the correction of a mistyped deadline applies to it.
        if run.record.event.via in ("import", "stated", "claim") and not run.is_late:
            try:
                check_time(snapshot, result.team, snapshot.config.get_phase(run.score.phase), run.record.arrival)
            except SubmissionError as error:
                errors[run] = detach_error(error)
    return errors


def _get_config_at(snapshot: CompetitionSnapshot, index: int) -> CompetitionConfig:
    """Return the configuration with the timezone that was in force at `index`."""
    timezone = snapshot.state.get_timezone(index) or snapshot.config.timezone
    return snapshot.config if timezone == snapshot.config.timezone else replace(snapshot.config, timezone=timezone)


def _check_run(snapshot: CompetitionSnapshot, run: AcceptedSubmission, result: TeamSubmissions, index: int) -> bool:
    """Raise `SubmissionError` unless the rules at `index` admit `run`. Return whether it is a late submission."""
    event, arrival, current_phase = run.record.event, run.record.arrival, snapshot.config.get_phase(run.score.phase)
    phase = snapshot.state.get_phase_settings(current_phase.name, index) or current_phase
    check_data_version(snapshot.competition, run.score.outdated_by, event.data_version)
    if phase.sealed and not run.received.file.is_encrypted:
        raise SubmissionError(f"phase {phase.name} takes encrypted submissions only; create them with `scorer submit`")
    is_late = check_time(snapshot, result.team, phase, arrival, index)
    check_limits(_get_config_at(snapshot, index), result, run.score.track, phase, arrival.time, is_late=is_late)
    return is_late


def _is_superseded(
    snapshot: CompetitionSnapshot, event: SubmissionRejected, later_runs: list[AcceptedSubmission]
) -> bool:
    """Return whether a valid file has followed the rejected one in its track, or in every track if that is unknown."""
    tracks = {event.track} if event.track else set(snapshot.competition.tracks)
    with suppress(SubmissionError):
        if not event.track and (track := snapshot.evaluator.parser.find_track_by_name(event.file)):
            tracks = {track.name}
    return tracks <= {run.score.track for run in later_runs if event.phase in ("", run.score.phase)}


def _apply_selections(snapshot: CompetitionSnapshot, team: TeamState, result: TeamSubmissions) -> None:
    """The last selection that was in time applies. Errors are reported for the latest one in each track."""
    rejections: dict[tuple[str, str], list[RejectedSubmission]] = {}
    for selection in team.selections:
        event = selection.event
        finals, messages = resolve_selection(snapshot, result, selection)
        result.finals |= finals
        for track in [event.track] if event.track else snapshot.competition.tracks:
            rejections[event.phase, track] = []
        rejections[event.phase, event.track] = [
            RejectedSubmission(event.team, "", f"finals-{event.phase}.txt", SubmissionError(message), event.time)
            for message in messages
        ]
    result.rejected += [rejection for group in rejections.values() for rejection in group]


def resolve_selection(
    snapshot: CompetitionSnapshot, submissions: TeamSubmissions, selection: Selection
) -> tuple[dict[tuple[str, str], list[str]], list[str]]:
    """Return the valid part of `selection` by track and phase, and a message for each error in it."""
    event, arrival = selection
    try:
        phase = snapshot.config.get_phase(event.phase)
        check_team(snapshot.config, snapshot.state, event.team, event.login)
        if phase.counts != "finals":
            raise SubmissionError(f"phase {phase.name} has no finals: a team's {phase.counts} submission counts")
    except InputError as error:
        return {}, [str(error)] if event.runs else []
    settings = snapshot.state.get_phase_settings(phase.name, arrival.event_index) or phase
    was_open = is_open_for_team(snapshot, submissions.team, settings, arrival, arrival.event_index)
    if not (was_open or is_open_for_team(snapshot, submissions.team, phase, arrival)):
        return {}, [f"phase {phase.name} is not open, so its finals cannot change"]

    finals, messages, unknown_names = {}, [], list(event.runs)
    for track in [event.track] if event.track else snapshot.competition.tracks:
        names = [run.name for run in submissions.get_accepted(track, phase.name)]
        spellings = {name.casefold(): name for name in names} | {name: name for name in names}
        matches = {name: spellings.get(name) or spellings.get(name.casefold()) for name in event.runs}
        selected = list(dict.fromkeys(filter(None, matches.values())))
        unknown_names = [name for name in unknown_names if not matches[name]]
        finals[track, phase.name] = selected[: phase.finals]
        if len(selected) > phase.finals:
            messages.append(f"{len(selected)} runs are selected in track {track}, and only {phase.finals} can be")
    if unknown_names:
        messages.append(f"the team has no valid run named {format_value(unknown_names, 200)} in phase {phase.name}")
    return finals, messages
