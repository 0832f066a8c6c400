"""Build a blind, class-balanced questionnaire that measures how well people identify the author of a text."""

import hashlib
import json
import random
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import batched, cycle, islice
from pathlib import Path

from baselines.core.detector import Row
from baselines.data.loading import convert_to_rows, read_labelled_table
from scorer.checks.overwrite import OutputKind, make_marked_directory_kind, mark_directory
from scorer.display.templating import render_page
from scorer.errors import InputError, Parameter, UsageError, format_value
from scorer.io.atomic import create_directory_atomically, write_file
from scorer.io.columns import ColumnMapping
from scorer.io.records import read_table, write_rows
from scorer.text.normalization import hash_text
from scorer.tracks.definitions import Track

PAGE_FILE, SHEET_FILE, GOLD_FILE = "sheet.html", "sheet.jsonl", "gold.jsonl"
_TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")
_OUTPUT_KIND = "survey"
# JSON allows these characters in a string, but editors and `str.splitlines` treat them as line ends.
_LINE_SEPARATOR_ESCAPES = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


@dataclass
class Survey:
    """`choices` are the labels that a reader can select for each of the `questions`."""

    track: Track
    choices: list[int]
    questions: list[Row]
    examples: list[Row]

    @property
    def digest(self) -> str:
        """A hash of what readers see. Every id contains it, so answers match only this survey's gold file."""
        content = [self.track.classes, self.choices, [row.text for row in self.questions]]
        return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:8]

    @property
    def questions_by_id(self) -> dict[str, Row]:
        digest = self.digest
        return {f"survey-{digest}-{number}": row for number, row in enumerate(self.questions, 1)}


class _DomainSampler:
    """Samples rows without replacement, and never a duplicate text or a second text of one pair."""

    def __init__(self, rows: Sequence[tuple[Row, object]]) -> None:
        domains: dict[str | None, dict[int, list[tuple[Row, object]]]] = defaultdict(lambda: defaultdict(list))
        for row, pair in rows:
            domains[row.source][row.label].append((row, pair))
        self._domains = deque(domains.values())
        self._used_keys: set[str] = set()

    def sample_rows(self, labels: Sequence[int]) -> list[Row] | None:
        """Return one row for each of `labels`, all from the next domain that has them, or None if no domain does."""
        while self._domains:
            candidates, used_keys = self._domains.popleft(), set(self._used_keys)
            rows = [row for label in labels if (row := _pop_unused_row(candidates[label], used_keys))]
            if len(rows) == len(labels):
                self._domains.append(candidates)
                self._used_keys = used_keys
                return rows
        return None


def sample_survey(
    path: Path, track: Track, columns: ColumnMapping, *, each: int, examples: int, only: Sequence[str], seed: int
) -> Survey:
    """Sample `each` questions for each class, and `examples` labelled examples. `only` restricts the classes.

    Every domain contributes the same number of questions to each class, so the topic does not predict the label.
    """
    if track.is_boundary:
        raise UsageError(f"a survey needs a classification track, but track {track.name} has boundary labels")
    table = read_labelled_table(path, track, ["pair"], columns=columns)
    rows = list(zip(convert_to_rows(table), table["pair"], strict=True))
    random.Random(seed).shuffle(rows)
    choices = _parse_labels(only, track) or sorted({row.label for row, _ in rows})
    if len(choices) < 2:
        raise InputError(f"a survey needs at least two classes, but there is only {track.classes[choices[0]]}")

    sampler, question_count = _DomainSampler(rows), len(choices) * each
    selected: list[Row] = []
    for labels in batched(islice(cycle(choices), question_count + examples), len(choices), strict=False):
        if not (sampled := sampler.sample_rows(labels)):
            names = ", ".join(track.classes[label] for label in choices)
            raise InputError(
                t"{path} has only {len(selected) // len(choices)} sets of texts that have one domain and cover the "
                t"classes {names}; lower {Parameter('each')} or {Parameter('examples')}, "
                t"or select fewer classes with {Parameter('only')}"
            )
        selected += sampled
    questions = sorted(selected[:question_count], key=lambda row: hash_text(f"{seed}{row.text}"))
    return Survey(track, choices, questions, selected[question_count:])


def _parse_labels(names: Sequence[str], track: Track) -> list[int]:
    labels = set()
    for name in names:
        if (label := track.parse_label(name)) is None:
            raise UsageError(f"{format_value(name)} is not a class of track {track.name}; {track.label_hint}")
        labels.add(label)
    return sorted(labels)


def _pop_unused_row(candidates: list[tuple[Row, object]], used_keys: set[str]) -> Row | None:
    """Pop rows until one has a text hash and a pair that are not in `used_keys`, and add those to `used_keys`."""
    while candidates:
        row, pair = candidates.pop()
        keys = {hash_text(row.text)} | (set() if pair in (None, "") else {f"pair {pair}"})
        if row.text.strip() and not keys & used_keys:
            used_keys |= keys
            return row
    return None


def make_survey_output_kind(survey: Survey) -> OutputKind:
    """Only a blank copy of `survey` is replaceable: another gold file or a completed sheet cannot be recreated."""
    marked_kind = make_marked_directory_kind(_OUTPUT_KIND, subject=survey.digest)

    def is_blank_copy(directory: Path) -> bool:
        answers = read_table(directory / SHEET_FILE, [], ["label"])
        is_blank = not answers.issues and all(label is None for label in answers["label"])
        return is_blank and marked_kind.is_generated_output(directory)

    return OutputKind("a blank copy of this survey", is_blank_copy, is_directory=True)


def write_survey(survey: Survey, output_directory: Path) -> None:
    """Write the questionnaire as HTML and as JSON Lines, and the gold file, which git ignores."""
    classes, questions = survey.track.classes, survey.questions_by_id
    page = render_page(
        _TEMPLATE_DIRECTORY / "survey.html",
        _TEMPLATE_DIRECTORY / "survey.js",
        texts={row_id: row.text for row_id, row in questions.items()},
        examples=survey.examples,
        choices=survey.choices,
        classes=classes,
    )
    sheet = [{"id": row_id, "label": None, "text": row.text} for row_id, row in questions.items()]
    examples = [{"label": classes[row.label], "text": row.text} for row in survey.examples]
    gold = [
        {"id": row_id, "text": row.text, "label": row.label, "source": row.source, "model": row.model}
        for row_id, row in questions.items()
    ]
    with create_directory_atomically(output_directory, replace=True) as directory:
        write_file(directory / PAGE_FILE, page)
        write_file(directory / SHEET_FILE, _format_json_lines(sheet))
        write_file(directory / "examples.jsonl", _format_json_lines(examples))
        write_rows(directory / GOLD_FILE, gold)
        write_file(directory / ".gitignore", f"/{GOLD_FILE}\n")
        mark_directory(directory, _OUTPUT_KIND, subject=survey.digest)


def _format_json_lines(rows: Sequence[Mapping[str, object]]) -> str:
    """Return JSON Lines without ASCII escapes, so that every script is readable in an editor."""
    return "".join(json.dumps(row, ensure_ascii=False).translate(_LINE_SEPARATOR_ESCAPES) + "\n" for row in rows)
