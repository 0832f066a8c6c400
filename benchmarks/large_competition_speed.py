"""CPU time of the competition service with 2,000 teams and 20,000 submissions of 1,000 rows each."""

import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from leaderboard_speed import SUBMISSION_FILE, format_predictions
from timing import generate_texts

from scorer.competition.commands.init import InitOptions, init_competition
from scorer.competition.service import CompetitionService
from scorer.competition.submissions.storage import SubmissionMetadata
from scorer.competition.submissions.uploads import validate_upload
from scorer.io.records import write_rows
from scorer.io.sources import Source

ROW_COUNT = 1_000
RUNS_PER_TEAM = 10


@contextmanager
def print_cpu_time(title: str) -> Iterator[None]:
    start = time.process_time()
    yield
    print(f"{title}: {time.process_time() - start:.4f} s", flush=True)


def main(directory: Path, team_count: int) -> None:
    os.environ["XDG_CONFIG_HOME"] = str(directory / "config")
    root, rng = directory / "competition", np.random.default_rng(0)
    rows = [{"text": text, "label": index % 2} for index, text in enumerate(generate_texts(ROW_COUNT, 20))]
    write_rows(directory / "gold/subtaskA_dev_monolingual.jsonl", rows)
    init_competition(InitOptions(root, "Benchmark", directory / "gold"))
    config_path = root / "competition.toml"
    config_path.write_text(config_path.read_text().replace("daily_cap = 5", "daily_cap = 50"))
    server = CompetitionService(root / "submissions")
    gold = server.competition.get_gold(server.competition.get_track("a-mono"), "dev")
    assert gold

    def generate_predictions(error_rate: float) -> bytes:
        labels = np.array(gold.table["label"]) ^ (rng.random(ROW_COUNT) < error_rate)
        return format_predictions(gold.table["id"], labels.tolist()).encode()

    metadata = SubmissionMetadata(phase="dev", split="dev", submitted=datetime.now(UTC)).encode()
    for team in range(team_count):
        error_rate = rng.uniform(0.05, 0.5)
        for run in range(RUNS_PER_TEAM):
            run_directory = root / f"submissions/team-{team}/run-{run}"
            run_directory.mkdir(parents=True)
            (run_directory / SUBMISSION_FILE).write_bytes(generate_predictions(error_rate))
            (run_directory / "entry.json").write_bytes(metadata)

    with print_cpu_time("First leaderboard, with no cache"):
        server.get_leaderboard()
    page_builder = CompetitionService(root / "submissions")  # The server ranks in a second process.
    with print_cpu_time("First leaderboard of a new process"):
        page_builder.get_leaderboard()
    with print_cpu_time("Token check"):
        server.get_team_status("team-1")
    with print_cpu_time("Upload that takes the lead, with the team's view"):
        upload = validate_upload(server.competition, [Source.from_bytes(SUBMISSION_FILE, generate_predictions(0.01))])
        server.submit("team-1", upload)
        server.get_team_view("team-1")
    with print_cpu_time("Leaderboard after that upload"):
        page_builder.get_leaderboard()
    with print_cpu_time("Leaderboard with no change"):
        page_builder.get_leaderboard()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory), int(sys.argv[1]) if sys.argv[1:] else 2_000)
