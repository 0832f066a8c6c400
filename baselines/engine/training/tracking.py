"""Report training metrics to TensorBoard, Weights & Biases or MLflow, through accelerate's trackers."""

import os
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from contextvars import ContextVar
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

from accelerate import Accelerator
from accelerate.tracking import MLflowTracker, TensorBoardTracker, WandBTracker

from baselines.core.detector import Detector
from baselines.engine.errors import translate_errors
from baselines.engine.trainable import TrainableDetector
from baselines.runtime.distributed import log_info
from scorer.errors import InputError, Parameter, UsageError

TRACKER_NAMES = ("tensorboard", "wandb", "mlflow")
_DEFAULT_PROJECT = "baselines"
_TENSORBOARD_DIRECTORY = Path("runs", "tensorboard")


@dataclass
class _TrackingConfig:
    tracker_names: Sequence[str]
    run_prefix: str
    run_counts: Counter[str] = field(default_factory=Counter)


_tracking_config: ContextVar[_TrackingConfig | None] = ContextVar("tracking_config", default=None)


def _check_trackers(tracker_names: Sequence[str], detector: Detector) -> None:
    """Raise InputError if a tracker is unknown or not installed, or if `detector` would log nothing."""
    for name in tracker_names:
        if name not in TRACKER_NAMES:
            raise UsageError(t"{Parameter('report_to')} must be one of {', '.join(TRACKER_NAMES)}, got {name!r}")
        if not find_spec(name):
            raise InputError(t"{Parameter('report_to', name)} needs the package {name}: pip install {name}")
    if not _has_training_loop(detector):
        raise UsageError(t"{Parameter('report_to')} would log nothing, because this detector trains no neural network")


def _has_training_loop(detector: Detector) -> bool:
    is_trained = isinstance(detector, TrainableDetector) and not detector.zero_shot
    return is_trained or any(map(_has_training_loop, detector.parts))


@contextmanager
def report_training(tracker_names: Sequence[str], detector: Detector, model_name: Path | str) -> Iterator[None]:
    """Log each network that `detector` trains within the block as one run of each tracker, named after `model_name`."""
    _check_trackers(tracker_names, detector)
    run_prefix = re.sub(r"[^\w.]+", "-", os.path.relpath(model_name)).strip(".-")
    with _tracking_config.set(_TrackingConfig(list(dict.fromkeys(tracker_names)), run_prefix)):
        yield


@contextmanager
def start_trackers(accelerator: Accelerator, detector: TrainableDetector, stage: str, step: int) -> Iterator[bool]:
    """Start the trackers of the enclosing `report_training` block at `step`, and yield whether there are any."""
    config = _tracking_config.get()
    if not config:
        yield False
        return
    network_name = f"{Path(detector.model).name}-{stage}"
    config.run_counts[network_name] += 1
    if config.run_counts[network_name] > 1:
        network_name += f"-{config.run_counts[network_name]}"
    run_name = f"{config.run_prefix}/{network_name}"
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    settings = {
        name: value if isinstance(value, int | float) else str(value) for name, value in detector.settings.items()
    }
    trackers = {
        # purge_step hides what an interrupted or replaced run logged after `step`.
        "tensorboard": lambda: TensorBoardTracker(run_name, _TENSORBOARD_DIRECTORY, purge_step=step + 1),
        "wandb": lambda: WandBTracker(os.environ.get("WANDB_PROJECT", _DEFAULT_PROJECT), name=run_name),
        "mlflow": lambda: MLflowTracker(_DEFAULT_PROJECT, run_name=run_name),
    }
    accelerator.log_with = [trackers[name]() for name in config.tracker_names]
    with translate_errors(f"cannot start {' and '.join(config.tracker_names)}"):
        accelerator.init_trackers(_DEFAULT_PROJECT, settings)
    try:
        if "tensorboard" in config.tracker_names:
            log_info(f"Watch this run with: tensorboard --logdir {_TENSORBOARD_DIRECTORY}")
        yield True
    finally:
        # Not `end_training`, which destroys the process group that prediction still needs.
        with redirect_stdout(sys.stderr):  # MLflow prints links.
            for tracker in accelerator.trackers:
                tracker.finish()
