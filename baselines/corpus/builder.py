"""Build a track's data files from raw texts: clean, filter, deduplicate, split, balance and write."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

import regex

from baselines.corpus.authors import MACHINE, get_author_label
from baselines.corpus.cleaning import clean_corpus_text
from baselines.corpus.loading import CorpusText
from baselines.corpus.splits import Splits, assign_splits, drop_shared_prefixes, sample_balanced_texts
from baselines.corpus.spool import SpooledCorpusText, append_text
from scorer.checks.overwrite import OutputKind, make_marked_directory_kind, mark_directory
from scorer.errors import InputError, Parameter, escape_unprintable
from scorer.git import list_git_paths
from scorer.io.atomic import create_directory_atomically, write_file
from scorer.io.gitignore import ignore_files, would_be_committed
from scorer.io.records import write_rows
from scorer.text.normalization import extract_non_ascii, hash_text
from scorer.tracks.definitions import Track

# M4's minimum lengths.
_MIN_CHARACTERS, _MIN_CHINESE_CHARACTERS = 1000, 100
_HAN = regex.compile(r"\p{Han}")
# Chinese texts about games or software are often mostly digits and Latin names.
_MIN_HAN_FRACTION = 0.1
_POOLED_DOMAIN = "texts"
_OUTPUT_KIND = "corpus"

type _Logger = Callable[[str], None]


@dataclass
class CorpusOptions:
    """The options of `corpus import`. If `min_length` is None, M4's minimum lengths apply."""

    track: Track
    min_length: int | None
    held_out: float
    one_line: bool
    seed: int


def make_corpus_output_kind(track: Track) -> OutputKind:
    return make_marked_directory_kind(_OUTPUT_KIND, subject=track.name)


def build_splits(raw_texts: Iterable[CorpusText], options: CorpusOptions, spool: IO[bytes], log: _Logger) -> Splits:
    """Return the labelled texts of each split in their final order, stored in `spool`.

    `log` receives the number of dropped texts with each reason. Raises `InputError` if a split would be empty.
    """
    track = options.track
    # Cleaning would move a boundary.
    texts = [append_text(spool, raw if track.is_boundary else _clean_and_label(raw, options)) for raw in raw_texts]
    long_texts = _filter_by_length(texts, options.min_length)
    unique_texts = _deduplicate(long_texts)
    short_count, duplicate_count = len(texts) - len(long_texts), len(long_texts) - len(unique_texts)
    log(f"Read {len(texts):,} texts: {short_count:,} too short, {duplicate_count:,} duplicates.")
    if not track.is_boundary:
        _check_class_count(texts, unique_texts, track)
        unique_texts = _drop_single_class_domains(unique_texts, log)

    assigned = assign_splits(_shuffle(unique_texts, f"{options.seed}"), options.held_out, is_boundary=track.is_boundary)
    if track.is_boundary:
        splits, reason = drop_shared_prefixes(assigned), "for sharing a prefix"
    else:
        splits, reason = {name: sample_balanced_texts(split) for name, split in assigned.items()}, "for class balance"
    if empty_name := next((name for name, split in splits.items() if not split), None):
        raise InputError(
            t"the {empty_name} split would be empty, with {len(unique_texts):,} usable texts; "
            t"add texts, lower {Parameter('min_length')} or change {Parameter('held_out')}"
        )
    for name, split in splits.items():
        log(f"{name}: {len(split):,} texts, after {len(assigned[name]) - len(split):,} were dropped {reason}.")
    # Splitting and balancing leave an order that depends on the labels.
    return {name: _shuffle(split, f"{options.seed} order") for name, split in splits.items()}


def write_corpus(splits: Splits, track: Track, output_directory: Path) -> None:
    """Write the labelled files to `gold/`, which git ignores, and the unlabelled dev and test files to `texts/`."""
    first_id = 0
    with create_directory_atomically(output_directory, replace=True) as directory:
        for split, texts in splits.items():
            name = track.get_data_file_names(split)[0]
            write_rows(directory / "gold" / name, (_build_gold_row(*item) for item in enumerate(texts, first_id)))
            if split != "train":
                rows = ({"id": row_id, "text": text.read()} for row_id, text in enumerate(texts, first_id))
                write_rows(directory / "texts" / name, rows)
            first_id += len(texts)
        write_file(directory / ".gitignore", "/gold/\n")
        mark_directory(directory, _OUTPUT_KIND, subject=track.name)


def exclude_from_git(paths: Iterable[Path]) -> Iterator[str]:
    """Add each of `paths` that git would commit to a .gitignore, and yield a message for it.

    A path that is already tracked, or that contains the working directory, only gets a warning.
    """
    for path in paths:
        resolved = path.resolve()
        if not would_be_committed(resolved):
            continue
        is_tracked = list_git_paths(resolved.parent, "ls-files", "-z", "--", resolved.name)
        if is_tracked or Path.cwd().is_relative_to(resolved):
            yield f"Warning: {path} is in a git repository and reveals the labels, so do not publish that repository."
        else:
            ignore_files(resolved.parent, [resolved.name])
            yield f"Added {path} to the .gitignore in its directory, because it reveals the labels."


def _build_gold_row(row_id: int, text: SpooledCorpusText) -> dict[str, object]:
    metadata = text.metadata
    row = {"id": row_id, "text": text.read(), "model": metadata.model, "source": metadata.source, "pair": metadata.pair}
    return row | {"label": metadata.label} | ({"language": metadata.language} if metadata.language else {})


def _clean_and_label(raw: CorpusText, options: CorpusOptions) -> CorpusText:
    track, author, label = options.track, raw.metadata.model, raw.metadata.label or 0
    if author == MACHINE and not track.is_binary and 0 < label < len(track.classes):
        author = track.classes[label]
    text = clean_corpus_text(raw.text, raw.metadata.source, one_line=options.one_line)
    return CorpusText(text, replace(raw.metadata, model=author, label=get_author_label(author, track)))


def _filter_by_length(texts: Sequence[SpooledCorpusText], min_length: int | None) -> list[SpooledCorpusText]:
    """All texts of a pair get one minimum, even if their languages differ, or length would predict the label."""
    chinese_pairs = set() if min_length else {text.metadata.pair for text in texts if _is_chinese(text.read())}
    return [
        text
        for text in texts
        if len(text.read())
        >= (_MIN_CHINESE_CHARACTERS if text.metadata.pair in chinese_pairs else min_length or _MIN_CHARACTERS)
    ]


def _is_chinese(text: str) -> bool:
    return len(_HAN.findall(extract_non_ascii(text))) > _MIN_HAN_FRACTION * len(text)


def _deduplicate(texts: Sequence[SpooledCorpusText]) -> list[SpooledCorpusText]:
    """Keep the first copy of each text, or none if its copies have different labels."""
    first_copies: dict[str, SpooledCorpusText] = {}
    conflicts = set()
    for text in texts:
        digest = hash_text(text.read())
        if first_copies.setdefault(digest, text).metadata.label != text.metadata.label:
            conflicts.add(digest)
    return [text for digest, text in first_copies.items() if digest not in conflicts]


def _check_class_count(
    all_texts: Sequence[SpooledCorpusText], usable_texts: Sequence[SpooledCorpusText], track: Track
) -> None:
    if len({text.metadata.label for text in all_texts}) == 1:
        raise InputError(
            f"all texts have the class {track.classes[all_texts[0].metadata.label or 0]}, but a corpus needs two. "
            'Give each row a "model" or a "label", or create machine texts with `baselines corpus generate`.'
        )
    if len({text.metadata.label for text in usable_texts}) < 2:
        raise InputError(
            t"fewer than two classes remain after dropping short and duplicate texts; lower {Parameter('min_length')}"
        )


def _drop_single_class_domains(texts: list[SpooledCorpusText], log: _Logger) -> list[SpooledCorpusText]:
    """In a domain with one class, the topic predicts the label. Files that are named by class become one domain."""
    labels = defaultdict(set)
    for text in texts:
        labels[text.metadata.source].add(text.metadata.label)
    single_class_domains = sorted(source for source in labels if len(labels[source]) == 1)
    names = escape_unprintable(", ".join(single_class_domains))
    if len(single_class_domains) < len(labels):
        if single_class_domains:
            log(f"Warning: these domains have texts of one class only, and are dropped: {names}.")
        return [text for text in texts if len(labels[text.metadata.source]) > 1]
    if any(text.metadata.has_explicit_source for text in texts):
        raise InputError(
            f'each "source" has texts of one class only ({names}), so the topic would predict the label. '
            "Give human and machine texts of one domain the same source."
        )
    log(f"The file names ({names}) identify classes, not domains, so their texts are treated as one domain.")
    for text in texts:
        text.metadata.source = _POOLED_DOMAIN
    return texts


def _shuffle(texts: Sequence[SpooledCorpusText], salt: str) -> list[SpooledCorpusText]:
    """Sort by a salted hash of the content, so that the seed reveals nothing about the input order."""
    return sorted(texts, key=lambda text: hash_text(salt + text.read()))
