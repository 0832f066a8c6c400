"""The tracks.toml of the starter kit, which declares the custom tracks to participants."""

from pathlib import Path

from scorer.competition.dataset import DATA_DIRECTORY, Competition
from scorer.io.transaction import FileTransaction
from scorer.tracks.custom import TracksConfig, format_tracks_toml
from scorer.tracks.resolution import TRACKS_FILE


def stage_tracks_file(competition: Competition, transaction: FileTransaction) -> None:
    """Stage the declarations of the custom tracks, which participants need to use the toolkit on them."""
    if competition.config.custom_tracks:
        transaction.write(_get_tracks_path(competition), _format_tracks(competition))


def list_starter_kit_warnings(competition: Competition) -> list[str]:
    path = _get_tracks_path(competition)
    if path.is_file() and path.read_text("utf-8", errors="replace") != _format_tracks(competition):
        return [f"{path} differs from the tracks in competition.toml; `scorer init` writes it again"]
    return []


def _get_tracks_path(competition: Competition) -> Path:
    return competition.root / DATA_DIRECTORY / TRACKS_FILE


def _format_tracks(competition: Competition) -> str:
    config = competition.config
    official_tracks = [name for name in config.tracks if name not in config.custom_tracks]
    return format_tracks_toml(TracksConfig(official_tracks, config.custom_tracks))
