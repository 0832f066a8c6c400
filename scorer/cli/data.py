"""Commands that get and check data."""

from pathlib import Path

import click

from scorer.cli.base import PATH, force_option, print_message, print_validation_results, print_warnings
lazy from scorer.checks.overwrite import OutputKind, check_output
lazy from scorer.data import official
lazy from scorer.data.download import download_official_files
lazy from scorer.io.atomic import write_file


@click.group()
def data() -> None:
    """Get and check data."""


@data.command()
@click.argument("directory", type=PATH, metavar="DIR")
def verify(directory: Path) -> None:
    """Check a copy of the official files.

    It checks their fields, row counts and checksums.
    """
    _print_verification(directory)


@data.command("download")
@click.argument("directory", type=PATH, default="data/official", metavar="[DIR]")
def download_official(directory: Path) -> None:
    """Download the official files from Google Drive.

    Run it again after a failure: it resumes, and fetches only what is missing.
    """
    download_official_files(directory, print_message)
    _print_verification(directory)


def _print_verification(directory: Path) -> None:
    results = official.verify_official_files(directory)
    if missing := official.list_missing_files(directory):
        print_warnings([f"{directory} lacks {', '.join(missing)}"])
    print_validation_results(results)


@data.command()
@click.argument("directory", type=PATH, default="data/sample", metavar="[DIR]")
@force_option
def sample(directory: Path, force: bool) -> None:
    """Copy a small synthetic sample of all four tracks."""
    sample_directory = Path(__file__).parents[1] / "data" / "sample"
    contents = {path.name: path.read_bytes() for path in sample_directory.glob("*.jsonl")}
    sample_kind = OutputKind("the sample", lambda path: path.read_bytes() == contents[path.name])
    for name in contents:
        check_output(directory / name, sample_kind, force=force)
    for name, content in contents.items():
        write_file(directory / name, content)
    print_message(f"Wrote {len(contents)} synthetic files to {directory}. Scores on them mean nothing.")


COMMANDS: list[click.Command] = [data]
