"""Train the detectors that need no language model on as many texts as the official A monolingual training set."""

import os
import sys
import tempfile
from pathlib import Path

from timing import generate_texts, get_program_path, measure_command

from scorer.io.records import write_rows

ROW_COUNT = 120_000

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        train = Path(temporary_directory, "train.jsonl")
        texts = [generate_texts(ROW_COUNT // 2, 480, seed=label) for label in (0, 1)]
        write_rows(train, ({"text": text, "label": label} for label in (0, 1) for text in texts[label]))
        print(f"{ROW_COUNT:,} texts, {train.stat().st_size / 1e6:.0f} MB")
        for name in sys.argv[1:] or ["ngram", "stylistic-svm", "nela-svm"]:
            os.environ["BASELINES_CACHE"] = f"{temporary_directory}/cache-{name}"
            command = [
                get_program_path("baselines"),
                "train",
                name,
                "--subtask",
                "a-mono",
                "--train",
                train,
                "--out",
                name,
            ]
            print(f"{name}: {measure_command(command, Path(temporary_directory), has_workers=True)}", flush=True)
