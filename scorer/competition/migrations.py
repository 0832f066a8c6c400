"""Opens competitions that were stored in an earlier format, with one step for each format number.

Stored lines are never rewritten. A step reinterprets them as they are read, or appends the facts that they lack.
"""

from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from scorer.competition.config import CompetitionConfig
from scorer.competition.events import (
    Event,
    GoldCorrected,
    LogCreated,
    SubmissionReceived,
    join_submission_path,
)
from scorer.competition.state import CompetitionState
from scorer.competition.submissions.storage import TeamDirectory


def get_stored_format(config: CompetitionConfig, state: CompetitionState) -> int:
    return state.log_format or config.format


# Format 1 to 2: the event log was added.


def has_only_self_reported_times(stored_format: int) -> bool:
    """Return whether the runs that exist before the log is created keep the times in their entry.json."""
    return stored_format == 1


# Format 2 to 3: data versions, stated times and phase settings are recorded, and authorship is not inferred.


def upgrade_format_2_events(events: Sequence[Event]) -> list[Event]:
    """Return the whole log `events`, with the submissions that precede format 3 in their current form."""
    correction_times = [event.time for event in events if isinstance(event, GoldCorrected)]
    upgraded = list(events)
    for index, event in enumerate(events):
        if isinstance(event, LogCreated) and event.format > 2:
            break
        if isinstance(event, SubmissionReceived):
            data_version = sum(time <= event.time for time in correction_times) if event.time else 0
            # Format 2 did not tell the receiver's clock from a stated time, and ordered by both.
            via = "stated" if event.via == "submit" else event.via
            upgraded[index] = replace(event, via=via, data_version=data_version)
    return upgraded


def list_format_2_moves(
    config: CompetitionConfig, state: CompetitionState, directories: Mapping[str, TeamDirectory]
) -> Iterator[SubmissionReceived]:
    """Record as moved each encrypted file that format 2 accepted although it names another author.

    Format 2 took that for a renamed directory, unless the author was on the roster or had submitted earlier, or
    another team had the same file earlier.
    """
    records = [(team, record) for team in state.list_teams() for record in state.get_submissions(team)]
    for team, record in records:
        event, index = record.event, record.arrival.event_index
        file = directories[event.team].files.get(event.path) if event.team in directories else None
        author = file.metadata.encrypted_for if file else ""
        if not author or (author_team := state.get_current_name(author)) == team:
            continue
        is_copy = not config.roster.keys().isdisjoint(state.get_all_names(author)) or any(
            (other_team == author_team and (other.arrival.event_index < index or other.event.digest == event.digest))
            or (other_team != team and other.arrival.event_index < index and other.event.digest == event.digest)
            for other_team, other in records
        )
        if not is_copy:
            yield replace(event, moved_from=join_submission_path(author, event.run, event.file))
