"""Selects the run that counts for each team, and ranks the teams on one board.

Two invariants hold here. All teams are scored on the same rows. And which runs can count depends only on the team's
selection, the order of its runs, and the scores that it was shown.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from scorer.competition.config import BASELINE_TEAM, Phase
from scorer.competition.evaluation.eligibility import AcceptedSubmission, TeamSubmissions, evaluate_all_teams
from scorer.competition.evaluation.evaluator import SubmissionEvaluator
from scorer.competition.evaluation.reference import EvaluationSet
from scorer.competition.evaluation.snapshot import CompetitionSnapshot
from scorer.competition.leaderboard.schema import Board, BoardPart, RunSummary, Standing
from scorer.metrics.intervals import SIGNIFICANCE_LEVEL

MAX_COMPARED_TEAMS = 200
"""Only this many top teams are compared with the best, since the cost is quadratic in their number."""

ScoreGetter = Callable[[AcceptedSubmission], float | None]


@dataclass
class LeaderboardRow:
    """A team, or one baseline system, on one board."""

    evaluation_set: EvaluationSet
    version_index: int
    """The index in `evaluation_set.version_masks` of the rows that the board scores."""
    name: str
    is_baseline: bool
    runs: list[AcceptedSubmission]
    """Oldest first."""
    selected: Sequence[str] = ()

    @cached_property
    def candidates(self) -> list[AcceptedSubmission]:
        """The runs whose final scores can count: one, or the team's finals."""
        phase, gives_feedback = self.evaluation_set.phase, self.evaluation_set.gives_feedback
        runs = [run for run in self.runs if not self.is_outdated(run)] or self.runs
        if runs[0].is_late:
            return runs
        if gives_feedback and phase.counts != "last":
            runs = self._sort_runs(runs, self.get_feedback_score)
        else:
            runs = runs[::-1]
        if phase.counts != "finals":
            return runs[:1]
        return sorted(runs, key=lambda run: run.name not in self.selected)[: phase.finals]

    @cached_property
    def counted_run(self) -> AcceptedSubmission:
        if self.evaluation_set.is_hidden:
            return self.candidates[0]
        return self.get_best_candidate(self.get_ranking_score)

    def get_best_candidate(self, get_score: ScoreGetter) -> AcceptedSubmission:
        return self._sort_runs(self.candidates, get_score)[0]

    def is_outdated(self, run: AcceptedSubmission) -> bool:
        return _get_newest_version_index(run) < self.version_index

    def get_public_score(self, run: AcceptedSubmission) -> float | None:
        return None if self.is_outdated(run) else run.score.public_scores[self.version_index]

    def get_final_score(self, run: AcceptedSubmission) -> float | None:
        return None if self.is_outdated(run) else run.score.final_scores[self.version_index]

    def get_feedback_score(self, run: AcceptedSubmission) -> float | None:
        """Return the score that is shown before the reveal."""
        return self.get_public_score(run) if self.evaluation_set.gives_feedback else None

    def get_ranking_score(self, run: AcceptedSubmission) -> float | None:
        return self.get_final_score(run) if self.evaluation_set.revealed else self.get_feedback_score(run)

    def get_sort_key(self, get_score: ScoreGetter) -> tuple[float, tuple[float, int]]:
        """Return a key that sorts rows by their best unrounded score, and then by the earlier run."""
        run = self.get_best_candidate(get_score)
        return self._get_loss(get_score(run)), run.record.sort_key

    def summarize_runs(self) -> list[RunSummary]:
        has_finals = self.evaluation_set.phase.counts == "finals"
        is_undecided = self.evaluation_set.is_hidden and len(self.candidates) > 1
        return [
            RunSummary(
                run=run.name,
                time=format_iso_time(run.received.time),
                score=self.get_ranking_score(run),
                public_score=self.get_feedback_score(run),
                description=run.description,
                counted=run is self.counted_run and not (is_undecided or run.is_late),
                chosen=run.name in self.selected,
                final=has_finals and not run.is_late and run in self.candidates,
                late=run.is_late,
                outdated=self.is_outdated(run),
            )
            for run in self.runs
        ]

    def _sort_runs(self, runs: list[AcceptedSubmission], get_score: ScoreGetter) -> list[AcceptedSubmission]:
        """Sort best first. A tie goes to the run with more of the added rows, and then to the earlier one."""
        return sorted(
            runs,
            key=lambda run: (self._get_loss(get_score(run)), -_get_newest_version_index(run), run.record.sort_key),
        )

    def _get_loss(self, score: float | None) -> float:
        if score is None:
            return math.inf
        return -score if self.evaluation_set.metric.higher_is_better else score


def _get_newest_version_index(run: AcceptedSubmission) -> int:
    return len(run.score.final_scores) - 1


def format_iso_time(time: datetime | None) -> str | None:
    return time.isoformat(timespec="seconds") if time else None


def get_effective_counts(phase: Phase, *, gives_feedback: bool) -> str:
    return "last" if phase.counts == "best" and not gives_feedback else phase.counts


def build_rows(
    evaluation_set: EvaluationSet, version_index: int, teams: Iterable[TeamSubmissions], *, late: bool = False
) -> list[LeaderboardRow]:
    """Return a row for each of `teams` that has a run on the board, and for each baseline system."""
    board, rows = (evaluation_set.track.name, evaluation_set.phase.name), []
    for team in teams:
        is_baseline, runs_by_name = team.team == BASELINE_TEAM, defaultdict(list)
        for run in team.get_accepted(*board, late=late):
            runs_by_name[(run.received.file.metadata.baseline or run.name) if is_baseline else team.team].append(run)
        rows += [
            LeaderboardRow(evaluation_set, version_index, name, is_baseline, runs, team.finals.get(board, ()))
            for name, runs in runs_by_name.items()
        ]
    return rows


def find_shared_version(snapshot: CompetitionSnapshot, evaluation_set: EvaluationSet) -> int:
    """Return the index of the newest row set that every team's candidate runs answer.

    Runs are first compared on the oldest rows, so an older run drops out only once its team has superseded it.
    """
    index, last_index = 0, len(evaluation_set.version_masks) - 1
    while index < last_index:
        rows = build_rows(evaluation_set, index, evaluate_all_teams(snapshot))
        rows = [row for row in rows if not row.is_baseline] or rows
        shared_index = min(
            (_get_newest_version_index(run) for row in rows for run in row.candidates), default=last_index
        )
        if shared_index == index:
            break
        index = shared_index
    return index


def build_sorted_rows(
    snapshot: CompetitionSnapshot, evaluation_set: EvaluationSet, *, late: bool = False
) -> list[LeaderboardRow]:
    """Return the board's rows, best first, or by name while the order would be feedback."""
    rows = build_rows(
        evaluation_set, find_shared_version(snapshot, evaluation_set), evaluate_all_teams(snapshot), late=late
    )
    if evaluation_set.is_hidden:
        return sorted(rows, key=lambda row: (row.is_baseline, row.name))
    return sorted(rows, key=lambda row: row.get_sort_key(row.get_ranking_score))


def compute_ranks(sorted_rows: Iterable[LeaderboardRow]) -> dict[str, int]:
    """Return each team's rank. Baselines have none."""
    return {team: rank for rank, team in enumerate((row.name for row in sorted_rows if not row.is_baseline), 1)}


def get_board_part(evaluation_set: EvaluationSet) -> BoardPart:
    if evaluation_set.is_hidden:
        return "hidden"
    if evaluation_set.ranking_mask.all():
        return "all"
    return "private" if evaluation_set.revealed else "public"


def build_board(snapshot: CompetitionSnapshot, evaluation_set: EvaluationSet) -> Board:
    track, phase, rows = evaluation_set.track, evaluation_set.phase, build_sorted_rows(snapshot, evaluation_set)
    late_rows = build_sorted_rows(snapshot, evaluation_set, late=True) if evaluation_set.revealed else []
    board = Board(
        track=track.name,
        title=track.title,
        phase=phase.name,
        metric=track.ranking_metric,
        higher_is_better=evaluation_set.metric.higher_is_better,
        extra_metrics=list(evaluation_set.metrics.extras),
        counts=get_effective_counts(phase, gives_feedback=evaluation_set.gives_feedback),
        part=get_board_part(evaluation_set),
        rows=None,
        standings=list(map(_build_standing, rows)),
        classes=list(track.classes),
        submission_file=track.submission_file,
        split=phase.split,
        opens=format_iso_time(phase.opens),
        closes=format_iso_time(phase.closes),
        daily_cap=phase.daily_cap,
        total_cap=phase.total_cap,
        finals=phase.finals if phase.counts == "finals" else None,
        sealed=phase.sealed,
        feedback=evaluation_set.gives_feedback,
        revealed=evaluation_set.revealed,
        public_share=float(evaluation_set.public_mask.mean()),
        late_submissions=phase.late_submissions,
        late_standings=list(map(_build_standing, late_rows)),
    )
    if rows or late_rows:
        version_index = [*rows, *late_rows][0].version_index
        version_mask = evaluation_set.version_masks[version_index]
        if unscored_rows := int((~version_mask).sum()):
            board.unscored_rows, board.outdated_teams = unscored_rows, list_outdated_teams(rows)
        if not evaluation_set.is_hidden:
            board.rows = int((evaluation_set.ranking_mask & version_mask).sum())
            _add_ranks(board, rows)
            _add_statistics(board, rows, evaluation_set, version_index, snapshot.evaluator)
    return board


def list_outdated_teams(rows: list[LeaderboardRow]) -> list[str]:
    """Return the teams that keep the board on its present rows."""
    rows = [row for row in rows if not row.is_baseline] or rows
    return sorted(row.name for row in rows if min(map(_get_newest_version_index, row.candidates)) == row.version_index)


def _build_standing(row: LeaderboardRow) -> Standing:
    run = row.counted_run
    return Standing(
        team=row.name,
        run=run.name,
        baseline=row.is_baseline,
        description=run.description,
        link=run.link,
        history=row.summarize_runs(),
        score=row.get_ranking_score(run),
        public_score=row.get_feedback_score(run),
    )


def _add_ranks(board: Board, rows: list[LeaderboardRow]) -> None:
    ranks, public_ranks = compute_ranks(rows), {}
    if board.part == "private" and board.feedback:
        public_ranks = compute_ranks(sorted(rows, key=lambda row: row.get_sort_key(row.get_feedback_score)))
    for standing in board.standings:
        if not standing.baseline and standing.score is not None:
            standing.rank = ranks[standing.team]
            standing.rank_change = public_ranks[standing.team] - standing.rank if public_ranks else None


def _add_statistics(
    board: Board,
    rows: list[LeaderboardRow],
    evaluation_set: EvaluationSet,
    version_index: int,
    evaluator: SubmissionEvaluator,
) -> None:
    standings: list[Standing] = []
    files = []
    for standing, row in zip(board.standings, rows, strict=True):
        if standing.score is not None:
            file = row.counted_run.received, row.counted_run.score
            standing.interval = evaluator.compute_interval(evaluation_set, version_index, file)
            standing.extra_metrics = evaluator.compute_extra_metrics(evaluation_set, version_index, file)
            if not standing.baseline and len(standings) < MAX_COMPARED_TEAMS:
                standings.append(standing)
                files.append(file)
    for standing, p_value in zip(
        standings, evaluator.compute_p_values(evaluation_set, version_index, files), strict=True
    ):
        standing.p_value, standing.tied_with_leader = p_value, p_value >= SIGNIFICANCE_LEVEL or standing.rank == 1
