"""A competition's configuration, its key, and the ids, gold and data of each track and split."""

import hmac
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import UNSET

from scorer.checks.alignment import Id, ReferenceTable
from scorer.checks.schema import check_reference, read_ids
from scorer.competition.config import CONFIG_FILE, CompetitionConfig, Phase, load_config
from scorer.competition.encryption import ENCRYPTED_SUFFIX, decrypt, load_key
from scorer.competition.events import EVENT_LOG_FILE, GoldCorrected, read_events
from scorer.competition.overview import embed_images
from scorer.errors import CompetitionConfigError, InputError, InvalidFileError, UsageError, format_value
from scorer.io.records import read_batches, read_table
from scorer.io.sources import Source, get_single_source, is_hidden
from scorer.io.table import Column, Table
from scorer.tracks.definitions import Track
from scorer.tracks.resolution import TRACKS_FILE

DATA_DIRECTORY = "data"
PUBLISHED_FILES_DIRECTORY = "data/files"
OVERVIEW_FILE = "overview.md"
TRAINING_SPLIT = "train"
CLASS_ORDER_COLUMN = "sealed_classes"  # In a custom track's first gold row: the class names at encryption time.

PublicFileKind = Literal["data", "sample", "tracks", "other"]


@dataclass
class PublicFile:
    """A file that participants may download."""

    path: str
    """Relative to the competition's directory, such as data/subtaskB_train.jsonl."""
    track: str
    split: str
    """Empty, like `track`, for a file that belongs to no split."""
    size: int
    kind: PublicFileKind = "data"


class RowChanges(NamedTuple):
    """The rows that corrections added to and dropped from one split."""

    added: dict[Id, int]
    """The data version that added each id. Version N is the data after the competition's Nth correction."""
    dropped: set[Id]


class Competition:
    """The configuration and data files in `root`. Each file is read at most once.

    An invalid configuration, key, gold file or id file raises `CompetitionConfigError`.
    """

    def __init__(
        self, root: Path, gold_directory: Path | None = None, *, config: CompetitionConfig | None = None
    ) -> None:
        self.root = root
        self.has_config = config is not None or (root / CONFIG_FILE).exists()
        self.config = config or load_config(root)
        self.tracks = self.config.tracks_by_name
        self.gold_directory = gold_directory or root / self.config.gold
        self._gold: dict[tuple[str, str], ReferenceTable | None] = {}
        self._ids: dict[tuple[str, str], ReferenceTable | None] = {}

    @cached_property
    def key(self) -> bytes:
        return load_key(self.config.public_key)

    @cached_property
    def can_score(self) -> bool:
        """Whether the gold is readable here: the key is available, or there is no key and a plain gold file."""
        if not self.config.public_key:
            splits = self.config.splits
            return any(self.find_gold_path(track, split) for track in self.tracks.values() for split in splits)
        try:
            return bool(self.key)
        except CompetitionConfigError:
            return False

    @cached_property
    def corrections(self) -> Sequence[GoldCorrected]:
        return tuple(event for event in read_events(self.root / EVENT_LOG_FILE) if isinstance(event, GoldCorrected))

    @cached_property
    def publishes_ids(self) -> bool:
        return self.has_config and (self.root / self.config.ids).is_dir()

    @property
    def has_submissions(self) -> bool:
        return any(self.root.glob("submissions/*/*"))

    @property
    def overview(self) -> str:
        path = self.root / OVERVIEW_FILE
        if self.config.description or not (self.has_config and path.is_file()):
            return embed_images(self.config.description, self.root)
        return embed_images(path.read_text("utf-8-sig", errors="replace"), self.root)

    @property
    def gold_names_hint(self) -> str:
        names = (track.get_data_file_names(self.config.phases[0].split)[0] for track in self.tracks.values())
        return f"expected names such as {', '.join(names)}"

    def require_config(self) -> None:
        if not self.has_config:
            raise CompetitionConfigError(
                f"there is no {CONFIG_FILE} in {self.root.resolve()}; `scorer init` starts a competition"
            )

    def get_track(self, subtask: str | Track) -> Track:
        """Return the competition's track named `subtask`, or raise `UsageError`."""
        name = subtask.name if isinstance(subtask, Track) else subtask.lower()
        name = "a-mono" if name == "a" else name
        if name not in self.tracks:
            raise UsageError(f"unknown subtask {format_value(name)}: choose from {', '.join(self.tracks)}")
        return self.tracks[name]

    def get_ids(self, track: Track, split: str) -> ReferenceTable | None:
        """Return the published ids of a split, or else its gold if that is readable here."""
        if not self.publishes_ids:
            return self.get_gold(track, split) if self.can_score else None
        if (track.name, split) not in self._ids:
            path = track.find_data_file(self.root / self.config.ids, split)
            with _translate_to_config_error():
                self._ids[track.name, split] = ReferenceTable(read_ids(path).table, split) if path else None
        return self._ids[track.name, split]

    def get_gold(self, track: Track, split: str) -> ReferenceTable | None:
        if (track.name, split) not in self._gold:
            self._gold[track.name, split] = self.read_gold(track, split)
        return self._gold[track.name, split]

    def find_gold_path(self, track: Track, split: str) -> Path | None:
        encrypted_path = track.find_data_file(self.gold_directory, split, ENCRYPTED_SUFFIX)
        return encrypted_path or track.find_data_file(self.gold_directory, split)

    def read_gold(self, track: Track, split: str, extra_columns: Sequence[str] = ()) -> ReferenceTable | None:
        """Read the ids, labels, usage and `extra_columns` of a split. Return None if it has no labels."""
        if not (path := self.find_gold_path(track, split)):
            return None
        is_custom = track.name in self.config.custom_tracks
        with _translate_to_config_error():
            source = get_single_source(path)
            if path.suffix == ENCRYPTED_SUFFIX:
                source = decrypt(source, self.key, "gold", track.name, split)
            table = read_table(source, ["label"], ["id", "usage", *extra_columns, *[CLASS_ORDER_COLUMN] * is_custom])
        if is_custom:
            _check_class_order(table.columns.pop(CLASS_ORDER_COLUMN), track)
        if is_unlabelled_test(table, split):
            return None
        try:
            reference = check_reference(table, "gold", track)
        except InvalidFileError as error:
            # This message can reach a public log, so it quotes no value.
            problems = [f"{issue.problem} on {issue.unit} {issue.examples[0][0] or 1}" for issue in error.issues]
            raise CompetitionConfigError(f"{table.name} is not a valid gold file: {'; '.join(problems)}") from None
        reference.role = split
        return reference

    def get_data_version(self, stated_time: datetime | None = None) -> int:
        """Return the current data version, or the one that was current at `stated_time`."""
        return sum(stated_time is None or correction.time <= stated_time for correction in self.corrections)

    def get_row_changes(self, track: Track, split: str) -> RowChanges:
        changes = RowChanges({}, set())
        for version, correction in enumerate(self.corrections, 1):
            if (correction.track, correction.split) == (track.name, split):
                changes.added.update(dict.fromkeys(correction.added, version))
                changes.dropped.update(correction.dropped)
        return changes

    def get_public_mask(self, track: Track, phase: Phase) -> list[bool] | None:
        """Return whether each gold row is public, or None if the phase has no private rows."""
        if not (gold := self.get_gold(track, phase.split)):
            return None
        if usage := parse_usage_column(gold):
            mask = [value == "public" for value in usage]
        elif phase.public_share < 1:
            public_ids = self._sample_public_ids(gold, self.get_row_changes(track, phase.split), phase.public_share)
            mask = [row_id in public_ids for row_id in gold.ids]
        else:
            return None
        return None if all(mask) else mask

    def compute_secret_sort_key(self, context: str, value: Id) -> bytes:
        """Return a sort key that cannot be computed without the organiser's key."""
        return hmac.digest(self.key, f"{context}:{value!a}".encode(), "sha256")

    def find_data_path(self, track: Track, split: str) -> Path | None:
        return track.find_data_file(self.root / DATA_DIRECTORY, split)

    def get_sample_path(self, track: Track, split: str) -> Path:
        """Return the path of a sample submission. Its name is unique, and identifies the track."""
        name = f"{track.submission_file.removesuffix('.jsonl')}.{split}.sample.jsonl"
        return self.root / DATA_DIRECTORY / "sample_submissions" / name

    def list_public_files(self, now: datetime | None = None, *, all_phases: bool = False) -> list[PublicFile]:
        """Return the training files, the texts and sample submissions of the opened phases, and the starter kit."""
        if not self.has_config:
            return []
        time = None if all_phases else now or datetime.now(UTC)
        splits = [TRAINING_SPLIT, *(phase.split for phase in self.config.phases if phase.has_opened(time))]
        files: list[PublicFile] = []

        def add_file(path: Path, kind: PublicFileKind, track: str = "", split: str = "") -> None:
            if path.is_file():
                files.append(
                    PublicFile(path.relative_to(self.root).as_posix(), track, split, path.stat().st_size, kind)
                )

        for track, split in product(self.tracks.values(), dict.fromkeys(splits)):
            if (path := self.find_data_path(track, split)) and self._is_publishable(path, split):
                add_file(path, "data", track.name, split)
            add_file(self.get_sample_path(track, split), "sample", track.name, split)
        add_file(self.root / DATA_DIRECTORY / TRACKS_FILE, "tracks")
        for path in sorted((self.root / PUBLISHED_FILES_DIRECTORY).glob("*")):
            if not is_hidden(path.name):
                add_file(path, "other")
        return files

    def _is_publishable(self, path: Path, split: str) -> bool:
        return split not in self.config.splits or self.config.public_gold or not has_labels(path)

    def _sample_public_ids(self, gold: ReferenceTable, changes: RowChanges, fraction: float) -> set[Id]:
        """Each version's rows are sampled separately, dropped rows included, so no correction moves another row."""
        ids_by_version: dict[int, list[Id]] = defaultdict(list)
        for row_id in {*gold.ids, *changes.dropped}:
            ids_by_version[changes.added.get(row_id, 0)].append(row_id)
        public_ids: set[Id] = set()
        for version, ids in ids_by_version.items():
            ids.sort(key=lambda row_id: self.compute_secret_sort_key("public", row_id))
            public_ids.update(ids[: max(round(fraction * len(ids)), 0 if version else 1)])
        return public_ids


@contextmanager
def _translate_to_config_error() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise CompetitionConfigError(error.message) from error


def _check_class_order(column: Column, track: Track) -> None:
    """Gold and submissions store class indexes, so a class may be renamed or appended, but not moved."""
    stored_names = column[0] if column and isinstance(column[0], list) else []
    indexes = {name.casefold(): index for index, name in enumerate(track.classes)}
    if any(indexes.get(name.casefold(), index) != index for index, name in enumerate(stored_names)):
        raise CompetitionConfigError(
            f"the gold of track {track.name} was encrypted with labels = {format_value(stored_names, 500)}, and "
            f"another order would change its meaning; restore that order in {CONFIG_FILE}"
        )


def read_header(file: Path | Source) -> list[str]:
    """Return the column names of a table in lower case, reading only its start."""
    with closing(read_batches(file, [], ["id"])) as batches:
        return [name.strip().lower() for name in next(batches).header]


def has_labels(path: Path) -> bool:
    return "label" in read_header(path)


def is_unlabelled_test(table: Table, split: str) -> bool:
    """Return whether `table` is a test split without labels, as the official test files were at first."""
    return split == "test" and len(table) > 0 and all(label in (UNSET, None) for label in table["label"])


def parse_usage_column(gold: ReferenceTable) -> list[str]:
    """Return the gold's `usage` column in lower case, or an empty list if it has none."""
    column = gold.table["usage"]
    if column.count(None) == len(column):
        return []
    values = [str(value).strip().lower() for value in column]
    for row, value in enumerate(values):
        if value not in ("public", "private"):
            location = f"{gold.table.name}, {gold.table.format_location(row)}"
            raise CompetitionConfigError(f'{location}: "usage" must be public or private')
    return values
