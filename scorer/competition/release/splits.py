"""A single labelled file: the track that it fits, and the split that each of its rows is assigned to."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from scorer.competition.dataset import TRAINING_SPLIT, Competition
from scorer.competition.release.ids import match_rows
from scorer.competition.release.manifest import ReleaseManifest, match_published_rows
from scorer.competition.release.rows import LabelledRow, TextSpool
from scorer.errors import InputError, InvalidFileError, Parameter, format_value
from scorer.io.table import Table
from scorer.labels import find_overlapping_labels, sort_human_first
from scorer.text.near_duplicates import NearDuplicateIndex
from scorer.text.prefixes import extract_prefix
from scorer.tracks.custom import CustomTrackConfig
from scorer.tracks.definitions import TRACKS, Track, parse_integer
from scorer.tracks.resolution import find_track_by_file_name, infer_track_from_labels

CUSTOM_TRACK_NAME = "main"
DEFAULT_TRAINING_FRACTION = 0.6
GROUPING_COLUMNS = ("split", "pair")

_SPLIT_ALIASES = {
    "training": TRAINING_SPLIT,
    "testing": "test",
    **dict.fromkeys(("val", "valid", "validation", "development"), "dev"),
}
_MAX_CLASS_COUNT = 50
_MIN_ROWS_FOR_TYPO_CHECK = 20


def suggest_track(table: Table) -> Track | CustomTrackConfig:
    """Return the official track that the name or the labels of `table` belong to, or else a track of its labels."""
    if named_track := find_track_by_file_name(table.name):
        return named_track
    labels = [label for label in table["label"] if isinstance(label, int | float | str) and label != ""]
    numbers = {parse_integer(label) for label in labels}
    if all(TRACKS["a-mono"].parse_label(label) is not None for label in labels):
        return TRACKS["a-mono"]
    if None not in numbers:
        max_label = max(filter(None, numbers))
        official = infer_track_from_labels(numbers)
        if official and (official.is_boundary or max_label + 1 == len(official.classes)):
            return official
        return CustomTrackConfig(labels=tuple(map(str, range(max_label + 1)))) if max_label > 0 else TRACKS["a-mono"]
    if not all(isinstance(label, str) and parse_integer(label) is None for label in labels):
        return TRACKS["a-mono"]  # Its validation reports the rows that do not fit.
    if all(TRACKS["b"].parse_label(label) is not None for label in labels):
        return TRACKS["b"]
    return CustomTrackConfig(labels=_list_class_names(table))


def _list_class_names(table: Table) -> tuple[str, ...]:
    """Return the distinct labels with the human one first, so that a higher score means machine."""
    names = [label.strip() if isinstance(label, str) else "" for label in table["label"]]
    counts = Counter(name.casefold() for name in names if name)
    spellings = {name.casefold(): name for name in reversed(names)}
    if not 2 <= len(counts) <= _MAX_CLASS_COUNT:
        raise InputError(
            t"{table.name} has {len(counts):,} distinct labels, expected 2 to {_MAX_CLASS_COUNT}; name their column "
            t"with {Parameter('columns', {'label': 'NAME'})}"
        )
    for name, count in counts.items():
        if count == 1 and len(names) >= _MIN_ROWS_FOR_TYPO_CHECK:
            location = table.format_location(names.index(spellings[name]))
            raise InputError(
                f"{table.name}, {location}: no other row has the label {format_value(spellings[name])}; is it a typo?"
            )
    if synonyms := find_overlapping_labels([spellings[name] for name in counts]):
        raise InputError(
            t"{table.name} has the labels {format_value(synonyms[0])} and {format_value(synonyms[1])}, which may mean "
            t"the same. Use one spelling, or name each label that means human with {Parameter('human')}; all other "
            t"labels then mean machine."
        )
    return sort_human_first([spellings[name] for name in counts])


class SplitAssigner:
    """Assigns rows to splits by a keyed hash of their texts. Every row is assigned, and no class is favoured."""

    def __init__(self, competition: Competition, track: Track, spool: TextSpool, training_fraction: float) -> None:
        self._competition, self._track, self._spool = competition, track, spool
        scored_splits = competition.config.splits
        self._fractions = dict.fromkeys(scored_splits, (1 - training_fraction) / len(scored_splits))
        self._fractions.setdefault(TRAINING_SPLIT, training_fraction)

    def check_split_column(self, table: Table) -> None:
        """Reject a `split` column that is only partly valid, since a test row could then be published."""
        cells = ["" if cell is None else str(cell).strip() for cell in table["split"]]
        for index, cell in enumerate(cells if any(cells) else ()):
            if not self._parse_split_name(cell):
                hint = f"write {' or '.join(self._fractions)} on every row, or remove the column"
                table.issues.add('not a "split"', hint, table.get_line_number(index), format_value(cell))
        if table.issues:
            raise InvalidFileError(table.name, "gold", table.issues)

    def assign_splits(
        self, rows: list[LabelledRow], issued: Mapping[str, list[LabelledRow]], manifest: ReleaseManifest
    ) -> dict[str, list[LabelledRow]]:
        """Return `rows` by split, without empty splits. Issued rows and published training rows keep their splits."""
        splits = [self._parse_split_name(str((row.metadata or {}).get("split"))) for row in rows]
        if not all(splits):
            is_first_release = not any(issued.values()) and not manifest.text_ids
            splits = self._assign_first_release(rows) if is_first_release else self._reassign(rows, issued, manifest)
        rows_by_split = defaultdict(list)
        for row, split in zip(rows, splits, strict=True):
            rows_by_split[split].append(row)
        return dict(rows_by_split)

    def _assign_first_release(self, rows: list[LabelledRow]) -> list[str]:
        groups = list(map(self._get_group, rows))
        group_sizes = Counter(groups)
        unassigned = sorted(group_sizes, key=self._compute_sort_key, reverse=True)
        split_by_group = {}
        for position, (split, fraction) in enumerate(self._fractions.items(), 1):
            row_count = 0
            target_count = len(rows) if position == len(self._fractions) else max(round(fraction * len(rows)), 1)
            while unassigned and row_count < target_count:
                group = unassigned.pop()
                split_by_group[group] = split
                row_count += group_sizes[group]
        if not set(self._competition.config.splits) <= set(split_by_group.values()):
            raise InputError(f"{len(group_sizes):,} distinct texts cannot fill the splits {', '.join(self._fractions)}")
        return [split_by_group[group] for group in groups]

    def _reassign(
        self, rows: list[LabelledRow], issued: Mapping[str, list[LabelledRow]], manifest: ReleaseManifest
    ) -> list[str]:
        split_by_issued_row = {id(row): split for split, split_rows in issued.items() for row in split_rows}
        issued_rows = [row for split_rows in issued.values() for row in split_rows]
        read_text = self._spool.read_normalized_text
        matches = match_rows(rows, issued_rows)
        splits = {index: split_by_issued_row[id(row)] for index, row in matches.items()}

        def list_unassigned() -> list[int]:
            return [index for index in range(len(rows)) if index not in splits]

        def load_gold_texts() -> Iterator[bytes]:
            return map(read_text, issued_rows)

        def assign_near_duplicates(originals: list[LabelledRow], split: str) -> None:
            if originals and (unassigned := list_unassigned()):
                index = NearDuplicateIndex.from_texts(lambda: map(read_text, originals), len(originals))
                is_match = index.match_normalized_texts(read_text(rows[position]) for position in unassigned)
                splits.update({position: split for position in unassigned if next(is_match)})

        unassigned = list_unassigned()
        is_published = match_published_rows([manifest], [rows[i] for i in unassigned], self._spool, load_gold_texts)
        splits |= {index: TRAINING_SPLIT for index, is_match in zip(unassigned, is_published, strict=True) if is_match}
        present_splits = [split for split in self._fractions if split in splits.values()]
        if not present_splits:
            raise InputError(f"no row of this file is in the gold of track {self._track.name}, by text or by id")

        # A near-duplicate of a row that the file no longer has is that row, edited.
        matched = {id(row) for row in matches.values()}
        for split, split_rows in issued.items():
            assign_near_duplicates([row for row in split_rows if id(row) not in matched], split)
        # A near-duplicate of a gold row was dropped from the training file before, and is dropped there again.
        if TRAINING_SPLIT in present_splits:
            assign_near_duplicates([rows[index] for index in matches], TRAINING_SPLIT)
        if unassigned := list_unassigned():
            split_by_group = {self._get_group(rows[index]): split for index, split in splits.items()}
            for index in unassigned:
                group = self._get_group(rows[index])
                splits[index] = split_by_group.get(group) or self._draw_split(group, present_splits)
        return [splits[index] for index in range(len(rows))]

    def _draw_split(self, group: str, splits: list[str]) -> str:
        weights = [self._fractions[split] for split in splits]
        return random.Random(self._compute_sort_key(group)).choices(splits, weights if any(weights) else None)[0]

    def _get_group(self, row: LabelledRow) -> str:
        """Return a key that is equal for rows that were made from one text, and so belong in one split."""
        if pair := (row.metadata or {}).get("pair"):
            return f"pair {pair}"
        if row.text and (boundary := row.get_boundary(self._track)):
            return f"prefix {extract_prefix(self._spool.read_text(row), boundary)}"
        return row.text_id or str(row.original_id)

    def _compute_sort_key(self, group: str) -> bytes:
        return self._competition.compute_secret_sort_key(f"split {self._track.name}", group)

    def _parse_split_name(self, cell: str) -> str:
        """Return the split that `cell` names, or an empty string."""
        name = cell.strip().lower()
        name = name if name in self._fractions else _SPLIT_ALIASES.get(name, "")
        return name if name in self._fractions else ""
