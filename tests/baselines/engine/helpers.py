"""Data and helpers for the engine's tests."""

import os
import socket
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager

import pytest

from baselines.data.loading import read_rows
from baselines.model.presets import build_detector
from scorer.tracks.definitions import TRACKS
from tests.support import ROOT, SAMPLE

torch = pytest.importorskip("torch")

TRAIN, DEV = SAMPLE / "subtaskA_train_monolingual.jsonl", SAMPLE / "subtaskA_dev_monolingual.jsonl"
ROWS = read_rows(TRAIN, TRACKS["a-mono"])
BOUNDARY_ROWS = read_rows(SAMPLE / "subtaskC_train.jsonl", TRACKS["c"])
TEXTS = [row.text for row in read_rows(DEV, TRACKS["a-mono"])]
# With these, two runs that should train the same model agree to rounding.
DETERMINISTIC_SETTINGS = {"epochs": 1, "dropout": 0, "learning_rate": 1e-3, "precision": "fp32"}


def configure_detector(model, preset="roberta", track="a-mono", **settings):
    return build_detector(preset, TRACKS[track], DETERMINISTIC_SETTINGS | {"model": model} | settings)


def fit_detector(model, preset="roberta", track="a-mono", rows=None, **settings):
    detector = configure_detector(model, preset, track, **settings)
    detector.fit(rows or (BOUNDARY_ROWS if track == "c" else ROWS), ())
    return detector


def compute_weight_distance(first, second):
    """Return the largest difference between two detectors' weights, except those that no loss depends on."""
    first_weights, second_weights = first.network.state_dict(), second.network.state_dict()
    # A key's bias changes no attention, so its gradient is rounding noise, which Adam scales up.
    names = [name for name in first_weights if not name.endswith(("key.bias", "k_lin.bias"))]
    return max(float((first_weights[name] - second_weights[name]).abs().max()) for name in names)


def exhaust_memory():
    torch.empty(2**60, dtype=torch.uint8)


@contextmanager
def register_layer_hook(hook):
    with torch.nn.modules.module.register_module_forward_hook(hook):
        yield


class TorchCallCounter(torch.overrides.TorchFunctionMode):
    """Counts this thread's calls to torch by name. A move to the host is counted as `cpu`."""

    def __init__(self):
        self.counts = Counter()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name = getattr(function, "__name__", "")
        self.counts["cpu" if name == "to" and any(arg == "cpu" for arg in args[1:2]) else name] += 1
        return function(*args, **kwargs or {})


def find_free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def start_launcher(options, module, *arguments, **environment):
    command = [sys.executable, "-m", "accelerate.commands.launch", *options, "-m", module, *arguments]
    path = os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")])
    environment = os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": path} | environment
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(list(map(str, command)), env=environment, **pipes)


def wait_for_output(*processes):
    """Return the result of each process, which must succeed. None is left running."""
    try:
        results = []
        for process in processes:
            stdout, stderr = process.communicate(timeout=400)
            assert process.returncode == 0, stderr
            results.append(subprocess.CompletedProcess(process.args, 0, stdout, stderr))
        return results
    finally:
        for process in processes:
            process.terminate()


def run_with_launcher(options, module, *arguments, **environment):
    """Run `module` under `accelerate launch`, and return its standard output."""
    options = [*options, "--main_process_port", find_free_port()]
    return wait_for_output(start_launcher(options, module, *arguments, **environment))[0].stdout
