"""Stream the input of a corpus from M4's paired files, tables of single texts, and text files."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from baselines.corpus.authors import HUMAN, MACHINE, is_known_author, normalize_author
from baselines.data.documents import TEXT_SUFFIXES, read_document
from baselines.data.loading import is_text_file, list_input_files
from scorer.errors import InputError, InvalidFileError, Parameter, format_value
from scorer.io.columns import ColumnMapping
from scorer.io.records import read_batches
from scorer.io.sources import ROW_SUFFIXES
from scorer.io.table import check_named_columns
from scorer.labels import classify_label_name, is_machine_name
from scorer.text.normalization import count_words, hash_text
from scorer.tracks.definitions import Track, parse_integer

# M4's BLOOMz and PeerRead files use other field names. BLOOMz's `machine_text` starts with its prompt, so it is last.
_HUMAN_FIELDS = ("human_text", "human_reviews", "abstract", "text")
_MACHINE_FIELDS = ("machine_abstract", "machine_answer", "bloom_reviews", "machine_text")
_FIELDS = (*_HUMAN_FIELDS, *_MACHINE_FIELDS, "model", "source", "prompt", "pair", "label", "language")
_SUFFIXES = (*ROW_SUFFIXES, ".gz", *TEXT_SUFFIXES)

type _Fields = Mapping[str, object]


@dataclass(slots=True)
class TextMetadata:
    """`model` is the author and `source` the domain. A human text and the texts generated from it share `pair`."""

    model: str
    source: str
    pair: str
    label: int | None = None
    language: str | None = None
    has_explicit_source: bool = False
    """Whether `source` comes from the row. Otherwise it comes from the file's path."""


class CorpusText(NamedTuple):
    text: str
    metadata: TextMetadata


class _PathDefaults(NamedTuple):
    """The values that a file's path supplies for rows that lack them."""

    domain: str
    author: str | None
    """The author of a single text, or None if the path is ambiguous, as essays_2020.jsonl is."""
    generator: str
    """The author of the machine text of a pair."""


class _InvalidRowError(Exception):
    """Its arguments are the problem and the hint of a `ValidationIssue`."""


def list_corpus_files(paths: Sequence[Path]) -> list[Path]:
    """Expand the directories among `paths`. Raises `InputError` if one contains a file of an unsupported type."""
    files = (file for path in paths for file in (list_input_files(path, _SUFFIXES) if path.is_dir() else [path]))
    return list(dict.fromkeys(files))


def read_corpus(
    files: Sequence[Path], track: Track | None, columns: ColumnMapping, *, default_author: str | None = None
) -> Iterator[CorpusText]:
    """Yield the texts of `files`. `default_author` applies where neither the row nor the path gives an author.

    Raises `InvalidFileError` after the last text of a file that has invalid rows.
    """
    for path in files:
        defaults = _parse_text_file_path(path, track) if is_text_file(path) else _parse_table_path(path, track)
        defaults = defaults._replace(author=defaults.author or default_author)
        if is_text_file(path):
            yield _read_single_text(path, defaults, track)
        else:
            yield from _TableParser(defaults, track).iter_texts(path, columns)


def _read_single_text(path: Path, defaults: _PathDefaults, track: Track | None) -> CorpusText:
    if track and track.is_boundary:
        raise InputError(f"{path} has no boundary label; create boundary rows from it with `baselines corpus generate`")
    if not defaults.author:
        raise InputError(
            f"the directory name {path.parent} does not identify the author of its texts; "
            f"move them into a subdirectory named {HUMAN} or {MACHINE}"
        )
    text = read_document(path).strip()
    return CorpusText(text, TextMetadata(defaults.author, defaults.domain, hash_text(text)))


def _parse_text_file_path(path: Path, track: Track | None) -> _PathDefaults:
    """essays/1.txt is a human text, and essays/machine/1.txt is a machine text."""
    directory = path.resolve().parent
    if is_known_author(directory.name, track):
        return _PathDefaults(directory.parent.name, normalize_author(directory.name), MACHINE)
    return _PathDefaults(directory.name, _get_domain_author(directory.name), MACHINE)


def _parse_table_path(path: Path, track: Track | None) -> _PathDefaults:
    stem = path.name.removesuffix(".gz").rpartition(".")[0] or path.name
    directory = path.resolve().parent
    if normalize_author(directory.name) == MACHINE:  # PAN has news/human.jsonl and news/machines/alpaca-7b.jsonl.
        return _PathDefaults(directory.parent.name, stem, stem)
    if is_known_author(stem, track):
        return _PathDefaults(directory.name, normalize_author(stem), normalize_author(stem))
    domain, _, suffix = stem.partition("_")  # M4 has arxiv_chatGPT.jsonl.
    if not suffix:
        return _PathDefaults(domain, None if is_machine_name(directory.name) else _get_domain_author(stem), MACHINE)
    return _PathDefaults(domain, normalize_author(suffix) if is_known_author(suffix, track) else None, suffix)


def _get_domain_author(domain: str) -> str | None:
    """Return `HUMAN`, or None for a name such as ai-essays, whose texts may be by machines or about them."""
    return None if classify_label_name(domain) == "machine" else HUMAN


class _TableParser:
    """Converts the rows of one file to texts."""

    def __init__(self, defaults: _PathDefaults, track: Track | None) -> None:
        self._defaults, self._track = defaults, track

    def iter_texts(self, path: Path, columns: ColumnMapping) -> Iterator[CorpusText]:
        has_human_label = False
        unknown_label_lines = []
        for batch in read_batches(path, [], _FIELDS, columns=columns):
            check_named_columns(columns, [batch], batch.columns)
            for index, values in enumerate(batch.to_rows()):
                row = {name: value for name, value in values.items() if value is not None}
                label = _get_string(row, "label")
                has_human_label = has_human_label or normalize_author(label) == HUMAN
                try:
                    yield from self._parse_row(row, batch.header)
                except _InvalidRowError as error:
                    problem, hint = error.args
                    batch.issues.add(problem, hint, batch.get_line_number(index))
                    continue
                if label and not _is_pair(row) and self._is_unknown_label(label):
                    unknown_label_lines.append(batch.get_line_number(index))
        # Next to the label "human", any other word is a generator. Without it, "real" or "false" is ambiguous.
        for line in () if has_human_label else unknown_label_lines:
            batch.issues.add(*_AMBIGUOUS_LABEL, line)
        if batch.issues:
            raise InvalidFileError(batch.name, "corpus", batch.issues)

    def _is_unknown_label(self, label: str) -> bool:
        return parse_integer(label) is None and not is_known_author(label, self._track)

    def _parse_row(self, row: _Fields, header: Sequence[str]) -> list[CorpusText]:
        human_texts, machine_texts = _get_texts(row, _HUMAN_FIELDS), _get_texts(row, _MACHINE_FIELDS)
        if not human_texts and not machine_texts:
            if not any(name in row or name in header for name in _HUMAN_FIELDS):
                raise _InvalidRowError(
                    "no text",
                    t'expected "text", or "human_text" and "machine_text", but the columns are {format_value(header)}; '
                    t"pass {Parameter('columns', {'text': 'NAME'})}, or for pairs "
                    t"{Parameter('columns', {'human_text': 'NAME', 'machine_text': 'NAME'})}",
                )
            human_texts = [""]  # The length filter counts and drops it.
        pair = _get_string(row, "pair") or hash_text((human_texts or machine_texts)[0])
        source, language = _get_string(row, "source"), _get_string(row, "language") or None

        def build_text(text: str, author: str, label: int | None = None) -> CorpusText:
            metadata = TextMetadata(author, source or self._defaults.domain, pair, label, language, bool(source))
            return CorpusText(text, metadata)

        if self._track and self._track.is_boundary:
            boundary = _parse_boundary(row)
            return [build_text(human_texts[0] if human_texts else "", _get_string(row, "model") or MACHINE, boundary)]
        if not _is_pair(row):
            return [build_text(text, self._get_author(row), parse_integer(row.get("label"))) for text in human_texts]
        generator = normalize_author(_get_string(row, "model") or self._defaults.generator)
        completions = (_remove_prompt(text, _get_string(row, "prompt")) for text in machine_texts)
        return [
            *(build_text(text, HUMAN) for text in human_texts),
            *(build_text(text, MACHINE if generator == HUMAN else generator) for text in completions),
        ]

    def _get_author(self, row: _Fields) -> str:
        model, label_author = normalize_author(_get_string(row, "model")), _parse_label_author(row)
        if model and label_author == HUMAN and model != HUMAN:
            raise _InvalidRowError(
                "label 0 with a generator's name",
                t'label 0 means human, so write "model": "human"; for boundary rows, pass {Parameter("subtask", "c")}',
            )
        if model == HUMAN and label_author not in (None, HUMAN):
            raise _InvalidRowError("a machine label on a human text", _AMBIGUOUS_LABEL[1])
        if label_author == MACHINE and not model and self._defaults.author not in (None, HUMAN):
            return self._defaults.author or MACHINE
        author = model or label_author or self._defaults.author
        if not author:
            raise _InvalidRowError("no author", 'give each row a "model" (such as "human") or a "label"')
        return author


_AMBIGUOUS_LABEL = (
    "a label that could mean human or machine",
    t"name each label that means human with {Parameter('human', 'LABEL')}",
)


def _parse_label_author(row: _Fields) -> str | None:
    if not (label := _get_string(row, "label")):
        return None
    number = parse_integer(row["label"])
    if number is None:
        return normalize_author(label)
    if number < 0:
        raise _InvalidRowError(*_AMBIGUOUS_LABEL)
    return MACHINE if number else HUMAN


def _parse_boundary(row: _Fields) -> int:
    label = parse_integer(row.get("label"))
    if _is_pair(row) or label is None or not 0 <= label <= count_words(str(row.get("text", ""))):
        hint = 'expected a "text", and a "label" that is the index of its first machine word in text.split(" ")'
        raise _InvalidRowError("no boundary", hint)
    return label


def _is_pair(row: _Fields) -> bool:
    return any(name in row for name in (*_MACHINE_FIELDS, "human_text"))


def _remove_prompt(text: str, prompt: str) -> str:
    """Some generators start their completion with a copy of the prompt."""
    return text.lstrip().removeprefix(prompt) if prompt and text.lstrip().startswith(prompt) else text


def _get_string(row: _Fields, name: str) -> str:
    return str(row.get(name, "")).strip()


def _get_texts(row: _Fields, names: Sequence[str]) -> list[str]:
    """Return the non-blank texts in the first field of `names` that `row` has. PeerRead has a list of them."""
    value = next((row[name] for name in names if name in row), None)
    return [text for text in (value if isinstance(value, list) else [value]) if isinstance(text, str) and text.strip()]
