"""Checkpoints of a training run. The generators are seeded from the step number, so their state is not stored."""

import shutil
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import batched
from pathlib import Path
from statistics import fmean

import msgspec
from accelerate import Accelerator
from safetensors.torch import load_file, save_file
from torch import Tensor

from baselines.engine.errors import translate_errors, translate_write_error
from baselines.engine.trainable import AnyNetwork
from baselines.runtime.distributed import gather_values, is_main_process, log_info
from scorer.errors import InputError

STEPS_PER_LOG_ENTRY = 10
_MANIFEST_FILE = "checkpoint.json"
_WEIGHTS_FILE = "trainable.safetensors"
_BEST_WEIGHTS_FILE = "best.safetensors"


@dataclass
class TrainingState:
    """The number of finished steps, the loss of each, and the validation metric of each finished epoch."""

    step: int = 0
    losses: list[float] = field(default_factory=list)
    validation_values: list[float] = field(default_factory=list)
    best_weights: Mapping[str, Tensor] = field(default_factory=dict)

    def build_history(self, steps_per_epoch: int) -> list[dict[str, float]]:
        """Return entries with the mean loss of `STEPS_PER_LOG_ENTRY` steps or an epoch's metric, in step order."""
        entries, step = [], 0
        for losses in batched(self.losses, STEPS_PER_LOG_ENTRY, strict=False):
            step += len(losses)
            entries.append({"step": step, "epoch": step / steps_per_epoch, "loss": fmean(losses)})
        for epoch, value in enumerate(self.validation_values, 1):
            entries.append({"step": epoch * steps_per_epoch, "epoch": epoch, "validation": value})
        return sorted(entries, key=lambda entry: entry["step"])


class _CheckpointManifest(msgspec.Struct):
    step: int
    losses: list[float]
    validation_values: list[float]
    uses_fsdp: bool
    file_sizes: dict[str, int]


class CheckpointStore:
    """Keeps the latest checkpoint in `directory/step-N`, which appears by an atomic rename.

    Without FSDP, the main process saves alone, and any number of processes can resume. With it, all take part.
    """

    def __init__(self, directory: Path, interval_minutes: float, accelerator: Accelerator, network: AnyNetwork) -> None:
        self.directory = directory
        self.interval_seconds = 60 * interval_minutes
        self.accelerator = accelerator
        self.network = network
        self.saved_step = 0
        self.saved_time = time.monotonic()
        if not accelerator.is_fsdp2:
            # accelerate would store frozen weights too, under names that depend on the wrappers of the model.
            accelerator.register_save_state_pre_hook(self._save_weights)
            accelerator.register_load_state_pre_hook(self._load_weights)

    def is_due(self, step: int) -> bool:
        """Return whether this process must call `save` now."""
        has_elapsed = time.monotonic() - self.saved_time >= self.interval_seconds
        is_due = is_main_process() and has_elapsed and step > self.saved_step
        return any(gather_values(is_due)) if self.accelerator.is_fsdp2 else is_due

    def save(self, state: TrainingState) -> None:
        temporary_directory = self.directory / "partial"
        with translate_write_error(f"a checkpoint in {self.directory}"):
            self.accelerator.save_state(str(temporary_directory))
            if self.accelerator.is_fsdp2:
                gather_values(None)  # A barrier: every process has written its files.
            if is_main_process():
                self._commit_checkpoint(temporary_directory, state)
            if self.accelerator.is_fsdp2:
                gather_values(None)
        self.saved_step, self.saved_time = state.step, time.monotonic()

    def restore(self) -> TrainingState:
        """Load the latest checkpoint if it is intact in every process. Otherwise return the state of a new run."""
        path = max(self.directory.glob("step-*"), default=None)
        manifest = _read_intact_manifest(path) if path else None
        if len(set(gather_values(manifest and manifest.step))) > 1 or not (path and manifest):
            if path and is_main_process():
                log_info(f"Starting again, since {path} is damaged, or not on a disk that all machines share.")
                shutil.rmtree(self.directory)
            return TrainingState()
        if manifest.uses_fsdp != self.accelerator.is_fsdp2:
            mode = "with" if manifest.uses_fsdp else "without"
            raise InputError(f"{path} was saved {mode} FSDP; resume {mode} it, or delete that directory")
        with translate_errors(f"cannot resume from {path}; delete it to start again"):
            self.accelerator.load_state(str(path))
            best_weights = load_file(path / _BEST_WEIGHTS_FILE)
        gather_values(None)  # A barrier: the main process must not replace the checkpoint while another reads it.
        log_info(f"Resuming from step {manifest.step:,}, in {path}.")
        self.saved_step = manifest.step
        return TrainingState(manifest.step, manifest.losses, manifest.validation_values, best_weights)

    def _commit_checkpoint(self, temporary_directory: Path, state: TrainingState) -> None:
        for path in temporary_directory.glob("random_states_*"):
            path.unlink()  # Loading these would overwrite the caller's generators.
        save_file(dict(state.best_weights), temporary_directory / _BEST_WEIGHTS_FILE)
        file_sizes = _get_file_sizes(temporary_directory)
        uses_fsdp = self.accelerator.is_fsdp2
        manifest = _CheckpointManifest(state.step, state.losses, state.validation_values, uses_fsdp, file_sizes)
        (temporary_directory / _MANIFEST_FILE).write_bytes(msgspec.json.encode(manifest))
        previous_paths = list(self.directory.glob("step-*"))
        temporary_directory.rename(self.directory / f"step-{state.step:09}")
        for path in previous_paths:
            shutil.rmtree(path)

    def _save_weights(self, _models: list[object], state_dicts: list[object], directory: str) -> None:
        state_dicts.clear()
        save_file(self.network.get_trainable_weights(), Path(directory, _WEIGHTS_FILE))

    def _load_weights(self, models: list[object], directory: str) -> None:
        models.clear()
        self.network.load_trainable_weights(load_file(Path(directory, _WEIGHTS_FILE)))


def _get_file_sizes(directory: Path) -> dict[str, int]:
    paths = (path for path in directory.rglob("*") if path.is_file() and path.name != _MANIFEST_FILE)
    return {path.relative_to(directory).as_posix(): path.stat().st_size for path in paths}


def _read_intact_manifest(directory: Path) -> _CheckpointManifest | None:
    """Return the checkpoint's manifest, or None if it is unreadable or a file that it lists has another size."""
    try:
        manifest = msgspec.json.decode((directory / _MANIFEST_FILE).read_bytes(), type=_CheckpointManifest)
    except OSError, msgspec.DecodeError:
        return None
    return manifest if manifest.file_sizes.items() <= _get_file_sizes(directory).items() else None
