"""`baselines export`: write a saved model as a directory that transformers' `pipeline` loads."""

from collections.abc import Sequence
from pathlib import Path

from baselines.commands.model_card import format_model_card
from baselines.data.loading import read_rows
from baselines.model.manifest import read_manifest
from baselines.model.persistence import copy_mode_to_weights, load
from baselines.model.presets import is_custom_kind, translate_import_errors
from scorer.checks.overwrite import check_output, make_marked_directory_kind, mark_directory
from scorer.errors import InputError, escape_unprintable
from scorer.io.atomic import create_directory_atomically
from scorer.io.columns import ColumnMapping
from scorer.scoring import compute_metrics
lazy from baselines.detectors.transformers_export import write_transformers_model

_OUTPUT_KIND = "exported model"
_EXPORTABLE_KINDS = ("encoder", "tagger")
_REASON_BY_KIND = {
    "fine-tuned": "it only names a transformers model, which you can share as it is",
    "changepoint": "its boundary comes from a decoder over several models",
    **dict.fromkeys(("ensemble", "fusion"), "it combines several models"),
    **dict.fromkeys(("seq2seq", "prompt"), "it scores the class names with a text generator, and has no class head"),
}


def export_model(
    model_directory: Path, out: Path, test_paths: Sequence[Path], *, columns: ColumnMapping, force: bool = False
) -> None:
    """Write the model and its card to `out`, atomically. The card has its scores on each of `test_paths`.

    Raises `InputError`, with the reason, if the model has no equivalent in transformers.
    """
    manifest = read_manifest(model_directory)
    if manifest.kind not in _EXPORTABLE_KINDS:
        default = "it runs your own code" if is_custom_kind(manifest.kind) else "it is not a fine-tuned transformer"
        raise InputError(
            f"{model_directory} ({escape_unprintable(manifest.name)}) cannot be exported: "
            f"{_REASON_BY_KIND.get(manifest.kind, default)}. Share the directory itself, which `baselines` loads."
        )
    check_output(out, make_marked_directory_kind(_OUTPUT_KIND), inputs=[model_directory, *test_paths], force=force)
    test_sets = {path: read_rows(path, manifest.track, columns=columns) for path in test_paths}
    model = load(model_directory)
    with translate_import_errors():
        write_model = write_transformers_model

    results = []
    for path, rows in test_sets.items():
        predictions = list(map(model.decode, model.scores([row.text for row in rows])))
        scores = [prediction["score"] for prediction in predictions] if model.track.is_binary else None
        labels = [prediction["label"] for prediction in predictions]
        metrics = compute_metrics(model.track, [row.label for row in rows], labels, scores).metrics
        results.append((path.name, len(rows), metrics))
    with create_directory_atomically(out, replace=True) as directory:
        max_length = write_model(model.detector, directory)
        (directory / "README.md").write_text(format_model_card(model, max_length, results), "utf-8")
        copy_mode_to_weights(directory / "README.md")
        mark_directory(directory, _OUTPUT_KIND)
