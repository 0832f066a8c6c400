"""Render an `ErrorAnalysis` as one HTML page."""

from dataclasses import dataclass
from statistics import median_low
from typing import NamedTuple

from scorer.analysis.error_analysis import ErrorAnalysis, SliceResult
from scorer.checks.overwrite import format_marker, make_marked_file_kind
from scorer.display import plots
from scorer.display.templating import render_page
from scorer.metrics.registry import METRICS
from scorer.metrics.roc import compute_roc_curve
from scorer.metrics.score_direction import ScoreDirection
from scorer.slices import describe_slice_rule

REPORT_OUTPUT_KIND = make_marked_file_kind("report")
_MAX_TEXT_CHARACTERS = 3000
_CONTEXT_WORDS = 40
_MAX_RATIO_TO_MEDIAN = 4
_FIELD_TITLES = {"source": "domain", "model": "generator"}


class TextExcerpt(NamedTuple):
    """A part of a text, and the name of the boundary after it, if there is one."""

    text: str
    boundary: str = ""


@dataclass(frozen=True)
class ErrorExample:
    id: object
    details: list[str]
    excerpts: list[TextExcerpt]


@dataclass(frozen=True)
class SliceTable:
    title: str
    slices: dict[str, SliceResult]
    note: str = ""

    @property
    def axis_max(self) -> float:
        """The end of the bars' axis for a metric in words. An outlier slice is clipped."""
        upper_bounds = [result.interval[1] for result in self.slices.values()]
        return min(max(upper_bounds), _MAX_RATIO_TO_MEDIAN * median_low(upper_bounds)) or 1


def render_report(analysis: ErrorAnalysis) -> str:
    inputs, is_boundary = analysis.inputs, analysis.track.is_boundary
    has_roc = "auroc" in analysis.score.metrics
    texts = analysis.iter_texts({row for group in analysis.error_groups for row in group.example_rows})
    return render_page(
        "report.html",
        marker=format_marker("report"),
        analysis=analysis,
        score=analysis.score,
        metrics=METRICS,
        plots=plots,
        boundaries=plots.BoundaryPlot.from_labels(inputs.gold, analysis.labels) if is_boundary else None,
        roc=plots.to_unique_pixels(compute_roc_curve(inputs.sorted_scores)) if has_roc else None,
        slice_tables=_build_slice_tables(analysis),
        slice_rule=describe_slice_rule(analysis.metric),
        examples={row: _build_example(analysis, row, text) for row, text in texts},
        missing=_explain_missing_plots(analysis) + _explain_missing_slices(analysis),
    )


def _build_slice_tables(analysis: ErrorAnalysis) -> list[SliceTable]:
    tables = []
    for field in analysis.fields:
        slices, count = analysis.evaluate_field(field)
        note = f"These {len(slices)} of {count:,} values are the worst and the largest." if count > len(slices) else ""
        tables.append(SliceTable(_get_field_title(analysis, field), slices, note))
    if analysis.has_field("text"):
        note = "Each Chinese or Japanese character counts as a word."
        tables.append(SliceTable("length in words", analysis.evaluate_lengths(), note))
    return tables


def _get_field_title(analysis: ErrorAnalysis, field: str) -> str:
    title = _FIELD_TITLES.get(field, field)
    return field if title in analysis.fields else title


def _explain_missing_plots(analysis: ErrorAnalysis) -> list[str]:
    if analysis.track.is_boundary:
        return []
    reasons = []
    field = '"score"' if analysis.track.is_binary else '"probs", the probability of each class,'
    if not analysis.track.is_binary:
        reasons.append("There is no ROC curve, because it needs a track of two classes.")
    elif analysis.inputs.scores is None:
        reasons.append(f"There is no ROC curve, because the predictions do not have a {field} on every row.")
    elif "auroc" not in analysis.score.metrics:
        reasons.append("There is no ROC curve, because all gold labels are of one class.")

    if analysis.scores is None:
        reasons.append(f"There is no calibration plot, because the predictions do not have {field} on every row.")
    elif analysis.score_direction is ScoreDirection.HUMAN:
        reasons.append("There is no calibration plot, because higher scores go with the human label.")
    elif analysis.reliability_diagram is None:
        reasons.append("There is no calibration plot, because the scores are not probabilities from 0 to 1.")
    return reasons


def _explain_missing_slices(analysis: ErrorAnalysis) -> list[str]:
    reasons = [
        f'There are no results by {title}, because the gold file has no "{field}". '
        f"If its column has another name, pass --column {field}=NAME."
        for field, title in _FIELD_TITLES.items()
        if field not in analysis.fields and title not in analysis.fields
    ]
    if not analysis.has_field("text"):
        reasons.append('There are no results by length, and errors have no texts, because the gold file has no "text".')
    return reasons


def _build_example(analysis: ErrorAnalysis, row: int, text: str) -> ErrorExample:
    gold, label, is_boundary = analysis.inputs.gold[row], analysis.labels[row], analysis.track.is_boundary
    details = [f"true {gold:,}, predicted {label:,}"] if is_boundary else []
    if analysis.scores:
        details.append(f"{'probability' if analysis.inputs.scores is None else 'score'} {analysis.scores[row]:.5g}")
    for field in analysis.fields:
        if (value := analysis.gold[field][row]) is not None:
            details.append(f"{_get_field_title(analysis, field)} {_truncate(str(value))}")
    excerpts = _extract_boundary_context(text, gold, label) if is_boundary else [TextExcerpt(_truncate(text))]
    return ErrorExample(analysis.gold["id"][row], details, excerpts if text else [])


def _truncate(text: str) -> str:
    return text if len(text) <= _MAX_TEXT_CHARACTERS else text[:_MAX_TEXT_CHARACTERS] + "…"


def _extract_boundary_context(text: str, gold: int, predicted: int) -> list[TextExcerpt]:
    """Return the words before, between and after the two boundaries, with long runs elided."""
    words = text.split(" ")
    (first, first_name), (second, second_name) = sorted([(gold, "true"), (predicted, "predicted")])
    first = max(first, 0)
    before, between, after = words[:first], words[first:second], words[second:]
    if len(before) > _CONTEXT_WORDS:
        before = ["…", *before[-_CONTEXT_WORDS:]]
    if len(between) > 3 * _CONTEXT_WORDS:
        between = [*between[:_CONTEXT_WORDS], "…", *between[-_CONTEXT_WORDS:]]
    if len(after) > _CONTEXT_WORDS:
        after = [*after[:_CONTEXT_WORDS], "…"]
    parts = [(before, first_name), (between, second_name), (after, "")]
    return [TextExcerpt(_truncate(" ".join(part)), boundary) for part, boundary in parts]
