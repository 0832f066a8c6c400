"""Publishes training files without the rows that would reveal a gold label, and records them in the manifests."""

import filecmp
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import batched
from pathlib import Path

from scorer.checks.overwrite import OutputKind, check_output
from scorer.competition.dataset import DATA_DIRECTORY, TRAINING_SPLIT, Competition, read_header
from scorer.competition.release.ids import issue_ids
from scorer.competition.release.manifest import ReleaseManifest, get_manifest_path, read_manifest
from scorer.competition.release.rows import (
    TASK_COLUMNS,
    LabelledRow,
    ReleaseReport,
    TextSpool,
    parse_labelled_rows,
    read_labelled_table,
)
from scorer.errors import InputError, Parameter
from scorer.io.columns import DEFAULT_COLUMNS, ColumnMapping
from scorer.io.gitignore import format_ignore_pattern
from scorer.io.transaction import FileTransaction
from scorer.text.near_duplicates import BATCH_SIZE, SKETCH_TYPE, NearDuplicateIndex, ShingledTexts
from scorer.text.prefixes import PrefixIndex, extract_prefix
from scorer.tracks.definitions import Track

PUBLISHED_COLUMNS = ("id", "text", "label", *TASK_COLUMNS)

# A column with more distinct values than these allow names people or documents, and not domains or generators.
_MIN_ROWS_PER_VALUE = 5
_MAX_VALUES_IN_SMALL_FILE = 6


@dataclass(frozen=True)
class GoldIndex:
    """The gold of every track, since tracks share texts. `prefixes` holds only the rows of boundary tracks."""

    texts: NearDuplicateIndex
    prefixes: PrefixIndex


@dataclass
class TrainingDataPublisher:
    """`released_tracks` are the tracks that had gold before this run."""

    competition: Competition
    spool: TextSpool
    columns: ColumnMapping
    report: ReleaseReport
    released_tracks: set[Track]
    manifests: dict[Track, ReleaseManifest] = field(default_factory=dict)
    """After `load_manifests`, it lacks only the tracks whose published rows are unknown."""
    _sources: dict[Track, tuple[Path, list[LabelledRow] | None]] = field(default_factory=dict)

    @property
    def tracks(self) -> list[Track]:
        """The tracks that can have a training file: none, if a phase is scored on the split of that name."""
        return [] if TRAINING_SPLIT in self.competition.config.splits else list(self.competition.tracks.values())

    @property
    def has_sources(self) -> bool:
        return bool(self._sources)

    def load_manifests(self, published_data: Path | None) -> None:
        """Read each track's manifest. Derive a missing one from the training file, here or in `published_data`."""
        if published_data and not published_data.is_dir():
            raise InputError(t"{Parameter('published_data')} must be a directory, got {published_data}")
        for track in self.competition.tracks.values():
            if (path := get_manifest_path(self.competition.root, track)).exists():
                self.manifests[track] = read_manifest(path)
            elif track not in self.tracks or not self.released_tracks:
                self.manifests[track] = ReleaseManifest()
            elif published_data:
                self._derive_manifest(track, track.find_data_file(published_data, TRAINING_SPLIT))
            elif self._has_published_columns(track):
                self._derive_manifest(track, self.get_output_path(track))
            elif not self._may_have_published(track):
                self.manifests[track] = ReleaseManifest()

    def require_manifests(self) -> None:
        """Raise `InputError` if the rows that some track published are unknown."""
        if self.competition.config.public_gold:
            return
        for track in self.competition.tracks.values():
            if track not in self.manifests:
                raise InputError(
                    t"track {track.name} has no release manifest, and {self.get_output_path(track)} is missing, so the "
                    t"rows that were published with their labels are unknown. Restore that file, or pass "
                    t"{Parameter('published_data', 'DIR')} with a directory that holds the training files as they "
                    t"were published. A track that has no file there is recorded as having published none."
                )

    def add_file(self, track: Track, source: Path, rows: list[LabelledRow] | None = None) -> None:
        """Without `rows`, `source` is read in `write`, so that one training file is in memory at a time."""
        self._sources[track] = source, rows

    def get_output_path(self, track: Track) -> Path:
        return self.competition.root / DATA_DIRECTORY / track.get_data_file_names(TRAINING_SPLIT)[0]

    def is_published(self, track: Track) -> bool:
        """Return whether the track's training file exists, and was written by an earlier run."""
        manifest = self.manifests.get(track)
        return bool(manifest and manifest.text_ids) and self._has_published_columns(track)

    def write(
        self,
        transaction: FileTransaction,
        get_gold_index: Callable[[], GoldIndex],
        inputs: list[Path],
        *,
        refilter: bool,
        force: bool,
    ) -> None:
        """Stage the training files that were added, and the manifests. `refilter` also checks the published files."""
        for track in self.tracks:
            if track in self._sources:
                rows = self._read_source_rows(track, inputs, force=force)
            elif refilter and self.is_published(track):
                rows = self._read_rows(track, self.get_output_path(track), DEFAULT_COLUMNS)
                for row in rows:
                    row.id = row.original_id
            else:
                continue
            gold_index = None if self.competition.config.public_gold else get_gold_index()
            safe_rows = list(self._filter_and_record(track, rows, gold_index))
            if track in self._sources or len(safe_rows) < len(rows):
                self._write_file(transaction, track, safe_rows, dropped_count=len(rows) - len(safe_rows))
        for track, manifest in self.manifests.items():
            path, content = get_manifest_path(self.competition.root, track), manifest.encode()
            if not path.exists() or path.read_bytes() != content:
                transaction.write(path, content)

    def _has_published_columns(self, track: Track) -> bool:
        path = self.get_output_path(track)
        return path.is_file() and set(read_header(path)) <= set(PUBLISHED_COLUMNS)

    def _may_have_published(self, track: Track) -> bool:
        """Before manifests, the only record of the published files was their lines in .gitignore."""
        path = self.competition.root / ".gitignore"
        patterns = {line.lstrip("!") for line in path.read_text(errors="replace").splitlines()} if path.exists() else ()
        listed_splits = {
            split
            for split in [TRAINING_SPLIT, *self.competition.config.splits]
            if format_ignore_pattern(f"{DATA_DIRECTORY}/{track.get_data_file_names(split)[0]}") in patterns
        }
        return TRAINING_SPLIT in listed_splits or (track in self.released_tracks and not listed_splits)

    def _derive_manifest(self, track: Track, path: Path | None) -> None:
        self.manifests[track] = ReleaseManifest()
        rows = self._read_rows(track, path, DEFAULT_COLUMNS) if path else []
        self.manifests[track].training_row_count = len(list(self._filter_and_record(track, rows, None)))
        self.report.messages.append(f"Recorded {len(rows):,} training rows of track {track.name} as published before.")

    def _read_source_rows(self, track: Track, inputs: list[Path], *, force: bool) -> list[LabelledRow]:
        source, rows = self._sources[track]
        output_kind = OutputKind(
            "a training file that `scorer init` wrote",
            lambda path: self.is_published(track) or filecmp.cmp(path, source, shallow=False),
        )
        check_output(self.get_output_path(track), output_kind, inputs=inputs, force=force)
        rows = rows or self._read_rows(track, source, self.columns)
        if self.competition.config.public_gold:
            for index, row in enumerate(rows):
                row.id = index if row.original_id is None else row.original_id
        return rows

    def _read_rows(self, track: Track, path: Path, columns: ColumnMapping) -> list[LabelledRow]:
        table = read_labelled_table(path, self.spool, columns)
        table.columns["usage"] = [None] * len(table)  # The column has no meaning in a training file.
        return parse_labelled_rows(table, self.spool, track, TRAINING_SPLIT)

    def _filter_and_record(
        self, track: Track, rows: Iterable[LabelledRow], gold_index: GoldIndex | None
    ) -> Iterator[LabelledRow]:
        """Yield the rows that reveal no label of `gold_index`, and add them to the track's manifest."""
        manifest = self.manifests.setdefault(track, ReleaseManifest())
        recorded_ids = set(manifest.text_ids)
        for batch_rows in batched(rows, BATCH_SIZE, strict=False):
            batch = ShingledTexts(list(map(self.spool.read_normalized_text, batch_rows)))
            duplicates = gold_index.texts.match_batch(batch).tolist() if gold_index else [False] * len(batch_rows)
            sketches, size = batch.compute_sketches().tobytes(), SKETCH_TYPE.itemsize
            for index, (row, is_duplicate) in enumerate(zip(batch_rows, duplicates, strict=True)):
                text, boundary = self.spool.read_prefix_text(row, track), row.get_boundary(track)
                if is_duplicate or (gold_index and gold_index.prefixes.has_shared_prefix(text, boundary)):
                    continue
                if row.text_id not in recorded_ids:
                    recorded_ids.add(row.text_id)
                    human_word_count = len(extract_prefix(text, boundary).split()) if boundary else 0
                    manifest.add_row(row, sketches[index * size : (index + 1) * size], human_word_count)
                yield row

    def _write_file(
        self, transaction: FileTransaction, track: Track, rows: list[LabelledRow], dropped_count: int
    ) -> None:
        issue_ids(self.competition, f"{track.name} {TRAINING_SPLIT}", rows, set())
        columns, path = self._select_metadata_columns(rows), self.get_output_path(track)
        self.spool.write_jsonl(transaction.get_staging_path(path), rows, ["label", *columns])
        self.manifests[track].training_row_count = len(rows)
        column_list = f", with their {' and '.join(columns)}" if columns else ""
        self.report.messages.append(f"Published {len(rows):,} training rows in {path}{column_list}.")
        if dropped_count:
            self.report.messages.append(
                f"Dropped {dropped_count:,} training rows of track {track.name}: they duplicate a gold text or its "
                "prefix, and would reveal its label."
            )
        if dropped_count and track not in self._sources:
            self.report.warnings.append(f"the earlier version of {path} has the labels of those {dropped_count:,} rows")

    def _select_metadata_columns(self, rows: list[LabelledRow]) -> list[str]:
        columns = []
        max_value_count = max(len(rows) // _MIN_ROWS_PER_VALUE, _MAX_VALUES_IN_SMALL_FILE)
        for name in TASK_COLUMNS:
            values = {str(row.metadata[name]) for row in rows if row.metadata and name in row.metadata}
            if values and (len(values) <= max_value_count or self.competition.config.public_gold):
                columns.append(name)
            elif values:
                self.report.messages.append(
                    f"Did not publish the column {name}: its {len(values):,} distinct values may identify authors."
                )
        return columns
