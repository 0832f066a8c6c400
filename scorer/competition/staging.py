"""Decides what a batch of uploads adds to a competition: new runs, duplicates or rejections. It writes nothing."""

from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum, auto
from pathlib import Path

from msgspec.structs import replace

from scorer.competition.config import Phase
from scorer.competition.evaluation.eligibility import (
    AcceptedSubmission,
    RejectedSubmission,
    check_data_version,
    evaluate_team,
    select_phase,
)
from scorer.competition.evaluation.evaluator import ReceivedFile, SubmissionScore
from scorer.competition.evaluation.snapshot import CompetitionSnapshot
from scorer.competition.events import Event, EventOrigin, RunDescribed, SubmissionReceived, SubmissionRejected
from scorer.competition.reconciliation import compute_digest
from scorer.competition.submissions.storage import SubmissionFile, get_next_run_name, read_run
from scorer.competition.submissions.uploads import ValidatedUpload
from scorer.io.sources import Source

Outcome = AcceptedSubmission | RejectedSubmission


class SubmitPolicy(Enum):
    DIRECT = auto()
    """Every upload is a new run. One that breaks a rule is not stored."""
    UPLOAD = auto()
    """As `DIRECT`, but a repeat of the team's latest predictions is a duplicate, so a retry uses no quota."""
    IMPORT = auto()
    """A repeat of any stored run is a duplicate, and corrects its stated time. A run that is late or over a limit is
    stored, so that an extension can admit it."""


@dataclass
class SubmitResult:
    team: str
    run: str
    directory: Path
    time: datetime | None
    phase: str = ""
    runs: dict[str, str] = field(default_factory=dict)
    """The run for each track. They differ only if the upload duplicates several runs."""
    is_duplicate: bool = False
    updated_details: bool = False
    """Whether a duplicate's description or link replaced the stored one."""
    previous_time: datetime | None = None
    """The recorded time that an imported duplicate's stated time replaced."""
    is_late: bool = False
    rejection_reason: str = ""
    """Why a run that was stored does not count."""
    is_recorded: bool = True
    """False in a participant's clone, where the run has yet to reach the organiser."""
    warnings: list[str] = field(default_factory=list)


@dataclass
class PreparedUpload:
    """An upload with its phase selected, and its files encrypted and scored."""

    team: str
    upload: ValidatedUpload
    phase: Phase
    contents: dict[str, bytes]
    scores: list[SubmissionScore] = field(default_factory=list)

    def build_files(self, run: str) -> list[SubmissionFile]:
        return read_run(self.team, run, {name: Source.from_bytes(name, data) for name, data in self.contents.items()})


def prepare_upload(snapshot: CompetitionSnapshot, team: str, upload: ValidatedUpload) -> PreparedUpload:
    """Do the slow part of a submit, which needs no lock."""
    arrival = snapshot.state.build_arrival(upload.time, is_time_stated=upload.is_time_stated)
    phases = [snapshot.config.get_phase(phase.name) for phase in upload.phases]
    phase = select_phase(snapshot, team, phases, arrival)
    prepared = PreparedUpload(team, upload, phase, upload.build_run_files(team, phase, snapshot.config.public_key))
    for file in prepared.build_files("run"):
        for result in snapshot.evaluator.evaluate_file(ReceivedFile(file, compute_digest(file), arrival)):
            if not isinstance(result, SubmissionScore):
                raise result
            prepared.scores.append(result)
    return prepared


@dataclass
class StagingArea:
    """The events and runs to write. `snapshot` includes them, so each upload is checked after the previous ones."""

    snapshot: CompetitionSnapshot
    submissions_directory: Path
    policy: SubmitPolicy
    events: list[Event] = field(default_factory=list)
    runs: dict[tuple[str, str], dict[str, bytes]] = field(default_factory=dict)
    """The file contents of each new run, by team and run name."""
    _imported_times: dict[str, datetime] = field(default_factory=dict)

    def add_upload(self, prepared: PreparedUpload, run: str | None = None, run_prefix: str = "run") -> SubmitResult:
        """Stage `prepared`, or raise `InputError` and stage nothing."""
        duplicates = [self._find_duplicate(prepared, score) for score in prepared.scores]
        if all(duplicates):
            return self._add_duplicate(prepared, list(filter(None, duplicates)))
        upload, snapshot = prepared.upload, self.snapshot
        data_version = snapshot.competition.get_data_version(upload.time if upload.is_time_stated else None)
        for normalized_file in upload.files:
            check_data_version(snapshot.competition, normalized_file.outdated_by, data_version)
        run = get_next_run_name(self.submissions_directory, snapshot.state, prepared.team, run, run_prefix)
        via: EventOrigin = (
            "stated" if upload.is_time_stated else "import" if self.policy is SubmitPolicy.IMPORT else "submit"
        )
        files = prepared.build_files(run)
        events = [
            SubmissionReceived(
                upload.time, file.team, run, file.name, compute_digest(file), via, data_version=data_version
            )
            for file in files
        ]
        snapshot = snapshot.apply_events(events, files)
        outcomes = _find_outcomes(snapshot, prepared.team, [file.path for file in files])
        for outcome in outcomes:
            if isinstance(outcome, RejectedSubmission) and not (self.policy is SubmitPolicy.IMPORT and outcome.score):
                raise outcome.error
        self.snapshot, self.runs[prepared.team, run] = snapshot, prepared.contents
        self.events += events
        return self._build_result(prepared, outcomes)

    def add_rejection(self, event: SubmissionRejected) -> None:
        """Stage `event`, unless the team already has the same rejection."""
        rejections = evaluate_team(self.snapshot, event.team).rejected
        if not any((other.file, str(other.error)) == (event.file, event.reason) for other in rejections):
            self._add_event(event)

    def _add_event(self, event: Event) -> None:
        self.snapshot = self.snapshot.apply_events([event])
        self.events.append(event)

    def _find_duplicate(self, prepared: PreparedUpload, score: SubmissionScore) -> Outcome | None:
        if self.policy is SubmitPolicy.DIRECT or not score.fingerprint:
            return None
        team, upload = evaluate_team(self.snapshot, prepared.team), prepared.upload
        if self.policy is SubmitPolicy.UPLOAD:
            # A team may go back to earlier predictions, so only the latest run is compared.
            runs = [run for late in (False, True) for run in team.get_accepted(score.track, score.phase, late=late)]
            return runs[-1] if runs and runs[-1].score == score else None
        matches = [outcome for outcome in team.outcomes if outcome.score == score and outcome.record]
        if upload.is_time_stated and not upload.is_time_upper_bound:
            # The same predictions at two times in one import are two submissions.
            matches = [
                match
                for match in matches
                if self._imported_times.get(match.path, upload.time) == upload.time
                and not _was_imported_before(match, upload.time)
            ]
        return max(matches, key=lambda match: _get_match_priority(match, upload.time), default=None)

    def _add_duplicate(self, prepared: PreparedUpload, duplicates: list[Outcome]) -> SubmitResult:
        upload, previous_time, updated_details = prepared.upload, None, False
        for duplicate in duplicates:
            assert duplicate.record
            event = duplicate.record.event
            # An upload or a pull request was timed as it happened, so an import does not correct it.
            is_correctable = self.policy is SubmitPolicy.IMPORT and event.via not in ("submit", "github")
            is_within_bound = upload.is_time_upper_bound and event.time is not None and event.time <= upload.time
            if is_correctable and upload.is_time_stated and event.time != upload.time and not is_within_bound:
                self._add_event(replace(event, time=upload.time, via="stated", moved_from=""))
                previous_time = event.time
            if self.policy is SubmitPolicy.UPLOAD and isinstance(duplicate, AcceptedSubmission):
                details = upload.metadata.description or duplicate.description, upload.metadata.link or duplicate.link
                if details != (duplicate.description, duplicate.link):
                    self._add_event(RunDescribed(upload.time, prepared.team, duplicate.name, *details))
                    updated_details = True
        result = self._build_result(
            prepared, _find_outcomes(self.snapshot, prepared.team, [match.path for match in duplicates])
        )
        result.is_duplicate, result.previous_time, result.updated_details = True, previous_time, updated_details
        return result

    def _build_result(self, prepared: PreparedUpload, outcomes: list[Outcome]) -> SubmitResult:
        record = outcomes[0].record
        assert record
        if prepared.upload.is_time_stated:
            self._imported_times |= {outcome.path: prepared.upload.time for outcome in outcomes}
        errors = [outcome.error for outcome in outcomes if isinstance(outcome, RejectedSubmission)]
        return SubmitResult(
            team=prepared.team,
            run=record.run,
            directory=self.submissions_directory / record.event.team / record.event.run,
            time=record.event.time,
            phase=prepared.phase.name,
            runs={outcome.score.track: outcome.record.run for outcome in outcomes if outcome.score and outcome.record},
            is_late=any(isinstance(outcome, AcceptedSubmission) and outcome.is_late for outcome in outcomes),
            rejection_reason=str(errors[0]) if errors else "",
            warnings=prepared.upload.warnings,
        )


def _find_outcomes(snapshot: CompetitionSnapshot, team: str, paths: list[str]) -> list[Outcome]:
    outcomes = evaluate_team(snapshot, team).outcomes
    return [outcome for path in paths for outcome in outcomes if outcome.record and outcome.path == path]


def _was_imported_before(match: Outcome, time: datetime) -> bool:
    """A file that the organiser already had at `time` was submitted again then, so `time` is no correction."""
    assert match.record
    event = match.record.event
    return event.via == "import" and event.time is not None and event.time < time


def _get_match_priority(match: Outcome, time: datetime) -> tuple[bool, bool, tuple[float, int]]:
    """Prefer the run that has the same time, then one that counts, and then the latest."""
    assert match.record
    return match.record.event.time == time, isinstance(match, AcceptedSubmission), match.record.sort_key
