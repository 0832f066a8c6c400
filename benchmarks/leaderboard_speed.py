"""`scorer leaderboard` at the size of the real A monolingual track, and at ten times that.

Each size is timed on a bare directory of submissions. The smallest is also timed as a sealed competition, as a fresh CI
runner finds it.
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
from timing import generate_texts, get_program_path, measure_command

from scorer.competition.commands.init import InitOptions, init_competition
from scorer.competition.service import CompetitionService
from scorer.competition.submissions.uploads import validate_upload
from scorer.io.records import write_rows
from scorer.io.sources import Source

ROW_COUNT = 34_272
SUBMISSION_FILE = "subtask_a_monolingual.jsonl"


def format_predictions(ids: list[int], labels: list[int]) -> str:
    return "".join(f'{{"id": {row_id}, "label": {label}}}\n' for row_id, label in zip(ids, labels, strict=True))


def main(directory: Path, sizes: list[int]) -> None:
    os.environ["XDG_CONFIG_HOME"] = str(directory / "config")
    bare, sealed = directory / "bare", directory / "sealed"
    rng = np.random.default_rng(0)
    gold = rng.integers(2, size=ROW_COUNT)
    rows = enumerate(zip(generate_texts(ROW_COUNT, 400), gold.tolist(), strict=True))
    write_rows(
        bare / "gold/subtaskA_monolingual.jsonl",
        ({"text": text, "label": label, "id": index} for index, (text, label) in rows),
    )
    init_competition(InitOptions(sealed, "Benchmark", bare / "gold"))
    service = CompetitionService(sealed / "submissions")
    released_gold = service.competition.read_gold(
        service.competition.get_track("a-mono"), "test", ["original_id"]
    ).table

    for team in range(1, max(sizes) + 1):
        labels = gold ^ (rng.random(ROW_COUNT) < rng.uniform(0.03, 0.5))
        path = bare / f"submissions/team-{team}/run-1/{SUBMISSION_FILE}"
        path.parent.mkdir(parents=True)
        path.write_text(format_predictions(list(range(ROW_COUNT)), labels.tolist()))
        if team <= min(sizes):
            content = format_predictions(released_gold["id"], labels[released_gold["original_id"]].tolist()).encode()
            service.submit(
                f"team-{team}", validate_upload(service.competition, [Source.from_bytes(SUBMISSION_FILE, content)])
            )
        if team in sizes:
            time_leaderboard(f"{team:,} teams, {ROW_COUNT:,} rows each", bare, "--gold", "gold")

    for cache in (directory / "config").rglob("*.cache"):
        cache.unlink()
    time_leaderboard(f"{min(sizes):,} teams, sealed", sealed, "--reveal")


def time_leaderboard(title: str, root: Path, *options: str) -> None:
    print(
        f"{title}: {measure_command([get_program_path('scorer'), 'leaderboard', '--out', 'site', *options], root)}",
        flush=True,
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory), [int(size) for size in sys.argv[1:]] or [126, 1260])
