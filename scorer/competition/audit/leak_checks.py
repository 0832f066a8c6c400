"""Content checks for label leaks. Each check returns a description of the problem, or None.

The gold is recognised by its published texts and ids, so most checks need no key and run in a participant's hook.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from itertools import batched
from pathlib import Path, PurePosixPath

from scorer.checks.alignment import Id, check_ids
from scorer.competition.dataset import Competition, read_header
from scorer.competition.encryption import derive_public_key
from scorer.competition.release.training_data import PUBLISHED_COLUMNS
from scorer.errors import InputError
from scorer.io.records import read_batches, read_table
from scorer.io.sources import Source, list_zip_members, may_hold_predictions
from scorer.io.table import Table
from scorer.text.near_duplicates import BATCH_SIZE, NearDuplicateIndex
from scorer.text.normalization import normalize_text
from scorer.text.prefixes import PrefixIndex
from scorer.tracks.definitions import Track

TrackSplit = tuple[Track, str]
LeakCheck = Callable[[Source], str | None]

_MAX_TEXT_FILE_BYTES = 8 * 2**20
_MAX_ZIP_DEPTH = 2
# A table that agrees this well with the gold is the gold, and not a prediction of it.
_MIN_GOLD_ROWS, _MIN_GOLD_AGREEMENT = 20, 0.95


class LeakChecker:
    """`get_gold_index` returns an index of the gold texts, for a caller that already has one."""

    def __init__(self, competition: Competition, get_gold_index: Callable[[], NearDuplicateIndex] | None) -> None:
        self._competition = competition
        self._splits = [(track, split) for track in competition.tracks.values() for split in competition.config.splits]
        self.text_paths = {split: path for split in self._splits if (path := competition.find_data_path(*split))}
        self._get_gold_index = get_gold_index or cache(self._build_gold_index)

    def check_text_file(self, source: Source) -> str | None:
        """Check a file of the texts or the ids to predict."""
        extra_columns = [name for name in read_header(source) if name not in ("id", "text")]
        return f"is for participants, and has the columns {', '.join(extra_columns)}" if extra_columns else None

    def check_shared_prefixes(self, track: Track, split: str) -> str | None:
        """Check the texts of a split against the boundary gold. Without the key, nothing is found."""
        prefixes, repeated_counts = self._boundary_prefixes
        count = repeated_counts.get((track, split), 0)
        if repeated_counts and not track.is_boundary:
            count = sum(map(prefixes.has_shared_prefix, _read_texts(self.text_paths[track, split])))
        return f"has {count:,} rows that share a human prefix with a boundary row" if count else None

    def check_training_file(self, source: Source) -> str | None:
        if extra_columns := [name for name in read_header(source) if name not in PUBLISHED_COLUMNS]:
            return f"publishes columns that are not part of the task: {', '.join(extra_columns)}"
        prefixes, count = self._boundary_prefixes[0], 0
        for texts in batched(_read_texts(source), BATCH_SIZE, strict=False):
            matches = zip(texts, self._get_gold_index().match_texts(texts), strict=True)
            count += sum(is_duplicate or prefixes.has_shared_prefix(text) for text, is_duplicate in matches)
        return f"has {count:,} labelled rows that duplicate a gold text or its prefix" if count else None

    def check_submission(self, source: Source) -> str | None:
        phases = self._competition.config.phases
        if not any(phase.sealed for phase in phases) or not (table := _read_predictions(source)):
            return None
        splits = {split for track, split in self._splits if self._has_public_ids(table, track, split)}
        if splits and all(phase.sealed for phase in phases if phase.split in splits):
            return f"has unencrypted predictions for the sealed {min(splits)} split, which other teams could copy"
        return None

    def check_private_key(self, source: Source) -> str | None:
        public_key = self._competition.config.public_key
        for candidate in set(re.findall(rb"\b[0-9a-f]{64}\b", _read_small_file(source))) if public_key else ():
            if derive_public_key(bytes.fromhex(candidate.decode())) == public_key:
                return "contains the organiser's key"
        return None

    def check_labels(self, source: Source) -> str | None:
        table = _read_predictions(source)
        # A sample submission has one label and one score throughout.
        if not table or len({*map(str, table["label"])}) == len({*map(str, table["score"])}) == 1:
            return None
        stem = PurePosixPath(source.name).name.partition(".")[0]
        for track, split in self._splits:
            if f"{stem}.jsonl" in track.get_data_file_names(split) and table.has_field("label"):
                return "is an unencrypted gold file"
            if self._has_public_ids(table, track, split) or self._matches_gold_by_original_id(table, track, split):
                return f"has labels or predictions for the {split} rows of track {track.name}"
        return None

    def check_gold_texts(self, source: Source) -> str | None:
        """Find gold texts anywhere in a file, since any column or the file's name can give their labels."""
        content, index = _read_small_file(source), self._get_gold_index()
        documents = [] if b"\0" in content else [content.decode(errors="replace")]
        if any(index.match_texts(documents)) or any(index.match_texts(_read_cells(source))):
            return "contains gold texts, and may reveal their labels"
        return None

    def _build_gold_index(self) -> NearDuplicateIndex:
        row_count = sum(len(ids.ids) for split in self.text_paths if (ids := self._competition.get_ids(*split)))
        paths = self.text_paths.values()
        return NearDuplicateIndex.from_texts(
            lambda: (normalize_text(text) for path in paths for text in _read_texts(path)), row_count
        )

    @cached_property
    def _boundary_prefixes(self) -> tuple[PrefixIndex, dict[TrackSplit, int]]:
        """An index of the boundary gold, and for each of its splits the number of rows that repeat a prefix."""
        prefixes, repeated_counts = PrefixIndex(), {}
        for (track, split), path in self.text_paths.items() if self._competition.can_score else ():
            if not (track.is_boundary and (gold := self._competition.get_gold(track, split))):
                continue
            table = read_table(path, ["text"], ["id"])
            check_ids(table)
            repeated_counts[track, split] = 0
            for row_id, text in zip(table["id"], table["text"], strict=True):
                if row_id in gold.index_by_id and isinstance(text, str):
                    boundary = gold.table["label"][gold.index_by_id[row_id]]
                    repeated_counts[track, split] += prefixes.has_shared_prefix(text, boundary)
                    prefixes.add(text, boundary)
        return prefixes, repeated_counts

    def _has_public_ids(self, table: Table, track: Track, split: str) -> bool:
        ids = self._competition.get_ids(track, split)
        if not ids or table.has_generated_ids:
            return False
        return 2 * sum(row_id in ids.index_by_id for row_id in table["id"]) > len(table)

    def _matches_gold_by_original_id(self, table: Table, track: Track, split: str) -> bool:
        gold = {} if table.has_generated_ids else self._labels_by_original_id.get((track, split), {})
        rows = zip(table["id"], table["label"], strict=True)
        is_equal = [gold[row_id] == track.parse_label(label) for row_id, label in rows if row_id in gold]
        return len(is_equal) >= _MIN_GOLD_ROWS and sum(is_equal) >= _MIN_GOLD_AGREEMENT * len(is_equal)

    @cached_property
    def _labels_by_original_id(self) -> dict[TrackSplit, dict[Id, int]]:
        labels = {}
        for track, split in self._splits if self._competition.can_score else ():
            if gold := self._competition.read_gold(track, split, ["original_id"]):
                labels[track, split] = dict(zip(gold.table["original_id"], gold.table["label"], strict=True))
        return labels


def find_first_problem(source: Source, checks: list[LeakCheck], depth: int = 0) -> str | None:
    """Run `checks` on `source`, or on each of its members if it is a zip. A check that cannot read it is skipped."""
    with suppress(InputError):
        if (members := list_zip_members(source)) is not None:
            problems = (find_first_problem(member, checks, depth + 1) for member in members if depth < _MAX_ZIP_DEPTH)
            return next(filter(None, problems), None)
    for check in checks:
        with suppress(InputError):
            if problem := check(source):
                return problem
    return None


def _read_small_file(source: Source) -> bytes:
    return source.read() if source.size <= _MAX_TEXT_FILE_BYTES else b""


def _read_predictions(source: Source) -> Table | None:
    if not may_hold_predictions(source.name):
        return None
    table = read_table(source, [], ["id", "label", "score"])
    check_ids(table)
    return table if table.has_field("label") or table.has_field("score") else None


def _read_texts(file: Path | Source) -> Iterator[str]:
    for batch in read_batches(file, [], ["text"]):
        yield from (cell if isinstance(cell, str) else "" for cell in batch["text"])


def _read_cells(source: Source) -> Iterator[str]:
    for batch in read_batches(source, [], ["id"], every_column=True) if may_hold_predictions(source.name) else ():
        yield from (cell for column in batch.columns.values() for cell in column if isinstance(cell, str))
