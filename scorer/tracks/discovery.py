"""Find the tracks that a directory declares. Only commands and public functions may use the working directory."""

from collections.abc import Iterable
from pathlib import Path

from scorer.tracks.definitions import TRACKS, Track
from scorer.tracks.resolution import TRACKS_FILE, DeclaredTracks, normalize_track_name, resolve_track
lazy from scorer.tracks.custom import read_competition_tracks

_DECLARING_FILES = ("competition.toml", TRACKS_FILE, f"data/{TRACKS_FILE}")


def discover_competition_tracks(subtask: str | Track | None = None, directory: Path = Path()) -> DeclaredTracks:
    """Return the tracks that `directory` declares. Nothing is read if `subtask` already identifies a track."""
    if isinstance(subtask, Track) or normalize_track_name(subtask) in TRACKS:
        return {}
    path = next((directory / name for name in _DECLARING_FILES if (directory / name).exists()), None)
    return read_competition_tracks(path) if path else {}


def discover_track(subtask: str | Track | None, names: Iterable[str] = ()) -> Track:
    """Return `resolve_track`'s track for `subtask` or the file `names`, given the working directory's tracks."""
    return resolve_track(subtask, names, None, discover_competition_tracks(subtask)).track
