"""An immutable view of a competition at one moment."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from scorer.competition.config import CompetitionConfig
from scorer.competition.dataset import Competition
from scorer.competition.evaluation.evaluator import SubmissionEvaluator
from scorer.competition.events import Event
from scorer.competition.state import CompetitionState
from scorer.competition.submissions.storage import SubmissionFile, TeamDirectory


@dataclass(frozen=True)
class CompetitionSnapshot:
    """All that the standings are a function of. Later events and file changes do not affect it."""

    state: CompetitionState
    directories: Mapping[str, TeamDirectory]
    """By directory name."""
    evaluator: SubmissionEvaluator
    team_cache: dict[str, Any] = field(default_factory=dict, repr=False)
    """Results of `evaluate_team`, shared by the snapshots that have the same evaluator."""

    @property
    def competition(self) -> Competition:
        return self.evaluator.competition

    @property
    def config(self) -> CompetitionConfig:
        return self.evaluator.competition.config

    def apply_events(self, events: Iterable[Event], files: Iterable[SubmissionFile] = ()) -> CompetitionSnapshot:
        """Return the snapshot that would result from `events` and the new `files`. Nothing is recorded."""
        directories = dict(self.directories)
        for file in files:
            directories[file.team] = directories.get(file.team, TeamDirectory()).add_files([file])
        return replace(self, state=self.state.apply_events(events), directories=directories)
