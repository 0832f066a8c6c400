"""Commands that start a competition, submit to it, and run it on GitHub and Codabench."""

from pathlib import Path

import click

from scorer.cli.admin import add_people_column_option, admin, published_data_option
from scorer.cli.base import (
    PATH,
    add_column_option,
    add_human_option,
    force_option,
    print_message,
    print_validation_results,
    print_warnings,
    subtask_option,
)
from scorer.errors import InputError, UsageError
from scorer.io.columns import ColumnMapping
lazy from scorer.cli.remote import submit_to_server
lazy from scorer.competition.codabench.bundle import export_bundles
lazy from scorer.competition.commands.init import InitOptions, init_competition
lazy from scorer.competition.commands.review import PullRequestReview
lazy from scorer.competition.commands.submit import submit_predictions
lazy from scorer.competition.config import CONFIG_FILE, load_config
lazy from scorer.competition.submissions.storage import SubmissionMetadata
lazy from scorer.io.sources import list_sources


@click.command()
@click.argument("directory", type=PATH, default=".", metavar="[DIR]")
@click.option(
    "--gold",
    type=PATH,
    metavar="DIR|FILE",
    help="Labelled files named train, dev and test, or for their tracks and splits; or one labelled file to split.",
)
@click.option("--title", default="Machine-generated text detection", help="The competition's name.")
@subtask_option
@add_people_column_option
@add_human_option
@click.option("--roster", type=PATH, metavar="FILE", help='A class list, with a column "name", "team" or "login".')
@click.option(
    "--train-share",
    type=click.FloatRange(0, 1, max_open=True),
    default=0.6,
    show_default=True,
    help="How much of one labelled file is published for training. The phases' splits share the rest equally.",
)
@click.option(
    "--publish", type=PATH, multiple=True, metavar="FILE", help="List a copy of this file on the Data page. Repeatable."
)
@published_data_option
@click.option("--as-is", is_flag=True, help="Keep all ids and rows, to replay a task whose labels are public.")
@click.option("--upgrade", is_flag=True, help="Replace the workflows, the hooks and their copy of the scorer.")
@force_option
def init(directory: Path, train_share: float, **options: object) -> None:
    """Start a competition, or add gold files to one.

    It encrypts the labels, and publishes the texts under new ids with the training rows that copy none of them. It is
    safe to run again: the configuration and the encrypted gold are kept.
    """
    report = init_competition(InitOptions(directory, training_fraction=train_share, **options))  # type: ignore[arg-type]
    for message in report.messages:
        print_message(message)
    print_warnings(report.warnings)
    if report.leaks:
        leaks = "\n".join(f"  {leak}" for leak in report.leaks)
        raise InputError(f"the competition is written, but must not be published yet:\n{leaks}")


@click.command()
@click.argument("predictions", nargs=-1, required=True, metavar="PRED...")
@click.option("--team", metavar="NAME", help="The team. With --server, the token identifies it.")
@subtask_option
@add_column_option
@click.option("--run", metavar="NAME", help="The run's name. [default: the next run-N]")
@click.option("--phase", default="", metavar="NAME", help="The phase. [default: the open one with these ids]")
@click.option("--split", default="", metavar="NAME", help="The split that was predicted, such as dev or test.")
@click.option("--description", default="", help="A few words on the system, for the leaderboard.")
@click.option("--link", default="", metavar="URL", help="A page about the system, for the leaderboard.")
@click.option("--at", metavar="TIME", help="For the organiser: when the file was submitted, as in 2030-01-31T17:00.")
@click.option("--server", metavar="URL", help="Upload to a competition's server, with the token in SCORER_TOKEN.")
@click.option("--submissions", type=PATH, default="submissions", show_default=True, help="The submissions directory.")
def submit(
    predictions: tuple[str, ...],
    team: str | None,
    subtask: str | None,
    columns: ColumnMapping,
    run: str | None,
    at: str | None,
    server: str | None,
    submissions: Path,
    **details: str,
) -> None:
    """Validate predictions and submit them as a new run.

    On a machine with the competition's key, this also records the submission. In a participant's clone it writes the
    run's directory, which is timed when it reaches the organiser.
    """
    if server:
        if run or at:
            raise UsageError("--run and --at cannot be used with --server, which names and times a submission itself")
        submit_to_server(server, predictions, team=team, columns=columns, subtask=subtask, **details)
        return
    if not team:
        raise click.MissingParameter(param_hint="'--team'", param_type="option")

    time = load_config(submissions.resolve().parent).parse_time(at) if at else None
    files = [source for path in predictions for source in list_sources(path)]
    metadata = SubmissionMetadata(**details)  # type: ignore[arg-type]
    result = submit_predictions(
        submissions, team, files, metadata, subtask=subtask, run=run, time=time, columns=columns
    )
    print_warnings(result.warnings)
    click.echo(result.directory)
    if result.is_late:
        print_message(f"Submitted after the reveal of phase {result.phase}, so it is scored but not ranked.")
    elif result.is_recorded:
        print_message(f"Submitted to phase {result.phase}, and recorded in the event log.")
    elif (submissions.resolve().parent / CONFIG_FILE).exists():
        print_message("Saved. Commit that directory and open a pull request.")
    else:
        print_message(f"Saved, but in no competition: there is no {CONFIG_FILE} beside {submissions}.")


@click.command()
@click.argument("commit")
@click.option("--author", required=True, metavar="LOGIN", help="Who opened the pull request.")
def review(commit: str, author: str) -> None:
    """Check a pull request against the rules, with no secret.

    Run it on the main branch. COMMIT is the head of the pull request, which is read but never checked out.
    """
    print_validation_results(PullRequestReview(Path(), commit, author).validate_changes())


@click.command()
@click.argument("directory", type=PATH, default=".", metavar="[DIR]")
@click.option("--gold", type=PATH, metavar="DIR", help="Gold files. [default: the competition's own]")
@click.option("--subtask", metavar="S", help="One track. [default: a bundle for each]")
@click.option("--out", type=PATH, metavar="DIR", help="Where the bundles go. [default: codabench, in the competition]")
@force_option
def bundle(directory: Path, gold: Path | None, subtask: str | None, out: Path | None, force: bool) -> None:
    """Export the competition for Codabench."""
    paths, warnings = export_bundles(directory, gold, subtask, out or directory / "codabench", force=force)
    print_warnings(warnings)
    for path in paths:
        click.echo(path)
    print_message(
        "A bundle holds the plain labels of the rows that are scored now: upload it to Codabench and nowhere else."
    )


COMMANDS: list[click.Command] = [init, submit, admin, review, bundle]
