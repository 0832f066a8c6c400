"""Submits predictions locally: on the organiser's machine, in a participant's clone, or outside any competition."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from scorer.checks.alignment import Id
from scorer.competition.config import CONFIG_FILE, load_config
from scorer.competition.dataset import Competition
from scorer.competition.evaluation.eligibility import check_limits, check_time, evaluate_team, select_phase
from scorer.competition.service import AccessMode, CompetitionService, SubmitResult
from scorer.competition.state import CompetitionState
from scorer.competition.submissions.parser import select_current_phase
from scorer.competition.submissions.storage import (
    RunExistsError,
    SubmissionMetadata,
    check_directory_name,
    get_next_run_name,
    list_visible_paths,
    write_run,
)
from scorer.competition.submissions.uploads import ValidatedUpload, validate_upload, validate_upload_format
from scorer.competition.teams import check_spelling, resolve_team
from scorer.errors import InputError
from scorer.io.columns import DEFAULT_COLUMNS, ColumnMapping
from scorer.io.sources import Source
from scorer.tracks.definitions import Track
from scorer.tracks.discovery import discover_competition_tracks


def submit_predictions(
    submissions_directory: Path,
    team: str,
    sources: Sequence[Source],
    metadata: SubmissionMetadata,
    *,
    subtask: str | Track | None = None,
    run: str | None = None,
    run_prefix: str = "run",
    time: datetime | None = None,
    apply_rules: bool = True,
    columns: ColumnMapping = DEFAULT_COLUMNS,
) -> SubmitResult:
    """Validate predictions and store them as a new run, or raise `InputError`.

    On the organiser's machine the run is also logged, and `time` may state when it was submitted. Without
    `apply_rules`, only the files' format is checked.
    """
    competition = _open_competition(submissions_directory)
    if time and not (competition.has_config and competition.can_score):
        raise InputError("only the organiser can state a submission's time, on a machine with the competition's key")
    if not (apply_rules and competition.has_config):
        declared = discover_competition_tracks(subtask, competition.root)
        upload = validate_upload_format(sources, metadata, subtask, declared, columns)
        return _store_without_rules(submissions_directory, team, upload, run, run_prefix)
    service = CompetitionService(submissions_directory, mode=AccessMode.ORGANISER if time else _get_mode(competition))
    upload = validate_upload(
        service.competition, sources, metadata, subtask=subtask, time=time, is_time_stated=True, columns=columns
    )
    return service.submit(
        resolve_team(competition.config, service.get_state(), team), upload, run=run, run_prefix=run_prefix
    )


def check_can_submit(
    submissions_directory: Path,
    team: str,
    track: Track,
    ids: Sequence[Id],
    metadata: SubmissionMetadata,
    *,
    run_prefix: str = "run",
) -> bool:
    """Raise `InputError` if the name, the roster, a deadline or a limit would reject predictions for `ids` now.

    Return whether `ids` are those of the competition beside `submissions_directory`. If not, no rule applies.
    """
    competition, now = _open_competition(submissions_directory), datetime.now(UTC)
    has_track = competition.has_config and track.name in competition.tracks
    phases = [phase for phase in competition.config.phases if has_track and metadata.split in ("", phase.split)]
    if competition.publishes_ids or competition.can_score:
        id_texts = set(map(str, ids))
        phases = [
            phase
            for phase in phases
            if (reference := competition.get_ids(track, phase.split)) and set(map(str, reference.ids)) == id_texts
        ]
    if not phases:
        _check_names(submissions_directory, team, run_prefix)
        return False
    check_directory_name(run_prefix)
    service = CompetitionService(submissions_directory, mode=_get_mode(competition))
    snapshot = service.get_snapshot()
    team, arrival = (
        service.check_team(resolve_team(snapshot.config, snapshot.state, team)),
        snapshot.state.build_arrival(now),
    )
    if not (competition.publishes_ids or competition.can_score):
        phases = [select_current_phase(phases, now)]
    phase = select_phase(snapshot, team, phases, arrival)
    is_late = check_time(snapshot, team, phase, arrival)
    check_limits(snapshot.config, evaluate_team(snapshot, team), track.name, phase, now, is_late=is_late)
    return True


def _open_competition(submissions_directory: Path) -> Competition:
    """Raise `InputError` in a subdirectory of a competition, where no board would see the run."""
    competition = Competition(submissions_directory.resolve().parent)
    for directory in () if competition.has_config or submissions_directory.exists() else competition.root.parents:
        if (directory / CONFIG_FILE).is_file() and not load_config(directory).public_gold:
            raise InputError(f"the competition is in {directory}; run this command there")
    return competition


def _get_mode(competition: Competition) -> AccessMode:
    """With public gold and no key every clone can score, so that does not make one the organiser's."""
    is_public = competition.config.public_gold and not competition.config.public_key
    return AccessMode.ORGANISER if competition.can_score and not is_public else AccessMode.PARTICIPANT


def _check_names(submissions_directory: Path, team: str, run: str) -> None:
    check_directory_name(team)
    check_directory_name(run)
    check_spelling(team, [path.name for path in list_visible_paths(submissions_directory)])


def _store_without_rules(
    submissions_directory: Path, team: str, upload: ValidatedUpload, run: str | None, run_prefix: str
) -> SubmitResult:
    _check_names(submissions_directory, team, run or run_prefix)
    contents = upload.build_run_files(team)
    while True:
        name = get_next_run_name(submissions_directory, CompetitionState(), team, run, run_prefix)
        directory = submissions_directory / team / name
        try:
            write_run(directory, contents)
        except RunExistsError:
            continue  # Another process took this name first.
        return SubmitResult(team, name, directory, upload.time, is_recorded=False, warnings=upload.warnings)
