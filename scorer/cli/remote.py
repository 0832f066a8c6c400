"""A team's commands for a competition that runs on `scorer serve`."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path, PureWindowsPath

import click

from scorer.cli.base import PATH, force_option, json_option, print_json, print_message, print_warnings
from scorer.display import terminal
from scorer.errors import InputError, escape_unprintable, format_value
from scorer.io.columns import DEFAULT_COLUMNS, ColumnMapping
from scorer.io.sources import StrPath, make_file_source
lazy from scorer.checks.overwrite import OutputKind, check_output
lazy from scorer.competition.dataset import PublicFile
lazy from scorer.competition.leaderboard.schema import TeamBoard
lazy from scorer.io.atomic import create_file_atomically, write_file
lazy from scorer.server.client import Client
lazy from scorer.server.schemas import SubmitResponse, TeamStatus, format_quota, format_score
lazy from scorer.tracks.resolution import TRACKS_FILE

_server_option = click.option("--server", required=True, metavar="URL", help="The URL of the competition's server.")
_DOWNLOADED_FILE = "identical to the server's file"


def create_client(server: str) -> Client:
    client = Client(server)
    print_warnings(client.warnings)
    return client


def submit_to_server(
    server: str,
    predictions: Sequence[StrPath],
    *,
    team: str | None = None,
    columns: ColumnMapping = DEFAULT_COLUMNS,
    **details: str | None,
) -> None:
    """Upload `predictions` and print the result. `details` are those of `Client.submit`."""
    sources = [make_file_source(path) for path in predictions]
    print_submit_response(create_client(server).submit(sources, details, columns, team))


def print_submit_response(response: SubmitResponse) -> None:
    print_warnings(map(escape_unprintable, response.warnings))
    if response.repeated:
        print_message("These predictions are identical to your latest submission, so no new run was stored.")
    if response.updated_details:
        print_message("Its description and link were updated.")
    click.echo("\n".join(response.format_lines()))


@click.group()
def remote() -> None:
    """Take part in a competition on a server.

    Set SCORER_TOKEN to your team's token.
    """


@remote.command(name="download")
@_server_option
@click.option("--out", type=PATH, default="data", show_default=True, metavar="DIR", help="The output directory.")
@force_option
def download_data(server: str, out: Path, force: bool) -> None:
    """Download the competition's data.

    A competition with custom tracks also provides tracks.toml.
    """
    client = create_client(server)
    status = client.get_team_status()
    files = {out / PureWindowsPath(file.path).name: file for file in status.data if file.kind != "tracks"}
    if not files:
        raise InputError("the server has no data to download yet")
    for path, file in files.items():
        check_output(path, OutputKind(_DOWNLOADED_FILE, partial(_matches_remote_file, client, file)), force=force)
    if status.tracks:
        tracks_kind = OutputKind(_DOWNLOADED_FILE, lambda path: path.read_bytes() == status.tracks.encode())
        check_output(out / TRACKS_FILE, tracks_kind, force=force)
        write_file(out / TRACKS_FILE, status.tracks)
        click.echo(escape_unprintable(str(out / TRACKS_FILE)))
    for path, file in files.items():
        with create_file_atomically(path) as stream:
            stream.writelines(client.download(file))
        click.echo(escape_unprintable(str(path)))


def _matches_remote_file(client: Client, file: PublicFile, path: Path) -> bool:
    with path.open("rb") as stream:
        return all(stream.read(len(block)) == block for block in client.download(file)) and not stream.read(1)


@remote.command(name="entries")
@_server_option
@json_option
def show_submissions(server: str, as_json: bool) -> None:
    """Show your team's submissions and limits."""
    status = create_client(server).get_team_status()
    if as_json:
        print_json(status)
    else:
        click.echo(_format_team_status(status))


@remote.command(name="finals")
@click.argument("runs", nargs=-1, required=True, metavar="RUN...")
@_server_option
@click.option("--subtask", metavar="S", help="The track. [default: the tracks of these runs]")
@click.option("--phase", metavar="NAME", help="The phase. [default: the open phase of these runs]")
def select_finals(runs: tuple[str, ...], server: str, subtask: str | None, phase: str | None) -> None:
    """Select your team's final submissions.

    The runs replace any earlier selection in their tracks.
    """
    client = create_client(server)
    status = client.get_team_status()
    selections = [
        (board, [attempt.run for attempt in board.attempts if attempt.run in runs])
        for board in status.boards
        if board.finals
        and board.open
        and not board.late
        and subtask in (None, board.track)
        and phase in (None, board.phase)
    ]
    if unknown_runs := set(runs).difference(*(board_runs for _, board_runs in selections)):
        raise InputError(f"{format_value(min(unknown_runs))} is not one of your runs in an open phase that has finals")
    for board, board_runs in selections:
        if board_runs:
            status = client.select_finals(board.phase, board_runs, board.track)
    click.echo(_format_team_status(status))


def _format_team_status(status: TeamStatus) -> str:
    parts = [f"Team {escape_unprintable(status.team)}"]
    parts += [_format_board_status(board) for board in status.boards if board.attempts or board.open]
    parts += [escape_unprintable(f"Does not count: {item.run}/{item.file}: {item.reason}") for item in status.invalid]
    return "\n\n".join(parts)


def _format_board_status(board: TeamBoard) -> str:
    state = (f"open until {board.closes}" if board.closes else "open") if board.open else "closed"
    if board.late:
        state = "open for late submissions"
    heading = f"track {board.track}, {board.phase} phase: " + "; ".join(filter(None, [state, format_quota(board)]))
    rows = [
        [
            attempt.run,
            attempt.time or "",
            "" if attempt.score is None else format_score(board, attempt.score),
            "counts" if attempt.counted else "",
            "selected" if attempt.chosen else "late" if attempt.late else "",
        ]
        for attempt in board.attempts
    ]
    return "\n".join(filter(None, [escape_unprintable(heading), terminal.format_table(rows, "lllll")]))
