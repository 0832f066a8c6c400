"""The metrics of a competition's boards, and the organiser's approval of custom ones.

competition.toml and a metric's source can come from a clone or a pull request, so naming a metric there runs nothing.
Its code runs only if `APPROVALS_FILE` has the HMAC of its name and source under the organiser's key.
"""

import hashlib
from dataclasses import replace
from functools import cached_property

from scorer.competition.config import CONFIG_FILE
from scorer.competition.dataset import Competition
from scorer.errors import CompetitionConfigError, InputError, UsageError
from scorer.io.atomic import write_file
from scorer.metrics.base import Metric
from scorer.metrics.custom import CustomMetric, parse_custom_metric
from scorer.metrics.registry import METRICS
from scorer.tracks.definitions import Track

APPROVALS_FILE = "approved-metrics.txt"


class MetricSource:
    """A custom metric with its source, which is read once so that the code that was verified is the code that runs."""

    def __init__(self, competition: Competition, metric: CustomMetric) -> None:
        self.metric, self._competition = metric, competition
        self._source = metric.read_local_source(competition.root)
        # git may convert line endings.
        content = self._source.content.replace(b"\r\n", b"\n") if self._source else None
        self.digest = "installed" if content is None else hashlib.sha256(content).hexdigest()

    @property
    def approval(self) -> str:
        """The metric's line in `APPROVALS_FILE`. Computing it needs the key."""
        signature = self._competition.compute_secret_sort_key("approved metric", f"{self.metric.name} {self.digest}")
        return f"{self.metric.name} {signature.hex()}"

    def load(self) -> CustomMetric:
        return self.metric.load(self._source)

    def load_if_approved(self) -> CustomMetric:
        """Return the usable metric, or raise `CompetitionConfigError`."""
        if not self._competition.config.public_key or self.approval not in _read_approvals(self._competition):
            raise CompetitionConfigError(
                f"the organiser has not approved the present code of the metric {self.metric.name}, so it was not "
                f"run; read it, and then run `scorer admin metric {self.metric.name}` where the key is"
            )
        try:
            return self.load()
        except InputError as error:
            raise CompetitionConfigError(error.message) from error


class TrackMetrics:
    """The ranking metric and the extra metrics of one track. Custom ones are loaded on first use."""

    def __init__(self, competition: Competition, track: Track) -> None:
        self._track = track
        configured = (name for name in competition.config.extra_metrics if METRICS[name].supports(len(track.classes)))
        self.extra_names = [name for name in dict.fromkeys(configured) if name != track.ranking_metric]
        names = (track.ranking_metric, *self.extra_names)
        self._sources = {name: MetricSource(competition, parse_custom_metric(name)) for name in names if ":" in name}

    @property
    def source_digest(self) -> str:
        """The hash of the ranking metric's source, or "" if it is built in."""
        source = self._sources.get(self._track.ranking_metric)
        return source.digest if source else ""

    @cached_property
    def ranking(self) -> Metric:
        metric = self._load_metric(self._track.ranking_metric)
        return metric if self._track.custom_metric else replace(metric, higher_is_better=self._track.higher_is_better)

    @cached_property
    def extras(self) -> dict[str, Metric]:
        return {name: self._load_metric(name) for name in self.extra_names}

    def _load_metric(self, name: str) -> Metric:
        return self._sources[name].load_if_approved() if name in self._sources else METRICS[name]


def approve_metric(competition: Competition, specification: str) -> None:
    """Load the configured metric that `specification` names, and record that its present source may run."""
    name = parse_custom_metric(specification).name
    configured = [*(track.custom_metric for track in competition.tracks.values()), *competition.config.extra_metrics]
    metrics = [
        metric for metric in (parse_custom_metric(item) for item in configured if ":" in item) if metric.name == name
    ]
    if not metrics:
        raise UsageError(f"{CONFIG_FILE} does not use {name}; add it as a track's metric, or to extra_metrics")
    if not competition.config.public_key:
        raise CompetitionConfigError("a custom metric needs the organiser's key, which `scorer init` creates")
    source = MetricSource(competition, metrics[0])
    lines = [line for line in _read_approvals(competition) if not line.startswith(f"{name} ")] + [source.approval]
    source.load()
    write_file(competition.root / APPROVALS_FILE, "\n".join(lines) + "\n")


def _read_approvals(competition: Competition) -> list[str]:
    path = competition.root / APPROVALS_FILE
    return path.read_text("utf-8", errors="replace").splitlines() if path.is_file() else []
