"""The results of `score` and `compare`. Their fields are the keys of the JSON output."""

from dataclasses import dataclass, field
lazy from html import escape

lazy import pandas

from scorer.metrics.intervals import Interval
from scorer.metrics.registry import METRICS

# Rows of text, of which the first is the header.
TextTable = list[list[str]]
_CLASS_RATES = ("precision", "recall", "f1")
_MAX_NAME_LENGTH = 80


@dataclass
class MetricValues:
    """Every metric for one set of rows."""

    rows: int
    """The number of rows."""
    metrics: dict[str, float]
    """Each metric by name, unrounded, with the primary metric first. Rates run from 0 to 1."""
    interval: Interval
    """The 95% interval of the primary metric."""


@dataclass
class Score(MetricValues):
    """The metrics of one set of predictions. It shows as tables in a notebook.

    Example:
        >>> import scorer
        >>> result = scorer.score([0, 1, 1, 1], [0, 1, 0, 1])
        >>> result.metric, result.value, result.confusion
        ('accuracy', 0.75, [[1, 1], [0, 2]])
    """

    track: str
    """The name of the track."""
    track_from: str
    """What the track was resolved from."""
    metric: str
    """The name of the primary metric: the track's, the requested one, or AUROC for scores alone."""
    signature: str
    """Identifies the version, the track and the gold. Results with equal signatures are comparable."""
    labels: list[str] = field(default_factory=list)
    """The name of each class."""
    classes: dict[str, dict[str, float]] = field(default_factory=dict)
    """The precision, recall, F1 and support (number of gold rows) of each class."""
    confusion: list[list[int]] = field(default_factory=list)
    """The number of rows with each gold label (down) and predicted label (across)."""
    slices: dict[str, dict[str, MetricValues]] = field(default_factory=dict)
    """For each field in `by`, the metrics for each of its values."""
    warnings: list[str] = field(default_factory=list)
    """Signs of a mistake in input that was accepted."""

    @property
    def value(self) -> float:
        """The value of the primary metric."""
        return self.metrics[self.metric]

    def to_frame(self) -> pandas.DataFrame:
        """Return the metrics of all rows and of each slice, one row each. `low` and `high` are the interval."""
        parts: list[tuple[str, str, MetricValues]] = [("all", "all", self)]
        parts += [(name, group, values) for name, groups in self.slices.items() for group, values in groups.items()]
        records = []
        for name, group, values in parts:
            low, high = values.interval
            primary = {self.metric: values.metrics[self.metric], "low": low, "high": high}
            records.append({"by": name, "slice": group, "rows": values.rows} | primary | values.metrics)
        return pandas.DataFrame(records)

    def classes_frame(self) -> pandas.DataFrame:
        """Return a row for each class, with its precision, recall, F1 and support."""
        return pandas.DataFrame.from_dict(self.classes, orient="index").rename_axis("class")

    def confusion_frame(self) -> pandas.DataFrame:
        """Return the confusion matrix, with gold classes down and predicted ones across."""
        labels = self.labels if self.confusion else []
        return pandas.DataFrame(self.confusion, labels, labels).rename_axis(index="gold", columns="predicted")

    def figures(self) -> TextTable:
        """Return each metric's title and value, with the interval beside the first, and no header."""
        rows = [[METRICS[name].title, METRICS[name].format(value), ""] for name, value in self.metrics.items()]
        rows[0][2] = _format_interval_note(self.metric, self.interval)
        return rows

    def details(self) -> list[TextTable]:
        """Return the slice tables, after the per-class and confusion tables if there are over two classes."""
        tables = [self._build_class_table(), self._build_confusion_table()] if len(self.confusion) > 2 else []
        return tables + [self._build_slice_table(name) for name in self.slices]

    def summary(self) -> list[str]:
        """Return the lines that follow the tables."""
        return [f"track {self.track} (from {self.track_from}), {self.rows:,} rows", self.signature]

    def _build_class_table(self) -> TextTable:
        rows = [["class", *(METRICS[rate].title for rate in _CLASS_RATES), "rows"]]
        for name, values in self.classes.items():
            rows.append([name, *(METRICS[rate].format(values[rate]) for rate in _CLASS_RATES), str(values["support"])])
        return rows

    def _build_confusion_table(self) -> TextTable:
        rows = [[name, *map(str, counts)] for name, counts in zip(self.labels, self.confusion, strict=True)]
        return [["gold \\ predicted", *self.labels], *rows]

    def _build_slice_table(self, name: str) -> TextTable:
        metric = METRICS[self.metric]
        rows = [[name, "rows", metric.title, "95% interval"]]
        for group, values in self.slices[name].items():
            value = metric.format(values.metrics[self.metric])
            short_name = group if len(group) <= _MAX_NAME_LENGTH else group[: _MAX_NAME_LENGTH - 3] + "..."
            rows.append([short_name, f"{values.rows:,}", value, metric.format_interval(values.interval)])
        return rows

    def _repr_html_(self) -> str:
        return _render_html(
            [[["metric", "value", ""], *self.figures()], *self.details()], self.warnings, self.summary()
        )


@dataclass
class Comparison:
    """The result of a paired test of two sets of predictions. It shows as a table in a notebook.

    Example:
        >>> import scorer
        >>> gold = [0, 1] * 10
        >>> result = scorer.compare(gold, [1] * 20, gold)
        >>> result.difference, result.better
        (0.5, 'system 1')
    """

    track: str
    """The name of the track."""
    metric: str
    """The name of the metric that was compared."""
    rows: int
    """The number of rows."""
    files: list[str]
    """The names of the two sets of predictions."""
    values: list[float]
    """The value of the metric for each."""
    difference: float
    """The first value minus the second."""
    interval: Interval
    """The 95% interval of the difference."""
    p_value: float
    """The probability of a difference as large, in either direction, between equally good systems."""
    better: str | None
    """The name of the better one, if the p-value is below 0.05."""
    seed: int
    """The seed of the resampling."""
    signature: str
    """Identifies the version, the track and the gold."""
    warnings: list[str]
    """Signs of a mistake in input that was accepted."""

    def to_frame(self) -> pandas.DataFrame:
        """Return one row, so that several comparisons can be joined with `pandas.concat`."""
        record = {
            "metric": self.metric,
            "rows": self.rows,
            "first": self.files[0],
            "second": self.files[1],
            "first_value": self.values[0],
            "second_value": self.values[1],
            "difference": self.difference,
            "low": self.interval[0],
            "high": self.interval[1],
            "p_value": self.p_value,
            "better": self.better,
        }
        return pandas.DataFrame([record])

    def figures(self) -> TextTable:
        """Return both values, and their difference with its interval."""
        metric = METRICS[self.metric]
        values = [[name, metric.format(value), ""] for name, value in zip(self.files, self.values, strict=True)]
        difference = ["difference", metric.format(self.difference), _format_interval_note(self.metric, self.interval)]
        return [["", metric.title, ""], *values, difference]

    def summary(self) -> list[str]:
        """Return the lines that follow the tables."""
        conclusion = f"{self.better} is better" if self.better else "the test cannot tell them apart"
        p_value = f"p = {self.p_value:.2g}" if self.p_value else "p < 1e-300"
        return [f"{p_value} on {self.rows:,} rows: {conclusion}", self.signature]

    def _repr_html_(self) -> str:
        return _render_html([self.figures()], self.warnings, self.summary())


def _format_interval_note(metric: str, interval: Interval) -> str:
    return f"(95% interval {METRICS[metric].format_interval(interval)})"


def _render_html(tables: list[TextTable], warnings: list[str], summary: list[str]) -> str:
    def render_row(cells: list[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    parts = [f"<p><b>Warning:</b> {escape(warning)}</p>" for warning in warnings]
    for header, *rows in tables:
        body = "".join(render_row(cells, "td") for cells in rows)
        parts.append(f"<table><thead>{render_row(header, 'th')}</thead><tbody>{body}</tbody></table>")
    parts.append(f"<p>{'<br>'.join(map(escape, summary))}</p>")
    # The classes stop Jupyter from reading a name between dollar signs as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
