"""The `baselines corpus` commands."""

import shlex
from collections import Counter, defaultdict
from itertools import count
from pathlib import Path

import click

from baselines.cli.options import subtask_option
from scorer.checks.overwrite import check_output
from scorer.cli.base import (
    PATH,
    add_columns_options,
    force_option,
    format_option,
    json_option,
    print_json,
    print_message,
    print_warnings,
)
from scorer.display import terminal
from scorer.errors import InputError, escape_unprintable, render_message
from scorer.io.columns import ColumnMapping
from scorer.io.records import write_rows
from scorer.text.normalization import hash_text
from scorer.tracks.discovery import discover_competition_tracks, discover_track
from scorer.tracks.resolution import find_track_by_file_name
lazy from baselines.corpus import builder, statistics, survey
lazy from baselines.corpus.artifacts import find_artifacts
lazy from baselines.corpus.authors import HUMAN
lazy from baselines.corpus.generation.base import TextGenerator
lazy from baselines.corpus.generation.endpoint import EndpointGenerator
lazy from baselines.corpus.generation.prompts import GENERATED_ROWS, build_request, load_templates
lazy from baselines.corpus.generation.runner import run_generation
lazy from baselines.corpus.loading import CorpusText, list_corpus_files, read_corpus
lazy from baselines.corpus.spool import append_text, open_spool
lazy from baselines.data.loading import is_text_file
lazy from baselines.model.presets import translate_import_errors

_LOCAL_MAX_TOKENS = 1024
_LOCAL_TEMPERATURE = 0.9

inputs_argument = click.argument("inputs", nargs=-1, required=True, type=PATH, metavar="PATH...")
seed_option = click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="The random seed.")


@click.group()
def corpus() -> None:
    """Build and inspect a labelled corpus."""


@corpus.command("generate")
@inputs_argument
@subtask_option
@click.option("--model", required=True, help="A hub id or directory; with --endpoint, the API's model name.")
@click.option("--endpoint", metavar="URL", help="Send the prompts to this OpenAI-compatible API, with OPENAI_API_KEY.")
@click.option("--templates", type=PATH, metavar="FILE", help="Custom prompt templates, in TOML.")
@click.option(
    "--max-tokens",
    type=click.IntRange(1),
    help=f"The token limit of a completion. [default: {_LOCAL_MAX_TOKENS}, or the endpoint's limit]",
)
@click.option(
    "--temperature",
    type=click.FloatRange(0, 2),
    help=f"The sampling temperature. [default: {_LOCAL_TEMPERATURE}, or the endpoint's default]",
)
@click.option(
    "--parallel", type=click.IntRange(1, 256), default=4, show_default=True, help="Concurrent requests to an endpoint."
)
@seed_option
@add_columns_options
@click.option("--out", type=PATH, required=True, metavar="FILE", help="The output, which `corpus import` reads.")
@force_option
def generate_texts(
    inputs: tuple[Path, ...],
    subtask: str,
    model: str,
    endpoint: str | None,
    templates: Path | None,
    max_tokens: int | None,
    temperature: float | None,
    parallel: int,
    seed: int,
    columns: ColumnMapping,
    out: Path,
    force: bool,
) -> None:
    """Generate a machine text for each human text.

    For subtask C, the model continues the start of the human text. Run the command again to resume it, or to retry
    the failed completions.
    """
    is_boundary, files = discover_track(subtask).is_boundary, list_corpus_files(inputs)
    check_output(out, GENERATED_ROWS, inputs=[*files, templates], force=force)
    prompts = load_templates(templates, is_boundary=is_boundary)
    texts = list(read_corpus(files, None, columns, default_author=HUMAN))
    humans = {text.text: text for text in texts if text.metadata.model == HUMAN and text.text}
    if not humans:
        raise InputError("the input has no human texts")
    if len(humans) < len(texts):
        print_message(f"Skipping {len(texts) - len(humans):,} machine, empty or duplicate texts.")

    requests = [build_request(human, prompts, seed, is_boundary=is_boundary) for human in humans.values()]
    result = run_generation(requests, _create_generator(model, endpoint, max_tokens, temperature, seed, parallel))
    rows = [request.build_row(model, text) for request in requests if (text := result.texts.get(request.prompt))]
    write_rows(out, rows)
    print_message(f"Wrote {len(rows):,} rows to {out}. It reveals the labels, so keep it private.")
    for message in builder.exclude_from_git([*inputs, out]):
        print_message(message)
    if result.failures:
        failures = render_message(result.describe_failures(), format_option)
        print_warnings([f"some completions were dropped: {failures} A second run retries only those."])


def _create_generator(
    model: str, endpoint: str | None, max_tokens: int | None, temperature: float | None, seed: int, parallel: int
) -> TextGenerator:
    if endpoint:
        return EndpointGenerator(endpoint, model, max_tokens, temperature, seed, parallel)
    with translate_import_errors():
        from baselines.corpus.generation.local import LocalGenerator
    temperature = _LOCAL_TEMPERATURE if temperature is None else temperature
    return LocalGenerator(model, max_tokens or _LOCAL_MAX_TOKENS, temperature, seed)


@corpus.command("import")
@inputs_argument
@subtask_option
@click.option("--out", type=PATH, required=True, metavar="DIR", help="The directory for gold/ and texts/.")
@click.option(
    "--min-length",
    type=click.IntRange(1),
    help="Drop texts with fewer characters. [default: as in M4, 1000, or 100 for Chinese]",
)
@click.option(
    "--held-out",
    type=click.FloatRange(0.01, 0.45),
    default=0.15,
    show_default=True,
    help="The fraction of the texts for dev, and the same for test.",
)
@click.option(
    "--one-line/--keep-lines",
    default=True,
    show_default=True,
    help="Whether to remove line breaks, which often predict the label.",
)
@seed_option
@add_columns_options
@force_option
def import_corpus(
    inputs: tuple[Path, ...],
    subtask: str,
    out: Path,
    min_length: int | None,
    held_out: float,
    one_line: bool,
    seed: int,
    columns: ColumnMapping,
    force: bool,
) -> None:
    """Clean labelled texts, and split them into data files.

    PATH is one of M4's paired files, the output of `corpus generate`, a table of texts, or a directory.
    """
    track, files = discover_track(subtask), list_corpus_files(inputs)
    check_output(out, builder.make_corpus_output_kind(track), inputs=files, force=force)
    options = builder.CorpusOptions(track, min_length, held_out, one_line, seed)
    with open_spool() as spool:
        splits = builder.build_splits(read_corpus(files, track, columns), options, spool, print_message)
        builder.write_corpus(splits, track, out)
        for message in builder.exclude_from_git(inputs):
            print_message(message)
        texts = [text for split in splits.values() for text in split]
        if track.is_boundary:
            rows = (CorpusText(text.read(), text.metadata) for text in texts)
            texts = [append_text(spool, part) for row in rows for part in statistics.split_at_boundary(row)]
        artifacts = list(find_artifacts(statistics.group_by_domain(texts), are_complete=not track.is_boundary))

    gold = shlex.quote(str(out / "gold"))
    if largest := max(artifacts, key=lambda artifact: abs(artifact.difference), default=None):
        hint = f"To list all features that predict the label, run baselines corpus stats {gold}"
        print_warnings([f"{escape_unprintable(str(largest))}. {hint}"])
    # A competition's directory is published, so it must not be a directory that contains the inputs.
    names = (f"competition-{number}" if number > 1 else "competition" for number in count(1))
    directory = next(name for name in names if not Path(name).exists())
    print_message(f"Create a competition, apart from these private files: `scorer init {directory} --gold {gold}`.")


@corpus.command("stats")
@inputs_argument
@click.option("--subtask", metavar="S", help="Pass c for boundary rows. [default: from the file name]")
@add_columns_options
@json_option
def print_statistics(inputs: tuple[Path, ...], subtask: str | None, columns: ColumnMapping, as_json: bool) -> None:
    """Count texts and n-grams, and find dataset artifacts.

    It warns of duplicate texts, and of formatting, punctuation and words that predict the label.
    """
    hash_counts: dict[str, Counter[str]] = defaultdict(Counter)
    texts, are_complete = [], True
    with open_spool() as spool:
        for path in list_corpus_files(inputs):
            name = str(path.parent if is_text_file(path) else path)
            track = discover_track(subtask) if subtask else find_track_by_file_name(name, discover_competition_tracks())
            is_boundary = bool(track and track.is_boundary)
            are_complete = are_complete and not is_boundary
            for row in read_corpus([path], track, columns):
                hash_counts[name][hash_text(row.text)] += 1
                parts = statistics.split_at_boundary(row) if is_boundary else [row]
                texts += [append_text(spool, part) for part in parts]
        warnings = list(statistics.describe_duplicates(hash_counts))
        hash_counts.clear()
        domains = statistics.group_by_domain(texts)
        groups = list(statistics.describe_groups(domains))
        artifacts = list(find_artifacts(domains, are_complete=are_complete))
    warnings += map(str, artifacts)
    if as_json:
        print_json({"groups": groups, "giveaways": [item.to_json() for item in artifacts], "warnings": warnings})
    else:
        click.echo(_format_statistics(groups))
    print_warnings(map(escape_unprintable, warnings))


def _format_statistics(groups: list[statistics.GroupStatistics]) -> str:
    header = ["source", "model", "texts", "median words", "unigrams", "bigrams"]
    header += ["unigrams per text", "bigrams per text", "unigram overlap", "bigram overlap"]
    rows = [header]
    for group in groups:
        counts = [group.texts, group.median_words, group.unigrams, group.bigrams]
        counts += [group.unigrams_per_text, group.bigrams_per_text]
        overlaps = ["" if value is None else f"{value:.0%}" for value in (group.unigram_overlap, group.bigram_overlap)]
        rows.append([group.source, group.model, *(f"{number:,.0f}" for number in counts), *overlaps])
    return terminal.format_table(rows, "ll")


@corpus.command("survey")
@click.argument("file", type=PATH)
@subtask_option
@click.option("--out", type=PATH, required=True, metavar="DIR", help="The directory for the sheet and its gold file.")
@click.option("--each", type=click.IntRange(1), default=10, show_default=True, help="Questions for each class.")
@click.option("--examples", type=click.IntRange(0), default=6, show_default=True, help="Labelled examples.")
@click.option("--only", multiple=True, metavar="CLASS", help="Offer only these classes. Repeatable.")
@seed_option
@add_columns_options
@force_option
def create_survey(
    file: Path,
    subtask: str,
    out: Path,
    each: int,
    examples: int,
    only: tuple[str, ...],
    seed: int,
    columns: ColumnMapping,
    force: bool,
) -> None:
    """Create a blind questionnaire for human readers."""
    track = discover_track(subtask)
    sampled = survey.sample_survey(file, track, columns, each=each, examples=examples, only=only, seed=seed)
    check_output(out, survey.make_survey_output_kind(sampled), inputs=[file], force=force)
    survey.write_survey(sampled, out)
    page, gold = out / survey.PAGE_FILE, out / survey.GOLD_FILE
    print_message(f"Give readers {page} ({len(sampled.questions)} texts), and keep {gold} private.")
    command = shlex.join(["scorer", "score", "answers.jsonl", str(gold), "--subtask", track.name])
    print_message(f"Score a reader's answers with `{command}`.")


COMMANDS: list[click.Command] = [corpus]
