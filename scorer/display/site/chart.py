"""The geometry of a board's chart of the best score over time."""

import math
import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import count

from scorer.competition.leaderboard.schema import Board, RunSummary, Standing
from scorer.display.leaderboard import get_metric
from scorer.metrics.base import Metric, MetricUnit

# The plot area, in SVG user units.
WIDTH = 276
HEIGHT = 180
_LABEL_HEIGHT = 13
_LABEL_POSITIONS = (272, 182, 92)
_MAX_TICKS = 6
_MARGIN_FRACTION = 0.08  # Of the score range, above and below.
_MIN_MARGIN = 0.02
_MIN_PERIOD = timedelta(minutes=10)
_MIN_PERIOD_FOR_DAY_LABELS = timedelta(days=2)


@dataclass(frozen=True)
class ScoreRecord:
    """A team's score at the time of a submission."""

    team: str
    time: datetime
    score: float


@dataclass(frozen=True)
class BaselineLine:
    name: str
    score: float


@dataclass(frozen=True)
class ProgressChart:
    records: list[ScoreRecord]
    baselines: list[BaselineLine]
    start: datetime
    end: datetime
    low: float
    high: float

    def scale_x(self, time: datetime) -> float:
        return round(WIDTH * ((time - self.start) / (self.end - self.start)), 1)

    def scale_y(self, score: float) -> float:
        return round(HEIGHT * (self.high - score) / (self.high - self.low), 1)

    @property
    def step_path(self) -> str:
        """The line of the best score, as an SVG path."""
        first, *others = self.records
        segments = "".join(f"H{self.scale_x(record.time)}V{self.scale_y(record.score)}" for record in others)
        return f"M{self.scale_x(first.time)} {self.scale_y(first.score)}{segments}H{WIDTH}"

    @property
    def score_ticks(self) -> list[float]:
        step = _compute_tick_step((self.high - self.low) / _MAX_TICKS)
        return [step * index for index in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]

    @property
    def time_ticks(self) -> dict[str, datetime]:
        """The times on the x axis, keyed by the `text-anchor` of their labels."""
        return {"start": self.start, "middle": self.start + (self.end - self.start) / 2, "end": self.end}

    @property
    def time_style(self) -> str:
        return "day" if self.end - self.start >= _MIN_PERIOD_FOR_DAY_LABELS else "hour"

    @property
    def baseline_labels(self) -> list[tuple[float, BaselineLine]]:
        """The x at which each label ends. A label that would overlap a better baseline's moves left, or is omitted."""
        labels: list[tuple[float, BaselineLine]] = []
        for baseline in self.baselines:
            occupied = [
                x
                for x, other in labels
                if abs(self.scale_y(baseline.score) - self.scale_y(other.score)) < _LABEL_HEIGHT
            ]
            if available := [x for x in _LABEL_POSITIONS if x not in occupied]:
                labels.append((available[0], baseline))
        return labels


def build_chart(board: Board) -> ProgressChart | None:
    """Return the chart of `board`, or None if no team's submission has both a time and a score."""
    points = [
        ScoreRecord(standing.team, datetime.fromisoformat(run.time), score)
        for standing in board.standings
        for run in standing.history
        if not standing.baseline and run.time and (score := _get_chart_score(board, run)) is not None
    ]
    if not points:
        return None
    points.sort(key=lambda point: point.time)
    records = _find_records(points, board.higher_is_better)
    baselines = [
        BaselineLine(standing.team, score)
        for standing in board.standings
        if standing.baseline and (score := _get_chart_score(board, standing)) is not None
    ]
    scores = [record.score for record in records] + [baseline.score for baseline in baselines]
    margin = max(_MARGIN_FRACTION * (max(scores) - min(scores)), _MIN_MARGIN)
    ceiling = 1 if get_metric(board).unit is MetricUnit.RATE else math.inf
    floor = 0 if min(scores) >= 0 else -math.inf  # A custom metric may be negative.
    low, high = max(min(scores) - margin, floor), min(max(scores) + margin, ceiling)
    start = points[0].time
    end = max(points[-1].time, start + _MIN_PERIOD)
    return ProgressChart(records, baselines, start, end, low, high)


def format_tick_label(metric: Metric, score: float) -> str:
    """Format `score` without a zero fraction: 85%, not 85.00%."""
    return re.sub(r"\.0+(?!\d)", "", metric.format(score))


def _get_chart_score(board: Board, result: RunSummary | Standing) -> float | None:
    """Return the public score if the board had one before the reveal, since teams competed on that."""
    return result.public_score if has_public_scores(board) else result.score


def has_public_scores(board: Board) -> bool:
    """Return whether `board` shows private scores, and had public scores before the reveal."""
    return board.part == "private" and any(standing.public_score is not None for standing in board.standings)


def _find_records(points: list[ScoreRecord], higher_is_better: bool) -> list[ScoreRecord]:
    sign = 1 if higher_is_better else -1
    records = points[:1]
    for point in points:
        if sign * point.score > sign * records[-1].score:
            records.append(point)
    return records


def _compute_tick_step(min_step: float) -> float:
    """Return the smallest value of 1, 2 or 5 times a power of ten that is at least `min_step`."""
    powers = count(math.floor(math.log10(min_step)))
    steps = (digit * 10.0**power for power in powers for digit in (1, 2, 5))
    return next(step for step in steps if step >= min_step)
