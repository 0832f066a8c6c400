"""Render an explanation for a terminal or as HTML. The colour scale is fixed, so that pages are comparable."""

import math
import unicodedata
from collections.abc import Iterator
from pathlib import Path

import click

from baselines.explanations.explanation import (
    MIN_WEIGHT,
    BoundaryExplanation,
    ClassExplanation,
    Explanation,
    OcclusionCheck,
)
from scorer.checks.overwrite import format_marker
from scorer.display.templating import render_page
from scorer.display.terminal import format_table
from scorer.errors import escape_unprintable

OUTPUT_KIND = "explanation"
_TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")
_SATURATION_WEIGHT = 2.0
# A terminal has no colour gradient, so weaker spans stay uncoloured.
_MIN_TERMINAL_INTENSITY = 0.25
_MAX_LISTED_SENTENCES = 3
_MAX_SENTENCE_WIDTH = 90


def render_html(explanation: Explanation) -> str:
    values = {
        "explanation": explanation,
        "text": "".join(piece.text for piece in explanation.pieces),
        "marker": format_marker(OUTPUT_KIND),
    }
    if isinstance(explanation, BoundaryExplanation):
        return render_page(
            _TEMPLATE_DIRECTORY / "boundary.html", None, labels=_get_boundary_labels(explanation), **values
        )
    return render_page(
        _TEMPLATE_DIRECTORY / "classes.html",
        None,
        compute_intensity=_compute_intensity,
        describe_token=_describe_token,
        describe_check=_describe_check,
        min_weight=MIN_WEIGHT,
        saturation_weight=_SATURATION_WEIGHT,
        **values,
    )


def render_text(explanation: Explanation) -> str:
    if isinstance(explanation, BoundaryExplanation):
        return _render_boundary_text(explanation)
    return "\n\n".join(_iter_class_paragraphs(explanation))


def _compute_intensity(weight: float) -> float:
    """Map a weight in log odds to a colour intensity from -1 to 1. A weight below `MIN_WEIGHT` maps to 0."""
    return math.copysign(min(abs(weight) / _SATURATION_WEIGHT, 1), weight) if abs(weight) >= MIN_WEIGHT else 0.0


def _describe_token(token: str) -> str:
    """Return a word unchanged, and a mark with its Unicode name, because many marks look alike."""
    if token.isspace():
        return "line break" if "\n" in token else "extra white space"
    return token if token[0].isalnum() else f"{token} ({unicodedata.name(token[0], 'control character').lower()})"


def _describe_check(check: OcclusionCheck) -> str:
    count = len(check.parts)
    subject = "the strongest part" if count == 1 else f"the {count} strongest parts with the same sign"
    sentence = (
        f"Removing {subject} changes the log odds by {check.strongest:.2f}; "
        f"removing as many random parts changes them by {check.others:.2f} on average."
    )
    return sentence if check.strongest > check.others else f"{sentence} This ranking is therefore not reliable."


def _get_boundary_labels(explanation: BoundaryExplanation) -> dict[int, list[str]]:
    """Return the labels to insert before each word index. The index `len(pieces)` is the end of the text."""
    start, end = explanation.interval or (None, None)
    labels: dict[int, list[str]] = {}
    for index, label in ((start, "earliest"), (explanation.boundary, "machine starts"), (end, "latest")):
        if index is not None:
            labels.setdefault(index, []).append(label)
    return labels


def _iter_class_paragraphs(explanation: ClassExplanation) -> Iterator[str]:
    verdict = f"Verdict: {explanation.verdict}. {explanation.reason}\n" if explanation.verdict else ""
    yield f"{verdict}{escape_unprintable(explanation.model)}: {explanation.summary}"
    yield "".join(_apply_color(text, _compute_intensity(weight)) for text, weight in explanation.pieces)
    heading = f"change in log odds for {explanation.towards}"
    sentences = sorted(explanation.sentences, key=lambda sentence: -abs(sentence.weight))[:_MAX_LISTED_SENTENCES]
    if rows := [[f"{weight:+.2f}", _truncate_line(text)] for text, weight in sentences if abs(weight) >= MIN_WEIGHT]:
        yield format_table([[heading, "sentence"], *rows], "rl")
    if rows := [[f"{weight:+.2f}", _describe_token(text)] for text, weight in explanation.strongest]:
        yield format_table([[heading, "word or mark"], *rows], "rl")
    if explanation.check:
        yield _describe_check(explanation.check)
    yield from explanation.notes


def _render_boundary_text(explanation: BoundaryExplanation) -> str:
    words = [_apply_color(text, weight) for text, weight in explanation.pieces] + [""]
    words[-2] += " "
    for index, labels in _get_boundary_labels(explanation).items():
        words[index] = "".join(click.style(f"[{label}]", reverse=True) + " " for label in labels) + words[index]
    return f"{escape_unprintable(explanation.model)}: {explanation.summary}\n\n{''.join(words).rstrip()}"


def _apply_color(text: str, intensity: float) -> str:
    escaped = "\n".join(map(escape_unprintable, text.replace("\r\n", "\n").split("\n")))
    if abs(intensity) < _MIN_TERMINAL_INTENSITY:
        return escaped
    return click.style(escaped, fg="red" if intensity > 0 else "blue", bold=True)


def _truncate_line(sentence: str) -> str:
    line = " ".join(sentence.split())
    return line if len(line) <= _MAX_SENTENCE_WIDTH else f"{line[: _MAX_SENTENCE_WIDTH - 3]}..."
