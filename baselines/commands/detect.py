"""The steps of `baselines detect`: read the inputs, predict in batches, and write the output."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from baselines.data.loading import (
    TextBatch,
    has_table_prefix,
    read_in_memory_texts,
    read_texts,
    regroup_batches,
    stream_texts,
)
from baselines.detection import report
from baselines.detection.documents import predict_documents
from baselines.model.model import Model
from baselines.runtime.distributed import create_progress_bar, is_main_process
from scorer.checks.overwrite import check_output, make_marked_file_kind, make_rows_output_kind
from scorer.display.templating import HTML_SUFFIXES
from scorer.errors import InputError, Parameter, UsageError
from scorer.io.atomic import write_file
from scorer.io.columns import ColumnMapping
from scorer.io.records import write_rows
from scorer.io.sources import MAX_FILE_BYTES, ROW_SUFFIXES, Source, get_format_suffix, get_single_source, is_table_name

_FIELDS = ("id", "label", "score", "probs", "verdict", "reason", "disguised", "passages")
_ROWS_OUTPUT_KIND = make_rows_output_kind("an earlier output of detect", _FIELDS, needs=["passages"])
# A batch is a few seconds of work for a transformer on a CPU, so that the progress bar moves.
_BATCH_CHARACTERS = 2**14


@dataclass
class DetectionInputs:
    """`text_count` is None for a streamed table, whose length is not known in advance."""

    batches: Iterable[TextBatch]
    text_count: int | None


class VerdictRow(NamedTuple):
    id: object
    verdict: str
    reason: str


def check_detection_output(out: Path, inputs: Iterable[object], *, force: bool) -> None:
    """Raise `InputError` unless `out` has a supported suffix and may be written."""
    is_html = out.suffix.lower() in HTML_SUFFIXES
    if not is_html and get_format_suffix(out.name) not in ROW_SUFFIXES:
        raise UsageError(t"{Parameter('out')} must end in .html, .csv, .xlsx or .jsonl, got {out}")
    kind = make_marked_file_kind(report.OUTPUT_KIND) if is_html else _ROWS_OUTPUT_KIND
    check_output(out, kind, inputs=inputs, force=force)


def read_inputs(
    paths: Sequence[str], texts: Sequence[str], columns: ColumnMapping, out: Path | None
) -> DetectionInputs:
    """Read and validate `paths` as `predict` does, and add the literal `texts`. "-" may be one plain text."""
    if not paths:
        batch = TextBatch([], [])
    elif list(paths) == ["-"]:
        batch = _read_standard_input(columns)
    elif len(paths) == 1 and not texts and os.path.isfile(paths[0]) and is_table_name(paths[0]):
        return DetectionInputs(stream_texts(paths, columns=columns, batch_characters=_BATCH_CHARACTERS), None)
    else:
        batch = read_texts(paths, columns=columns)
        # An earlier output in an input directory is not a document.
        for output_id in [row_id for row_id in batch.errors if out and Path(str(row_id)).resolve() == out.resolve()]:
            del batch.texts[batch.ids.index(output_id)]
            batch.ids.remove(output_id)
    batch.ids += [f"text {number}" for number in range(1, len(texts) + 1)]
    batch.texts += texts
    return DetectionInputs(regroup_batches([batch], _BATCH_CHARACTERS), len(batch.ids))


def run_detection(model: Model, inputs: DetectionInputs, out: Path | None) -> list[VerdictRow]:
    """Return the verdict for every text, and write the report or the rows to `out`, if it is given."""
    verdicts: list[VerdictRow] = []
    documents = _iter_documents(model, inputs, verdicts)
    if not out or not is_main_process():
        for _ in documents:
            pass
    elif out.suffix.lower() in HTML_SUFFIXES:
        write_file(out, report.render_report(list(documents), model.name))
    else:
        write_rows(out, (document.prediction for document in documents), _FIELDS)
    return verdicts


def _read_standard_input(columns: ColumnMapping) -> TextBatch:
    source = get_single_source("-")
    content = source.read(MAX_FILE_BYTES)
    if columns.names or has_table_prefix(content):
        batch = read_in_memory_texts(Source.from_bytes(source.name, content), columns=columns)  # type: ignore[arg-type]
        batch.ids = batch.ids or list(range(len(batch.texts)))
        return batch
    try:
        return TextBatch([source.name], [content.decode("utf-8-sig").replace("\r\n", "\n")])
    except UnicodeDecodeError as error:
        raise InputError("standard input is not UTF-8 text; to read a document, pass its path") from error


def _iter_documents(
    model: Model, inputs: DetectionInputs, verdicts: list[VerdictRow]
) -> Iterator[report.ReportDocument]:
    with create_progress_bar("detecting", inputs.text_count) as bar:
        for batch in inputs.batches:
            predictions = predict_documents(model, batch)
            verdicts += [VerdictRow(row["id"], row["verdict"], row["reason"]) for row in predictions]
            bar.update(len(predictions))
            yield from map(report.ReportDocument, batch.texts, predictions, strict=True)
