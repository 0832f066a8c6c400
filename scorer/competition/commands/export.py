"""`scorer admin gold` and `scorer admin export`: the gold and the ranked submissions as unencrypted files."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path

from scorer.checks.alignment import Id
from scorer.checks.overwrite import OutputKind, check_output, make_marked_directory_kind, mark_directory
from scorer.competition.config import BASELINE_TEAM
from scorer.competition.dataset import DATA_DIRECTORY, Competition, read_header
from scorer.competition.evaluation.reference import EvaluationSet
from scorer.competition.evaluation.snapshot import CompetitionSnapshot
from scorer.competition.leaderboard.ranking import LeaderboardRow, build_sorted_rows, compute_ranks
from scorer.competition.release.ids import has_encrypted_gold, read_issued_rows
from scorer.competition.release.manifest import MANIFEST_DIRECTORY
from scorer.competition.release.rows import TASK_COLUMNS, open_text_spool
from scorer.competition.submissions.parser import ParsedSubmission
from scorer.errors import InputError
from scorer.io.atomic import create_directory_atomically, write_file
from scorer.io.gitignore import ignore_files
from scorer.io.records import write_rows
from scorer.metrics.registry import METRICS
from scorer.tracks.definitions import Track

_GOLD_FIELDS = {"id", "label", "text", "usage", "original_id", *TASK_COLUMNS}
_EXPORTED_GOLD = OutputKind(
    "gold that was exported before", lambda path: {"original_id"} <= set(read_header(path)) <= _GOLD_FIELDS
)
_EXPORT_KIND = "export"


@dataclass
class RankedSubmission:
    rank: int | None
    """None for a baseline."""
    team: str
    run: str
    metrics: dict[str, float]
    description: str
    link: str


@dataclass
class FinalRanking:
    track: Track
    phase: str
    row_count: int
    submissions: list[RankedSubmission] = field(default_factory=list)


def export_gold(competition: Competition, out: Path, *, force: bool = False) -> list[Path]:
    """Write a git-ignored file for each track and split to the directory `out`, and return their paths."""
    check_not_published(competition, out)
    paths = {
        (track, split): out / track.get_data_file_names(split)[0]
        for track in competition.tracks.values()
        for split in competition.config.splits
        if has_encrypted_gold(competition, track, split) and competition.get_gold(track, split)
    }
    if not paths:
        raise InputError(f"{competition.gold_directory} has no encrypted gold; its files can be used as they are")
    for path in paths.values():
        check_output(path, _EXPORTED_GOLD, force=force)
    ignore_files(out, [path.name for path in paths.values()])
    for (track, split), path in paths.items():
        write_rows(path, _read_gold_records(competition, track, split))
    return list(paths.values())


def export_results(
    snapshot: CompetitionSnapshot,
    out: Path,
    format_ranking: Callable[[FinalRanking], dict[str, str]],
    *,
    force: bool = False,
) -> list[str]:
    """Replace the directory `out` with the gold, each ranked submission and the final rankings. Return warnings.

    `snapshot` must have every phase revealed. `format_ranking` returns a ranking's files by suffix.
    """
    competition, warnings = snapshot.competition, []
    check_not_published(competition, out)
    inputs = [competition.gold_directory, competition.root / "submissions"]
    check_output(out, make_marked_directory_kind(_EXPORT_KIND), inputs=inputs, force=force)
    rows_by_board = {board: build_sorted_rows(snapshot, board) for board in snapshot.evaluator.evaluation_sets.values()}
    with create_directory_atomically(out, replace=True) as directory:
        write_file(directory / ".gitignore", "*\n")
        for track, split in dict.fromkeys((board.track, board.phase.split) for board in rows_by_board):
            boards = [board for board in rows_by_board if (board.track, board.phase.split) == (track, split)]
            # One gold file serves every team, so it has only the rows that they all answered.
            version_indices = [(board, row.version_index) for board in boards for row in rows_by_board[board][:1]]
            shared_ids = set(boards[0].gold.ids)
            for board, index in version_indices:
                shared_ids.intersection_update(compress(board.gold.ids, board.version_masks[index]))
            if omitted_count := len(boards[0].gold.ids) - len(shared_ids):
                warnings.append(
                    f"{omitted_count:,} {split} rows of track {track.name} are omitted, since they were added after "
                    "some ranked submissions"
                )
            records = (record for record in _read_gold_records(competition, track, split) if record["id"] in shared_ids)
            write_rows(directory / "gold" / track.get_data_file_names(split)[0], records)
            for board, _ in version_indices:
                ranking = _export_board(snapshot, board, rows_by_board[board], shared_ids, directory)
                for suffix, content in format_ranking(ranking).items():
                    write_file(directory / "rankings" / f"{board.phase.name}_{track.name}{suffix}", content)
        mark_directory(directory, _EXPORT_KIND)
    return warnings


def check_not_published(competition: Competition, out: Path, *, may_be_site: bool = False) -> None:
    """Raise `InputError` if `out` is in a directory that participants get, or in a written leaderboard site.

    With `may_be_site`, `out` itself may hold a site, such as an earlier preview.
    """
    out = out.resolve()
    names = (DATA_DIRECTORY, competition.config.ids, "submissions", "site", MANIFEST_DIRECTORY, ".github")
    is_in_site = any(
        (directory / "index.html").exists() and (directory / "leaderboard.json").exists()
        for directory in (out.parents if may_be_site else (out, *out.parents))
        if directory != competition.root.resolve()
    )
    if is_in_site or any(out.is_relative_to((competition.root / name).resolve()) for name in names):
        raise InputError(f"{out} is published, so private data cannot go there; choose another directory")


def _export_board(
    snapshot: CompetitionSnapshot, board: EvaluationSet, rows: list[LeaderboardRow], ids: Collection[Id], out: Path
) -> FinalRanking:
    scored_mask = board.final_mask & board.version_masks[rows[0].version_index]
    metrics = {board.track.ranking_metric: board.metric, **board.metrics.extras}
    metrics |= {name: metric for name, metric in METRICS.items() if name not in metrics}
    ranking, ranks = FinalRanking(board.track, board.phase.name, int(scored_mask.sum())), compute_ranks(rows)
    for row in rows:
        run = row.counted_run
        if row.get_final_score(run) is None:
            continue
        parsed = snapshot.evaluator.parse_scored_file(run.received, run.score)
        stem = f"{BASELINE_TEAM}/{run.name or BASELINE_TEAM}" if row.is_baseline else row.name
        records = (record for record in _list_prediction_records(parsed) if record["id"] in ids)
        write_rows(out / board.phase.name / board.track.name / f"{stem}.jsonl", records)

        inputs = board.build_submission_inputs(parsed, scored_mask)
        values = {name: metric.compute(inputs) for name, metric in metrics.items() if metric.can_compute(inputs)}
        rank = None if row.is_baseline else ranks[row.name]
        ranking.submissions.append(RankedSubmission(rank, row.name, run.name, values, run.description, run.link))
    return ranking


def _list_prediction_records(parsed: ParsedSubmission) -> Iterator[dict[str, object]]:
    columns = {"id": parsed.ids, "label": parsed.predictions.labels, "score": parsed.predictions.scores}
    present = {name: values for name, values in columns.items() if values}
    return (dict(zip(present, row, strict=True)) for row in zip(*present.values(), strict=True))


def _read_gold_records(competition: Competition, track: Track, split: str) -> Iterator[dict[str, object]]:
    """Yield the gold under the public ids, with its metadata and its texts."""
    if not has_encrypted_gold(competition, track, split):
        gold = competition.read_gold(track, split, [*TASK_COLUMNS, "text"])
        assert gold
        columns = {name: values for name, values in gold.table.columns.items() if gold.table.has_field(name)}
        columns["id"] = gold.ids
        yield from (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
        return
    with open_text_spool() as spool:
        rows = read_issued_rows(competition, track, split, spool)
        names = [name for name in TASK_COLUMNS if any(name in (row.metadata or ()) for row in rows)]
        for row in rows:
            record: dict[str, object] = {"id": row.id, "label": row.label, "original_id": row.original_id}
            record |= {name: (row.metadata or {}).get(name) for name in names}
            record |= {"usage": row.usage} if row.usage else {}
            yield record | ({"text": spool.read_text(row)} if row.text else {})
