"""Where `baselines run` submits: to a directory of submissions, or to a competition server."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from baselines.runtime.distributed import log_info
from scorer.checks.alignment import Id
from scorer.competition.commands.submit import check_can_submit, submit_predictions
from scorer.competition.config import CONFIG_FILE
from scorer.competition.submissions.storage import SubmissionMetadata
from scorer.io.sources import list_sources
from scorer.tracks.definitions import Track
lazy from scorer.server.client import Client
lazy from scorer.server.schemas import SubmitResponse

MAX_DESCRIPTION_LENGTH = 500


@dataclass
class DirectoryDestination:
    submissions: Path
    team: str
    _apply_rules: bool = True

    def check_can_submit(self, track: Track, ids: Sequence[Id], metadata: SubmissionMetadata, run_prefix: str) -> None:
        """Raise `InputError` if a submission for `ids` would be rejected now."""
        self._apply_rules = check_can_submit(self.submissions, self.team, track, ids, metadata, run_prefix=run_prefix)

    def submit(self, track: Track, predictions: Path, metadata: SubmissionMetadata, run_prefix: str) -> None:
        result = submit_predictions(
            self.submissions,
            self.team,
            list_sources(predictions),
            metadata,
            subtask=track,
            run_prefix=run_prefix,
            apply_rules=self._apply_rules,
        )
        log_info(f"Submitted {result.directory}.")
        if not self._apply_rules and (self.submissions.resolve().parent / CONFIG_FILE).exists():
            log_info("These are not the texts of this competition, so its leaderboard will not rank the submission.")


@dataclass
class ServerDestination:
    """The client's token identifies the team. If `team` is given, the token must belong to it."""

    client: Client
    team: str | None
    report_response: Callable[[SubmitResponse], None]

    def check_can_submit(self, track: Track, ids: Sequence[Id], metadata: SubmissionMetadata, run_prefix: str) -> None:
        self.client.check_can_submit(track.name, str(metadata.split), self.team)

    def submit(self, track: Track, predictions: Path, metadata: SubmissionMetadata, run_prefix: str) -> None:
        description = f"{metadata.baseline} {metadata.description}".strip()[:MAX_DESCRIPTION_LENGTH]
        details = {"subtask": track.name, "split": metadata.split, "description": description}
        self.report_response(self.client.submit(list_sources(predictions), details))
