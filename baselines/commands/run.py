"""`baselines run`: train on a data directory, predict one split, and submit the predictions."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from baselines.commands.adaptation import add_pseudo_labelled_rows, check_can_adapt
from baselines.commands.destinations import MAX_DESCRIPTION_LENGTH, DirectoryDestination, ServerDestination
from baselines.commands.ensemble import combine_files
from baselines.commands.predict import check_predictions_output, predict_to_output, write_prediction_rows
from baselines.commands.seeds import SeedScores, get_seed_directory, list_seed_settings
from baselines.core.detector import Row
from baselines.core.settings import Settings
from baselines.data.loading import read_rows, stream_texts
from baselines.model import training
from baselines.model.manifest import PREDICTIONS_FILE
from baselines.model.model import Model
from baselines.runtime.distributed import is_main_process, log_info
from scorer.checks.inputs import load_aligned_inputs
from scorer.checks.schema import read_ids
from scorer.competition.submissions.storage import SubmissionMetadata
from scorer.errors import InputError, Parameter, UsageError
from scorer.io.columns import DEFAULT_COLUMNS, ColumnMapping
from scorer.results import Score
from scorer.scoring import score_aligned_inputs
from scorer.tracks.definitions import TRACKS, Track, parse_integer
from scorer.tracks.resolution import DeclaredTracks, resolve_track
from scorer.tracks.split_files import SPLIT_NAMES_HINT, find_split_files, find_track_files

_RUNS_DIRECTORY = Path("runs")
_MAX_PREFIX_LENGTH = 50
_HIDDEN_LABEL = -1  # As in the test splits on the Hugging Face hub.


@dataclass
class RunResult:
    """The score of the submission, and with several seeds the score of each."""

    score: Score
    seed_scores: SeedScores | None


def resolve_data_track(subtask: str | None, data: Path, declared: DeclaredTracks) -> Track:
    """Return the track `subtask`, or else the only `declared` one, or the one whose file names are in `data`."""
    if not data.is_dir():
        raise InputError(t"{Parameter('data')} must be a directory, and {data} is not one")
    if not subtask and len(declared) != 1:
        names = [name for name, track in {**TRACKS, **declared}.items() if find_track_files(track, data)]
        if len(names) > 1:
            raise UsageError(t"{data} has files of the tracks {', '.join(names)}; pass {Parameter('subtask')}")
        subtask = next(iter(names), None)
    return resolve_track(subtask, declared=declared).track


def run_baseline(
    name: str,
    track: Track,
    data: Path,
    split: str,
    settings: Settings,
    destination: DirectoryDestination | ServerDestination,
    columns: ColumnMapping,
    *,
    seed_count: int | None = None,
    report_to: Sequence[str] = (),
    adapt: bool = False,
    force: bool = False,
) -> RunResult | None:
    """Train, predict `split` and submit. Return the scores, or None if the split has no labels.

    With `seed_count`, that many models are trained, and the mean of their predictions is submitted. With `adapt`,
    they also train on the texts of `split`, with pseudo-labels. The labels of `split` never reach training.
    """
    description = " ".join(f"{key}={value}" for key, value in settings.items())
    description = f"seeds={seed_count} {description}".strip() if seed_count else description
    description = f"adapted {description}".strip() if adapt else description
    metadata = SubmissionMetadata(split=split, baseline=name, description=description[:MAX_DESCRIPTION_LENGTH])
    settings = _add_pretrain_file(name, track, data, settings)
    settings_by_seed = list_seed_settings(name, track, settings, seed_count or 1)
    paths = find_track_files(track, data) or find_split_files(data)
    texts_path = _get_split_path(paths, track, data, split)
    batches = stream_texts([texts_path], columns=columns)
    reference = read_ids(texts_path, columns)
    run_prefix = re.sub(r"[^\w.-]", "-", name)[-_MAX_PREFIX_LENGTH:]
    destination.check_can_submit(track, reference.ids, metadata, run_prefix)

    first_model = training.build_model(name, track, settings)
    if adapt:
        check_can_adapt(first_model)
    rows: Sequence[Row] = []
    if "train" in paths or not first_model.detector.zero_shot:
        rows = read_rows(_get_split_path(paths, track, data, "train"), track, columns=columns)
    if adapt:
        texts = [text for batch in stream_texts([texts_path], columns=columns) for text in batch.texts]
        rows = add_pseudo_labelled_rows(lambda: training.build_model(name, track, settings), rows, texts)
    run_directory = _RUNS_DIRECTORY / f"{run_prefix}-{track.name}-{training.compute_run_id(first_model, rows)}"
    seeds_directory = Path(f"{run_directory}-seeds")
    prediction_paths: dict[int, Path] = {}
    for seed, seed_settings in settings_by_seed.items():
        directory = get_seed_directory(seeds_directory, seed) if seed_count else run_directory
        model = training.build_model(name, track, seed_settings)
        model = training.load_or_fit_in_directory(model, rows, (), directory, report_to=report_to, force=force)
        _check_gives_labels(model, data)
        path = directory / PREDICTIONS_FILE.format(split=split) if seed_count else Path(f"{directory}.{split}.jsonl")
        check_predictions_output(path, [texts_path], force=force)
        log_info(f"The model is in {directory}.")
        predict_to_output(model, stream_texts([texts_path], columns=columns) if prediction_paths else batches, path)
        prediction_paths[seed] = path
        del model  # Frees its memory for the next seed.
    if not is_main_process():
        return None

    if seed_count:
        path = seeds_directory / PREDICTIONS_FILE.format(split=split)
        check_predictions_output(path, [texts_path], force=force)
        member_paths = list(map(str, prediction_paths.values()))
        write_prediction_rows(combine_files(member_paths, track, [1] * seed_count, "mean", DEFAULT_COLUMNS), path)
    destination.submit(track, path, metadata, run_prefix)
    if all(label is None or parse_integer(label) == _HIDDEN_LABEL for label in reference.table["label"]):
        log_info(f"{texts_path} has no labels, so the submission is not scored here.")
        return None

    def score_file(path: Path) -> Score:
        return score_aligned_inputs(load_aligned_inputs([path], texts_path, track, columns=columns, check_order=False))

    if not seed_count:
        return RunResult(score_file(path), None)
    values = {seed: score_file(seed_path).value for seed, seed_path in prediction_paths.items()}
    return RunResult(score_file(path), SeedScores.from_values(track.metric, values))


def _add_pretrain_file(name: str, track: Track, data: Path, settings: Settings) -> Settings:
    """Set `pretrain_file` to subtask A's training file, if the detector uses one and the user has not set it."""
    if "pretrain_file" in settings or not training.build_model(name, track, settings).detector.uses_pretrain_file:
        return settings
    if not (path := TRACKS["a-mono"].find_data_file(data, "train")):
        return settings
    log_info(f"Also learning from {path}. Set pretrain_file to an empty value to train without it.")
    return {**settings, "pretrain_file": str(path)}


def _get_split_path(paths: Mapping[str, Path], track: Track, data: Path, split: str) -> Path:
    if split not in paths:
        raise InputError(
            f"{data} has no {split} file; expected {' or '.join(track.get_data_file_names(split))}, "
            f"or else {SPLIT_NAMES_HINT}"
        )
    return paths[split]


def _check_gives_labels(model: Model, data: Path) -> None:
    if not model.detector.gives_labels and not model.track.needs_scores:
        raise InputError(f"{model.name} needs a training file to predict labels, and {data} contains none")
