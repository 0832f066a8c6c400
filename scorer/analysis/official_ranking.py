"""The rank that a score on an official test set would have had in SemEval-2024 Task 8."""

import csv
from dataclasses import dataclass
from pathlib import Path, PurePath

from scorer.data.official import OFFICIAL_ROW_COUNTS
from scorer.metrics.registry import RANKING_METRICS
from scorer.tracks.definitions import TRACKS, Track

_RANKINGS_PATH = Path(__file__).with_name("rankings_2024.tsv")
_UNRANKED = "*"


@dataclass(frozen=True)
class OfficialRanking:
    """The published `scores` of one track's ranked teams: rounded to two decimals, with rates in percent."""

    track: Track
    scores: list[float]

    def compute_rank(self, value: float) -> int:
        """Return the rank of the metric `value`. If it rounds to a team's score, it ties with that team."""
        metric = RANKING_METRICS[self.track.metric]
        rounded = float(metric.unit.format_number(value))
        return 1 + sum(score > rounded if metric.higher_is_better else score < rounded for score in self.scores)


def load_official_ranking(track: Track, gold_name: str, row_count: int) -> OfficialRanking | None:
    """Return the ranking of `track`, or None unless `gold_name` and `row_count` are those of its official test set."""
    if TRACKS.get(track.name) != track or row_count != OFFICIAL_ROW_COUNTS[track.name]["test"]:
        return None
    if _get_stem(gold_name) not in map(_get_stem, track.get_data_file_names("test")):
        return None
    lines = [line for line in _RANKINGS_PATH.read_text("utf-8").splitlines() if not line.startswith("#")]
    teams = [team for team in csv.DictReader(lines, delimiter="\t") if team["track"] == track.name]
    return OfficialRanking(track, [float(team["score"]) for team in teams if team["rank"] != _UNRANKED])


def _get_stem(name: str) -> str:
    return PurePath(name).name.partition(".")[0].lower()
