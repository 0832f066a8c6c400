"""Configure an experiment, load its data and run its trials."""

import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from baselines.core.settings import Settings
from baselines.data.loading import convert_to_rows, read_labelled_table
from baselines.experiments.dataset import ALL, ExperimentDataset
from baselines.experiments.protocols import PROTOCOLS, ExperimentProtocol, Trial
from baselines.experiments.runner import TrialResult, can_train, run_trial
from baselines.experiments.tables import MIN_RELIABLE_ROWS, MIN_TEST_ROWS
from baselines.model.training import build_model
from baselines.runtime.distributed import log_info
from scorer.errors import InputError, Parameter, Setting, UsageError, escape_unprintable, format_value
from scorer.io.columns import ColumnMapping
from scorer.slices import SliceNames
from scorer.tracks.definitions import TRACKS, Track


@dataclass
class ExperimentConfig:
    """The arguments of `baselines experiment`. `where` has (field, value) pairs."""

    protocol_name: str
    detectors: Sequence[str]
    track: Track
    data: Sequence[Path]
    columns: ColumnMapping
    by: Sequence[str]
    where: Sequence[tuple[str, str]]
    from_generators: bool
    seed_count: int
    settings: Settings

    def __post_init__(self) -> None:
        if len(self.by) not in self.protocol.field_counts:
            expected = " or ".join(map(str, self.protocol.field_counts))
            raise UsageError(t"{self.protocol_name} needs {expected} values of {Parameter('by')}, got {len(self.by)}")
        if self.from_generators and not self.track.is_binary:
            raise UsageError(t"{Parameter('from_generators', True)} needs a binary track, got {self.track.name}")

    @property
    def protocol(self) -> ExperimentProtocol:
        return PROTOCOLS[self.protocol_name]

    def get_settings(self, detector: str) -> Settings:
        """Return the settings without a prefix, overridden by those named `DETECTOR.KEY` for `detector`."""
        # The command line converts the hyphens of a key to underscores.
        prefixes = {name: f"{name.replace('-', '_')}." for name in self.detectors}
        prefix, items = prefixes[detector], self.settings.items()
        shared = {key: value for key, value in items if not key.startswith(tuple(prefixes.values()))}
        return shared | {key.removeprefix(prefix): value for key, value in items if key.startswith(prefix)}

    def serialize_design(self) -> str:
        """Return every argument except the detectors and the seed count. The result is stored in study.json."""
        files = [Path(os.path.normpath(path)).as_posix() for path in self.data]
        values = [self.protocol_name, self.track.name, files, self.by, sorted(self.where), self.from_generators]
        return json.dumps([*values, dict(self.columns.names), self.columns.human, dict(self.settings)], sort_keys=True)


def run_experiment(config: ExperimentConfig, output_directory: Path) -> list[TrialResult]:
    """Run every trial for every detector and seed. Raises `InputError` if no trial has enough rows."""
    # Building each detector first reports an invalid setting before any training.
    first_seeds = {name: _get_first_seed(config, name) for name in config.detectors}
    dataset = _load_dataset(config)
    _warn_of_small_groups(
        config.protocol.iter_trials(dataset, config.by, first_seeds[config.detectors[0]]), config.track
    )
    results: list[TrialResult] = []
    for name, first_seed in first_seeds.items():
        for seed in range(first_seed, first_seed + config.seed_count):
            settings = {**config.get_settings(name), "seed": seed}
            for trial in config.protocol.iter_trials(dataset, config.by, seed):
                results += run_trial(name, config.track, trial, settings, output_directory)
    if not any(result.metrics and result.row_count >= MIN_TEST_ROWS for result in results):
        raise InputError(f"no group has two classes to train on and at least {MIN_TEST_ROWS} rows to test on")
    return results


def _get_first_seed(config: ExperimentConfig, name: str) -> int:
    try:
        return build_model(name, config.track, config.get_settings(name)).detector.seed
    except UsageError as error:
        if len(config.detectors) == 1 or not config.settings:
            raise
        raise UsageError(t"{name}: {error}. To change one detector only, use {Setting('NAME.KEY', 'VALUE')}") from error


def _load_dataset(config: ExperimentConfig) -> ExperimentDataset:
    group_fields = list(dict.fromkeys([*config.by, *(field for field, _ in config.where)]))
    label_track = TRACKS["b"] if config.from_generators else config.track
    tables = [
        read_labelled_table(path, label_track, [*group_fields, "pair"], columns=config.columns) for path in config.data
    ]
    values: dict[str, list[str | None]] = {}
    for field in dict.fromkeys([*group_fields, "source"]):
        names = SliceNames(value for table in tables for value in table[field])
        values[field] = [names.get(value) for table in tables for value in table[field]]
        for warning in names.describe_merges(field):
            log_info(f"Warning: {warning}.")
    rows = [row for table in tables for row in convert_to_rows(table)]
    rows = [
        replace(row, source=source, label=min(row.label, 1) if config.from_generators else row.label)
        for row, source in zip(rows, values["source"], strict=True)
    ]
    pairs = [None if pair in (None, "") else str(pair) for table in tables for pair in table["pair"]]
    dataset = ExperimentDataset(config.track, rows, {field: values[field] for field in group_fields}, pairs)
    for field, value in config.where:
        dataset.filter_rows(field, value)
    for field in config.by:
        if count := dataset.count_ungrouped_rows(field):
            log_info(f'Warning: {count:,} rows belong to no group by {format_value(field)}, so only "{ALL}" has them.')
    return dataset


def _warn_of_small_groups(trials: Iterable[Trial], track: Track) -> None:
    untrainable: list[str] = []
    sizes: dict[str, int] = {}
    for trial in trials:
        if not can_train(track, trial.train):
            untrainable.append(trial.name)
        sizes |= {name: len(rows) for name, rows in trial.tests.items()}
    untestable = [name for name, size in sizes.items() if size < MIN_TEST_ROWS]
    imprecise = [f"{name} ({size})" for name, size in sizes.items() if MIN_TEST_ROWS <= size < MIN_RELIABLE_ROWS]
    for names, problem in (
        (untrainable, "not trained, with fewer than two classes"),
        (untestable, f"not tested, with fewer than {MIN_TEST_ROWS} held-out rows"),
        (imprecise, f"imprecise, with fewer than {MIN_RELIABLE_ROWS} held-out rows"),
    ):
        if names:
            log_info(f"Warning: {problem}: {escape_unprintable('; '.join(names))}.")
