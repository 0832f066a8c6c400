"""Builds a release from labelled files: the encrypted gold, and the participants' files."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

from scorer.checks.alignment import Id, get_id_sort_key
from scorer.checks.overwrite import OutputKind, check_output
from scorer.competition.dataset import DATA_DIRECTORY, TRAINING_SPLIT, Competition, has_labels
from scorer.competition.events import GoldCorrected
from scorer.competition.release.ids import SplitRevision, compute_revision, has_encrypted_gold, read_issued_rows
from scorer.competition.release.manifest import ReleaseManifest, build_prefix_index, match_published_rows
from scorer.competition.release.rows import (
    LabelledRow,
    ReleaseReport,
    TextSpool,
    parse_labelled_rows,
    read_labelled_table,
)
from scorer.competition.release.split_files import SplitPaths, build_sample_submission, encrypt_gold
from scorer.competition.release.splits import DEFAULT_TRAINING_FRACTION, GROUPING_COLUMNS, SplitAssigner
from scorer.competition.release.starter_kit import stage_tracks_file
from scorer.competition.release.training_data import GoldIndex, TrainingDataPublisher
from scorer.errors import InputError, Parameter, UsageError, format_value
from scorer.io.columns import DEFAULT_COLUMNS, ColumnMapping
from scorer.io.records import write_rows
from scorer.io.table import Table
from scorer.io.transaction import FileTransaction
from scorer.text.near_duplicates import NearDuplicateIndex
from scorer.text.prefixes import PrefixIndex
from scorer.tracks.definitions import Track
from scorer.tracks.resolution import find_track_by_file_name
from scorer.tracks.split_files import SPLIT_NAMES_HINT, find_split_files, find_track_files

_FORCE = Parameter("force", True)


@dataclass
class _SplitState:
    """One scored split of one track. `source` and `revision` are set once a labelled file has rows for it."""

    track: Track
    name: str
    issued_rows: list[LabelledRow]
    source: Path | None = None
    revision: SplitRevision | None = None

    @property
    def rows(self) -> list[LabelledRow]:
        return self.revision.rows if self.revision else self.issued_rows

    def format_rows(self, count: int) -> str:
        return f"{count:,} {self.name} rows of track {self.track.name}"


class ReleaseBuilder:
    """Takes labelled files, and stages every file that follows from them.

    Labels and rows that are already encrypted change only with `is_correction`. Issued texts always keep their ids.
    `published_data` is a directory of earlier training files, for a competition that has no release manifests.
    """

    def __init__(
        self,
        competition: Competition,
        spool: TextSpool,
        *,
        columns: ColumnMapping = DEFAULT_COLUMNS,
        published_data: Path | None = None,
        is_correction: bool = False,
        force: bool = False,
    ) -> None:
        self.report = ReleaseReport()
        self.corrections: list[GoldCorrected] = []
        self.inputs: list[Path] = []
        self._competition, self._spool, self._columns = competition, spool, columns
        self._is_correction, self._force = is_correction, force
        self._is_gold_public = competition.config.public_gold
        self._splits = [
            _SplitState(track, split, read_issued_rows(competition, track, split, spool))
            for track in competition.tracks.values()
            for split in competition.config.splits
        ]
        released_tracks = {split.track for split in self._splits if split.issued_rows}
        self._training = TrainingDataPublisher(competition, spool, columns, self.report, released_tracks)
        self._training.load_manifests(published_data)

    @cached_property
    def gold_index(self) -> GoldIndex:
        """An index of the gold as `write` leaves it."""
        prefixes = PrefixIndex()
        for split in self._splits:
            for row in split.rows if split.track.is_boundary else ():
                prefixes.add(self._spool.read_text(row), row.get_boundary(split.track))
        row_count = sum(len(split.rows) for split in self._splits)
        return GoldIndex(NearDuplicateIndex.from_texts(self._load_gold_texts, row_count), prefixes)

    def add_directory(self, directory: Path, subtask: str | None = None) -> None:
        """Add the files in `directory` that are named for a track and a split, or else those named for a split.

        The latter are for the track `subtask`, or for the only track.
        """
        tracks = self._competition.tracks.values()
        paths = {track: find_track_files(track, directory, self._competition.config.splits) for track in tracks}
        if not any(paths.values()) and (split_paths := find_split_files(directory)):
            paths[resolve_file_track(self._competition, directory, subtask)] = split_paths
        for split in self._splits:
            path = paths[split.track].get(split.name)
            if path and (not self._is_in_public_directory(path) or has_labels(path)):
                self.inputs.append(path)
                table = read_labelled_table(path, self._spool, self._columns)
                if rows := parse_labelled_rows(table, self._spool, split.track, split.name):
                    self._revise_split(split, path, rows)
                else:
                    self.report.messages.append(f"Skipped {path}, which has no labels.")
        for track in self._training.tracks:
            path = paths[track].get(TRAINING_SPLIT)
            if path and not (self._is_in_public_directory(path) and self._training.is_published(track)):
                self.inputs.append(path)
                self._training.add_file(track, path)
        if not self.inputs:
            hint = self._competition.gold_names_hint
            raise InputError(f"no gold files in {directory}; {hint}. Or give {SPLIT_NAMES_HINT}, or one labelled file.")

    def add_file(
        self, path: Path, table: Table, track: Track, training_fraction: float = DEFAULT_TRAINING_FRACTION
    ) -> None:
        """Add one file that has the rows of every split, or of one split that has been issued."""
        self.inputs.append(path)
        rows = parse_labelled_rows(table, self._spool, track, "")
        splits = {split.name: split for split in self._splits if split.track == track}
        assigner = SplitAssigner(self._competition, track, self._spool, training_fraction)
        assigner.check_split_column(table)
        manifest = self._training.manifests.get(track, ReleaseManifest())
        issued = {name: split.issued_rows for name, split in splits.items()}
        for name, split_rows in assigner.assign_splits(rows, issued, manifest).items():
            if name in splits:
                self._revise_split(splits[name], path, split_rows)
            elif 2 * len(split_rows) < manifest.training_row_count and not self._force:
                raise InputError(
                    t"{path} has {len(split_rows):,} training rows, which would replace the "
                    t"{manifest.training_row_count:,} that are published. A row that was published with its label "
                    t"cannot become gold. Remove those rows, give the complete file, or pass {_FORCE}."
                )
            else:
                self._training.add_file(track, path, split_rows)

    def write(self, transaction: FileTransaction) -> None:
        """Stage the release, and set `corrections` to the events that must be recorded with it."""
        revised = [(split, split.revision) for split in self._splits if split.revision]
        adds_gold = any(revision.added for _, revision in revised)
        if adds_gold or self._training.has_sources:
            self._training.require_manifests()
            self._require_gold_texts(adds_gold=adds_gold)
        if not self._is_gold_public:
            for split, revision in revised:
                self._exclude_published_rows(split, revision)
            self._exclude_shared_prefixes()
        for split, revision in revised:
            self._write_revision(transaction, split, revision)
        for split in self._splits:
            sample_path = self._competition.get_sample_path(split.track, split.name)
            if split.rows and (not sample_path.exists() or (split.revision and split.revision.has_changes)):
                sample = build_sample_submission(self._sort_rows(split.rows), split.track)
                write_rows(transaction.get_staging_path(sample_path), sample)
        stage_tracks_file(self._competition, transaction)
        refilter = adds_gold or self._is_correction
        self._training.write(transaction, lambda: self.gold_index, self.inputs, refilter=refilter, force=self._force)

    def _revise_split(self, split: _SplitState, source: Path, rows: list[LabelledRow]) -> None:
        split.source = source
        split.revision = compute_revision(self._competition, split.track, split.name, rows, split.issued_rows)
        texts = {row.id: row.text for row in split.revision.kept}
        for row in split.issued_rows:  # The published file of texts may be missing.
            row.text = row.text or texts.get(row.id)

    def _load_gold_texts(self) -> Iterator[bytes]:
        return (self._spool.read_normalized_text(row) for split in self._splits for row in split.rows if row.text)

    def _require_gold_texts(self, *, adds_gold: bool) -> None:
        """New training rows and new prefixes are checked against all gold texts, so none may be missing."""
        needs_prefixes = adds_gold and any(split.track.is_boundary and split.rows for split in self._splits)
        if self._is_gold_public or not (self._training.has_sources or needs_prefixes):
            return
        for split in self._splits:
            if count := sum(bool(row.text_id and not row.text) for row in split.rows):
                path = SplitPaths(self._competition, split.track, split.name).texts
                raise InputError(
                    t"the texts of {split.format_rows(count)} are missing from {path}, so new rows cannot be checked "
                    t"against them. Restore that file, or add the labelled {split.name} file to {Parameter('gold')}."
                )

    def _exclude_published_rows(self, split: _SplitState, revision: SplitRevision) -> None:
        """Remove the added rows whose labels a published training row reveals, in any track."""
        if not revision.added:
            return
        manifests = list(self._training.manifests.values())
        is_excluded = match_published_rows(manifests, revision.added, self._spool, self._load_gold_texts)
        if split.track.is_boundary:
            prefixes = build_prefix_index(manifests)
            for index, row in enumerate(revision.added):
                is_excluded[index] |= prefixes.has_shared_prefix(self._spool.read_text(row), row.label or 0)
        excluded = [row for row, is_match in zip(revision.added, is_excluded, strict=True) if is_match]
        if not excluded:
            return
        manifest = self._training.manifests[split.track]
        reported_ids = set(manifest.excluded_text_ids)
        unreported = [row for row in excluded if row.text_id not in reported_ids]
        if unreported and self._is_correction and not self._force:
            example = format_value(self._spool.read_text(unreported[0]))
            raise InputError(
                t"{split.source} adds {split.format_rows(len(unreported))} that match published training rows, such as "
                t"{example}. Participants may have their labels. Remove them, or pass {_FORCE} to leave them out."
            )
        manifest.excluded_text_ids += sorted({row.text_id for row in unreported})
        revision.added = [row for row, is_match in zip(revision.added, is_excluded, strict=True) if not is_match]
        self.report.warnings.append(
            f"left out {split.format_rows(len(excluded))}: they match training rows that were published with labels"
        )

    def _exclude_shared_prefixes(self) -> None:
        """Keep one row for each human prefix.

        Issued rows take priority, then boundary rows, which are far fewer, and then later splits, which decide the
        ranks.
        """
        if not any(split.track.is_boundary and split.rows for split in self._splits):
            return
        prefixes = PrefixIndex()
        splits = sorted(self._splits, key=lambda split: split.track.is_boundary)[::-1]
        # Only an earlier version can have issued such rows. The boundary row is dropped, as its label is revealed.
        for split in sorted(splits, key=lambda split: split.track.is_boundary):
            issued_rows = split.revision.kept if split.revision else split.issued_rows
            unique_rows, repeated_rows = self._partition_by_prefix(issued_rows, split.track, prefixes)
            if self._is_correction and split.revision and split.track.is_boundary:
                split.revision.kept = unique_rows
                split.revision.dropped += repeated_rows
        for split in splits:
            if not (revision := split.revision) or not revision.added:
                continue
            manifest, added_count = self._training.manifests[split.track], len(revision.added)
            excluded_ids = set(manifest.shared_prefix_text_ids)
            candidates = [row for row in revision.added if row.text_id not in excluded_ids]
            revision.added, repeated_rows = self._partition_by_prefix(candidates, split.track, prefixes)
            manifest.shared_prefix_text_ids += sorted({row.text_id for row in repeated_rows})
            if excluded_count := added_count - len(revision.added):
                self.report.messages.append(
                    f"Left out {split.format_rows(excluded_count)}: each shares a human prefix with another row, and "
                    "the two would reveal the boundary."
                )

    def _partition_by_prefix(
        self, rows: list[LabelledRow], track: Track, prefixes: PrefixIndex
    ) -> tuple[list[LabelledRow], list[LabelledRow]]:
        """Return the rows whose prefixes are new, which are added to `prefixes`, and the other rows."""
        unique_rows, repeated_rows = [], []
        for row in sorted(rows, key=lambda row: str(row.id)):
            text, boundary = self._spool.read_prefix_text(row, track), row.get_boundary(track)
            if row.text and prefixes.has_shared_prefix(text, boundary):
                repeated_rows.append(row)
            else:
                prefixes.add(text, boundary)
                unique_rows.append(row)
        return unique_rows, repeated_rows

    def _write_revision(self, transaction: FileTransaction, split: _SplitState, revision: SplitRevision) -> None:
        paths = SplitPaths(self._competition, split.track, split.name)
        is_encrypted = has_encrypted_gold(self._competition, split.track, split.name)
        if is_encrypted and revision.has_changes and not self._is_correction:
            self.report.warnings.append(
                f"{split.source} differs from the encrypted {split.name} gold, which is kept; `scorer admin correct` "
                "applies the changes, and keeps every submission valid"
            )
            split.revision = None
            return
        if split.issued_rows and revision.has_changes and (self._is_correction or self._competition.has_submissions):
            self._add_correction(split, revision)
        if not revision.rows:
            raise InputError(f"{split.source} leaves no {split.name} rows for track {split.track.name}")

        is_unchanged = is_encrypted and not revision.has_changes
        rows = self._sort_rows(revision.rows)
        is_missing_texts = not paths.texts.exists() and all(row.text for row in rows)
        if not is_unchanged or is_missing_texts or not paths.ids.exists():
            self._write_public_files(transaction, split, rows, paths)
        if is_unchanged and not revision.has_new_metadata:
            self.report.messages.append(f"The {split.name} gold of track {split.track.name} matches {split.source}.")
            return
        transaction.write(paths.gold, encrypt_gold(rows, self._competition.config.public_key, split.track, split.name))
        id_note = "" if self._is_gold_public or split.issued_rows else ", under new ids"
        self.report.messages.append(f"Encrypted {len(rows):,} labels in {paths.gold}{id_note}.")

    def _add_correction(self, split: _SplitState, revision: SplitRevision) -> None:
        issued_count = len(split.issued_rows)
        if 2 * len(revision.dropped) > issued_count and not self._force:
            raise InputError(
                t"{split.source} lacks {len(revision.dropped):,} of the {split.format_rows(issued_count)}. Give the "
                t"complete corrected file, or pass {_FORCE} to drop them."
            )
        if 2 * revision.fixed_count > issued_count and not self._force:
            raise InputError(
                t"{split.source} would change the labels of {revision.fixed_count:,} of the "
                t"{split.format_rows(issued_count)}. Pass the same {Parameter('human')} and {Parameter('columns')} as "
                t"to `init`, or {_FORCE} if the change is intended."
            )
        added, dropped = _list_ids(revision.added), _list_ids(revision.dropped)
        event = GoldCorrected(datetime.now(UTC), split.track.name, split.name, revision.fixed_count, added, dropped)
        self.corrections.append(event)

    def _write_public_files(
        self, transaction: FileTransaction, split: _SplitState, rows: list[LabelledRow], paths: SplitPaths
    ) -> None:
        output_kind = OutputKind("a file that `scorer init` wrote", lambda _: bool(split.issued_rows))
        for path in (paths.ids, paths.texts):
            if path.is_file() and has_labels(path):
                raise InputError(f"{path} has labels, but the participants' file goes there; move it elsewhere")
            check_output(path, output_kind, inputs=self.inputs, force=self._force)
        write_rows(transaction.get_staging_path(paths.ids), ({"id": row.id} for row in rows))
        if all(row.text for row in rows):
            self._spool.write_jsonl(transaction.get_staging_path(paths.texts), rows)
        elif any(row.text for row in rows):
            raise InputError(f"{split.source} adds rows without texts, but the other {split.name} rows have texts")
        elif not self._is_gold_public and not split.issued_rows:
            self.report.warnings.append(
                t"{split.source} has no texts to publish under the new ids; if participants have the texts under the "
                t"original ids, start again with {Parameter('as_is', True)}"
            )

    def _sort_rows(self, rows: list[LabelledRow]) -> list[LabelledRow]:
        """Sort by id unless the gold is public, since the order of the source file may follow its labels."""
        return rows if self._is_gold_public else sorted(rows, key=lambda row: get_id_sort_key(row.id or 0))

    def _is_in_public_directory(self, path: Path) -> bool:
        """If the gold directory is the competition's root, the search also finds the participants' files."""
        directories = (DATA_DIRECTORY, self._competition.config.ids)
        return path.parent.resolve() in [(self._competition.root / name).resolve() for name in directories]


def read_unsplit_file(path: Path, spool: TextSpool, columns: ColumnMapping) -> Table:
    return read_labelled_table(path, spool, columns, GROUPING_COLUMNS)


def resolve_file_track(competition: Competition, path: Path, subtask: str | None) -> Track:
    """Return the track `subtask`, or the only track, or the track that `path` is named for."""
    if subtask:
        return competition.get_track(subtask)
    if len(competition.tracks) == 1:
        return next(iter(competition.tracks.values()))
    for track in competition.tracks.values():
        if any(track.get_data_file_names(split)[0].startswith(f"{path.stem}.") for split in competition.config.splits):
            return track
    if named_track := find_track_by_file_name(path.name):
        return competition.get_track(named_track)
    raise UsageError(t"name the track of {path} with {Parameter('subtask')}: one of {', '.join(competition.tracks)}")


def _list_ids(rows: list[LabelledRow]) -> tuple[Id, ...]:
    return tuple(sorted((row.id for row in rows if row.id is not None), key=get_id_sort_key))
