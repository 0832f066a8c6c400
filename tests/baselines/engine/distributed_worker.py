"""The worker of test_launch.py: `distributed_worker MODEL SCENARIO...` runs each scenario in every process."""

import json
import os
import runpy
import sys
from contextlib import suppress
from pathlib import Path

import torch
from torch.distributed.tensor import DTensor
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.profiler import ProfilerActivity, profile

from baselines import train
from tests.baselines.engine.helpers import (
    BOUNDARY_ROWS,
    DETERMINISTIC_SETTINGS,
    ROWS,
    configure_detector,
    exhaust_memory,
    register_layer_hook,
)
from tests.support import build_set_options

# The token limit gives the processes different numbers of micro-batches.
SETTINGS = DETERMINISTIC_SETTINGS | {"epochs": 2, "checkpoint_minutes": 0, "batch_size": 7, "tokens_at_once": 400}
# The last batch has one row, so the second process has none.
TRAINING_ROWS, DEV_ROWS = ROWS[:50], ROWS[50:59]


def write_report(name, value):
    Path(f"{name}-{os.environ['RANK']}.json").write_text(json.dumps(value))


def train_classifier(model, out=None, **settings):
    return train("roberta", "a-mono", TRAINING_ROWS, DEV_ROWS, out, SETTINGS | {"model": model} | settings)


def train_lora_tagger(model, out=None):
    settings = SETTINGS | {"model": model, "epochs": 1, "lora_rank": 2, "max_length": 32}
    return train("roberta-tagger", "c", BOUNDARY_ROWS[:4], out=out, settings=settings)


def run_uninterrupted(model):
    """Also report the fraction of the optimizer's weights that this process holds."""
    fractions = set()

    def record_fraction(optimizer, *_):
        weights = [*group["params"] for group in optimizer.param_groups]
        local_count = sum((weight.to_local() if isinstance(weight, DTensor) else weight).numel() for weight in weights)
        fractions.add(round(local_count / sum(weight.numel() for weight in weights), 1))

    with register_optimizer_step_post_hook(record_fraction):
        train_classifier(model, "uninterrupted")
    write_report("fractions", sorted(fractions))


def run_lora(model):
    train_lora_tagger(model, "lora")


def run_out_of_memory(model):
    def fail_in_backward_pass(module, inputs, output):
        is_large = isinstance(module, torch.nn.Embedding) and output.requires_grad and len(output) > 2
        if is_large and os.environ["RANK"] == "1":
            output.register_hook(lambda _: exhaust_memory())

    with register_layer_hook(fail_in_backward_pass):
        train_classifier(model, "out_of_memory")


def run_resumed(model):
    learning_rates = []

    def interrupt_in_second_epoch(optimizer, *_):
        if optimizer.param_groups[0]["lr"]:  # FSDP takes a step with rate 0 to allocate the state that it loads.
            learning_rates.append(optimizer.param_groups[0]["lr"])
            if len(learning_rates) == 11:
                raise KeyboardInterrupt

    with register_optimizer_step_post_hook(interrupt_in_second_epoch):
        with suppress(KeyboardInterrupt):
            train_classifier(model, "resumed")
        train_classifier(model, "resumed")
    assert len(learning_rates) == 16 + 1  # Only the interrupted step is repeated.


def run_profiled(model):
    """Report each late step's forward passes and collectives, and whether a collective is within a backward pass."""
    detector = configure_detector(model, "roberta-tagger", "c", batch_size=4, max_length=16, checkpoint_minutes=0)
    detector.checkpoint_directory = Path("checkpoints")
    detector.build_network()  # Its pooler gets no gradient, and DDP must not wait for one.
    with profile(activities=[ProfilerActivity.CPU]) as profiler:
        detector.run_epochs("training", detector.build_examples(BOUNDARY_ROWS)[:32], (), 1)
    steps = [[]]
    for event in sorted(profiler.events(), key=lambda event: event.time_range.start):
        if event.name.startswith("Optimizer.step"):
            steps.append([])
        elif event.name.startswith("c10d::"):
            steps[-1].append([event.name, bool(event.cpu_parent and "autograd::engine" in event.cpu_parent.name)])
        elif event.name == "DistributedDataParallel.forward":
            steps[-1].append("forward")
    write_report("events", steps[3:-1])


def run_command(model):
    """`python -m baselines run` of an ensemble, so that training, feature extraction and prediction are all sharded."""
    settings = build_set_options(members='["roberta", "sentence-embedding"]', method="mean", precision="fp32")
    arguments = ["run", "masontigers", "--subtask", "a-mono", "--data", "data", "--model", model, "--epochs", "2"]
    sys.argv[1:] = [*arguments, *settings, "--json"]
    runpy.run_module("baselines", run_name="__main__")  # It exits, so this scenario comes last.


if __name__ == "__main__":
    for scenario in sys.argv[2:]:
        globals()[f"run_{scenario}"](sys.argv[1])
