"""The release manifest: a record of every row that was ever published with its label.

There is one file for each track, in `release/`. Rows are only ever added. It holds hashes and first words of training
rows, and no gold text or label, so it is committed with the competition.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np

from scorer.competition.release.rows import LabelledRow, TextSpool
from scorer.errors import CompetitionConfigError
from scorer.text.near_duplicates import SKETCH_TYPE, NearDuplicateIndex, TextLoader
from scorer.text.prefixes import PrefixIndex
from scorer.tracks.definitions import Track

MANIFEST_DIRECTORY = "release"
# The zero byte makes git treat the file as binary, so that it never rewrites line endings in it.
_HEADER = b"scorer-release\0"


class ReleaseManifest(msgspec.Struct):
    """The first four collections have one item for each published row, in the same order."""

    text_ids: list[str] = []
    sketches: bytearray = bytearray()
    """An array of `SKETCH_TYPE`."""
    prefixes: list[str] = []
    human_word_counts: list[int] = []
    """In a boundary track, how many words of the prefix come before the boundary. Otherwise 0."""
    training_row_count: int = 0
    """The size of the latest training file."""
    excluded_text_ids: list[str] = []
    """The rows that were offered as gold, and were left out because they match a published row."""
    shared_prefix_text_ids: list[str] = []
    """Those that were left out for a shared prefix. The other text stays known even if it is dropped later."""
    format: Literal[1] = 1

    def add_row(self, row: LabelledRow, sketch: bytes, human_word_count: int) -> None:
        assert row.text
        self.text_ids.append(row.text_id)
        self.sketches += sketch
        self.prefixes.append(row.text.prefix)
        self.human_word_counts.append(human_word_count)

    def encode(self) -> bytes:
        return _HEADER + msgspec.msgpack.encode(self)


def get_manifest_path(root: Path, track: Track) -> Path:
    return root / MANIFEST_DIRECTORY / f"{track.name}.manifest"


def read_manifest(path: Path) -> ReleaseManifest:
    try:
        manifest = msgspec.msgpack.decode(path.read_bytes().removeprefix(_HEADER), type=ReleaseManifest)
    except msgspec.DecodeError as error:
        raise CompetitionConfigError(f"{path} is not a valid release manifest ({error}); restore it") from error
    return manifest


def match_published_rows(
    manifests: Sequence[ReleaseManifest], rows: Sequence[LabelledRow], spool: TextSpool, load_gold_texts: TextLoader
) -> list[bool]:
    """Return, for each row, whether it or a near-duplicate of it is in one of `manifests`."""
    text_ids = {text_id for manifest in manifests for text_id in manifest.text_ids}
    is_match = [row.text_id in text_ids for row in rows]
    unmatched = [index for index, row in enumerate(rows) if row.text and not is_match[index]]
    if text_ids and unmatched:
        sketches = np.concatenate([np.frombuffer(manifest.sketches, SKETCH_TYPE) for manifest in manifests])
        published = NearDuplicateIndex.from_sketches(sketches, load_gold_texts)
        near_matches = published.match_normalized_texts(spool.read_normalized_text(rows[index]) for index in unmatched)
        for index, is_near_match in zip(unmatched, near_matches, strict=True):
            is_match[index] = is_near_match
    return is_match


def build_prefix_index(manifests: Iterable[ReleaseManifest]) -> PrefixIndex:
    index = PrefixIndex()
    for manifest in manifests:
        for prefix, human_word_count in zip(manifest.prefixes, manifest.human_word_counts, strict=True):
            index.add(prefix, human_word_count)
    return index
