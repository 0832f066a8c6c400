"""The geometry of the report's SVG plots. Points are deduplicated by pixel, which bounds the size of the page."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

SIZE = 300
_TICK_INTERVAL_COUNT = 4
_TICK_STEPS = (1, 2, 2.5, 3, 4, 5, 7.5, 10)
_AXIS_QUANTILE = 0.995

type Point = tuple[float, float]
type Pixel = tuple[int, int]


def to_pixel(x: float, y: float) -> Pixel:
    """Convert a point of the unit square, whose y-axis points up, to SVG coordinates."""
    return round(x * SIZE), round((1 - y) * SIZE)


def to_unique_pixels(points: Iterable[Point]) -> list[Pixel]:
    return list(dict.fromkeys(to_pixel(*point) for point in points))


def compute_ticks(axis_max: float) -> list[tuple[float, str]]:
    """Return the pixel offset and the label of each tick on an axis from 0 to `axis_max`."""
    fractions = (index / _TICK_INTERVAL_COUNT for index in range(_TICK_INTERVAL_COUNT + 1))
    return [(fraction * SIZE, f"{fraction * axis_max:.10g}") for fraction in fractions]


@dataclass(frozen=True)
class BoundaryPlot:
    """Predicted against gold boundaries. The gold sets `axis_max`, and points beyond it are clipped to the edge."""

    axis_max: int
    pixels: list[Pixel]
    clipped_pixels: list[Pixel]
    clipped_row_count: int

    @classmethod
    def from_labels(cls, gold: Sequence[int], labels: Sequence[int]) -> BoundaryPlot:
        axis_max = _compute_axis_max(sorted(gold)[int(_AXIS_QUANTILE * (len(gold) - 1) + 0.5)])
        inside: list[Point] = []
        clipped: list[Point] = []
        for gold_label, label in zip(gold, labels, strict=True):
            point = min(gold_label, axis_max) / axis_max, min(max(label, 0), axis_max) / axis_max
            (inside if gold_label <= axis_max and 0 <= label <= axis_max else clipped).append(point)
        return cls(axis_max, to_unique_pixels(inside), to_unique_pixels(clipped), len(clipped))


def _compute_axis_max(value: int) -> int:
    """Return the smallest axis end that is at least `value` and whose ticks are round numbers."""
    min_step = max(value / _TICK_INTERVAL_COUNT, 1)
    magnitude = 10 ** math.floor(math.log10(min_step))
    step = next(step * magnitude for step in _TICK_STEPS if step * magnitude >= min_step)
    return math.ceil(step) * _TICK_INTERVAL_COUNT
