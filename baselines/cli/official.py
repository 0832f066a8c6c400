"""The flags of the official baseline scripts, and of COLING 2025's. Argparse reads them, as some take many values."""

import argparse
from collections.abc import Collection, Sequence
from pathlib import Path

import click

from baselines.cli.options import enable_user_imports, merge_settings, parse_setting
from scorer.cli.base import print_warnings
from scorer.errors import UsageError
from scorer.tracks.definitions import TRACKS, Track
from scorer.tracks.discovery import discover_track
from scorer.tracks.resolution import find_track_by_file_name
lazy from baselines.commands.official import OfficialScriptRun
lazy from baselines.model.presets import build_detector
lazy from baselines.runtime.distributed import get_process_count

_TRAIN_FLAGS = ("--train_file_path", "-tr", "--train_file")
_TEST_FLAGS = ("--test_file_path", "-t", "--test_files")
# The flags that set a setting of another name. Any other setting is set by the flag of its own name.
_FLAGS_BY_SETTING = {
    "model": ("-m", "--model_path"),
    "seed": ("--random_seed", "-rs"),
    "epochs": ("--num_train_epochs",),
    "batch_size": ("--per_device_train_batch_size",),
    "warmup": ("--warmup_ratio",),
}
_PRESET_BY_TRACK = {"c": "longformer", "a-multi": "xlm-roberta"}
_TRUE, _FALSE = ("true", "t", "yes", "y", "1"), ("false", "f", "no", "n", "0")


class _StoreOnce(argparse.Action):
    """Rejects a second, different value, where argparse would keep only the last."""

    def __call__(self, parser: object, namespace: object, values: object, option_string: str | None = None) -> None:
        if (previous := getattr(namespace, self.dest)) not in (None, values):
            raise UsageError(f"{option_string} is given twice, as {previous} and as {values}")
        setattr(namespace, self.dest, values)


def uses_official_flags(arguments: Sequence[str]) -> bool:
    return any(argument.partition("=")[0] in (*_TRAIN_FLAGS, "--test_files") for argument in arguments)


@click.command("official", hidden=True, add_help_option=False, context_settings={"ignore_unknown_options": True})
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
@click.pass_context
def run_official_script(context: click.Context, arguments: Sequence[str]) -> None:
    """Train and predict as the official scripts do, with their flags. A preset's name may come first."""
    name = None
    if arguments and not arguments[0].startswith("-"):
        name, *arguments = arguments
        enable_user_imports(context, [name])
    flags, other_arguments = _build_parser().parse_known_args(arguments)
    _check_flags(flags)
    track = _resolve_track(flags)
    name = name or _PRESET_BY_TRACK.get(track.name, "roberta")
    settings = _parse_settings(other_arguments, build_detector(name, track, {}).get_setting_names())

    if flags.prediction_file_path:
        output_paths = [flags.prediction_file_path]
    else:
        output_paths = [flags.output_dir / "predictions" / Path(test).name for test in flags.tests]
    if len(set(output_paths)) < len(output_paths):
        raise UsageError("two test files have the same name, and so would their predictions")
    run = OfficialScriptRun(
        name=name,
        track=track,
        settings=settings,
        train=flags.train,
        dev=flags.dev,
        output_paths=dict(zip(flags.tests, output_paths, strict=True)) if flags.do_predict is not False else {},
        model_directory=flags.output_dir / "model" if flags.output_dir else output_paths[0].with_suffix(".model"),
        force=flags.force,
    )
    # As in the official script, a call that asks only for predictions or an evaluation uses the model that is there.
    only_uses_model = (flags.do_predict or flags.do_eval) and run.model_directory.exists()
    run.run(
        trains=not only_uses_model if flags.do_train is None else flags.do_train,
        evaluates=bool(flags.do_eval),
        report_score=click.echo,
    )


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("baselines", allow_abbrev=False)
    parser.add_argument(*_TRAIN_FLAGS, dest="train", type=Path, nargs="+", action="extend", default=[])
    parser.add_argument(
        "--dev_file", "--dev_file_path", "-d", dest="dev", type=Path, nargs="+", action="extend", default=[]
    )
    parser.add_argument(*_TEST_FLAGS, dest="tests", nargs="+", action="extend", default=[])
    parser.add_argument("--prediction_file_path", "-p", type=Path, action=_StoreOnce)
    parser.add_argument("--subtask", "-sb", action=_StoreOnce)
    parser.add_argument("--output_dir", type=Path, action=_StoreOnce)
    parser.add_argument("--force", action="store_true")
    for step in ("--do_train", "--do_eval", "--do_predict"):
        parser.add_argument(step, type=_parse_boolean, action=_StoreOnce, nargs="?", const=True)
    return parser


def _check_flags(flags: argparse.Namespace) -> None:
    if flags.do_eval and not flags.dev:
        raise UsageError("--do_eval needs --dev_file")
    if not flags.prediction_file_path and not flags.output_dir:
        raise UsageError("give --prediction_file_path, or for subtask C --output_dir")
    if flags.prediction_file_path and len(flags.tests) != 1:
        raise UsageError("--prediction_file_path needs exactly one --test_file_path")


def _resolve_track(flags: argparse.Namespace) -> Track:
    """Without --subtask, an output directory implies track C, and a prediction file COLING's two classes."""
    track = discover_track(flags.subtask or ("a" if flags.prediction_file_path else "c"))
    is_multilingual = any(find_track_by_file_name(path) == TRACKS["a-multi"] for path in flags.train)
    return TRACKS["a-multi"] if track == TRACKS["a-mono"] and is_multilingual else track


def _parse_settings(arguments: Sequence[str], names: Collection[str]) -> dict[str, object]:
    """Return the settings that `arguments` give. Warn about flags that correspond to no setting."""
    parser = argparse.ArgumentParser("baselines", allow_abbrev=False, add_help=False, conflict_handler="resolve")
    # These are passed on even to a detector that lacks them, which then rejects them or gives them to its members.
    for name in dict.fromkeys([*names, *_FLAGS_BY_SETTING, "learning_rate", "max_length", "weight_decay"]):
        parser.add_argument(
            f"--{name}", *_FLAGS_BY_SETTING.get(name, ()), dest=name, action=_StoreOnce, nargs="?", const="true"
        )
    parser.add_argument("--set", dest="pairs", action="append", default=[])
    parser.add_argument("--gradient_accumulation_steps", type=int, action=_StoreOnce)
    for precision in ("--bf16", "--fp16"):
        parser.add_argument(precision, type=_parse_boolean, nargs="?", const=True)
    flags, unknown = parser.parse_known_args(arguments)
    if ignored := [argument.partition("=")[0] for argument in unknown if argument.startswith("--")]:
        print_warnings([f"ignoring {' '.join(dict.fromkeys(ignored))}, for which there is no setting"])

    values = {name: value for name, value in vars(flags).items() if value is not None}
    pairs = [parse_setting(pair) for pair in values.pop("pairs")]
    pairs += [("precision", precision) for precision in ("bf16", "fp16") if values.pop(precision, False)]
    steps = values.pop("gradient_accumulation_steps", 1)
    if str(values.get("batch_size")).isdigit():
        # Our batch is that of a whole step, across all processes.
        values["batch_size"] = int(values["batch_size"]) * steps * get_process_count()
    elif steps != 1:
        raise UsageError("--gradient_accumulation_steps needs --per_device_train_batch_size")
    return merge_settings([*pairs, *values.items()])


def _parse_boolean(value: str) -> bool:
    if value.lower() not in _TRUE + _FALSE:
        raise argparse.ArgumentTypeError(f"{value!r} is neither True nor False")
    return value.lower() in _TRUE


COMMANDS: list[click.Command] = [run_official_script]
