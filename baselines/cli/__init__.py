"""The `baselines` command. Its modules import lazily, so that `--help` is fast."""

import click

from baselines.cli import calibration, corpus, detect, export, models, official, research
from scorer.cli.base import CommandGroup
from scorer.version import __version__


class BaselinesProgram(CommandGroup):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if official.uses_official_flags(args):
            args = ["official", *args[args[0] in ("run", "train", "official") :]]
        return super().parse_args(ctx, args)


@click.group(cls=BaselinesProgram)
@click.version_option(__version__)
def main() -> None:
    """Train and run detectors of machine-generated text."""


for module in (detect, models, calibration, export, research, corpus, official):
    for command in module.COMMANDS:
        main.add_command(command)
