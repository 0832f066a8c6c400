"""Parses and scores stored files, and caches the results. Teams, deadlines and limits are in eligibility.py."""

import hashlib
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import PurePath

import msgspec
import numpy as np

from scorer.cache import PersistentCache
from scorer.checks.schema import read_predictions
from scorer.competition import encryption
from scorer.competition.dataset import Competition
from scorer.competition.evaluation.reference import EvaluationSet, PredictionArray, build_evaluation_sets
from scorer.competition.state import Arrival
from scorer.competition.submissions.parser import (
    ParsedSubmission,
    SubmissionParser,
    check_single_phase,
    select_current_phase,
)
from scorer.competition.submissions.storage import METADATA_FILE, BoundedSource, SubmissionFile, check_submission_size
from scorer.errors import CompetitionConfigError, InputError, InvalidFileError, SubmissionError, format_value
from scorer.io.sources import Source, get_format_suffix, list_sources, may_hold_predictions
from scorer.metrics.confidence_set import compare_with_best
from scorer.metrics.intervals import Interval
from scorer.tracks.definitions import Track
from scorer.version import __version__

_CACHE_SCHEMA = 3  # Part of every cache key. Increment it when `SubmissionScore` changes.
_MAX_PREDICTION_BYTES = 4 * 2**20
_MAX_PREDICTION_BYTES_FOR_RANKING = 48 * 2**20  # Enough for 1,400 submissions of 34,000 labels.


class SubmissionScore(msgspec.Struct, frozen=True):
    """The result for a valid file. Without the gold it has no scores."""

    track: str
    phase: str
    row_count: int = 0
    outdated_by: int | None = None
    """As in `ParsedSubmission`."""
    public_scores: tuple[float | None, ...] = ()
    """One for each of the `version_masks` that it answers. Only scores at the same index are comparable."""
    final_scores: tuple[float | None, ...] = ()
    fingerprint: str = ""
    """Equal for equal predictions."""
    is_distinctive: bool = False


EvaluationResults = list[SubmissionScore | InputError]


@dataclass(frozen=True)
class ReceivedFile:
    """A submission file, with its digest and its arrival in the event log."""

    file: SubmissionFile
    digest: str
    arrival: Arrival

    @property
    def time(self) -> datetime | None:
        return self.arrival.time


ScoredFile = tuple[ReceivedFile, SubmissionScore]


class SubmissionEvaluator:
    """Scores files for one version of the configuration, the gold and the reveals. It is thread-safe."""

    def __init__(
        self,
        competition: Competition,
        revealed: Sequence[str],
        score_cache: PersistentCache[list[SubmissionScore]],
        *,
        with_gold: bool,
    ) -> None:
        self.competition, self.revealed = competition, revealed
        self.evaluation_sets = build_evaluation_sets(competition, revealed) if with_gold else {}
        self.parser = SubmissionParser(competition, with_gold=with_gold)
        self._with_gold = with_gold
        self._score_cache = score_cache if with_gold else PersistentCache(list[SubmissionScore], None)
        self._failures: dict[tuple[str, str], EvaluationResults] = {}
        self._intervals: dict[tuple[EvaluationSet, int, str], Interval] = {}
        self._extra_values: dict[tuple[EvaluationSet, int, str], dict[str, float]] = {}
        self._comparisons: dict[EvaluationSet, tuple[object, list[float] | None]] = {}
        self._predictions: dict[tuple[str, str], PredictionArray] = {}  # Least recently used first.
        self._prediction_bytes, self._max_prediction_bytes = 0, _MAX_PREDICTION_BYTES
        self._lock = threading.Lock()
        phases = [(phase.name, phase.split) for phase in competition.config.phases]
        fingerprints = [evaluation_set.fingerprint for evaluation_set in self.evaluation_sets.values()]
        self._key_prefix = _hash_json(
            [_CACHE_SCHEMA, __version__, phases, list(competition.tracks), fingerprints, competition.corrections]
        )

    def evaluate_file(self, received: ReceivedFile) -> EvaluationResults:
        """Return a score or an error for the file, or for each member if it is a zip."""
        if received.file.error_message:
            return [SubmissionError(received.file.error_message)]
        key = self._get_cache_key(received)
        if cached := self._score_cache.get(key) or self._failures.get((key, received.file.path)):
            return list(cached)
        results = self._evaluate_uncached(received)
        scores = [result for result in results if isinstance(result, SubmissionScore)]
        if len(scores) == len(results):
            self._score_cache.put(key, scores)
        else:
            self._failures[key, received.file.path] = results
        return results

    def prepare_to_rank(self) -> None:
        """Enlarge the in-memory cache of predictions, so that a board's statistics need not parse files again."""
        self._max_prediction_bytes = _MAX_PREDICTION_BYTES_FOR_RANKING

    def compute_interval(self, evaluation_set: EvaluationSet, version_index: int, file: ScoredFile) -> Interval:
        """Return the confidence interval of the ranking score on `evaluation_set.version_masks[version_index]`."""
        key = evaluation_set, version_index, file[1].fingerprint
        if key not in self._intervals:
            mask = evaluation_set.ranking_mask & evaluation_set.version_masks[version_index]
            inputs = evaluation_set.build_metric_inputs(self.get_predictions(*file), mask)
            self._intervals[key] = evaluation_set.metric.compute_interval(inputs)
        return self._intervals[key]

    def compute_extra_metrics(
        self, evaluation_set: EvaluationSet, version_index: int, file: ScoredFile
    ) -> dict[str, float]:
        """Return each extra metric that the submission has the labels or scores for, on the rows that rank it."""
        key, metrics = (evaluation_set, version_index, file[0].digest), evaluation_set.metrics.extras
        if metrics and key not in self._extra_values:
            mask = evaluation_set.ranking_mask & evaluation_set.version_masks[version_index]
            if all(metric.needs_scores == evaluation_set.track.needs_scores for metric in metrics.values()):
                inputs = evaluation_set.build_metric_inputs(self.get_predictions(*file), mask)
            else:
                inputs = evaluation_set.build_submission_inputs(self.parse_scored_file(*file), mask)
            values = {name: metric.compute(inputs) for name, metric in metrics.items() if metric.can_compute(inputs)}
            self._extra_values[key] = values
        return dict(self._extra_values.get(key, {}))

    def compute_p_values(
        self, evaluation_set: EvaluationSet, version_index: int, files: Sequence[ScoredFile]
    ) -> list[float]:
        """Return the result of `compare_with_best` for `files`. The latest result of each board is cached."""
        key = version_index, [score.fingerprint for _, score in files]
        cached_key, p_values = self._comparisons.get(evaluation_set, (None, None))
        if p_values is None or cached_key != key:
            mask = evaluation_set.ranking_mask & evaluation_set.version_masks[version_index]
            inputs = [evaluation_set.build_metric_inputs(self.get_predictions(*file), mask) for file in files]
            p_values = compare_with_best(evaluation_set.metric, inputs)
            self._comparisons[evaluation_set] = key, p_values
        return p_values

    def get_predictions(self, received: ReceivedFile, score: SubmissionScore) -> PredictionArray:
        """Return the predictions behind `score`, from memory or by parsing the file again."""
        if predictions := self._predictions.get((score.track, score.fingerprint)):
            return self._cache_predictions(predictions, score.track)
        submission = self.parse_scored_file(received, score)
        predictions = self.evaluation_sets[score.track, score.phase].align_predictions(submission)
        return self._cache_predictions(predictions, score.track)

    def parse_scored_file(self, received: ReceivedFile, score: SubmissionScore) -> ParsedSubmission:
        """Decrypt and parse the part of the file that has `score`."""
        for source in self._list_parts(received.file):
            parsed = self._parse_part(received, source)
            if isinstance(parsed, ParsedSubmission) and (parsed.track.name, parsed.phase.name) == (
                score.track,
                score.phase,
            ):
                return parsed
        raise CompetitionConfigError(f"{received.file.path} changed while it was being ranked; try again")

    def decrypt_file(self, file: SubmissionFile) -> Source:
        track, phase_name = self._check_ciphertext(file)
        context = ("entry", file.metadata.encrypted_for or file.team, phase_name, track.name)
        return encryption.decrypt(file.source, self.competition.key, *context)

    def _get_cache_key(self, received: ReceivedFile) -> str:
        file, metadata = received.file, received.file.metadata
        author = (metadata.encrypted_for or file.team) if file.is_encrypted else ""
        # The arrival matters only where it selects the phase.
        phases = [] if metadata.phase else self.competition.config.phases
        dates = [(phase.has_opened(received.time), phase.is_open(received.time)) for phase in phases]
        reveals = [received.arrival.is_after_reveal(phase.name) for phase in phases]
        facts = [file.name, received.digest, metadata.phase, metadata.split, metadata.checksums.get(file.name)]
        return _hash_json([self._key_prefix, *facts, author, dates, reveals])

    def _evaluate_uncached(self, received: ReceivedFile) -> EvaluationResults:
        try:
            if received.file.is_encrypted and not self._with_gold:
                track, phase_name = self._check_ciphertext(received.file)
                return [SubmissionScore(track.name, phase_name)]
            parts = (self._parse_part(received, source) for source in self._list_parts(received.file))
            return [self._score_submission(part) if isinstance(part, ParsedSubmission) else part for part in parts]
        except CompetitionConfigError:
            raise
        except InputError as error:
            return [detach_error(error)]

    def _list_parts(self, file: SubmissionFile) -> list[Source]:
        check_submission_size(file.source.name, file.source.size)
        if file.is_encrypted:
            return [self.decrypt_file(file)]
        if get_format_suffix(file.name) not in ("", ".zip") and not may_hold_predictions(file.name):
            raise SubmissionError(
                f"{format_value(file.name)} is not a table; a run holds only predictions and {METADATA_FILE}"
            )
        return list_sources(file.source)

    def _check_ciphertext(self, file: SubmissionFile) -> tuple[Track, str]:
        """Check all that needs no key, and return the encrypted file's track and phase name."""
        track, metadata = self._resolve_track(file, file.source), file.metadata
        if not metadata.phase:
            raise SubmissionError(f"an encrypted file needs the {METADATA_FILE} that `scorer submit` wrote beside it")
        (phase,) = self.parser.list_candidate_phases(track, metadata)
        if not (public_key := self.competition.config.public_key):
            raise SubmissionError(f"{file.source.name} is encrypted, and this competition has no key")
        content = encryption.HEADER + encryption.read_ciphertext(file.source)
        context = ("entry", metadata.encrypted_for, phase.name, track.name)
        checksum = encryption.compute_checksum(content, public_key, *context)
        if metadata.checksums and metadata.checksums.get(PurePath(file.name).name) != checksum:
            raise SubmissionError(
                f"{file.source.name} is corrupt, or was not encrypted for this competition, phase and track; "
                "create it again with `scorer submit`"
            )
        return track, phase.name

    def _resolve_track(self, file: SubmissionFile, source: Source) -> Track:
        if track := self.parser.find_track_by_name(source.name) or self.parser.find_track_by_name(file.name):
            return track
        expected = ", ".join(track.submission_file for track in self.competition.tracks.values())
        name = format_value(PurePath(source.name).name)
        raise SubmissionError(f"{name} is not named for a track of this competition: {expected}")

    def _parse_part(self, received: ReceivedFile, source: Source) -> ParsedSubmission | InputError:
        try:
            track = self._resolve_track(received.file, source)
            table = read_predictions(BoundedSource.from_source(source))
            phases = self.parser.match_phases(table, track, received.file.metadata, received.time)
            open_phases = [
                phase
                for phase in phases
                if phase.is_open(received.time) and not received.arrival.is_after_reveal(phase.name)
            ]
            parsed = self.parser.parse_table(table, track, select_current_phase(open_phases or phases, received.time))
            check_single_phase(open_phases)
        except CompetitionConfigError:
            raise
        except InputError as error:
            return detach_error(redact_values(error) if received.file.is_encrypted else error)
        return parsed

    def _score_submission(self, submission: ParsedSubmission) -> SubmissionScore | InputError:
        score = SubmissionScore(
            submission.track.name, submission.phase.name, len(submission.ids), submission.outdated_by
        )
        if not self._with_gold:
            return score
        evaluation_set = self.evaluation_sets[score.track, score.phase]
        predictions = self._cache_predictions(evaluation_set.align_predictions(submission), score.track)
        public_scores = final_scores = evaluation_set.compute_version_scores(predictions, evaluation_set.final_mask)
        if not final_scores:
            return SubmissionError("corrections have replaced the rows that this submission answers; submit again")
        if not np.array_equal(evaluation_set.public_mask, evaluation_set.final_mask):
            public_scores = evaluation_set.compute_version_scores(predictions, evaluation_set.public_mask)
        return msgspec.structs.replace(
            score,
            public_scores=public_scores,
            final_scores=final_scores,
            fingerprint=predictions.fingerprint,
            is_distinctive=evaluation_set.is_distinctive(predictions),
        )

    def _cache_predictions(self, predictions: PredictionArray, track_name: str) -> PredictionArray:
        with self._lock:
            if not self._predictions.pop((track_name, predictions.fingerprint), None):
                self._prediction_bytes += predictions.values.nbytes
            self._predictions[track_name, predictions.fingerprint] = predictions
            while self._prediction_bytes > self._max_prediction_bytes:
                self._prediction_bytes -= self._predictions.pop(next(iter(self._predictions))).values.nbytes
        return predictions


def redact_values(error: InputError) -> InputError:
    """Return a version of `error` that quotes no value, so that it can be published for a secret file."""
    if not isinstance(error, InvalidFileError):
        return error
    return SubmissionError(f"{error.name}: {'; '.join(issue.problem for issue in error.issues)}")


def detach_error(error: InputError) -> InputError:
    """Drop the traceback of an error that is cached, since it would keep the parsed file in memory."""
    error.__cause__ = error.__context__ = None
    return error.with_traceback(None)


def _hash_json(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()[:32]
