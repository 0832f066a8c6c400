"""Validates the files in a competition's submissions directory as the board will, without the key."""

from pathlib import Path

from scorer.checks.file_validation import ValidationResult
from scorer.competition.config import CONFIG_FILE
from scorer.competition.evaluation.eligibility import AcceptedSubmission, RejectedSubmission, evaluate_team
from scorer.competition.service import AccessMode, CompetitionService
from scorer.competition.submissions.storage import ORPHAN_FILE_MESSAGE, SUBMISSIONS_DIRECTORY
from scorer.competition.teams import get_team_status
from scorer.errors import InputError


def validate_stored_files(path: Path) -> list[ValidationResult] | None:
    """Return a result for each submission at or under `path`, or None if that is in no submissions directory."""
    path = path.absolute()
    candidates = (parent for parent in (path, *path.parents) if parent.name == SUBMISSIONS_DIRECTORY)
    directory = next((candidate for candidate in candidates if (candidate.parent / CONFIG_FILE).exists()), None)
    if not directory or not path.exists():
        return None
    service = CompetitionService(directory, mode=AccessMode.PARTICIPANT)
    snapshot, relative_path = service.get_snapshot(), path.relative_to(directory)
    results = [
        ValidationResult(name, error=InputError(f"{name}: {ORPHAN_FILE_MESSAGE}"))
        for name in service.orphan_files
        if relative_path.name in ("", name)
    ]
    for team in relative_path.parts[:1] or snapshot.state.list_teams():
        # An organiser's decision is not an error in a file.
        if get_team_status(snapshot.config, snapshot.state, team) != "disqualified":
            for outcome in evaluate_team(snapshot, team).outcomes:
                is_withdrawn = isinstance(outcome, RejectedSubmission) and outcome.withdrawn
                is_selected = Path(outcome.path).is_relative_to(relative_path) and (directory / outcome.path).exists()
                if is_selected and not is_withdrawn:
                    results.append(build_validation_result(outcome))
    return sorted(results, key=lambda result: result.name)


def build_validation_result(outcome: AcceptedSubmission | RejectedSubmission) -> ValidationResult:
    name = f"{SUBMISSIONS_DIRECTORY}/{outcome.path}"
    if isinstance(outcome, RejectedSubmission):
        names_file = outcome.file in str(outcome.error)
        return ValidationResult(name, error=outcome.error if names_file else InputError(t"{name}: {outcome.error}"))
    warning = f"{name} is encrypted, so only the organiser can check its rows"
    warnings = [warning] if outcome.received.file.is_encrypted else []
    return ValidationResult(name, outcome.score.track, outcome.score.row_count, warnings=warnings)
