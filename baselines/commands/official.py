"""The steps of the official baseline scripts: train or load a model, evaluate it, and predict for test files."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from baselines.commands.predict import predict_to_output
from baselines.core.settings import Settings
from baselines.data.loading import read_rows, stream_texts
from baselines.model import persistence, training
from baselines.model.model import Model
from baselines.model.presets import build_detector
from baselines.runtime.distributed import is_main_process, log_info
from scorer.checks.overwrite import PREDICTION_FIELDS, PREDICTIONS, OutputKind, check_output
from scorer.errors import InputError
from scorer.io.records import read_table
from scorer.metrics.registry import METRICS
from scorer.tracks.definitions import Track


@dataclass
class OfficialScriptRun:
    """`output_paths` maps each test file to its prediction file."""

    name: str
    track: Track
    settings: Settings
    train: Sequence[Path]
    dev: Sequence[Path]
    output_paths: Mapping[str, Path]
    model_directory: Path
    force: bool

    def run(self, *, trains: bool, evaluates: bool, report_score: Callable[[str], None]) -> None:
        """Validate every input and output, and then run the steps. `report_score` receives the dev score."""
        for output_path in self.output_paths.values():
            kind = (
                _OFFICIAL_PREDICTIONS
                if output_path.parent == self.model_directory.with_name("predictions")
                else PREDICTIONS
            )
            check_output(output_path, kind, inputs=[*self.train, *self.dev, *self.output_paths], force=self.force)
        batches = {output_path: stream_texts([test]) for test, output_path in self.output_paths.items()}
        dev_rows = read_rows(self.dev, self.track) if evaluates else []

        model = self._train_model(evaluates) if trains else self._load_model()
        if evaluates:
            metric = METRICS[self.track.metric]
            value = metric.format(model.evaluate(dev_rows))
            if is_main_process():
                report_score(f"{metric.title} on {', '.join(map(str, self.dev))}: {value}")
        for output_path, texts in batches.items():
            predict_to_output(model, texts, output_path)

    def _train_model(self, evaluates: bool) -> Model:
        persistence.check_model_output(self.model_directory, inputs=self.output_paths, force=self.force)
        only_evaluated_on_dev = evaluates and not build_detector(self.name, self.track, self.settings).uses_dev
        dev = () if only_evaluated_on_dev else self.dev
        model = training.train(
            self.name, self.track, self.train, dev, self.model_directory, self.settings, force=self.force
        )
        log_info(f"Saved {self.model_directory}.")
        return model

    def _load_model(self) -> Model:
        if not self.model_directory.exists():
            raise InputError(f"there is no model in {self.model_directory} yet; train one first")
        model = persistence.load(self.model_directory, self.name, subtask=self.track)
        log_info(
            f"Using the model that is already in {self.model_directory}, with the settings that it was trained with."
        )
        return model


def _has_only_predictions(path: Path) -> bool:
    header = read_table(path, [], ["id"]).header
    return bool(header) and set(header) <= set(PREDICTION_FIELDS)


# The official script gives a prediction file the name of its test file, which anywhere else would mark it as gold.
_OFFICIAL_PREDICTIONS = OutputKind(PREDICTIONS.title, _has_only_predictions)
