"""Predict one batch at a time and stream the rows to the output, so that memory use is that of a batch."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path

from baselines.commands.output_layouts import JSON_LINES, OutputLayout, list_label_fields
from baselines.core.decoding import Prediction
from baselines.data.loading import TextBatch, TextStream
from baselines.model.model import Model
from baselines.runtime.distributed import create_progress_bar, is_main_process, log_info
from baselines.runtime.estimates import log_time_estimate, measure_rate
from baselines.verdicts.summary import VerdictCounter
from scorer.checks.overwrite import PREDICTIONS, check_output
from scorer.io.formats.writers import write_format
from scorer.io.records import write_rows

_MIN_ESTIMATED_CHARACTERS = 50_000


def check_predictions_output(
    out: Path | None, inputs: Iterable[object], *, force: bool, layout: OutputLayout | None = None
) -> None:
    """Raise `InputError` unless predictions may be written to `out`. None means standard output."""
    if layout:
        layout.check_path(out)
    if out:
        check_output(out, PREDICTIONS, inputs=inputs, force=force)


def predict_to_output(model: Model, batches: TextStream, out: Path | None, layout: OutputLayout | None = None) -> None:
    """Write a prediction for each text, and then log a summary of the verdicts."""
    if layout:
        layout.check_fields(model.track, _list_model_fields(model))
    counter = VerdictCounter()
    write_prediction_rows(_iter_predictions(model, batches, counter), out, layout)
    if counter and (not layout or "verdict" in layout.columns):
        log_info(str(counter))


def _list_model_fields(model: Model) -> list[str]:
    fields = list_label_fields(model.track) if model.detector.gives_labels else ["id", "score"]
    if model.track.is_boundary:
        return [*fields, "interval"] if model.detector.gives_interval else fields
    return [*fields, "disguised", "verdict", "reason"] if model.track.is_binary else [*fields, "disguised"]


def _iter_predictions(model: Model, batches: TextStream, counter: VerdictCounter) -> Iterator[Prediction]:
    with create_progress_bar("all texts", None) as bar:
        for index, batch in enumerate(batches):
            character_count = batches.character_count or sum(map(len, batch.texts))
            needs_estimate = index == 0 and character_count >= _MIN_ESTIMATED_CHARACTERS
            predictions = (
                _predict_with_estimate(model, batch, character_count) if needs_estimate else model.predict(batch)
            )
            counter.add(predictions)
            bar.update(len(predictions))
            yield from predictions


def _predict_with_estimate(model: Model, batch: TextBatch, character_count: int) -> list[Prediction]:
    """Predict `batch`, and after its first texts log the time that `character_count` characters will take."""
    predictions: list[Prediction] = []

    def predict_slice(start: int, stop: int) -> None:
        ids = batch.ids[start:stop]
        errors = {row_id: batch.errors[row_id] for row_id in ids if row_id in batch.errors}
        predictions.extend(model.predict(TextBatch(ids, batch.texts[start:stop], errors=errors)))

    rate, predicted_count = measure_rate(predict_slice, list(map(len, batch.texts)), warmup_count=1)
    log_time_estimate("Prediction", rate * character_count)
    if predicted_count < len(batch.texts):
        predict_slice(predicted_count, len(batch.texts))
    return predictions


def write_prediction_rows(
    predictions: Iterable[Prediction], out: Path | None, layout: OutputLayout | None = None
) -> None:
    """Write `predictions` atomically to `out`, or else to standard output. Only the main process writes."""
    row_count = 0

    def iter_rows() -> Iterator[Mapping[str, object]]:
        nonlocal row_count
        for prediction in predictions:
            row_count += 1
            yield layout.select_columns(prediction) if layout else prediction

    rows = iter_rows()
    if not is_main_process():
        for _ in rows:  # Every process takes part in computing the rows.
            pass
        return
    first_rows = list(islice(rows, 1))
    header = list(layout.columns) if layout else []
    # The first row's fields are every row's, unless it is for an unreadable document. An empty header collects all.
    if not layout and first_rows and {"verdict", "score"} <= first_rows[0].keys():
        header = list(dict.fromkeys([*first_rows[0], "disguised"]))  # Only a few rows may have this field.
    if out:
        write_rows(out, chain(first_rows, rows), header)
        log_info(f"Wrote {row_count:,} predictions to {out}.")
    else:
        write_format((layout and layout.suffix) or JSON_LINES, sys.stdout.buffer, chain(first_rows, rows), header)
        sys.stdout.buffer.flush()
