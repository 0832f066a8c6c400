"""What the console shows about teams and submissions. Nothing here returns a score that the team cannot see."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import PurePosixPath

from scorer.competition import encryption
from scorer.competition.commands.access import list_token_holders
from scorer.competition.evaluation.eligibility import AcceptedSubmission, RejectedSubmission, evaluate_team
from scorer.competition.evaluation.snapshot import CompetitionSnapshot
from scorer.competition.leaderboard.builder import build_team_view
from scorer.competition.leaderboard.ranking import format_iso_time
from scorer.competition.service import CompetitionService
from scorer.competition.state import SubmissionRecord
from scorer.competition.submissions.storage import SubmissionFile
from scorer.competition.teams import get_team_status, list_known_teams
from scorer.server.contacts import Contact, ContactStore, find_likely_duplicates
from scorer.server.schemas import find_run, format_score


@dataclass
class TeamRow:
    name: str
    status: str
    has_token: bool
    submission_count: int
    contacts: list[Contact]
    duplicates: list[tuple[str, list[str]]]

    def matches(self, query: str) -> bool:
        details = (text for item in self.contacts for text in (*item.members, item.email, item.affiliation))
        return query.casefold() in " ".join([self.name, *details]).casefold()


@dataclass
class SubmissionRow:
    team: str
    run: str
    path: str
    time: str | None
    track: str
    phase: str
    status: str
    is_stored: bool
    score: str = ""
    description: str = ""
    reason: str = ""

    @property
    def file(self) -> str:
        return PurePosixPath(self.path).name.removesuffix(encryption.ENCRYPTED_SUFFIX)


def list_team_rows(service: CompetitionService) -> list[TeamRow]:
    """Return every known team, with those that await approval first. No submission is evaluated."""
    snapshot, token_holders = service.get_snapshot(), list_token_holders(service)
    config, state = snapshot.config, snapshot.state
    contacts = ContactStore(snapshot.competition.root).list_contacts()
    duplicates = find_likely_duplicates(contacts, state.get_current_name)
    contacts_by_team = defaultdict(list)
    for contact in contacts:
        contacts_by_team[state.get_current_name(contact.team)].append(contact)
    rows = [
        TeamRow(
            name=team,
            status=get_team_status(config, state, team),
            has_token=team in token_holders,
            submission_count=len(state.get_team(team).submissions),
            contacts=contacts_by_team[team],
            duplicates=duplicates.get(team, []),
        )
        for team in list_known_teams(config, state, token_holders)
    ]
    return sorted(rows, key=lambda row: (row.status != "pending", row.name.casefold()))


def list_submission_records(snapshot: CompetitionSnapshot) -> list[SubmissionRecord]:
    """Return the records of all stored files, newest first."""
    records = (record for team in snapshot.state.teams.values() for record in team.submissions.values())
    return sorted(records, key=lambda record: record.arrival.event_index, reverse=True)


def list_submission_rows(snapshot: CompetitionSnapshot, team: str) -> list[SubmissionRow]:
    """Return the accepted, late and rejected submissions of `team`, newest first."""
    view = build_team_view(snapshot, team, datetime.now(UTC))
    boards = {(board.track, board.phase): board for board in view.boards}

    def build_row(outcome: AcceptedSubmission | RejectedSubmission) -> SubmissionRow:
        if isinstance(outcome, RejectedSubmission):
            status = "withdrawn" if outcome.withdrawn else "rejected"
            details = format_iso_time(outcome.time), outcome.track, outcome.phase, status, bool(outcome.record)
            return SubmissionRow(view.name, outcome.run, outcome.path, *details, reason=str(outcome.error))
        board = boards[outcome.score.track, outcome.score.phase]
        summary = find_run(board, outcome.name)
        score = format_score(board, summary.score) if summary and summary.score is not None else ""
        status = "late" if outcome.is_late else "accepted"
        details = format_iso_time(outcome.received.time), board.track, board.phase, status, True
        return SubmissionRow(view.name, outcome.name, outcome.path, *details, score, outcome.description)

    outcomes = evaluate_team(snapshot, team).outcomes
    outcomes.sort(key=lambda outcome: outcome.record.arrival.event_index if outcome.record else 0, reverse=True)
    return list(map(build_row, outcomes))


def find_stored_file(snapshot: CompetitionSnapshot, path: str) -> SubmissionFile | None:
    """Look `path` up among the known files, so that a request cannot name any other file on the disk."""
    directory = snapshot.directories.get(path.partition("/")[0])
    return directory.files.get(path) if directory else None


def read_plain_content(snapshot: CompetitionSnapshot, file: SubmissionFile) -> bytes:
    """Return the content of `file`, decrypted if it is encrypted. Raises `InputError` if that fails."""
    if not file.is_encrypted:
        return file.source.read()
    return b"".join(snapshot.evaluator.decrypt_file(file).iter_blocks())
