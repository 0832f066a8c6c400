"""`scorer admin collect`: import a zip or a directory of submissions in one transaction. It is idempotent."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal
from zoneinfo import ZoneInfo

from scorer.competition.config import BASELINE_TEAM, CONFIG_FILE, Phase
from scorer.competition.evaluation.eligibility import evaluate_team
from scorer.competition.evaluation.evaluator import redact_values
from scorer.competition.evaluation.snapshot import CompetitionSnapshot
from scorer.competition.events import SubmissionRejected
from scorer.competition.lms import GradingWorksheet, LmsFile, read_lms_files
from scorer.competition.roster import derive_team_name, read_platform_ids
from scorer.competition.service import CompetitionService, SubmitResult
from scorer.competition.submissions.storage import SubmissionMetadata
from scorer.competition.submissions.uploads import ValidatedUpload, validate_upload
from scorer.competition.teams import build_roster_index, fold_name
from scorer.errors import CompetitionConfigError, InputError, Message, Parameter, format_value
from scorer.io.columns import DEFAULT_COLUMNS, ColumnMapping
from scorer.io.sources import get_format_suffix, list_sources, may_hold_predictions

_UNORDERED_FILES = "another file of this team has different predictions, and nothing records which came last"
_TIME_ADVICE = (
    t"Pass {Parameter('times', 'FILE')} with Moodle's grading worksheet or any table of names and times, or "
    t"{Parameter('at', 'TIME')} with one time for all files."
)


@dataclass
class CollectResult:
    path: str
    status: Literal["accepted", "already submitted", "rejected", "skipped"]
    detail: Message


@dataclass(eq=False)
class ValidatedLmsFile:
    file: LmsFile
    team: str
    upload: ValidatedUpload


@dataclass
class SubmissionCollector:
    """`time` is the stated time of every file, and `worksheet` is a table of each author's time.

    With neither, a file is timed when it is collected. That is no record of lateness once its deadline has passed: a
    file from Canvas is then on time unless Canvas marked it late, and any other file is rejected.
    """

    service: CompetitionService
    subtask: str | None = None
    phase: str = ""
    columns: ColumnMapping = DEFAULT_COLUMNS
    time: datetime | None = None
    worksheet: Path | None = None
    warnings: list[Message] = field(default_factory=list)

    def collect(self, path: Path) -> list[CollectResult]:
        """Import the files in `path`, and return a result for each."""
        self._snapshot, self._now = self.service.get_snapshot(), datetime.now(UTC)
        self._results: dict[str, CollectResult] = {}
        self._rejections: list[SubmissionRejected] = []
        if self.time:
            self._check_not_in_future(self.time)
        files = read_lms_files(path)
        validated = self._reject_untimed_files(list(self._validate_files(files)))
        validated = sorted(self._reject_unordered_files(validated), key=lambda item: item.upload.time)
        outcomes = self.service.import_submissions([(item.team, item.upload) for item in validated], self._rejections)
        for item, outcome in zip(validated, outcomes, strict=True):
            self._results[item.file.path] = self._describe_outcome(item.file.path, outcome)
        self._warn_of_superseded_files(validated, outcomes)
        return [self._results[file.path] for file in files]

    def _validate_files(self, files: list[LmsFile]) -> Iterator[ValidatedLmsFile]:
        zone = ZoneInfo(self._snapshot.config.timezone)
        worksheet = GradingWorksheet(self.worksheet, zone, self.columns) if self.worksheet else None
        teams = LmsTeamResolver(self.service, self._snapshot, files)
        authors_with_predictions = {file.author_key for file in files if _is_named_as_predictions(file)}
        for file in files:
            if not _is_named_as_predictions(file) and file.author_key in authors_with_predictions:
                self._results[file.path] = CollectResult(file.path, "skipped", "it is not a file of predictions")
                continue
            try:
                team, time = teams.resolve_team(file), worksheet.get_time(file) if worksheet else self.time
                if time:
                    self._check_not_in_future(time)
            except InputError as error:  # The error is in the roster or the worksheet, so it is not recorded.
                self._reject_file(file, error.message)
                continue
            try:
                yield ValidatedLmsFile(file, team, self._validate_with_platform_record(file, time))
            except CompetitionConfigError:
                raise
            except InputError as error:
                reason = error
                if not _is_named_as_predictions(file):
                    reason = InputError(f"{file.source.name} is not a file of predictions, and none came with it")
                self._reject_file(file, reason.message)
                public_reason = str(redact_values(reason))
                self._rejections.append(SubmissionRejected(time or self._now, team, file.source.name, public_reason))

    def _validate_with_platform_record(self, file: LmsFile, time: datetime | None) -> ValidatedUpload:
        if file.platform == "canvas" and not file.is_marked_late and not time:
            return self._validate_punctual_file(file)
        upload = self._validate_file(file, time, self.phase)
        deadline = self._snapshot.config.get_phase(upload.phase).closes
        if file.is_marked_late and time and deadline and time <= deadline < self._now:
            self.warnings.append(f"Canvas marks {file.path} LATE, so the time that was given for it is not used")
            return self._validate_file(file, None, upload.phase)
        if file.is_marked_late and not (deadline and deadline < self._now):
            self.warnings.append(
                f"Canvas marks {file.path} LATE, but no deadline of phase {upload.phase} has passed; "
                f"set `closes` in {CONFIG_FILE} to the assignment's deadline, and collect again"
            )
        elif file.is_marked_late and not time:
            self.warnings.append(
                t"Canvas exports no times, so a file that it marks LATE is timed when it is first collected. To give "
                t"its real time, collect again with {Parameter('times', 'FILE')}"
            )
        return upload

    def _validate_punctual_file(self, file: LmsFile) -> ValidatedUpload:
        """Canvas records only that `file` came by the deadline, which becomes its time once it has passed."""
        upload = self._validate_file(file, None, self.phase)
        deadline = self._snapshot.config.get_phase(upload.phase).closes
        if deadline and deadline < self._now:
            upload = self._validate_file(file, deadline, upload.phase)
            upload.is_time_upper_bound = True
        return upload

    def _validate_file(self, file: LmsFile, time: datetime | None, phase: str) -> ValidatedUpload:
        return validate_upload(
            self._snapshot.competition,
            list_sources(file.source),
            SubmissionMetadata(phase=phase),
            subtask=self.subtask,
            time=time or self._now,
            is_time_stated=time is not None,
            columns=self.columns,
        )

    def _reject_untimed_files(self, validated: list[ValidatedLmsFile]) -> list[ValidatedLmsFile]:
        """Remove the files whose deadline has passed with no record of their time. Raise if that is all of them."""
        config, timed = self._snapshot.config, []
        for item in validated:
            phase = config.get_phase(item.upload.phase)
            deadline = self._snapshot.state.get_team(item.team).get_deadline(phase)
            if item.upload.is_time_stated or item.file.is_marked_late or not deadline or self._now <= deadline:
                timed.append(item)
                continue
            problem = f"phase {phase.name} closed at {config.format_time(deadline)}, and no submission time is given"
            self._reject_file(item.file, t"{problem}. {_TIME_ADVICE}")
        if validated and not timed:
            raise InputError(t"nothing was collected: {self._results[validated[0].file.path].detail}")
        return timed

    def _reject_unordered_files(self, validated: list[ValidatedLmsFile]) -> list[ValidatedLmsFile]:
        """Where the order of submissions decides which counts, remove a team's different files that have one time."""
        groups = defaultdict(list)
        for item in validated:
            phase = self._snapshot.config.get_phase(item.upload.phase)
            for file in item.upload.files if _is_ranked_by_order(phase) else ():
                key = item.team, phase.name, file.track.name, item.upload.time, item.file.is_marked_late
                groups[key].append((item, file.content))
        for (team, phase_name, track, time, _), members in groups.items():
            for item, content in members:
                if not (other := next((other for other, other_content in members if other_content != content), None)):
                    continue
                advice = t"That is {other.file.path}; submit the right one with `scorer submit` and {Parameter('at')}."
                self._reject_file(item.file, t"{_UNORDERED_FILES}. {advice}")
                if not evaluate_team(self._snapshot, team).get_accepted(track, phase_name):
                    event = SubmissionRejected(time, team, item.file.source.name, _UNORDERED_FILES, track, phase_name)
                    self._rejections.append(event)
        return [item for item in validated if item.file.path not in self._results]

    def _warn_of_superseded_files(
        self, validated: list[ValidatedLmsFile], outcomes: list[SubmitResult | InputError]
    ) -> None:
        """With no exact time, a team's return to earlier predictions looks the same as an outdated download."""
        snapshot = self.service.get_snapshot()
        for item, outcome in zip(validated, outcomes, strict=True):
            has_exact_time = item.upload.is_time_stated and not item.upload.is_time_upper_bound
            if isinstance(outcome, InputError) or has_exact_time or outcome.rejection_reason:
                continue
            phase = snapshot.config.get_phase(outcome.phase)
            for track, run in outcome.runs.items() if _is_ranked_by_order(phase) else ():
                runs = evaluate_team(snapshot, outcome.team).get_accepted(track, outcome.phase)
                if runs and runs[-1].name != run:
                    self.warnings.append(
                        t"{item.file.path} has the predictions of {outcome.team}/{run}, but {runs[-1].name} is the "
                        t"team's last run. If this file came after it, collect again with {Parameter('times', 'FILE')}"
                    )

    def _describe_outcome(self, path: str, outcome: SubmitResult | InputError) -> CollectResult:
        if isinstance(outcome, InputError):
            return CollectResult(path, "rejected", outcome.message)
        run = f"{outcome.team}/{outcome.run}"
        if outcome.previous_time and outcome.time:
            old_time, new_time = map(self._snapshot.config.format_time, (outcome.previous_time, outcome.time))
            self.warnings.append(f"the time of {run} was {old_time}, and is now {new_time}")
        if outcome.rejection_reason:
            detail = f"{outcome.rejection_reason}. It is stored as {run}, and does not count."
            return CollectResult(path, "rejected", detail)
        self.warnings += outcome.warnings
        time = f", {self._snapshot.config.format_time(outcome.time)}" if outcome.time else ""
        detail = f"{run}, phase {outcome.phase}{time}"
        return CollectResult(path, "already submitted" if outcome.is_duplicate else "accepted", detail)

    def _reject_file(self, file: LmsFile, reason: Message) -> None:
        self._results[file.path] = CollectResult(file.path, "rejected", reason)

    def _check_not_in_future(self, time: datetime) -> None:
        if time > self._now:
            raise InputError(f"the submission time {self._snapshot.config.format_time(time)} is in the future")


class LmsTeamResolver:
    """Finds the team of each file: a team on the roster or, without a roster, a team named after the author."""

    def __init__(self, service: CompetitionService, snapshot: CompetitionSnapshot, files: list[LmsFile]) -> None:
        self._service = service
        self._roster = build_roster_index(snapshot.config, snapshot.state) if snapshot.config.roster else None
        members = read_platform_ids(snapshot.competition.root)
        self._team_by_canvas_id = {
            member.ids["ID"]: member.team
            for member in members
            if "ID" in member.ids and member.team in snapshot.config.roster
        }
        self._authors_by_name: dict[str, set[tuple[str, str]]] = defaultdict(set)
        for file in files:
            self._authors_by_name[_fold_author(file)].add((fold_name(file.author), file.author_id))

    def resolve_team(self, file: LmsFile) -> str:
        if file.platform == "canvas" and file.author_id in self._team_by_canvas_id:
            return self._service.check_team(self._team_by_canvas_id[file.author_id])
        # Authors with one name are distinguished by their platform ids.
        is_ambiguous = len(self._authors_by_name[_fold_author(file)]) > 1
        name = f"{file.author} {file.author_id}" if is_ambiguous and file.author_id else file.author
        if is_ambiguous and not file.author_id and not self._roster:
            team_name = format_value(derive_team_name(name))
            raise InputError(f"another author's name also gives the team name {team_name}; rename one of the files")
        team = self._roster.find_owner(name, in_file_name=not file.platform) if self._roster else derive_team_name(name)
        if team is None:
            raise InputError(f"{format_value(name)} is not on the roster; add it there or to [aliases], and run again")
        if team == BASELINE_TEAM:
            raise InputError(f"the team name {BASELINE_TEAM} is reserved for the organiser")
        return self._service.check_team(team)


def _is_ranked_by_order(phase: Phase) -> bool:
    return phase.counts == "last" or not phase.feedback


def _fold_author(file: LmsFile) -> str:
    return fold_name(derive_team_name(file.author))


def _is_named_as_predictions(file: LmsFile) -> bool:
    return may_hold_predictions(file.source.name) or get_format_suffix(file.source.name) in ("", ".zip")
