"""Public ids. An id is a keyed hash of its row's text, so it is stable and reveals nothing about the label."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field

from scorer.checks.alignment import Id
from scorer.checks.schema import check_reference
from scorer.competition.dataset import Competition, has_labels, parse_usage_column
from scorer.competition.encryption import ENCRYPTED_SUFFIX
from scorer.competition.release.rows import TASK_COLUMNS, LabelledRow, SpooledText, TextSpool
from scorer.io.records import read_table
from scorer.tracks.definitions import Track

# Nine digits: a spreadsheet shows longer numbers in scientific notation, and saves them rounded.
_ID_RANGE = range(10**8, 10**9)


@dataclass
class SplitRevision:
    """The rows of a split after a labelled file is applied to the rows that were issued before."""

    kept: list[LabelledRow] = field(default_factory=list)
    added: list[LabelledRow] = field(default_factory=list)
    dropped: list[LabelledRow] = field(default_factory=list)
    fixed_count: int = 0
    has_new_metadata: bool = False

    @property
    def rows(self) -> list[LabelledRow]:
        return self.kept + self.added

    @property
    def has_changes(self) -> bool:
        """Whether any score can change."""
        return bool(self.added or self.dropped or self.fixed_count)

    def keep_row(self, issued: LabelledRow, source: LabelledRow) -> None:
        """Keep the id and the text of `issued`, and take the other fields from `source` where it has them."""
        kept = LabelledRow(
            label=source.label,
            original_id=issued.original_id if source.original_id in (None, issued.id) else source.original_id,
            id=issued.id,
            text=issued.text or source.text,
            text_id=issued.text_id or source.text_id,
            usage=source.usage or issued.usage,
            metadata=issued.get_task_metadata() | _drop_missing(source.get_task_metadata()),
        )
        self.kept.append(kept)
        self.has_new_metadata |= kept.metadata != issued.get_task_metadata()
        if issued.label is not None and (issued.label, issued.usage) != (kept.label, kept.usage):
            self.fixed_count += 1


def has_encrypted_gold(competition: Competition, track: Track, split: str) -> bool:
    return track.find_data_file(competition.gold_directory, split, ENCRYPTED_SUFFIX) is not None


def read_issued_rows(competition: Competition, track: Track, split: str, spool: TextSpool) -> list[LabelledRow]:
    """Return the rows that participants were given, with the texts that are in the data directory.

    Without encrypted gold, the rows come from the published ids and have no labels.
    """
    read_rows = read_gold_rows if has_encrypted_gold(competition, track, split) else _read_published_ids
    rows, texts = read_rows(competition, track, split), _read_published_texts(competition, track, split, spool)
    for row in rows:
        if row.id is not None and row.id in texts:
            row.text = texts[row.id]
            row.text_id = row.text_id or spool.compute_text_id(row, track)
    return rows


def read_gold_rows(competition: Competition, track: Track, split: str) -> list[LabelledRow]:
    """Return the gold of a split with its metadata, and without texts."""
    gold = competition.read_gold(track, split, ["original_id", "text_id", *TASK_COLUMNS])
    if not gold:
        return []
    usage, table = parse_usage_column(gold), gold.table
    return [
        LabelledRow(
            label=table["label"][index],
            original_id=table["original_id"][index],
            id=row_id,
            text_id=table["text_id"][index] or "",
            usage=usage[index] if usage else None,
            metadata=_drop_missing({name: table[name][index] for name in TASK_COLUMNS}),
        )
        for index, row_id in enumerate(gold.ids)
    ]


def _drop_missing(metadata: dict[str, object]) -> dict[str, object]:
    return {name: value for name, value in metadata.items() if isinstance(value, str | int | float) and value != ""}


def _read_published_ids(competition: Competition, track: Track, split: str) -> list[LabelledRow]:
    ids = competition.get_ids(track, split) if competition.publishes_ids else None
    # A labelled file in the ids directory is the organiser's own, and was never issued.
    return [LabelledRow(None, id=row_id) for row_id in ids.ids] if ids and not ids.table.has_field("label") else []


def _read_published_texts(
    competition: Competition, track: Track, split: str, spool: TextSpool
) -> dict[Id, SpooledText]:
    path = competition.find_data_path(track, split)
    if not path or has_labels(path):
        return {}
    table = check_reference(read_table(path, [], ["id", "text"], convert={"text": spool.store_cell}), "data").table
    rows = zip(table["id"], table["text"], strict=True)
    return {row_id: text for row_id, text in rows if isinstance(text, SpooledText)}


def match_rows(source_rows: list[LabelledRow], issued_rows: list[LabelledRow]) -> dict[int, LabelledRow]:
    """Map indices of `source_rows` to the same rows in `issued_rows`: by text, and by id where a text is unknown."""
    public_ids = {row.id for row in issued_rows}
    uses_public_ids = 2 * sum(row.original_id in public_ids for row in source_rows) > len(source_rows)
    matches: dict[int, LabelledRow] = {}

    def get_source_id(row: LabelledRow) -> Id | None:
        return row.id if row.id is not None and (uses_public_ids or row.original_id is None) else row.original_id

    def add_matches(get_key: Callable[[LabelledRow], Hashable]) -> None:
        """Match the remaining rows that have equal keys, other than None, unless their texts differ."""
        matched_ids = {row.id for row in matches.values()}
        candidates_by_key = defaultdict(list)
        for row in reversed(issued_rows):
            if row.id not in matched_ids and get_key(row) is not None:
                candidates_by_key[get_key(row)].append(row)
        for index, row in enumerate(source_rows if candidates_by_key else ()):
            candidates = None if index in matches else candidates_by_key.get(get_key(row))
            if candidates and len({row.text_id, candidates[-1].text_id} - {""}) < 2:
                matches[index] = candidates.pop()

    # Rows that have one text are distinguished by their ids.
    add_matches(lambda row: (row.text_id, get_source_id(row)) if row.text_id else None)
    add_matches(lambda row: row.text_id or None)
    add_matches(get_source_id)
    return matches


def compute_revision(
    competition: Competition, track: Track, split: str, source_rows: list[LabelledRow], issued_rows: list[LabelledRow]
) -> SplitRevision:
    """Apply `source_rows` to `issued_rows`. Every issued text keeps its id, and the other rows get new ids."""
    matches = match_rows(source_rows, issued_rows)
    revision = SplitRevision()
    for index, issued in matches.items():
        revision.keep_row(issued, source_rows[index])

    new_rows = [row for index, row in enumerate(source_rows) if index not in matches]
    matched_ids = {row.id for row in revision.kept}
    unmatched = {row.id: row for row in issued_rows if row.id not in matched_ids}
    # An id whose text is no longer known stays free, since the same text hashes to it again.
    used_ids = matched_ids | {row.id for row in issued_rows if row.text_id}
    if competition.config.public_gold:
        dropped_ids = competition.get_row_changes(track, split).dropped
        _keep_original_ids(new_rows, used_ids | dropped_ids, is_first_release=not issued_rows)
    issue_ids(competition, f"{track.name} {split}", new_rows, used_ids | {row.original_id for row in new_rows})
    for row in new_rows:
        if row.id in unmatched:
            revision.keep_row(unmatched.pop(row.id), row)
        else:
            row.metadata = _drop_missing(row.get_task_metadata())
            revision.added.append(row)
    revision.dropped = list(unmatched.values())

    if any(row.usage for row in revision.rows):
        for row in revision.rows:
            row.usage = row.usage or "private"
    return revision


def _keep_original_ids(rows: list[LabelledRow], used_ids: set[Id | None], *, is_first_release: bool) -> None:
    """Rows without ids get their row numbers, which is how every other command reads them."""
    for index, row in enumerate(rows):
        if row.original_id is None and is_first_release:
            row.id = index
        elif row.original_id not in used_ids:
            row.id = row.original_id


def issue_ids(competition: Competition, namespace: str, rows: Iterable[LabelledRow], used_ids: set[Id | None]) -> None:
    """Give each row that has no id one that is not in `used_ids`. It depends on neither row order nor labels."""
    used_ids = set(used_ids)
    attempt_counts: Counter[str] = Counter()
    for row in sorted((row for row in rows if row.id is None), key=lambda row: (row.text_id, str(row.original_id))):
        key = row.text_id or str(row.original_id)
        while row.id is None or row.id in used_ids:
            digest = competition.compute_secret_sort_key(f"id {namespace} {attempt_counts[key]}", key)
            attempt_counts[key] += 1
            row.id = _ID_RANGE[int.from_bytes(digest) % len(_ID_RANGE)]
        used_ids.add(row.id)
