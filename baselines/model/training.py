"""Train a model, record its provenance, and reuse or resume earlier training."""

import hashlib
import json
import os
import shutil
import sys
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from importlib.metadata import version
from numbers import Number
from pathlib import Path

from baselines.core.detector import Detector, Row
from baselines.core.settings import Settings
from baselines.data.loading import read_rows, split_file_list
from baselines.data.splits import compute_fingerprint
from baselines.model import persistence
from baselines.model.dependencies import get_detector_identity, iter_input_paths
from baselines.model.manifest import MANIFEST_FILE, read_manifest
from baselines.model.model import Model
from baselines.model.predictions import get_pandas_index
from baselines.model.presets import build_detector, get_preset
from baselines.model.pretrained import resolve_pretrained_paths
from baselines.runtime.distributed import is_main_process, is_true_on_all_processes, log_info
from baselines.runtime.plugins import is_toolkit_module
from scorer.checks.alignment import is_reordered
from scorer.errors import InvalidFileError, Parameter, UsageError
from scorer.io.columns import ColumnMapping, ColumnsLike, HumanValues
from scorer.io.records import RowsLike, read_table
from scorer.io.sources import StrPath
from scorer.tracks.definitions import Track
from scorer.tracks.discovery import discover_track
from scorer.version import __version__
lazy from baselines.engine.training.tracking import report_training

# The libraries whose versions a model records if training used them: each one's module, and its name on PyPI.
_LIBRARIES = {
    "numpy": "numpy",
    "sklearn": "scikit-learn",
    "torch": "torch",
    "transformers": "transformers",
    "accelerate": "accelerate",
}
_RUN_ID_LENGTH = 10


def train(
    name: object,
    subtask: str | Track,
    rows: RowsLike = (),
    dev: RowsLike = (),
    out: StrPath | None = None,
    settings: Settings | None = None,
    *,
    labels: Iterable[object] | None = None,
    columns: ColumnsLike = None,
    human: HumanValues = None,
    report_to: str | Sequence[str] = (),
    force: bool = False,
) -> Model:
    """Train a detector.

    Args:
        name: A preset, as `baselines list` shows them, or your own model: a scikit-learn pipeline, a function from
            texts to scores, a subclass of `Detector`, or the `module:name` of one of those.
        subtask: "a-mono", "a-multi", "b", "c", or a track from competition.toml.
        rows: Texts with their labels: a file, a DataFrame, a `datasets` Dataset, or a list of dicts, of `Row`s or of
            (text, label) pairs. A list of paths is read as one file. A zero-shot detector needs no rows.
        dev: Labelled rows on which an epoch or an ensemble's weights are chosen. By default, part of `rows` is used.
        out: A directory to save the model in. With it, a run that was killed resumes from its checkpoint.
        settings: Settings that replace the preset's, as in `{"C": 4}`.
        labels: The label of each text, if `rows` are texts alone, as scikit-learn has them.
        columns: The columns that hold fields, where they have other names, as in `{"label": "generated"}`.
        human: The label or labels that mean human. All others then mean machine.
        report_to: Trackers that receive a neural detector's metrics: "tensorboard", "wandb" or "mlflow".
        force: Replace `out` even if it is not a saved model.

    Returns:
        The trained model.

    Raises:
        InputError: The rows are not valid, `out` contains other files, or the model could not be saved. Its subclass
            `UsageError` is for an unknown name, and for a setting or `dev` that the detector would ignore.

    Example:
        model = baselines.train("ngram", "a-mono", frame, settings={"C": 4})
        print(model.predict(["Overall, the old oven failed twice."]))
    """
    _check_argument_types(dev, out, settings)
    model = build_model(name, discover_track(subtask), settings or {})
    if _is_provided(dev) and not can_use_dev(model.detector):
        raise UsageError(t"{model.name} selects nothing on dev rows, and would ignore them; omit {Parameter('dev')}")
    if out:
        inputs = [*split_file_list(rows), *split_file_list(dev), *iter_input_paths(model.detector)]
        persistence.check_model_output(Path(out), inputs=inputs, force=force)
    column_mapping = ColumnMapping.from_arguments(columns, human)
    dev_rows = read_rows(dev, model.track, columns=column_mapping) if _is_provided(dev) else []
    if labels is not None:
        rows = _attach_labels(rows, labels, column_mapping)
        column_mapping = ColumnMapping(human=column_mapping.human)
    train_rows = read_rows(rows, model.track, columns=column_mapping) if _is_provided(rows) else []
    trackers = [report_to] if isinstance(report_to, str) else report_to
    fit_model(model, train_rows, dev_rows, Path(out) if out else None, report_to=trackers, force=force)
    return model


def _check_argument_types(dev: object, out: object, settings: object) -> None:
    if isinstance(dev, Collection) and isinstance(next(iter(dev), None), Number):
        raise UsageError("`dev` must be rows, got numbers; pass labels as in train(name, subtask, texts, labels=y)")
    if not isinstance(out, str | os.PathLike | None):
        raise UsageError(f"`out` must be a str or os.PathLike, got {type(out).__name__}")
    if not isinstance(settings, Mapping | None):
        raise UsageError(f'`settings` must be a dict such as {{"C": 4}}, got {type(settings).__name__}')


def _attach_labels(texts: RowsLike, labels: Iterable[object], columns: ColumnMapping) -> Mapping[str, object]:
    """Return one table of `texts`, with their domains and generators if present, and `labels`."""
    table = read_table(texts, ["text"], ["source", "model"], columns=columns, name="the table of texts")
    if table.issues:
        raise InvalidFileError(table.name, "training", table.issues)
    index = get_pandas_index(labels)
    if index is not None and is_reordered(table.index, index.tolist()):
        raise UsageError("the texts and the labels have one index in different orders; put them in one DataFrame")
    return {**table.columns, "label": labels}


def _is_provided(rows: RowsLike | None) -> bool:
    """Only None and an empty list or tuple mean no rows. An empty table is an error, reported on reading."""
    return rows is not None and not (isinstance(rows, tuple | list) and not rows)


def can_use_dev(detector: Detector) -> bool:
    """A user-defined `fit` may read `dev`, regardless of the `uses_dev` that it inherits."""
    for cls in type(detector).__mro__:
        if "uses_dev" in vars(cls):
            break
        if "fit" in vars(cls) and not is_toolkit_module(cls.__module__):
            return True
    return detector.uses_dev


def build_model(name: object, track: Track, settings: Settings) -> Model:
    """Return an unfitted model. Raises `UsageError` for a setting that would have no effect."""
    preset = get_preset(name)
    detector = build_detector(name, track, settings)
    for setting, reason in detector.ignored_settings.items():
        if setting in settings:
            raise UsageError(f"{preset.name} would ignore the setting {setting}: {reason}")
    return Model(preset.name, preset.kind, detector)


def compute_run_id(model: Model, rows: Sequence[Row], dev: Sequence[Row] = ()) -> str:
    """Return an id that two runs share only if they train the same model. It is random for code that has no file."""
    parts = [
        __version__,
        model.kind,
        model.track,
        get_detector_identity(model.detector),
        compute_fingerprint(rows),
        compute_fingerprint(dev),
    ]
    return hashlib.sha256(json.dumps(parts, default=repr).encode()).hexdigest()[:_RUN_ID_LENGTH]


def fit_model(
    model: Model,
    rows: Sequence[Row],
    dev: Sequence[Row] = (),
    out: Path | None = None,
    *,
    verdicts: bool = True,
    report_to: Sequence[str] = (),
    force: bool = False,
) -> None:
    """Fit `model` and fill in its `record`. With `out`, save it there, and resume from any checkpoint."""
    tracking = report_training(report_to, model.detector, out or model.name) if report_to else nullcontext()
    if not out:
        with tracking:
            _fit_and_record(model, rows, dev, verdicts=verdicts)
        return
    persistence.check_serializable(model)
    run_id = compute_run_id(model, rows, dev)
    with tracking, use_checkpoint_directory(model, Path(f"{out.resolve()}.checkpoints", run_id)):
        _fit_and_record(model, rows, dev, verdicts=verdicts)
        model.record["run_id"] = run_id
        persistence.check_roundtrip(model.detector, rows)
        if is_main_process():
            persistence.save(model, out, force=force)


def _fit_and_record(model: Model, rows: Sequence[Row], dev: Sequence[Row], *, verdicts: bool) -> None:
    start_time = time.monotonic()
    resolve_pretrained_paths(model.detector)
    if verdicts and not model.detector.externally_trained:
        model.fit_with_verdicts(rows, dev)
    else:
        model.fit(rows, dev)
    libraries = {package: version(package) for module, package in _LIBRARIES.items() if sys.modules.get(module)}
    model.record = {
        "versions": {"baselines": __version__, "python": sys.version.split()[0], **libraries},
        "train": {"rows": len(rows), "fingerprint": compute_fingerprint(rows)},
        "dev": {"rows": len(dev), "fingerprint": compute_fingerprint(dev)},
        "seconds": round(time.monotonic() - start_time, 1),
        "curves": model.detector.training_history,
    }


def load_or_fit_model(
    model: Model, rows: Sequence[Row], dev: Sequence[Row], stem: Path, *, verdicts: bool = True, force: bool = False
) -> tuple[Model, Path]:
    """Return a trained model and its directory, `stem` plus the run id. An existing model there is reused."""
    directory = Path(f"{stem}-{compute_run_id(model, rows, dev)}")
    return load_or_fit_in_directory(model, rows, dev, directory, verdicts=verdicts, force=force), directory


def load_or_fit_in_directory(
    model: Model,
    rows: Sequence[Row],
    dev: Sequence[Row],
    directory: Path,
    *,
    verdicts: bool = True,
    report_to: Sequence[str] = (),
    force: bool = False,
) -> Model:
    """Return the model in `directory` if it has this run id. Otherwise train `model`, and save it there."""
    # User code may read files that the run id does not cover.
    is_reusable = not persistence.find_custom_detectors(model.detector)
    if is_reusable and is_true_on_all_processes(_read_run_id(directory) == compute_run_id(model, rows, dev)):
        log_info(f"Using the model that is already in {directory}.")
        return persistence.load(directory)
    persistence.check_model_output(directory, force=force)
    log_info(f"Training {model.name} on {len(rows):,} rows.")
    fit_model(model, rows, dev, directory, verdicts=verdicts, report_to=report_to, force=force)
    return model


def _read_run_id(directory: Path) -> object:
    return read_manifest(directory).record.get("run_id") if (directory / MANIFEST_FILE).exists() else None


def fit_member(model: Model, rows: Sequence[Row], dev: Sequence[Row], checkpoint_directory: Path | None) -> Model:
    """Fit a member of an ensemble. It is saved in `checkpoint_directory`, so that a resumed run can reuse it."""
    if checkpoint_directory and not persistence.find_custom_detectors(model.detector):
        return load_or_fit_model(model, rows, dev, checkpoint_directory / "member", verdicts=False)[0]
    fit_model(model, rows, dev, verdicts=False)
    return model


@contextmanager
def use_checkpoint_directory(model: Model, directory: Path) -> Iterator[None]:
    """Set the detector's checkpoint directory for the block, and delete it unless the block raises."""
    model.detector.checkpoint_directory = directory
    yield
    model.detector.checkpoint_directory = None
    if is_main_process():
        shutil.rmtree(directory, ignore_errors=True)
        with suppress(OSError):
            directory.parent.rmdir()
