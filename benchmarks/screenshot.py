"""Redraw docs/leaderboard.png, from 126 synthetic teams and synthetic labels.

Given a directory, it leaves the competition and its site there to look at.
"""

import json
import random
import shutil
import subprocess
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from playwright.sync_api import sync_playwright
from timing import get_program_path

from scorer.io.records import write_rows
from scorer.tracks.definitions import TRACKS

SCREENSHOT_PATH = Path(__file__).parents[1] / "docs" / "leaderboard.png"
ROW_COUNT = 2000
OPENS = datetime(2024, 2, 1, tzinfo=UTC)
DAYS = 14
ADJECTIVES = "night stochastic token lazy greedy frozen sparse latent noisy bayesian gradient masked tiny deep"
ANIMALS = "owls parrots otters llamas foxes pandas ravens badgers lemurs"
TEAMS = [f"{adjective}-{animal}" for adjective in ADJECTIVES.split() for animal in ANIMALS.split()]
METHODS = ["DeBERTa with longer windows", "An ensemble of three", "Token probabilities", "Stylometry", "LoRA", ""]
BASELINES = {"ngram": 0.66, "roberta": 0.75}
CONFIG = """
title = "An example, with fictional teams"
description = "Can you tell which model wrote a text? The teams and the labels here are synthetic."
[[phase]]
name = "dev"
closes = 2024-01-31T23:59:00Z
[[phase]]
name = "test"
opens = 2024-02-01T00:00:00Z
closes = 2024-02-15T00:00:00Z
daily_cap = 5
counts = "finals"
revealed = true
"""


def create_example_competition(root: Path) -> None:
    rng = random.Random(3)
    (root / "competition.toml").write_text(CONFIG)
    gold = [rng.randrange(2) for _ in range(ROW_COUNT)]
    rows = [
        {"id": index, "label": label, "usage": "private" if index % 3 else "public"} for index, label in enumerate(gold)
    ]
    for track in TRACKS.values():
        for split in ("dev", "test"):
            write_rows(root / "gold" / track.get_data_file_names(split)[0], rows)

    def write_submission(directory: Path, accuracy: float, day: float, **details: str) -> None:
        rows = ({"id": index, "label": label ^ (rng.random() > accuracy)} for index, label in enumerate(gold))
        write_rows(directory / TRACKS["b"].submission_file, rows)
        submitted = (OPENS + timedelta(days=day)).isoformat()
        (directory / "entry.json").write_text(json.dumps({"phase": "test", "submitted": submitted, **details}))

    for name, accuracy in BASELINES.items():
        write_submission(root / "submissions" / "baselines" / name, accuracy, 0, baseline=name)
    for team in TEAMS:
        skill, method = min(rng.gauss(0.78, 0.065), 0.92), rng.choice(METHODS)
        for number, day in enumerate(sorted(rng.uniform(0, DAYS) for _ in range(rng.randint(1, 6))), 1):
            write_submission(
                root / "submissions" / team / f"run-{number}", skill - (DAYS - day) / 100, day, description=method
            )


def main(root: Path) -> None:
    root.mkdir(exist_ok=True)
    create_example_competition(root)
    subprocess.run(
        [get_program_path("scorer"), "leaderboard", "--out", "site"], cwd=root, check=True, capture_output=True
    )
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1240, "height": 860}, locale="en-GB", timezone_id="UTC")
        page.goto((root / "site" / "index.html").resolve().as_uri())
        page.screenshot(path=SCREENSHOT_PATH)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(sys.argv[1] if sys.argv[1:] else temporary_directory))
