"""Descriptive statistics of a corpus, as in tables 1, 9 and 10 of the M4 paper."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import combinations, count
from statistics import median

import numpy as np

from baselines.core.detector import IntArray
from baselines.corpus.authors import HUMAN, MACHINE
from baselines.corpus.loading import CorpusText
from baselines.corpus.spool import SpooledCorpusText
from baselines.features.words import WORD_PATTERN

_WORD_ID_BITS = 32
_MAX_CACHED_TOKENS = 2**18
_MIN_MERGE_SIZE = 2**20

type TextsByDomain = dict[str, dict[str, list[SpooledCorpusText]]]


@dataclass
class GroupStatistics:
    """One author's texts in one domain. An overlap is the Jaccard index with the n-grams of the domain's humans.

    The field names are keys of `corpus stats --json`.
    """

    source: str
    model: str
    texts: int
    median_words: float
    unigrams: int
    bigrams: int
    unigrams_per_text: float
    bigrams_per_text: float
    unigram_overlap: float | None
    bigram_overlap: float | None


class _NgramSet:
    """The distinct n-gram ids of the added texts. `total_count` is the sum of each text's distinct count."""

    def __init__(self) -> None:
        self.total_count = 0
        self._merged: IntArray = np.empty(0, np.int64)
        self._pending: list[IntArray] = []
        self._pending_size = 0

    def add(self, ngram_ids: IntArray) -> None:
        distinct = _sort_unique(ngram_ids)
        self.total_count += len(distinct)
        self._pending.append(distinct)
        self._pending_size += len(distinct)
        # The threshold grows with the set, so the total cost of merging stays O(n log n).
        if self._pending_size > max(_MIN_MERGE_SIZE, len(self._merged) // 2):
            self.merge()

    def merge(self) -> IntArray:
        """Return all distinct ids, sorted."""
        if self._pending:
            self._merged = _sort_unique(np.concatenate([self._merged, *self._pending]))
            self._pending, self._pending_size = [], 0
        return self._merged

    def compute_overlap(self, other: _NgramSet) -> float:
        first, second = self.merge(), other.merge()
        shared_count = len(np.intersect1d(first, second, assume_unique=True))
        return shared_count / max(len(first) + len(second) - shared_count, 1)


class _WordEncoder:
    """Maps words to integer ids, because millions of bigrams take gigabytes as strings."""

    def __init__(self) -> None:
        self._word_ids: dict[str, int] = defaultdict(count().__next__)
        self._encode_cached = lru_cache(_MAX_CACHED_TOKENS)(self._encode_token)

    def encode(self, text: str) -> IntArray:
        return np.frombuffer(b"".join(map(self._encode_cached, text.lower().split())), np.int64)

    def _encode_token(self, token: str) -> bytes:
        return array("q", [self._word_ids[word] for word in WORD_PATTERN.findall(token)]).tobytes()


def split_at_boundary(row: CorpusText) -> Iterator[CorpusText]:
    """Yield the human part and the machine part of a boundary row, omitting an empty part."""
    words, metadata = row.text.split(" "), row.metadata
    generator = MACHINE if metadata.model == HUMAN else metadata.model
    for author, part in ((HUMAN, words[: metadata.label]), (generator, words[metadata.label :])):
        if text := " ".join(part):
            yield CorpusText(text, replace(metadata, model=author))


def group_by_domain(texts: Iterable[SpooledCorpusText]) -> TextsByDomain:
    """Return `texts` by domain, in sorted order, and then by author."""
    groups: TextsByDomain = defaultdict(lambda: defaultdict(list))
    for text in texts:
        groups[text.metadata.source][text.metadata.model].append(text)
    return dict(sorted(groups.items()))


def describe_groups(domains: TextsByDomain) -> Iterator[GroupStatistics]:
    """Yield the statistics of each author in each domain, with the humans first."""
    encoder = _WordEncoder()
    for source, texts_by_author in domains.items():
        human_unigrams = human_bigrams = None
        for author in sorted(texts_by_author, key=lambda author: (author != HUMAN, author)):
            unigrams, bigrams, word_counts = _NgramSet(), _NgramSet(), []
            for text in texts_by_author[author]:
                word_ids = encoder.encode(text.read())
                unigrams.add(word_ids)
                bigrams.add(word_ids[:-1] << _WORD_ID_BITS | word_ids[1:])
                word_counts.append(len(word_ids))
            yield GroupStatistics(
                source=source,
                model=author,
                texts=len(word_counts),
                median_words=median(word_counts),
                unigrams=len(unigrams.merge()),
                bigrams=len(bigrams.merge()),
                unigrams_per_text=unigrams.total_count / len(word_counts),
                bigrams_per_text=bigrams.total_count / len(word_counts),
                unigram_overlap=unigrams.compute_overlap(human_unigrams) if human_unigrams else None,
                bigram_overlap=bigrams.compute_overlap(human_bigrams) if human_bigrams else None,
            )
            if author == HUMAN:
                human_unigrams, human_bigrams = unigrams, bigrams


def describe_duplicates(hash_counts: Mapping[str, Counter[str]]) -> Iterator[str]:
    """Yield a warning for the duplicates in each file and each pair of files. `hash_counts` is keyed by file name."""
    for name, counts in hash_counts.items():
        if duplicate_count := counts.total() - len(counts):
            yield f"{name} repeats {duplicate_count:,} of its texts"
    for first, second in combinations(hash_counts, 2):
        if shared_count := len(hash_counts[first].keys() & hash_counts[second].keys()):
            yield f"{first} and {second} share {shared_count:,} texts"


def _sort_unique(values: IntArray) -> IntArray:
    """Equivalent to `np.unique`, and several times faster, because it does not hash."""
    ordered = np.sort(values)
    is_first = np.ones(len(ordered), bool)
    is_first[1:] = ordered[1:] != ordered[:-1]
    return ordered[is_first]
