"""Options that several commands share."""

import json
from collections.abc import Callable, Iterable, Sequence
from functools import wraps

import click

from baselines.commands.output_layouts import TASK_LAYOUTS, build_field_layout
from scorer.errors import UsageError
lazy from baselines.runtime.plugins import add_working_directory_to_path

Command = Callable[..., None]

subtask_option = click.option("--subtask", required=True, metavar="S", help="a-mono, a-multi, b, c, or your own track.")


def enable_user_imports(context: click.Context, names: Iterable[str]) -> None:
    """If a name is a user's `module:name`, keep the working directory importable until the command ends."""
    if any(":" in name for name in names):
        context.with_resource(add_working_directory_to_path())


def _enable_imports_callback(
    context: click.Context, parameter: click.Parameter, value: str | Sequence[str]
) -> str | Sequence[str]:
    enable_user_imports(context, [value] if isinstance(value, str) else value)
    return value


name_argument = click.argument("name", callback=_enable_imports_callback)
detector_option = click.option(
    "--detector",
    multiple=True,
    metavar="MODULE:NAME",
    callback=_enable_imports_callback,
    help="Your own code, if it made the model. It is imported only if it is named here. Repeatable.",
)


def model_loading_options(command: Command) -> Command:
    """Add --detector, --subtask and --labels, which correspond to the parameters of `baselines.load`."""
    labels_option = click.option(
        "--labels",
        default="",
        metavar="CLASS,...",
        help="For a transformers model: the class of each output, as in machine,human. [default: from its config]",
    )
    track_option = click.option(
        "--subtask", metavar="S", help="For a transformers model: its track. [default: from its outputs]"
    )
    return detector_option(track_option(labels_option(command)))


seeds_option = click.option(
    "--seeds",
    "seed_count",
    type=click.IntRange(1),
    metavar="N",
    help="Train with N seeds, starting at --seed, and keep each model in seed-K/.",
)
report_to_option = click.option(
    "--report-to",
    type=click.Choice(["tensorboard", "wandb", "mlflow"]),
    multiple=True,
    help="Log a neural detector's loss, learning rate, validation metric and throughput here. Repeatable.",
)


def add_layout_options(command: Command) -> Command:
    """Add --format and --fields, which the command receives as one `layout`, or None."""

    @click.option("--format", "task", type=click.Choice(list(TASK_LAYOUTS)), help="Write this task's submission.")
    @click.option("--fields", metavar="FIELD,...", help="Write only these fields, as in id,label. [default: all]")
    @wraps(command)
    def invoke_with_layout(task: str | None, fields: str | None, **arguments: object) -> None:
        if task and fields is not None:
            raise click.UsageError("give either --format or --fields, not both")
        layout = TASK_LAYOUTS[task] if task else None
        if fields is not None:
            layout = build_field_layout([field.strip() for field in fields.split(",")])
        command(layout=layout, **arguments)

    return invoke_with_layout


def settings_options(command: Command) -> Command:
    """Add --model, --epochs, --seed and --set, which the command receives as one `settings` dict."""

    @click.option("--model", multiple=True, metavar="HUB_ID", help="A pretrained model, from the hub or a directory.")
    @click.option("--epochs", multiple=True, type=int, metavar="N", help="Short for --set epochs=N.")
    @click.option("--seed", multiple=True, type=int, metavar="N", help="Short for --set seed=N.")
    @click.option(
        "--set",
        "pairs",
        multiple=True,
        metavar="KEY=VALUE",
        callback=_enable_imports_callback,
        help="Change a setting; `baselines list NAME` shows them. Repeatable.",
    )
    @wraps(command)
    def invoke_with_settings(
        pairs: Sequence[str], model: Sequence[str], epochs: Sequence[int], seed: Sequence[int], **arguments: object
    ) -> None:
        short_forms = {"model": model, "epochs": epochs, "seed": seed}
        short_pairs = [(name, value) for name, values in short_forms.items() for value in values]
        command(settings=merge_settings([*map(parse_setting, pairs), *short_pairs]), **arguments)

    return invoke_with_settings


def merge_settings(pairs: Iterable[tuple[str, object]]) -> dict[str, object]:
    """Return the pairs as a dict. Raises `UsageError` if a setting has two different values."""
    settings: dict[str, object] = {}
    for name, value in pairs:
        first = settings.setdefault(name, value)
        if str(first) != str(value):
            raise UsageError(f"{name} is given twice, as {first} and as {value}; run the command once for each value")
    return settings


def parse_setting(pair: str) -> tuple[str, object]:
    """Parse KEY=VALUE. Lists and objects are JSON. Other values stay strings, for the setting's type to convert."""
    key, equals, value = pair.partition("=")
    if not equals:
        raise click.BadParameter(f"{pair!r} is not KEY=VALUE", param_hint="--set")
    name = key.replace("-", "_")
    if not value.startswith(("[", "{")):
        return name, value
    try:
        return name, json.loads(value)
    except ValueError:  # It may be a text that starts with a bracket.
        return name, value
