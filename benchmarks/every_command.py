"""Time and peak memory of each command and Python call on synthetic A monolingual files, as a Markdown table."""

import argparse
import os
import random
import shlex
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from timing import generate_texts, get_program_path, measure_command

from scorer.data.official import OFFICIAL_ROW_COUNTS
from scorer.io.records import read_table, write_rows
from scorer.io.sources import get_single_source
from scorer.tracks.definitions import TRACKS

FAILED = "failed"
WORDS = 420
HUMAN_TEXTS = 300
TRACK = TRACKS["a-mono"]
OFFICIAL = OFFICIAL_ROW_COUNTS[TRACK.name]
SIZES = {
    "Small": {"train": 200, "dev": 100, "test": 100},
    "Official": OFFICIAL,
    # The training set grows only threefold, because `ngram` holds it in memory.
    "Ten times": {"train": 3 * OFFICIAL["train"], "dev": 10 * OFFICIAL["dev"], "test": 10 * OFFICIAL["test"]},
}
FILES = {split.upper(): f"gold/{TRACK.get_data_file_names(split)[0]}" for split in OFFICIAL} | {
    "PRED": TRACK.submission_file
}
SCORING_JOBS = [
    "scorer score PRED TEST",
    "scorer score PRED TEST --by source",
    "scorer validate PRED --against TEST",
    "scorer compare PRED other.jsonl TEST",
    "scorer report PRED TEST --out report.html",
    "scorer table PRED other.jsonl --gold TEST",
    "scorer init contest --gold gold",
    "python -c \"import scorer; scorer.score('PRED', 'TEST')\"",
    "python -c \"import scorer; scorer.validate('PRED', against='TEST')\"",
    "python -c \"import scorer; scorer.compare('PRED', 'other.jsonl', 'TEST')\"",
    "baselines ensemble PRED other.jsonl --method mean --out both.jsonl",
]
# These run in the competition's directory, on predictions for its new ids.
COMPETITION_JOBS = [
    "scorer submit ../submission.jsonl --team owls",
    "scorer admin collect ../uploads",
    "scorer leaderboard --reveal --out ../site",
    "scorer admin check",
    "scorer admin correct --gold ../gold",
    "scorer admin grades --out ../grades.csv",
    "scorer admin gold --out ../exported",
    "scorer admin export --out ../archive",
    "scorer admin backup --out ../backup.tar",
    "scorer admin team owls",
    "scorer admin console",
    "scorer admin announce 'The test set is out.'",
    "scorer admin extend owls --until 2099-01-01",
    "scorer admin rename owls larks",
    "scorer admin withdraw larks run-1",
    "scorer admin merge ada larks",
    "scorer admin disqualify larks",
    "scorer bundle",
    "scorer admin reveal test",
]
DETECTOR_JOBS = [
    "baselines train ngram --subtask a-mono --train TRAIN --out model",
    "baselines predict model TEST --out ngram.jsonl",
    "python -c \"import baselines; baselines.load('model').predict('One text.')\"",
    "baselines predict model TEST --format coling --out coling.jsonl",
    "baselines detect --text 'One text.'",
    "baselines detect DEV --model model --out detected.html",
    "baselines calibrate model --human human.jsonl --out calibrated",
    "baselines explain model DEV --id 0 --out why.html",
    "baselines run majority --subtask a-mono --data gold --split test",
    "baselines run majority --subtask a-mono --data gold --seeds 3",
    "baselines experiment leave-out ngram --subtask a-mono --data DEV --by source --out study",
    "baselines corpus import TEST --subtask a-mono --out corpus",
    "baselines corpus stats TEST",
    "baselines corpus survey TEST --subtask a-mono --out survey",
]
# These download a small pretrained model.
NEURAL_JOBS = [
    "baselines train roberta --subtask a-mono --train TRAIN --model sentence-transformers/all-MiniLM-L6-v2 "
    "--epochs 1 --set max_length=32 --report-to tensorboard --out encoder",
    "baselines export encoder --out exported-encoder",
]
SIZE_SPECIFIC_JOBS = {
    "Small": ["scorer --help", "baselines --help", "baselines list", "scorer data sample", *NEURAL_JOBS],
    "Official": ["scorer data verify gold"],
}
PREREQUISITES = ("scorer submit", "scorer init", "baselines train")


def write_inputs(directory: Path, rows: dict[str, int]) -> None:
    rng = random.Random(0)
    for seed, (split, count) in enumerate(rows.items()):
        labels = rng.choices([0, 1], k=count)
        texts = [iter(generate_texts(labels.count(label), WORDS, 2 * seed + label)) for label in (0, 1)]
        write_rows(
            directory / FILES[split.upper()],
            (
                {"id": index, "text": next(texts[label]), "label": label, "source": rng.choice("vwxyz")}
                for index, label in enumerate(labels)
            ),
        )
    for name in (FILES["PRED"], "other.jsonl"):
        scores = [rng.betavariate(1 + 2 * label, 3 - 2 * label) for label in labels]
        predictions = ({"label": round(score), "score": score, "probs": [1 - score, score]} for score in scores)
        write_rows(directory / name, ({"id": index} | row for index, row in enumerate(predictions)))
    human_texts = generate_texts(HUMAN_TEXTS, WORDS, seed=2 * len(rows))  # None of them is a training text.
    write_rows(directory / "human.jsonl", ({"text": text} for text in human_texts))


def write_submissions(directory: Path) -> None:
    rng = random.Random(0)
    ids = read_table(get_single_source(directory / "contest/ids" / TRACK.get_data_file_names("test")[0]), ["id"])["id"]
    for name in ("submission.jsonl", "uploads/ada.jsonl"):
        write_rows(directory / name, ({"id": row_id, "label": rng.randrange(2)} for row_id in ids))


def build_command(job: str) -> list[str]:
    for name, path in FILES.items():
        job = job.replace(name, path)
    program, *arguments = shlex.split(job)
    return [get_program_path(program), *arguments]


def measure_jobs(word: str, size: str, root: Path) -> Iterator[tuple[str, str]]:
    """Yield each selected job with its resource usage, or with `FAILED`."""
    os.environ.update(BASELINES_CACHE=str(root), XDG_CONFIG_HOME=str(root / "config"))
    write_inputs(root, SIZES[size])
    for job in [*SIZE_SPECIFIC_JOBS.get(size, []), *SCORING_JOBS, *COMPETITION_JOBS, *DETECTOR_JOBS]:
        if word not in job and not job.startswith(PREREQUISITES):
            continue
        if job == COMPETITION_JOBS[0]:
            write_submissions(root)
        directory = root / "contest" if job in COMPETITION_JOBS else root
        has_workers = job in DETECTOR_JOBS and size != "Small"
        try:
            yield job, str(measure_command(build_command(job), directory, has_workers=has_workers))
        except ChildProcessError as error:
            print(error, file=sys.stderr)
            yield job, FAILED


def main(word: str, sizes: list[str]) -> None:
    table: dict[str, dict[str, str]] = {}
    for size in sizes:
        with tempfile.TemporaryDirectory() as directory:
            for job, usage in measure_jobs(word, size, Path(directory)):
                table.setdefault(job, {})[size] = usage
                print(f"{size}: {job}: {usage}", file=sys.stderr)
    print(f"| Job | {' | '.join(sizes)} |\n|---|{'---|' * len(sizes)}")
    for job, usages in table.items():
        print(f"| `{job}` | {' | '.join(usages.get(size, '') for size in sizes)} |")
    sys.exit(any(FAILED in usages.values() for usages in table.values()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "word", nargs="?", default="", help="run only the jobs that contain it, and their prerequisites"
    )
    parser.add_argument("--size", action="append", choices=SIZES)
    options = parser.parse_args()
    main(options.word, options.size or list(SIZES))
