"""Resolves a prediction table's track and phase, and validates it. Uploads and stored files both go through here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import compress
from pathlib import PurePath

from scorer.checks.alignment import Id, ReferenceTable, check_ids, get_id_sort_key
from scorer.checks.schema import ValidatedPredictions, check_predictions
from scorer.competition.config import Phase
from scorer.competition.dataset import Competition
from scorer.competition.submissions.storage import SubmissionMetadata
from scorer.errors import Parameter, SubmissionError, UsageError, format_value
from scorer.io.table import Table
from scorer.tracks.definitions import Track
from scorer.tracks.resolution import find_track_by_file_name


@dataclass
class ParsedSubmission:
    """Valid predictions for the rows in `ids`."""

    track: Track
    phase: Phase
    ids: list[Id]
    predictions: ValidatedPredictions
    outdated_by: int | None = None
    """The first data version that added a row which `ids` lacks, if any did."""

    def sort_by_id(self) -> None:
        order = sorted(range(len(self.ids)), key=lambda row: get_id_sort_key(self.ids[row]))
        self.ids, labels, scores = [self.ids[row] for row in order], self.predictions.labels, self.predictions.scores
        self.predictions.labels = labels and [labels[row] for row in order]
        self.predictions.scores = scores and [scores[row] for row in order]


class SubmissionParser:
    """Validates against the gold's ids if `with_gold`, and otherwise against the published ids."""

    def __init__(self, competition: Competition, *, with_gold: bool) -> None:
        self.competition = competition
        self.get_reference: Callable[[Track, str], ReferenceTable | None] = (
            competition.get_gold if with_gold else competition.get_ids
        )
        self._has_ids = with_gold or competition.publishes_ids or competition.can_score

    def find_track_by_name(self, file_name: str) -> Track | None:
        """Return the track that `file_name` is named for, or else the competition's only track."""
        tracks = self.competition.tracks
        stem = PurePath(file_name).name.partition(".")[0].lower()
        for track in tracks.values():
            if track.submission_file == f"{stem}.jsonl":
                return track
        if named_track := find_track_by_file_name(file_name, tracks):
            if named_track.name not in tracks:
                raise SubmissionError(
                    f"{file_name} is named for track {named_track.name}, and this competition has {', '.join(tracks)}"
                )
            return tracks[named_track.name]
        return next(iter(tracks.values())) if len(tracks) == 1 else None

    def find_track_by_ids(self, table: Table) -> Track:
        """Return the only track that has over half of the ids of `table`, or raise `UsageError`."""
        check_ids(table)
        ids = set(table["id"])
        tracks = {
            track
            for track in self.competition.tracks.values()
            for split in self.competition.config.splits
            if (reference := self.get_reference(track, split))
            and 2 * len(ids & reference.index_by_id.keys()) > len(ids)
        }
        if len(tracks) != 1:
            example = next(iter(self.competition.tracks.values())).submission_file
            raise UsageError(
                t"{table.name} is not named for a track, as {example} is; rename it, or pass {Parameter('subtask')}"
            )
        return tracks.pop()

    def list_candidate_phases(self, track: Track, metadata: SubmissionMetadata) -> list[Phase]:
        """Return the phases that have data for `track`, and match the phase and split in `metadata`."""
        all_phases = self.competition.config.phases
        phases = [
            phase for phase in all_phases if metadata.phase in ("", phase.name) and metadata.split in ("", phase.split)
        ]
        if not phases:
            requested = {"name": metadata.phase, "split": metadata.split}
            settings = " and ".join(f"{key} {format_value(value)}" for key, value in requested.items() if value)
            expected = ", ".join(f"{phase.name} (split {phase.split})" for phase in all_phases)
            raise SubmissionError(f"no phase has {settings}; expected one of: {expected}")
        phases_with_data = [phase for phase in phases if self.get_reference(track, phase.split)]
        if not phases_with_data and self._has_ids:
            raise SubmissionError(f"this competition has no data for track {track.name}, split {phases[0].split}")
        return phases_with_data or phases

    def match_phases(
        self, table: Table, track: Track, metadata: SubmissionMetadata, time: datetime | None
    ) -> list[Phase]:
        """Return the candidate phases whose ids are most similar to those of `table`, by the Jaccard index."""
        phases = self.list_candidate_phases(track, metadata)
        if not self._has_ids:
            return [select_current_phase(phases, time)]
        splits = list(dict.fromkeys(phase.split for phase in phases))
        if len(splits) == 1:
            return phases
        check_ids(table)
        ids, similarities = set(table["id"]), {}
        for split in splits:
            expected_ids = self._get_expected_ids(track, split, ids).index_by_id.keys()
            shared_count = len(ids & expected_ids)
            similarities[split] = shared_count / max(len(ids) + len(expected_ids) - shared_count, 1)
        best = max(similarities.values())
        if not best and ids and not table.has_generated_ids and not table.issues:
            problem = f"none of its ids is in the {' or '.join(splits)} data of track {track.name}"
            table.issues.add(problem, "use the ids in the competition's data files")
        return [phase for phase in phases if similarities[phase.split] == best]

    def parse_table(self, table: Table, track: Track, phase: Phase) -> ParsedSubmission:
        """Validate `table` against any data version of the phase's split, or raise `InvalidFileError`.

        The result omits the rows that corrections have dropped.
        """
        reference = self.get_reference(track, phase.split)
        changes = self.competition.get_row_changes(track, phase.split)
        if not reference or not any(changes):
            predictions = check_predictions(table, track, reference)
            return ParsedSubmission(track, phase, table["id"], predictions)
        check_ids(table)
        ids = set(table["id"])
        predictions = check_predictions(table, track, self._get_expected_ids(track, phase.split, ids))
        is_current = [row_id in reference.index_by_id for row_id in table["id"]]
        predictions.labels = predictions.labels and list(compress(predictions.labels, is_current))
        predictions.scores = predictions.scores and list(compress(predictions.scores, is_current))
        missing_ids = reference.index_by_id.keys() - set(table["id"])
        outdated_by = min((changes.added[row_id] for row_id in missing_ids), default=None)
        return ParsedSubmission(track, phase, list(compress(table["id"], is_current)), predictions, outdated_by)

    def _get_expected_ids(self, track: Track, split: str, submitted_ids: set[Id]) -> ReferenceTable:
        """Return the split's original ids that remain, with the added and dropped ones that are in `submitted_ids`."""
        reference = self.get_reference(track, split)
        assert reference
        added, dropped = self.competition.get_row_changes(track, split)
        if not added and not dropped:
            return reference
        ids = [row_id for row_id in reference.ids if row_id not in added or row_id in submitted_ids]
        ids += (dropped & submitted_ids) - reference.index_by_id.keys()
        return ReferenceTable(Table(reference.table.name, {"id": ids}), reference.role)


def select_current_phase(phases: Sequence[Phase], time: datetime | None) -> Phase:
    """Return the first of `phases` that is open at `time`, or else the last that has opened, or else the first."""
    opened = [phase for phase in phases if phase.has_opened(time)]
    return next((phase for phase in phases if phase.is_open(time)), opened[-1] if opened else phases[0])


def check_single_phase(open_phases: Sequence[Phase]) -> None:
    """Raise `SubmissionError` if a submission matches more than one open phase."""
    if len(open_phases) > 1:
        names = " and ".join(phase.name for phase in open_phases)
        raise SubmissionError(t"these ids match the open phases {names}; name one with {Parameter('phase')}")
