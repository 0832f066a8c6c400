"""The library does not change global state in the caller's process."""

import subprocess
import sys
from pathlib import Path

from tests.support import SAMPLE

PROGRAM = """
import logging, os, random, sys
import numpy, sklearn.svm, torch, transformers

def get_state():
    return {
        "path": list(sys.path),
        "directory": os.getcwd(),
        "logging": (logging.getLogger().level, logging.getLogger().handlers[:], transformers.logging.get_verbosity()),
        "progress bars": transformers.logging.is_progress_bar_enabled(),
        "random": (random.getstate(), numpy.random.get_state()[1].tolist(), torch.get_rng_state().tolist()),
        "torch": (torch.get_num_threads(), torch.is_grad_enabled(), torch.get_default_dtype()),
    }

before = get_state()
import baselines, scorer
rows, model = sys.argv[1:]
baselines.train("mine:Mine", "b", rows)
baselines.train("roberta", "b", rows, out="model", settings={"model": model, "epochs": 1, "max_length": 16})
labels = [row["label"] for row in baselines.load("model").predict(["One text.", "Another."])]
scorer.score(labels, [0, 5], subtask="b")
print([name for name, value in get_state().items() if value != before[name]])
"""


def test_training_predicting_and_scoring_do_not_change_process_state(get_tiny_model):
    Path("mine.py").write_text("from baselines import Ngram\n\nclass Mine(Ngram):\n    longest = 1\n")
    Path("scripts").mkdir()
    Path("scripts/program.py").write_text(PROGRAM)
    command = [sys.executable, "scripts/program.py", SAMPLE / "subtaskB_train.jsonl", get_tiny_model("roberta")]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.stdout == "[]\n", process.stderr
