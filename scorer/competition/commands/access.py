"""Issues and revokes teams' tokens. Each function takes any name that a team has had."""

from collections.abc import Iterable

from scorer.competition.config import BASELINE_TEAM
from scorer.competition.service import CompetitionService
from scorer.competition.teams import check_spelling, fold_name, get_known_team
from scorer.competition.tokens import TokenStore
from scorer.errors import InputError, format_value


def list_token_holders(service: CompetitionService) -> set[str]:
    """Return the current names of the teams that have a token."""
    names = TokenStore(service.competition.root).list_team_names()
    return set(map(service.get_state().get_current_name, names))


def issue_team_tokens(service: CompetitionService, names: Iterable[str]) -> dict[str, str]:
    """Return a new token for each team by its current name, and revoke its old one. A team may be new."""
    teams, existing_names = [], list_token_holders(service)
    for name in names:
        team, status = service.get_team_status(name)
        if fold_name(team) == BASELINE_TEAM:
            raise InputError(f"the name {BASELINE_TEAM} is reserved for the organiser's submissions; choose another")
        if status in ("active", "unlisted"):  # A registered or disqualified team may sign in to see its status.
            service.check_team(team)
        check_spelling(team, existing_names)
        existing_names.add(team)
        teams.append(team)
    return TokenStore(service.competition.root).issue(teams, service.get_state().get_current_name)


def revoke_team_tokens(service: CompetitionService, names: Iterable[str]) -> str:
    """Revoke the tokens of all of `names`, or of none if one is unknown or has no token. Return a summary."""
    state, holders = service.get_state(), list_token_holders(service)
    teams = [get_known_team(service.competition.config, state, name, holders) for name in names]
    for team in teams:
        if team not in holders:
            raise InputError(f"team {format_value(team)} has no token to revoke")
    TokenStore(service.competition.root).revoke(teams, state.get_current_name)
    return f"Revoked the tokens of: {', '.join(teams) or 'no team'}."
