"""`scorer admin correct`: change the gold of a running competition in one transaction, and list the rank changes."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from scorer.competition.audit.gitignore import allow_data_files
from scorer.competition.leaderboard.builder import describe_correction
from scorer.competition.leaderboard.ranking import build_sorted_rows, compute_ranks
from scorer.competition.release.builder import ReleaseBuilder, read_unsplit_file, resolve_file_track
from scorer.competition.release.rows import ReleaseReport, open_text_spool
from scorer.competition.service import CompetitionService
from scorer.errors import InputError
from scorer.io.columns import DEFAULT_COLUMNS, ColumnMapping
from scorer.io.transaction import open_transaction


class RankingKey(NamedTuple):
    """A board as it is shown now or, with `is_secret`, as it will be at the reveal."""

    track: str
    phase: str
    is_secret: bool


Rankings = dict[RankingKey, dict[str, int]]


def correct_gold(
    service: CompetitionService,
    gold: Path,
    *,
    subtask: str | None = None,
    columns: ColumnMapping = DEFAULT_COLUMNS,
    published_data: Path | None = None,
    force: bool = False,
) -> tuple[ReleaseReport, list[str]]:
    """Apply `gold`, a labelled file or a directory of them. Return the report, and a line for each change."""
    if not gold.exists():
        raise InputError(f"{gold} does not exist")
    with service.transaction() as snapshot, open_text_spool() as spool:
        competition = snapshot.competition
        if not competition.config.public_key:
            raise InputError(f"the gold is not encrypted, so edit the files in {competition.gold_directory}")
        previous_rankings = _compute_rankings(service)
        builder = ReleaseBuilder(
            competition, spool, columns=columns, published_data=published_data, is_correction=True, force=force
        )
        if gold.is_dir():
            builder.add_directory(gold, subtask)
        else:
            table = read_unsplit_file(gold, spool, columns)
            builder.add_file(gold, table, resolve_file_track(competition, gold, subtask))
        with open_transaction(competition.root) as transaction:
            builder.write(transaction)
            service.commit(transaction, *builder.corrections)
        allow_data_files(service.competition, builder.report)
        rank_changes = list(_describe_rank_changes(previous_rankings, _compute_rankings(service)))
    if any(correction.added for correction in builder.corrections):
        builder.report.messages.append(
            "New submissions must have the added rows, so tell the teams to get the data again. A board scores the "
            "added rows once every team's counted submission has them."
        )
    return builder.report, [*map(describe_correction, builder.corrections), *(rank_changes or ["No rank moved."])]


def _compute_rankings(service: CompetitionService) -> Rankings:
    rankings = {}
    current, revealed = service.get_snapshot(), service.get_snapshot(reveal=True)
    for board, evaluation_set in current.evaluator.evaluation_sets.items():
        if not evaluation_set.is_hidden:
            rankings[RankingKey(*board, is_secret=False)] = compute_ranks(build_sorted_rows(current, evaluation_set))
        if evaluation_set.is_hidden or not (evaluation_set.revealed or evaluation_set.ranking_mask.all()):
            final_rows = build_sorted_rows(revealed, revealed.evaluator.evaluation_sets[board])
            rankings[RankingKey(*board, is_secret=True)] = compute_ranks(final_rows)
    return rankings


def _describe_rank_changes(previous: Rankings, current: Rankings) -> Iterator[str]:
    for key, new_ranks in current.items():
        old_ranks = previous.get(key, {})
        board = f"Track {key.track}, phase {key.phase}" + (" (not yet revealed)" if key.is_secret else "")
        for team in new_ranks | old_ranks:
            old_rank, new_rank = old_ranks.get(team, "no rank"), new_ranks.get(team, "no rank")
            if old_rank != new_rank:
                yield f"{board}: {team} moved from {old_rank} to {new_rank}."
