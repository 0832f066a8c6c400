"""What the `scorer` and `baselines` commands share: options, printing, and error reporting."""

import io
import json
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict
from functools import wraps
from pathlib import Path

import click

from scorer.checks.file_validation import ValidationResult
from scorer.display import terminal
from scorer.errors import InputError, Message, Parameter, Setting, render_message
from scorer.io.columns import ColumnMapping

PATH = click.Path(path_type=Path)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
subtask_option = click.option(
    "--subtask", metavar="S", help="a-mono, a-multi, b, c, or a track from competition.toml. [default: inferred]"
)
force_option = click.option("--force", is_flag=True, help="Replace an output that this command did not write.")
# The options whose names differ from the Python keywords that they stand for.
_OPTION_NAMES = {"columns": "--column"}


def add_columns_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add --column and --human, which reach the command as one `columns`."""
    return add_column_option(add_human_option(command))


def add_human_option(command: Callable[..., None]) -> Callable[..., None]:
    """Add --human, which is merged into the `columns` of an option --column."""

    @click.option(
        "--human",
        "human_values",
        multiple=True,
        metavar="VALUE",
        help="A gold or training label that means human; all others then mean machine. Repeatable.",
    )
    @wraps(command)
    def call_with_columns(*args: object, columns: ColumnMapping, human_values: Sequence[str], **kwargs: object) -> None:
        command(*args, columns=ColumnMapping.from_arguments(columns, human_values), **kwargs)

    return call_with_columns


def add_column_option(command: Callable[..., None]) -> Callable[..., None]:
    """Add --column alone, for a command that defines --human itself. It reaches the command as `columns`."""
    return click.option(
        "--column",
        "columns",
        multiple=True,
        metavar="FIELD=NAME",
        callback=lambda context, option, pairs: ColumnMapping.from_arguments(parse_column_pairs(pairs)),
        help="Read a field from a column of another name, as in label=generated. Repeatable.",
    )(command)


def parse_column_pairs(pairs: Sequence[str]) -> dict[str, str]:
    names: dict[str, str] = {}
    for pair in pairs:
        field, _, column = pair.partition("=")
        if not column:
            raise click.BadParameter(f"{pair!r} must be FIELD=NAME, such as label=generated", param_hint="--column")
        if names.setdefault(field, column) != column:
            raise click.BadParameter(f"{field} is given two columns", param_hint="--column")
    return names


def format_option(parameter: Parameter) -> str:
    """Return `parameter` as it is typed on the command line, such as `--column label=NAME`."""
    name, value = parameter.name, parameter.value
    if isinstance(parameter, Setting):
        return f"--set {name}={'VALUE' if value is None else value}"
    option = _OPTION_NAMES.get(name, f"--{name.replace('_', '-')}")
    if value is None or value is True:
        return option
    if isinstance(value, Mapping):
        return " ".join(f"{option} {key}={item}" for key, item in value.items())
    return f"{option} {','.join(value) if isinstance(value, list) else value}"


class CommandGroup(click.Group):
    """A group of commands that reports an `InputError` or `OSError` in one message, with no traceback."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.help_option_names = ["-h", "--help"]
        for stream in (sys.stdout, sys.stderr):
            # Output that is redirected on Windows is in a code page that lacks most scripts.
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")
        return super().parse_args(ctx, args)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, remaining = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            _reject_repeated_options(command, click.Context(command, ctx, name, resilient_parsing=True), remaining)
        return name, command, remaining

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # Click exits silently on a closed pipe.
        except OSError as error:
            location = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(f"{location}{error.strerror or error}") from error
        except InputError as error:
            failure = click.ClickException(render_message(error.message, format_option))
            failure.exit_code = error.exit_code  # type: ignore[misc]
            raise failure from error


def _reject_repeated_options(command: click.Command, context: click.Context, args: list[str]) -> None:
    """Raise `click.UsageError` if `args` repeat a single-valued option, of which click would keep only the last."""
    _, remaining, parameters = command.make_parser(context).parse_args(list(args))
    for option, count in Counter(parameters).items():
        is_single_valued = isinstance(option, click.Option) and not option.multiple
        if count > 1 and is_single_valued and (option.secondary_opts or not getattr(option, "is_flag", False)):
            names = " / ".join(option.opts + option.secondary_opts)
            raise click.UsageError(f"{names} takes one value, but is given {count} times", context)
    if isinstance(command, click.Group) and remaining and (subcommand := command.get_command(context, remaining[0])):
        subcontext = click.Context(subcommand, context, remaining[0], resilient_parsing=True)
        _reject_repeated_options(subcommand, subcontext, remaining[1:])


def print_message(message: Message) -> None:
    click.echo(render_message(message, format_option), err=True)


def print_warnings(warnings: Iterable[Message]) -> None:
    for warning in warnings:
        print_message(t"Warning: {warning}")


def print_json(result: object) -> None:
    click.echo(json.dumps(result, default=asdict))


def print_validation_results(results: Iterable[ValidationResult]) -> None:
    """Print valid files as results and the others as errors, and exit with status 1 if there is any error."""
    failed = False
    for result in results:
        print_warnings(result.warnings)
        if result.error:
            failed = True
            print_message(t"Error: {result.error}")
            for annotation in terminal.format_github_annotations(result.name, result.error, format_option):
                click.echo(annotation)
        else:
            click.echo(str(result))
    if failed:
        raise SystemExit(1)
