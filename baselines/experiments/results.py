"""Write an experiment's results: a long-format CSV, Markdown and LaTeX tables, and a figure."""

import csv
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import msgspec

from baselines.experiments.experiment import ExperimentConfig
from baselines.experiments.figures import render_figure
from baselines.experiments.runner import TrialResult
from baselines.experiments.tables import MetricTable, build_tables
from baselines.runtime.distributed import log_info
from scorer.checks.overwrite import OutputKind, check_output
from scorer.display import terminal
from scorer.display.tables import escape_markdown, format_csv_table, format_latex_table, format_markdown_table
from scorer.errors import InputError, Parameter
from scorer.io.atomic import write_file
from scorer.metrics.registry import METRICS

_CSV, _MARKDOWN, _LATEX, _FIGURE = RESULT_FILES = "results.csv", "tables.md", "tables.tex", "figure.png"
_MANIFEST_FILE = "study.json"


class ExperimentManifest(msgspec.Struct):
    """Identifies the experiment that wrote a directory's results."""

    design: str = msgspec.field(name="question")
    detectors: list[str]
    format: int = 2


def check_results_directory(config: ExperimentConfig, directory: Path, *, force: bool) -> None:
    """Raise `InputError` unless `config` reproduces all results in `directory`: its design, detectors and seeds."""

    def is_same_experiment(path: Path) -> bool:
        manifest = msgspec.json.decode(path.with_name(_MANIFEST_FILE).read_bytes(), type=ExperimentManifest)
        return manifest.design == config.serialize_design() and set(manifest.detectors) <= set(config.detectors)

    kind = OutputKind("from this experiment (it may be from another)", is_same_experiment)
    for name in (*RESULT_FILES, _MANIFEST_FILE):
        check_output(directory / name, kind, inputs=config.data, force=force)
    if not force and (seed_count := _count_seeds(directory / _CSV)) > config.seed_count:
        raise InputError(
            t"{directory} has results for {seed_count} seeds, and this run would keep only {config.seed_count}; "
            t"pass {Parameter('seeds', seed_count)} to keep them all, or {Parameter('force', True)} to replace them"
        )


def write_results(results: Sequence[TrialResult], config: ExperimentConfig, directory: Path) -> str:
    """Write `RESULT_FILES` and the manifest to `directory`, and return the main tables as text."""
    track, protocol = config.track, config.protocol
    main_metrics = [*(protocol.binary_metrics if track.is_binary else ()), track.metric]
    paper_metrics = ["precision", "recall", "f1"] if track.is_binary else ["macro_f1"]
    tables = {name: build_tables(results, protocol, METRICS[name]) for name in (*main_metrics, *paper_metrics)}
    main_tables = [table for name in dict.fromkeys(main_metrics) for table in tables[name]]
    all_tables = [table for metric_tables in tables.values() for table in metric_tables]

    figure = render_figure(main_tables, as_curves=protocol.plots_curves)
    if protocol.transposes_tables:
        main_tables = [table.transpose() for table in main_tables]
        all_tables = [table.transpose() for table in all_tables]
    if figure.has_missing_glyphs:
        log_info("Warning: no installed font has every character of the names, so the figure shows escape sequences.")
    manifest = ExperimentManifest(config.serialize_design(), list(config.detectors))
    write_file(directory / _MANIFEST_FILE, msgspec.json.encode(manifest))
    write_file(directory / _CSV, _format_csv(results))
    write_file(directory / _MARKDOWN, "\n".join(map(_format_markdown, all_tables)))
    write_file(directory / _LATEX, "\n".join(map(_format_latex, all_tables)))
    write_file(directory / _FIGURE, figure.png)
    return "\n\n".join(map(_format_text, main_tables))


def _count_seeds(path: Path) -> int:
    """Return the largest number of seeds that one detector has in the results file `path`, or 0 if it is absent."""
    if not path.exists():
        return 0
    with path.open(newline="", encoding="utf-8-sig", errors="replace") as stream:
        runs = {(row.get("detector"), row.get("seed")) for row in csv.DictReader(stream)}
    return max(Counter(detector for detector, _ in runs).values(), default=0)


def _format_csv(results: Sequence[TrialResult]) -> str:
    rows = [
        [result.detector, result.train, result.test, result.seed, result.row_count, metric, value]
        for result in results
        for metric, value in result.metrics.items()
    ]
    return format_csv_table([["detector", "train", "test", "seed", "rows", "metric", "value"], *rows])


def _format_text(table: MetricTable) -> str:
    return f"{table.title}\n{terminal.format_table(table.format_cells())}\n{table.footnote}".strip()


def _format_markdown(table: MetricTable) -> str:
    blocks = f"## {escape_markdown(table.title)}", format_markdown_table(table.format_cells()), table.footnote
    return "\n\n".join(filter(None, blocks)) + "\n"


def _format_latex(table: MetricTable) -> str:
    return format_latex_table(table.format_cells(), caption=f"{table.title}. {table.footnote}".strip()) + "\n"
