"""Train one model for each of several seeds, and summarize their scores."""

import shutil
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from baselines.core.settings import Settings
from baselines.data.loading import read_rows
from baselines.model import training
from baselines.model.dependencies import iter_input_paths
from baselines.model.persistence import check_model_output
from baselines.runtime.distributed import is_main_process, log_info
from scorer.checks.overwrite import OutputKind, check_output
from scorer.io.columns import ColumnMapping
from scorer.io.sources import is_hidden
from scorer.metrics.registry import METRICS
from scorer.tracks.definitions import Track


@dataclass
class SeedScores:
    """The value of `metric` for each seed. `std` is their sample standard deviation, or None for one seed."""

    metric: str
    values: dict[int, float]
    mean: float
    std: float | None

    @classmethod
    def from_values(cls, metric: str, values: Mapping[int, float]) -> Self:
        std = statistics.stdev(values.values()) if len(values) > 1 else None
        return cls(metric, dict(values), statistics.fmean(values.values()), std)

    def __str__(self) -> str:
        metric = METRICS[self.metric]
        deviation = "" if self.std is None else f", standard deviation {metric.format(self.std)}"
        by_seed = ", ".join(f"seed {seed}: {metric.format(value)}" for seed, value in self.values.items())
        return f"{metric.title} of each seed: mean {metric.format(self.mean)}{deviation} ({by_seed})"


def list_seed_settings(name: str, track: Track, settings: Settings, seed_count: int) -> dict[int, Settings]:
    """Return `settings` for each of `seed_count` consecutive seeds, starting at the seed that `settings` gives."""
    first_seed = training.build_model(name, track, settings).detector.seed
    return {seed: {**settings, "seed": seed} for seed in range(first_seed, first_seed + seed_count)}


def get_seed_directory(parent: Path, seed: int) -> Path:
    return parent / f"seed-{seed}"


def train_seeds(
    name: str,
    track: Track,
    rows: Sequence[Path],
    dev: Sequence[Path],
    out: Path,
    settings: Settings,
    seed_count: int,
    *,
    columns: ColumnMapping,
    report_to: Sequence[str] = (),
    force: bool,
) -> SeedScores | None:
    """Save a model for each seed in `out`/seed-K, reusing finished ones. Return their scores on `dev`, if given.

    Afterwards `out` contains only these seeds, so that a glob over it cannot mix in the model of another run.
    """
    settings_by_seed = list_seed_settings(name, track, settings, seed_count)
    title = f"just the models of seeds {min(settings_by_seed)} to {max(settings_by_seed)}"
    kind = OutputKind(title, lambda directory: not _list_other_entries(directory, settings_by_seed), is_directory=True)
    inputs = [*rows, *dev, *iter_input_paths(training.build_model(name, track, settings).detector)]
    check_output(out, kind, inputs=inputs, force=force)
    replaced_paths = _list_other_entries(out, settings_by_seed) if out.exists() and is_main_process() else []
    for seed in settings_by_seed:
        check_model_output(get_seed_directory(out, seed), force=force)
    train_rows, dev_rows = (read_rows(paths, track, columns=columns) if paths else [] for paths in (rows, dev))
    values = {}
    for seed, seed_settings in settings_by_seed.items():
        model, directory = training.build_model(name, track, seed_settings), get_seed_directory(out, seed)
        selection_rows = dev_rows if training.can_use_dev(model.detector) else []
        model = training.load_or_fit_in_directory(
            model, train_rows, selection_rows, directory, report_to=report_to, force=force
        )
        log_info(f"The model is in {directory}.")
        if dev_rows and model.detector.gives_labels:
            values[seed] = model.evaluate(dev_rows)
        del model  # Frees its memory for the next seed.
    for path in replaced_paths:
        shutil.rmtree(path) if path.is_dir(follow_symlinks=False) else path.unlink()
    return SeedScores.from_values(track.metric, values) if values else None


def _list_other_entries(directory: Path, seeds: Iterable[int]) -> list[Path]:
    """Return the visible entries of `directory` that do not belong to one of `seeds`."""
    names = {get_seed_directory(directory, seed).name + suffix for seed in seeds for suffix in ("", ".checkpoints")}
    return [path for path in directory.iterdir() if not is_hidden(path.name) and path.name not in names]
