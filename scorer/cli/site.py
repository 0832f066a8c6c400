"""Commands that display a competition's leaderboard, and serve it."""

from pathlib import Path
lazy import logging
lazy import signal

import click

from scorer.cli.access import DEFAULT_HOST, DEFAULT_PORT
from scorer.cli.base import PATH, force_option, json_option, print_json, print_message, print_warnings
from scorer.cli.remote import remote
lazy from scorer.competition.commands.export import check_not_published
lazy from scorer.competition.repository import AccessMode
lazy from scorer.competition.service import CompetitionService
lazy from scorer.display.leaderboard import format_leaderboard_text
lazy from scorer.display.site.export import INDEX_FILE, SITE_FILES, check_site, write_site
lazy from scorer.io.gitignore import ignore_files, would_be_committed
lazy from scorer.server.runner import open_server

_submissions_argument = click.argument("submissions", type=PATH, default="submissions")
_gold_option = click.option("--gold", type=PATH, metavar="DIR", help="Gold files. [default: the competition's own]")


@click.command(name="leaderboard")
@_submissions_argument
@_gold_option
@click.option("--out", type=PATH, metavar="DIR", help="Write the page, Markdown, CSV, JSON and Atom feed here.")
@force_option
@json_option
@click.option("--reveal", is_flag=True, help="Preview the private scores. --out must be a private directory.")
@click.option("--github", is_flag=True, help="In GitHub Actions: use the times and logins that GitHub recorded.")
def show_leaderboard(
    submissions: Path, gold: Path | None, out: Path | None, force: bool, as_json: bool, reveal: bool, github: bool
) -> None:
    """Rank the submissions in a directory."""
    if out:
        check_site(out, inputs=[submissions, gold], force=force)
    service = CompetitionService(submissions, gold, AccessMode.WORKFLOW if github else AccessMode.ORGANISER)
    leaderboard = service.get_leaderboard(reveal=reveal)
    print_warnings(service.warnings)
    if out:
        state = service.get_state()
        is_preview = reveal and any(
            not state.get_reveal(board.phase) and (not board.feedback or board.public_share < 1)
            for board in leaderboard.boards
        )
        if is_preview:
            check_not_published(service.competition, out, may_be_site=True)
        # If no score is withheld, the site must still not label an open phase as final.
        write_site(service.get_leaderboard() if reveal and not is_preview else leaderboard, out, is_preview=is_preview)
        print_message(f"Wrote {out / INDEX_FILE}, and the same as Markdown, CSV and JSON.")
        if is_preview:
            if would_be_committed(out / INDEX_FILE):
                ignore_files(out, SITE_FILES)
            print_warnings([f"{out} contains private scores; do not publish it"])
    if as_json:
        print_json(leaderboard)
    else:
        click.echo(format_leaderboard_text(leaderboard))


@click.command(name="serve")
@_submissions_argument
@_gold_option
@click.option("--host", default=DEFAULT_HOST, show_default=True, help="The address to listen on.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=DEFAULT_PORT, show_default=True, help="0 selects a free port."
)
def serve_competition(submissions: Path, gold: Path | None, host: str, port: int) -> None:
    """Serve the site, with sign-in and uploads.

    `scorer admin team` prints a team's sign-in link, and `scorer admin console` prints the organiser's. Stop the
    server with Ctrl-C.
    """
    with open_server(submissions, gold, host, port) as server:
        logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # Treat a service manager's stop as Ctrl-C.
        if not server.is_loopback:
            print_warnings(["tokens are sent unencrypted to this address; outside a trusted network, use a TLS proxy"])
        print_message("Get sign-in links with `scorer admin team NAME` and `scorer admin console`. Stop with Ctrl-C.")
        click.echo(f"Serving on {server.url}")
        server.run()


COMMANDS: list[click.Command] = [show_leaderboard, serve_competition, remote]
