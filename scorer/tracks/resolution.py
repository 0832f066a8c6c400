"""Resolve a track from its name, from file names, or from labels.

`declared` is always a competition's tracks by name. The official tracks are known without it.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import PurePath
from typing import NamedTuple

from scorer.errors import InputError, Parameter, UsageError, format_value
from scorer.io.table import Table
from scorer.tracks.definitions import TRACKS, Track, parse_integer

TRACKS_FILE = "tracks.toml"  # Published with the data, for a team that has no competition.toml.
FROM_ARGUMENT, FROM_NAME, FROM_LABELS = "the subtask argument", "the file name", "the labels"
FROM_COMPETITION = "the competition's configuration"
_OFFICIAL_FILE_NAME = re.compile(r"subtask_?(?:a_(?:[a-z]+_)?(mono|multi)lingual|([bc])(?![a-z]))", re.IGNORECASE)
_MAX_CLASS_COUNT = 50
_SUBTASK = Parameter("subtask")

type DeclaredTracks = Mapping[str, Track]
NO_TRACKS: DeclaredTracks = frozendict()


class ResolvedTrack(NamedTuple):
    track: Track
    origin: str
    """What the track was resolved from, such as `FROM_NAME`."""


def normalize_track_name(subtask: object) -> str:
    name = str(subtask).lower()
    return "a-mono" if name == "a" else name


def get_track(subtask: str | Track, declared: DeclaredTracks) -> Track:
    """Return the track that `subtask` names, or raise `UsageError`."""
    if isinstance(subtask, Track):
        return subtask
    tracks = {**TRACKS, **declared}
    if (name := normalize_track_name(subtask)) not in tracks:
        hint = f"A custom track is known in the directory that has its competition.toml or {TRACKS_FILE}."
        raise UsageError(f"unknown subtask {format_value(subtask)}: choose from {', '.join(tracks)}. {hint}")
    return tracks[name]


def resolve_track(
    subtask: str | Track | None,
    names: Iterable[str] = (),
    labelled: Table | None = None,
    declared: DeclaredTracks = NO_TRACKS,
) -> ResolvedTrack:
    """Return the track given by `subtask`, the file `names`, the only `declared` track, or `labelled`, in that order.

    Raises `InputError` if the names disagree, and `UsageError` if nothing determines the track.
    """
    if subtask is not None:
        return ResolvedTrack(get_track(subtask, declared), FROM_ARGUMENT)
    if track := find_track_by_file_names(names, declared):
        return ResolvedTrack(track, FROM_NAME)
    if len(declared) == 1:
        return ResolvedTrack(next(iter(declared.values())), FROM_COMPETITION)
    if labelled is None:
        raise UsageError(t"the files are not named for a track, as subtask_b.jsonl is; pass {_SUBTASK}")
    if track := infer_track_from_labels(_get_distinct_values(labelled["label"])):
        return ResolvedTrack(track, FROM_LABELS)
    raise UsageError(
        t"the labels in {labelled.name} could be classes or word indices. Pass {_SUBTASK}: c for boundaries, "
        t"or the name of a track that you declare in {TRACKS_FILE}."
    )


def _get_distinct_values(values: Collection[object]) -> set[object]:
    try:
        return set(values)
    except TypeError:
        return {value for value in values if isinstance(value, int | float | str)}


def find_track_by_file_name(path: str, declared: DeclaredTracks = NO_TRACKS) -> Track | None:
    """Return the track that a prediction or data file in any format is named for, if any."""
    name = PurePath(path).name
    # Exact names come first: a custom track's subtask_b7.jsonl is not subtask B's.
    for track in (*TRACKS.values(), *declared.values()):
        data_names = [track.get_data_file_names(split)[0] for split in ("train", "dev", "test")]
        if f"{name.partition('.')[0]}.jsonl" in (track.submission_file, *data_names):
            return track
    if match := _OFFICIAL_FILE_NAME.match(name):
        return TRACKS[f"a-{match[1].lower()}" if match[1] else match[2].lower()]
    return None


def find_track_by_file_names(paths: Iterable[str], declared: DeclaredTracks) -> Track | None:
    """Return the track that `paths` are named for, if any. Raises `InputError` if they name several."""
    path_by_track = {track: path for path in paths if (track := find_track_by_file_name(path, declared))}
    if len(path_by_track) > 1:
        conflict = ", but ".join(f"{path} is named for {track.name}" for track, path in path_by_track.items())
        raise InputError(t"{conflict}. Check the files, or pass {_SUBTASK}.")
    return next(iter(path_by_track), None)


def infer_track_from_labels(values: Collection[object]) -> Track | None:
    """Return the official track that the distinct labels `values` suggest, or None if they are ambiguous."""
    numbers = {number for value in values if (number := parse_integer(value)) is not None}
    if not numbers:
        return max(TRACKS.values(), key=lambda track: sum(track.parse_label(value) is not None for value in values))
    max_label = max(numbers)
    if max_label < len(TRACKS["b"].classes):
        return TRACKS["a-mono" if max_label < 2 else "b"]
    # Word indices are sparse. A short, dense range is more likely a custom set of classes.
    could_be_classes = max_label == len(TRACKS["b"].classes) or max_label < min(_MAX_CLASS_COUNT, 2 * len(numbers))
    return None if could_be_classes else TRACKS["c"]
