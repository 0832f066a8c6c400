"""Match prediction files to gold files, and derive short names for both from their paths."""

import os
import re
from collections.abc import Sequence
from pathlib import PurePath

from scorer.checks.alignment import Id, check_ids
from scorer.errors import InputError, UsageError
from scorer.io.columns import ColumnMapping
from scorer.io.records import read_table
from scorer.tracks.definitions import TRACKS
from scorer.tracks.resolution import DeclaredTracks, find_track_by_file_name

_WORD = re.compile(r"[^\W_]+")
_SEPARATORS = "-_. "
_WORD_WITH_SEPARATOR = re.compile(rf"({_WORD.pattern})[{_SEPARATORS}]?")
_FILE_EXTENSIONS = re.compile(r"(?i)(\.(jsonl?|ndjson|csv|tsv|txt|parquet|xlsx|zip|gz))+$")
_SUBMISSION_STEM = re.compile("|".join(PurePath(track.submission_file).stem for track in TRACKS.values()))


def match_gold_files(
    predictions: Sequence[str], golds: Sequence[str], columns: ColumnMapping, declared: DeclaredTracks
) -> list[int]:
    """Return, for each path in `predictions`, the index of its file in `golds`.

    The match has the same ids. Ties are broken by the track, and then by a word such as "dev" in both paths.
    """
    if len(golds) == 1:
        return [0] * len(predictions)
    if "-" in [*predictions, *golds]:
        raise UsageError(f"standard input needs exactly one gold file, got {len(golds)}")
    gold_ids = [_read_ids(gold, columns) for gold in golds]
    indices = [
        _match_file(path, _read_ids(path, columns.for_predictions()), golds, gold_ids, declared) for path in predictions
    ]
    for index, gold in enumerate(golds):
        if index not in indices:
            raise InputError(f"none of the prediction files is for {gold}")
    return indices


def derive_gold_names(paths: Sequence[str]) -> list[str]:
    """Return each file's stem or, if two stems are equal, the distinguishing components of each path."""
    stems = [_split_path(path)[-1] for path in paths]
    return stems if len(set(stems)) == len(stems) else _strip_common_components([_split_path(path) for path in paths])


def derive_system_names(paths: Sequence[str], golds: Sequence[str]) -> list[str]:
    """Return the distinguishing components of `paths`, without the words that identify a track or one of `golds`.

    For example, `out/ngram-dev.jsonl`, `out/ngram-test.jsonl` and `ngram/subtask_b.jsonl` all give "ngram".
    """
    gold_words = set().union(*_extract_distinguishing_words(golds))

    def remove_words(component: str) -> str:
        component = _SUBMISSION_STEM.sub("", component)
        component = _WORD_WITH_SEPARATOR.sub(
            lambda match: "" if match[1].lower() in gold_words else match[0], component
        )
        return component.strip(_SEPARATORS)

    components = [list(filter(None, map(remove_words, _split_path(path)))) or _split_path(path) for path in paths]
    return _strip_common_components(components)


def _read_ids(path: str, columns: ColumnMapping) -> set[Id]:
    table = read_table(path, [], ["id"], columns=columns)
    check_ids(table)
    return set(table["id"])


def _match_file(
    path: str, ids: set[Id], golds: Sequence[str], gold_ids: Sequence[set[Id]], declared: DeclaredTracks
) -> int:
    track, *gold_tracks = (find_track_by_file_name(name, declared) for name in (path, *golds))
    words = _extract_words(path)
    # A file with wrong ids matches the nearest gold file, whose validation then reports them.
    similarities = [
        (-len(ids ^ other_ids), track is not None and track == gold_track, len(words & other_words))
        for gold_track, other_ids, other_words in zip(
            gold_tracks, gold_ids, _extract_distinguishing_words(golds), strict=True
        )
    ]
    best = [index for index, similarity in enumerate(similarities) if similarity == max(similarities)]
    if len(best) > 1 and ids == gold_ids[best[0]]:
        raise InputError(
            f"{path} has the ids of both {golds[best[0]]} and {golds[best[1]]}; put the word that distinguishes "
            "them, such as dev or test, in its file name or directory name"
        )
    return best[0]


def _extract_words(path: str) -> set[str]:
    return set(_WORD.findall("/".join(_split_path(path)).lower()))


def _extract_distinguishing_words(paths: Sequence[str]) -> list[set[str]]:
    """Return the words of each path that are not in all `paths`."""
    word_sets = [_extract_words(path) for path in paths]
    return [words - set.intersection(*word_sets) for words in word_sets]


def _split_path(path: str) -> list[str]:
    """Return the components of `path`, without its file extensions."""
    if path == "-":
        return ["standard input"]
    return list(PurePath(os.path.normpath(_FILE_EXTENSIONS.sub("", path) or path)).parts or [path])


def _strip_common_components(paths: list[list[str]]) -> list[str]:
    """Drop the leading and trailing components that all `paths` share, but keep at least one in each."""
    for index in (0, -1):
        while all(len(parts) > 1 for parts in paths) and len({parts[index] for parts in paths}) == 1:
            paths = [parts[1:] if index == 0 else parts[:-1] for parts in paths]
    return ["/".join(parts) for parts in paths]
