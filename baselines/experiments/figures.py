"""Plot an experiment's tables as heatmaps or curves."""

import io
import textwrap
import warnings
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib import font_manager, rc_context
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from baselines.experiments.tables import NO_RESULT, MetricTable
from scorer.errors import escape_unprintable
from scorer.metrics.base import MetricUnit

_DEFAULT_FONT = "DejaVu Sans"  # matplotlib bundles it. It covers Latin, Greek, Cyrillic and Arabic.
_FONT_SIZE = 9
_DPI = 150
_CELL_WIDTH_INCHES, _CELL_HEIGHT_INCHES = 0.62, 0.42
_HEATMAP_GAP_INCHES = 0.6
_MAX_LABEL_WIDTH = 26
_WHITE_TEXT_THRESHOLD = 0.6
_MAX_SCALE_MINIMUM = 0.4


class RenderedFigure(NamedTuple):
    png: bytes
    has_missing_glyphs: bool


def render_figure(tables: Sequence[MetricTable], *, as_curves: bool) -> RenderedFigure:
    """Plot `tables` as stacked heatmaps, or the first table as curves. The image grows to fit its labels."""
    names = "".join(name for table in tables for name in (table.title, *table.rows, *table.columns))
    fonts, missing = _select_fonts(set(escape_unprintable(names)))
    formatter = _LabelFormatter({ord(character): ascii(character)[1:-1] for character in missing})
    # A dollar sign in a group's name must not start mathtext.
    parameters = {"text.parse_math": False, "font.size": _FONT_SIZE, "font.family": fonts}
    with rc_context(parameters), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = _plot_curves(tables[0], formatter) if as_curves else _plot_heatmaps(tables, formatter)
        png = io.BytesIO()
        figure.savefig(png, format="png", dpi=_DPI, bbox_inches="tight")
    return RenderedFigure(png.getvalue(), bool(missing))


def _select_fonts(characters: set[str]) -> tuple[list[str], set[str]]:
    """Return installed fonts that together cover `characters`, and the characters that no font covers."""
    fonts, missing = [], characters
    for font in sorted(font_manager.fontManager.ttflist, key=_get_font_sort_key):
        if not missing:
            break
        try:
            face = font_manager.get_font(font.fname)
        except OSError, RuntimeError:
            continue  # The file was removed or damaged after matplotlib cached its font list.
        covered = {character for character in missing if face.get_char_index(ord(character))}
        # The Last Resort font has a placeholder glyph for every character.
        if covered and "last resort" not in font.name.lower():
            fonts.append(font.name)
            missing = missing - covered
    return fonts, missing


def _get_font_sort_key(font: font_manager.FontEntry) -> tuple[bool, bool, bool, str]:
    is_regular = font.style == "normal" and font.weight == 400
    return font.name != _DEFAULT_FONT, not is_regular, "Sans" not in font.name, font.name


class _LabelFormatter(NamedTuple):
    escapes: dict[int, str]
    """Escape sequences for the characters without a glyph, which would all be drawn as the same box."""

    def escape(self, name: str) -> str:
        return escape_unprintable(name).translate(self.escapes)

    def format_labels(self, names: Iterable[str]) -> list[str]:
        """Wrap long names onto two lines. They are not truncated, because two may differ only at the end."""
        return [_wrap_label(self.escape(name)) for name in names]


def _wrap_label(label: str) -> str:
    if len(label) <= _MAX_LABEL_WIDTH:
        return label
    first_line, *_ = textwrap.wrap(label, max(_MAX_LABEL_WIDTH, len(label) * 2 // 3))
    return f"{first_line}\n{label.removeprefix(first_line).strip()}"


def _plot_heatmaps(tables: Sequence[MetricTable], formatter: _LabelFormatter) -> Figure:
    # In a 1x1 figure, coordinates are inches. `bbox_inches="tight"` extends the image to everything drawn.
    figure = Figure((1, 1))
    top = 0.0
    for table in tables:
        width, height = _CELL_WIDTH_INCHES * len(table.columns), _CELL_HEIGHT_INCHES * len(table.rows)
        axes = figure.add_axes((0, top - height, width, height))
        scale = _build_color_scale([other for other in tables if other.metric is table.metric])
        _plot_heatmap(axes, table, formatter, scale)
        bounds = axes.get_tightbbox()
        top = (bounds.y0 / figure.dpi if bounds else top - height) - _HEATMAP_GAP_INCHES
    return figure


def _build_color_scale(tables: Sequence[MetricTable]) -> Normalize:
    """Return one scale for all tables of a metric. It ends at 100% for a rate, and at the maximum for an error."""
    metric = tables[0].metric
    means = [summary.mean for table in tables for summary in table.summaries.values()]
    if metric.unit is not MetricUnit.RATE:
        return Normalize(0, max([*means, 1]))
    return Normalize(min([*means, _MAX_SCALE_MINIMUM]) if metric.higher_is_better else 0, 1)


def _plot_heatmap(axes: Axes, table: MetricTable, formatter: _LabelFormatter, scale: Normalize) -> None:
    summaries = [[table.summaries.get((row, column)) for column in table.columns] for row in table.rows]
    means = np.array([[summary.mean if summary else np.nan for summary in row] for row in summaries])
    axes.imshow(means, cmap="Blues" if table.metric.higher_is_better else "Oranges", norm=scale, aspect="auto")
    column_labels = formatter.format_labels(table.columns)
    axes.set_xticks(range(len(table.columns)), column_labels, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(table.rows)), formatter.format_labels(table.rows))
    axes.set(title=formatter.escape(table.title), xlabel=table.columns_title, ylabel=table.rows_title)
    for (y, x), mean in np.ndenumerate(means):
        summary = summaries[y][x]
        text = table.format_number(summary.mean) + summary.suffix if summary else NO_RESULT
        color = "white" if summary and scale(mean) > _WHITE_TEXT_THRESHOLD else "black"
        axes.text(x, y, text, ha="center", va="center", color=color)
    if table.footnote:
        # The position is half a line below the x-axis label.
        axes.annotate(table.footnote, (0.5, -0.5), xycoords=axes.xaxis.label, ha="center", va="top", fontsize="small")


def _plot_curves(table: MetricTable, formatter: _LabelFormatter) -> Figure:
    figure = Figure((5.5, 3.5))
    axes = figure.subplots()
    for row, label in zip(table.rows, formatter.format_labels(table.rows), strict=True):
        summaries = {column: summary for column in table.columns if (summary := table.summaries.get((row, column)))}
        means = [table.scale * summary.mean for summary in summaries.values()]
        deviations = [table.scale * (summary.deviation or 0) for summary in summaries.values()]
        axes.errorbar(list(summaries), means, deviations, marker="o", capsize=3, label=label)
    axes.set(xlabel="\n".join(filter(None, [table.columns_title, table.footnote])), ylabel=table.title)
    axes.grid(alpha=0.3)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return figure
