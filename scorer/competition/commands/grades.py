"""`scorer admin grades`: each roster member's final result, as a plain table or for the gradebook of a platform."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from scorer.checks.overwrite import OutputKind
from scorer.competition.config import BASELINE_TEAM
from scorer.competition.evaluation.eligibility import evaluate_team
from scorer.competition.evaluation.reference import EvaluationSet
from scorer.competition.evaluation.snapshot import CompetitionSnapshot
from scorer.competition.leaderboard.ranking import build_sorted_rows, compute_ranks, list_outdated_teams
from scorer.competition.roster import CANVAS_ID_COLUMNS, MOODLE_ID_COLUMNS, PlatformMember, read_platform_ids
from scorer.competition.service import LOCAL_DIRECTORY
from scorer.competition.teams import list_roster_teams
from scorer.errors import InputError, Parameter, UsageError
from scorer.io.atomic import write_file
from scorer.io.gitignore import ignore_files

Platform = Literal["moodle", "canvas"]
GradeRow = dict[str, object]

_RESULT_FIELDS = ("rank", "public_score", "private_score", "run", "time", "entries")
_SCORE_DIGITS = 6
_GRADE_DIGITS = 2  # The precision of Canvas.


@dataclass
class GradeTable:
    header: list[str]
    rows: list[GradeRow]
    warnings: list[str] = field(default_factory=list)


def get_grades_output_kind(root: Path) -> OutputKind:
    """Only a table with a recorded digest may be replaced, since a teacher may have edited any other."""
    return OutputKind("an unchanged table of grades", lambda path: _get_digest_path(root, path).exists())


def record_grades_digest(root: Path, path: Path) -> None:
    if path.is_file():
        digest_path = _get_digest_path(root, path)
        write_file(digest_path, "")
        ignore_files(digest_path.parent, [digest_path.name])


def _get_digest_path(root: Path, path: Path) -> Path:
    return root / LOCAL_DIRECTORY / "grades" / hashlib.sha256(path.read_bytes()).hexdigest()


def select_boards(snapshot: CompetitionSnapshot, subtask: str | None, phase: str | None) -> list[EvaluationSet]:
    """Return the evaluation sets of the track `subtask` and of `phase`. None selects all."""
    track_name = snapshot.competition.get_track(subtask).name if subtask else None
    phase_name = snapshot.config.get_phase(phase).name if phase else None
    boards = [
        board
        for board in snapshot.evaluator.evaluation_sets.values()
        if track_name in (None, board.track.name) and phase_name in (None, board.phase.name)
    ]
    if not boards:
        raise InputError(f"there is no gold for track {track_name or 'any'}, phase {phase_name or 'any'}")
    return boards


def build_grade_table(snapshot: CompetitionSnapshot, boards: list[EvaluationSet]) -> GradeTable:
    """Return a row for each member, with columns for each board. `snapshot` must have every phase revealed."""
    results = {board: _compute_results(snapshot, board) for board in boards}
    prefixes = {board: "".join(f"{part}_" for part in _list_board_labels(board, boards)) for board in boards}
    rows = []
    for member, team in _list_members(snapshot):
        row: GradeRow = {"member": member, "team": team}
        for board in boards:
            result = results[board].get(team, {"entries": 0})
            row |= {prefixes[board] + name: result.get(name) for name in _RESULT_FIELDS}
        rows.append(row | {"note": _format_note(snapshot, team, boards)})
    return GradeTable(
        list(rows[0]) if rows else ["member", "team"], rows, list(_describe_unscored_rows(snapshot, boards))
    )


def build_platform_table(
    snapshot: CompetitionSnapshot,
    boards: list[EvaluationSet],
    platform: Platform,
    points: float,
    assignment: str | None = None,
) -> GradeTable:
    """Return a table that `platform` imports, with a column for each board. A grade is `points` times the score."""
    for board in boards:
        if board.track.custom_metric or not board.metric.higher_is_better:
            raise UsageError(
                t"track {board.track.name} is ranked by {board.metric.title}, which is not a fraction of "
                t"{Parameter('points')}; omit {Parameter('format')} and convert its scores yourself"
            )
    members, id_columns, warnings = _select_platform_members(snapshot, platform)
    default_title = "Grade" if platform == "moodle" and len(boards) == 1 else snapshot.config.title
    titles = {board: " ".join([assignment or default_title, *_list_board_labels(board, boards)]) for board in boards}
    scores = {board: _compute_final_scores(snapshot, board) for board in boards}
    rows: list[GradeRow] = []
    if platform == "canvas":
        rows.append({"Student": "Points Possible", **dict.fromkeys(titles.values(), points)})
    for member in members:
        team = snapshot.state.get_current_name(member.team)
        row: GradeRow = {"Student" if platform == "canvas" else "Full name": member.name, **member.ids}
        for board in boards:
            score = scores[board].get(team)
            row[titles[board]] = None if score is None else round(points * score, _GRADE_DIGITS)
        rows.append(row)
    if platform == "canvas":
        header = ["Student", *id_columns, *titles.values()]
    else:
        # The importer of an assignment's grading worksheet requires the last column, which may be empty.
        header = [*id_columns, "Full name", *titles.values(), *["Last modified (grade)"] * ("Identifier" in id_columns)]
    warnings += _describe_unscored_rows(snapshot, boards)
    return GradeTable(header, [{name: row.get(name) for name in header} for row in rows], warnings)


def _describe_unscored_rows(snapshot: CompetitionSnapshot, boards: list[EvaluationSet]) -> Iterator[str]:
    """One team's outdated run changes every member's score, which the table itself does not show."""
    for board in boards:
        rows = build_sorted_rows(snapshot, board)
        if rows and (unscored_count := int((~board.version_masks[rows[0].version_index]).sum())):
            yield (
                f"in track {board.track.name}, phase {board.phase.name}, {unscored_count:,} added rows are scored for "
                f"no team, since the runs of these teams lack them: {', '.join(list_outdated_teams(rows))}"
            )


def _select_platform_members(
    snapshot: CompetitionSnapshot, platform: Platform
) -> tuple[list[PlatformMember], list[str], list[str]]:
    """Return the roster members that have an id on `platform`, the id columns to write, and warnings."""
    config = snapshot.config
    all_columns = CANVAS_ID_COLUMNS if platform == "canvas" else tuple(MOODLE_ID_COLUMNS.values())
    recorded = [member for member in read_platform_ids(snapshot.competition.root) if member.ids.keys() & all_columns]
    members = [member for member in recorded if member.member in config.roster.get(member.team, ())]
    if not members:
        source = "gradebook export" if platform == "canvas" else "list of participants or grading worksheet"
        raise InputError(
            t"no {platform.title()} ids are stored for the roster; run `scorer init` with "
            t"{Parameter('roster', 'FILE')} and {platform.title()}'s {source}"
        )
    id_columns = list(all_columns)
    if platform == "moodle":
        # Moodle gives the grade of a row with an empty id to the student of the row before it.
        counts = {name: sum(name in member.ids for member in members) for name in all_columns}
        key_column = max(all_columns, key=counts.__getitem__)
        members = [member for member in members if key_column in member.ids]
        id_columns = [name for name in all_columns if all(name in member.ids for member in members)]
    included = {(snapshot.state.get_current_name(member.team), member.member) for member in members}
    omitted = [member for member, team in _list_members(snapshot) if (team, member) not in included]
    warning = f"these have no {platform.title()} id, and are not in the table: {', '.join(omitted)}"
    return members, id_columns, [warning] if omitted else []


def _list_members(snapshot: CompetitionSnapshot) -> Iterator[tuple[str, str]]:
    """Yield each roster member with the current name of their team, and then each other team that has submitted."""
    config, state = snapshot.config, snapshot.state
    for team, members in config.roster.items():
        yield from ((member, state.get_current_name(team)) for member in members or [team])
    other_teams = set(state.list_teams()) - {*list_roster_teams(config, state), BASELINE_TEAM}
    yield from ((team, team) for team in sorted(other_teams))


def _list_board_labels(board: EvaluationSet, boards: list[EvaluationSet]) -> list[str]:
    """Return the track and the phase of `board`, each only if it distinguishes `boards`."""
    track = [board.track.name] if any(other.track != board.track for other in boards) else []
    return track + ([board.phase.name] if any(other.phase != board.phase for other in boards) else [])


def _compute_final_scores(snapshot: CompetitionSnapshot, board: EvaluationSet) -> dict[str, float | None]:
    rows = build_sorted_rows(snapshot, board)
    return {row.name: row.get_final_score(row.counted_run) for row in rows if not row.is_baseline}


def _compute_results(snapshot: CompetitionSnapshot, board: EvaluationSet) -> dict[str, GradeRow]:
    rows = [row for row in build_sorted_rows(snapshot, board) if not row.is_baseline]
    ranks, results = compute_ranks(rows), {}
    for row in rows:
        run = row.counted_run
        scores = [row.get_public_score(run), row.get_final_score(run)]
        rounded_scores = [None if score is None else round(score, _SCORE_DIGITS) for score in scores]
        time = snapshot.config.format_time(run.received.time) if run.received.time else None
        values: list[object] = [ranks[row.name], *rounded_scores, run.name, time, len(row.runs)]
        results[row.name] = dict(zip(_RESULT_FIELDS, values, strict=True))
    return results


def _format_note(snapshot: CompetitionSnapshot, team: str, boards: list[EvaluationSet]) -> str:
    submissions = evaluate_team(snapshot, team)
    has_runs = any(submissions.get_accepted(board.track.name, board.phase.name) for board in boards)
    notes = [] if has_runs or submissions.rejected else ["no submission"]
    for phase in snapshot.config.phases:
        if (deadline := snapshot.state.get_team(team).get_deadline(phase)) and deadline != phase.closes:
            notes.append(f"extension in {phase.name} until {snapshot.config.format_time(deadline)}")
    for rejection in submissions.rejected:
        notes.append(f"{rejection.run or rejection.file} rejected: {' '.join(str(rejection.error).split())}")
    return "; ".join(notes)
