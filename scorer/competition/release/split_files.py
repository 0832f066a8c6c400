"""The files of one scored split: its ids, its texts, a sample submission and the encrypted gold."""

import json
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from scorer.competition.dataset import CLASS_ORDER_COLUMN, DATA_DIRECTORY, Competition
from scorer.competition.encryption import ENCRYPTED_SUFFIX, encrypt
from scorer.competition.release.rows import LabelledRow
from scorer.io.records import encode_rows
from scorer.tracks.definitions import TRACKS, Track

# An upper bound on the compressed size of one row's label and usage.
_SECRET_BYTES_PER_ROW = 24


class SplitPaths:
    def __init__(self, competition: Competition, track: Track, split: str) -> None:
        name = track.get_data_file_names(split)[0]
        self.ids: Path = competition.root / competition.config.ids / name
        self.texts: Path = competition.root / DATA_DIRECTORY / name
        self.gold: Path = competition.gold_directory / (name + ENCRYPTED_SUFFIX)


def build_sample_submission(rows: list[LabelledRow], track: Track) -> Iterator[dict[str, object]]:
    """Yield a valid prediction for each row, the same for all of them."""
    prediction = {"label": 0, "score": 0.0} if track.is_binary else {"label": 0}
    return ({"id": row.id, **prediction} for row in rows)


def encrypt_gold(rows: list[LabelledRow], public_key: str, track: Track, split: str) -> bytes:
    """Encrypt `rows` without their texts, padded to a size that does not depend on their labels."""
    fields = ("id", "label", "usage", "original_id", "text_id")
    records = (
        {name: value for name in fields if (value := getattr(row, name)) not in (None, "")} | (row.metadata or {})
        for row in rows
    )
    class_order = {} if track.name in TRACKS else {CLASS_ORDER_COLUMN: track.classes}
    content = encode_rows(chain([next(records) | class_order], records))
    # Original ids and metadata may spell the labels, so their exact sizes must not show.
    max_id_size = max(len(json.dumps(row.original_id)) for row in rows)
    metadata_size = sum(len(json.dumps(value)) for row in rows for value in (row.metadata or {}).values())
    padded_size = len(json.dumps([(row.id, row.text_id) for row in rows])) + 2 ** metadata_size.bit_length()
    padded_size += len(rows) * (max_id_size + _SECRET_BYTES_PER_ROW)
    return encrypt(content, public_key, "gold", track.name, split, padded_size=padded_size)
