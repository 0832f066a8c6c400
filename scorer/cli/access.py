"""The `scorer admin` commands for a server's sign-in links and contact details."""

from pathlib import Path

import click

from scorer.cli.base import PATH, print_message
from scorer.errors import InputError, UsageError
lazy from scorer.competition.commands.access import issue_team_tokens, list_token_holders, revoke_team_tokens
lazy from scorer.competition.repository import AccessMode
lazy from scorer.competition.service import CompetitionService
lazy from scorer.competition.teams import get_known_team
lazy from scorer.competition.tokens import TokenStore, build_sign_in_link
lazy from scorer.server.contacts import ContactStore, format_contacts_csv

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 8000
_DEFAULT_URL = f"http://{DEFAULT_HOST}:{DEFAULT_PORT}"
_server_option = click.option(
    "--server", metavar="URL", help=f"The URL in the links. [default: `server` in competition.toml, or {_DEFAULT_URL}]"
)
_submissions_option = click.option(
    "--submissions", type=PATH, default="submissions", show_default=True, help="The submissions directory."
)


def _open_service(submissions: Path) -> CompetitionService:
    """These commands read only names, so they need neither the gold nor the key."""
    service = CompetitionService(submissions, mode=AccessMode.PARTICIPANT)
    service.competition.require_config()
    return service


@click.command(name="team")
@click.argument("names", nargs=-1, metavar="[NAME]...")
@click.option("--all", "whole_roster", is_flag=True, help="Every team on the roster that has no token yet.")
@click.option("--revoke", is_flag=True, help="Revoke the teams' tokens, and issue no new ones.")
@_server_option
@_submissions_option
def manage_team_tokens(
    names: tuple[str, ...], whole_roster: bool, revoke: bool, server: str | None, submissions: Path
) -> None:
    """Issue a team's sign-in link and token.

    Prints one line for each team, with its name, link and token separated by tabs. Only a hash is stored, so a token
    cannot be shown again. A new token revokes the team's old one, and signs out its browsers.
    """
    if bool(names) == whole_roster:
        raise UsageError("name a team, or pass --all for the whole roster")
    service = _open_service(submissions)
    teams = _list_roster_teams(service, with_token=revoke) if whole_roster else list(names)
    if revoke:
        print_message(revoke_team_tokens(service, teams))
        return
    base_url = server or service.competition.config.server or _DEFAULT_URL
    for team, token in issue_team_tokens(service, teams).items():
        click.echo(f"{team}\t{build_sign_in_link(base_url, token)}\t{token}")


def _list_roster_teams(service: CompetitionService, *, with_token: bool) -> list[str]:
    """Return the roster's teams that have a token, or the active ones that have none."""
    if not (roster := service.list_roster_teams()):
        raise InputError("competition.toml has no roster, so name the teams")
    token_holders = list_token_holders(service)
    skipped = [team for team in roster if team in token_holders]
    if with_token:
        return skipped
    if skipped:
        print_message(f"These keep their tokens; name a team to replace its token: {', '.join(sorted(skipped))}.")
    return [team for team in roster if team not in token_holders and service.get_team_status(team)[1] == "active"]


@click.command(name="console")
@_server_option
@_submissions_option
def issue_console_link(server: str | None, submissions: Path) -> None:
    """Print the organiser's sign-in link.

    The link opens the console of `scorer serve`, which controls the whole competition. Each call revokes the previous
    link, and signs out the browsers that used it.
    """
    competition = _open_service(submissions).competition
    base_url = (server or competition.config.server or _DEFAULT_URL).rstrip("/")
    click.echo(build_sign_in_link(f"{base_url}/console", TokenStore(competition.root).issue_organiser_token()))


@click.command(name="contacts")
@click.option("--delete", "deleted_teams", multiple=True, metavar="TEAM", help="Delete a team's details. Repeatable.")
@click.option("--delete-all", is_flag=True, help="Delete the details of every team.")
@_submissions_option
def manage_contacts(deleted_teams: tuple[str, ...], delete_all: bool, submissions: Path) -> None:
    """Print or delete teams' contact details.

    Without options, prints as CSV what the teams entered when they registered. Deleting the details does not affect a
    team's sign-in link or submissions.
    """
    service = _open_service(submissions)
    state, store = service.get_state(), ContactStore(service.competition.root)
    if not (deleted_teams or delete_all):
        click.echo(format_contacts_csv(store.list_contacts(), state.get_current_name).encode(), nl=False)
        return
    teams = {get_known_team(service.competition.config, state, name) for name in deleted_teams}
    count = store.delete(None if delete_all else teams, state.get_current_name)
    print_message(f"Registrations whose contact details were deleted: {count}.")


ADMIN_COMMANDS: list[click.Command] = [manage_team_tokens, issue_console_link, manage_contacts]
