"""Aggregate trial results over seeds into one table for each metric."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

from baselines.experiments.protocols import ExperimentProtocol
from baselines.experiments.runner import TrialResult
from scorer.metrics.base import Metric, MetricUnit

# With fewer test rows, the 95% interval of an accuracy can be more than 35 points wide.
MIN_RELIABLE_ROWS = 30
# With fewer test rows, random predictions are all correct with a probability above 5%.
MIN_TEST_ROWS = 5
SMALL_SAMPLE, NO_RESULT = "†", "–"


@dataclass
class MetricSummary:
    """A metric over seeds. `deviation` is the standard deviation, or None for one seed."""

    mean: float
    deviation: float | None
    min_row_count: int

    @property
    def suffix(self) -> str:
        return SMALL_SAMPLE if self.min_row_count < MIN_RELIABLE_ROWS else ""


@dataclass
class MetricTable:
    """`summaries` is keyed by (row, column). A missing key had too few texts for training or testing."""

    title: str
    metric: Metric
    rows_title: str
    columns_title: str
    rows: list[str]
    columns: list[str]
    summaries: dict[tuple[str, str], MetricSummary]

    @property
    def scale(self) -> int:
        return 100 if self.metric.unit is MetricUnit.RATE else 1

    @property
    def footnote(self) -> str:
        notes = []
        if any(summary.suffix for summary in self.summaries.values()):
            notes.append(f"{SMALL_SAMPLE} Tested on fewer than {MIN_RELIABLE_ROWS} rows, so the value is imprecise.")
        if len(self.summaries) < len(self.rows) * len(self.columns):
            notes.append(f"{NO_RESULT} Too few rows to train or test on.")
        return " ".join(notes)

    def format_number(self, value: float) -> str:
        return f"{self.scale * value:.1f}"

    def transpose(self) -> MetricTable:
        cells = {(column, row): summary for (row, column), summary in self.summaries.items()}
        return MetricTable(self.title, self.metric, self.columns_title, self.rows_title, self.columns, self.rows, cells)

    def format_cells(self) -> list[list[str]]:
        """Return the header, followed by each row's name and values."""
        header = [f"{self.rows_title} \\ {self.columns_title}", *self.columns]
        return [header, *([row, *(self._format_cell(row, column) for column in self.columns)] for row in self.rows)]

    def _format_cell(self, row: str, column: str) -> str:
        if not (summary := self.summaries.get((row, column))):
            return NO_RESULT
        deviation = "" if summary.deviation is None else f" ± {self.format_number(summary.deviation)}"
        return self.format_number(summary.mean) + deviation + summary.suffix


def build_tables(results: Sequence[TrialResult], protocol: ExperimentProtocol, metric: Metric) -> list[MetricTable]:
    """Return the tables of `metric`, or none if no result has it."""
    if not any(metric.name in result.metrics for result in results):
        return []
    title = metric.title + (", %" if metric.unit is MetricUnit.RATE else ", words")
    if not protocol.has_table_per_detector:
        return [_build_table(results, protocol, metric, title)]
    return [
        _build_table([result for result in results if result.detector == name], protocol, metric, f"{name}: {title}")
        for name in dict.fromkeys(result.detector for result in results)
    ]


def _build_table(
    results: Sequence[TrialResult], protocol: ExperimentProtocol, metric: Metric, title: str
) -> MetricTable:
    cells: dict[tuple[str, str], list[TrialResult]] = defaultdict(list)
    for result in results:
        cells[result.train if protocol.has_table_per_detector else result.detector, result.test].append(result)
    summaries = {}
    for key, seed_results in cells.items():
        if valid := [item for item in seed_results if metric.name in item.metrics and item.row_count >= MIN_TEST_ROWS]:
            values = [result.metrics[metric.name] for result in valid]
            deviation = stdev(values) if len(values) > 1 else None
            summaries[key] = MetricSummary(fmean(values), deviation, min(result.row_count for result in valid))
    rows, columns = (list(dict.fromkeys(names)) for names in zip(*cells, strict=True))
    rows_title = "train" if protocol.has_table_per_detector else "detector"
    return MetricTable(title, metric, rows_title, protocol.test_axis_title, rows, columns, summaries)
