"""Custom tracks: the [track.NAME] tables of competition.toml and tracks.toml."""

import tomllib
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct, field
from msgspec.structs import asdict
lazy import tomlkit

from scorer.errors import InputError
from scorer.metrics.custom import CustomMetric, parse_custom_metric
from scorer.metrics.registry import RANKING_METRICS
from scorer.tracks.definitions import TRACKS, Track

TrackName = Annotated[str, Meta(pattern=r"^[a-z0-9][a-z0-9_-]{0,39}\Z")]
OFFICIAL_NAMES = frozenset({*TRACKS, "a", "a_monolingual", "a_multilingual"})


class CustomTrackConfig(Struct, forbid_unknown_fields=True):
    """A [track.NAME] table."""

    metric: str = "accuracy"
    """The metric that ranks the track, such as `accuracy`, `macro_f1`, `auroc`, `mae` or your `module:function`."""
    labels: tuple[str, ...] = ()
    """The names of the classes, in the order of their numbers from 0. A track of word indices has none."""
    direction: Literal["highest", "lowest"] | None = None
    """Whether the highest or the lowest value ranks first. A `module:function` metric needs it."""
    title: str = ""
    """The track's name on pages. By default, it is the name of the table."""

    def __post_init__(self) -> None:
        if self.labels and len({label.casefold() for label in self.labels}) < max(len(self.labels), 2):
            raise ValueError("a track needs two or more labels, all different")
        supported = [name for name, metric in RANKING_METRICS.items() if metric.supports(len(self.labels))]
        custom = self._parse_custom_metric()
        if not (custom.supports(len(self.labels)) if custom else self.metric in supported):
            kind = f"{len(self.labels)} labels" if self.labels else "no labels, which is a track of word indices,"
            raise ValueError(f"a track with {kind} is ranked by {' or '.join(supported)}, not by {self.metric!r}")
        if custom and not custom.direction:
            raise ValueError(f'the metric {custom.name} needs direction = "highest" or "lowest"')

    def _parse_custom_metric(self) -> CustomMetric | None:
        try:
            return parse_custom_metric(self.metric, self.direction) if ":" in self.metric else None
        except InputError as error:
            raise ValueError(str(error)) from error

    def build_track(self, name: str) -> Track:
        metric, direction = self.metric, self.direction
        if custom := self._parse_custom_metric():
            metric, direction = "auroc" if custom.needs_scores else "accuracy" if self.labels else "mae", None
        return Track(
            name=name,
            title=self.title or name,
            classes=self.labels,
            metric=metric,
            higher_is_better=direction == "highest" if direction else RANKING_METRICS[metric].higher_is_better,
            custom_metric=custom.specification if custom else "",
            submission_file=f"subtask_{name}.jsonl",
            data_file=name + "{split}.jsonl",
        )


class TracksConfig(Struct):
    """The part of competition.toml that lists and declares tracks."""

    tracks: list[str] = field(default_factory=lambda: list(TRACKS))
    track: dict[TrackName, CustomTrackConfig] = {}


def format_tracks_toml(config: TracksConfig) -> str:
    tables = {name: asdict(track) for name, track in config.track.items()}
    nonempty_tables = {name: {key: value for key, value in table.items() if value} for name, table in tables.items()}
    return tomlkit.dumps({"tracks": config.tracks, "track": nonempty_tables})


def read_competition_tracks(path: Path) -> dict[str, Track]:
    """Return the official tracks that the TOML file at `path` lists, and the custom tracks that it declares."""
    try:
        config = msgspec.convert(tomllib.loads(path.read_text("utf-8-sig")), TracksConfig)
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        raise InputError(f"{path}: {error}") from error
    if reserved_names := config.track.keys() & OFFICIAL_NAMES:
        raise InputError(f"{path}: {min(reserved_names)!r} is the name of an official track")
    official = {name: TRACKS[name] for name in config.tracks if name in TRACKS}
    return official | {name: track.build_track(name) for name, track in config.track.items()}
