"""The `scorer` command. Commands import what they need when they run, so that scoring starts fast."""

import click

from scorer.cli import analysis, competition, data, scoring, site
from scorer.cli.base import CommandGroup
from scorer.version import __version__


@click.group(cls=CommandGroup)
@click.version_option(__version__)
def main() -> None:
    """Score, check and rank predictions for SemEval-2024 Task 8."""


for module in (scoring, analysis, competition, site, data):
    for command in module.COMMANDS:
        main.add_command(command)
