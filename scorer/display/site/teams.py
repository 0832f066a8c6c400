"""A leaderboard regrouped by team."""

import zlib
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import quote

from scorer.competition.leaderboard.schema import Board, InvalidSubmission, Leaderboard, Notice, Standing
from scorer.display.leaderboard import get_metric

_HUE_COUNT = 360


class BoardStanding(NamedTuple):
    board: Board
    standing: Standing
    team_count: int
    is_late: bool


@dataclass
class TeamOverview:
    name: str
    standings: list[BoardStanding] = field(default_factory=list)
    invalid: list[InvalidSubmission] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)

    @property
    def submission_count(self) -> int:
        return sum(len(item.standing.history) for item in self.standings)


def summarize_teams(leaderboard: Leaderboard) -> list[TeamOverview]:
    """Return every team that has a submission, valid or not, sorted by name. Baselines are excluded."""
    teams: dict[str, TeamOverview] = {}
    for board in leaderboard.boards:
        team_count = count_teams(board)
        for is_late, standings in [(False, board.standings), (True, board.late_standings)]:
            for standing in standings:
                if not standing.baseline:
                    team = teams.setdefault(standing.team, TeamOverview(standing.team))
                    team.standings.append(BoardStanding(board, standing, team_count, is_late))
    for submission in leaderboard.invalid:
        if submission.team:
            teams.setdefault(submission.team, TeamOverview(submission.team)).invalid.append(submission)
    for notice in leaderboard.notices:
        if notice.team in teams:
            teams[notice.team].notices.append(notice)
    return sorted(teams.values(), key=lambda team: team.name.casefold())


def count_teams(board: Board) -> int:
    return sum(not standing.baseline for standing in board.standings)


def format_gap(board: Board, standing: Standing) -> str:
    """Return the score minus the leader's, signed and without a unit; empty for the leader and for hidden scores."""
    leader = next((row for row in board.standings if not row.baseline), standing)
    if leader is standing or leader.score is None or standing.score is None:
        return ""
    difference = standing.score - leader.score
    sign = "+" if difference > 0 else "−" if difference < 0 else ""
    return sign + get_metric(board).unit.format_number(abs(difference))


def build_team_fragment(name: str) -> str:
    """Return the URL fragment of a team's view. `name` comes from a directory, so it may not be valid Unicode."""
    return "team/" + quote(name, safe="", errors="backslashreplace")


def compute_avatar_hue(name: str) -> int:
    """Return a hue in degrees that depends only on `name`."""
    return zlib.crc32(build_team_fragment(name).encode()) % _HUE_COUNT
