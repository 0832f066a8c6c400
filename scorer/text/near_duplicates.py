"""Near-duplicate search: which texts share much of their wording with one of a set of indexed texts.

Case, white space and punctuation are ignored. Each indexed text is reduced to a sketch: the hashes of 24 evenly spaced
shingles (substrings of 24 bytes). A query text matches it if the query contains 40% of those shingles, or if the
shingles that it contains stand for 40% of the query.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import batched
from typing import Self

import numpy as np
from numpy.typing import NDArray

from scorer.text.normalization import normalize_text

Hashes = NDArray[np.uint64]
Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]
Sketches = NDArray[np.void]
TextLoader = Callable[[], Iterable[bytes]]
"""Returns texts as `normalize_text` does."""

BATCH_SIZE = 200

_WORD_BYTES = 8
_SHINGLE_BYTES = 3 * _WORD_BYTES  # About five English words.
_SAMPLE_COUNT = 24
_MIN_SHARED_SHINGLES = 3
_MIN_OVERLAP = 0.4
# A shingle that occurs in more texts than this is a common phrase or a shared prompt, and identifies no text.
_MAX_DOCUMENT_FREQUENCY = 3
_MAX_FILTER_BITS = 28
_MULTIPLIERS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9], np.uint64)
_HIGH_BITS = np.uint64(32)

SKETCH_TYPE = np.dtype([("digest", "<u8"), ("length", "<u4"), ("shingles", "<u4", _SAMPLE_COUNT)])
"""The stored form of a text: a digest, its normalized length, and the high 32 bits of each sampled shingle's hash."""


class ShingledTexts:
    """Normalized texts, concatenated in one buffer so that NumPy can hash their shingles together."""

    def __init__(self, normalized_texts: Sequence[bytes]) -> None:
        self.digests = np.frombuffer(b"".join(map(_compute_digest, normalized_texts)), "<u8")
        self.lengths = np.array(list(map(len, normalized_texts)), np.int64)
        self.ends = np.cumsum(self.lengths)
        self.buffer = b"".join([*normalized_texts, bytes(_SHINGLE_BYTES + _WORD_BYTES)])
        # Element i is the 8 bytes that start at offset i.
        self._words = np.ndarray(len(self.buffer) - _WORD_BYTES + 1, "<u8", self.buffer, strides=1)

    def compute_hashes(self, offsets: Indices, word_count: int = 3) -> Hashes:
        """Hash the `word_count` 8-byte words that start at each of `offsets`. Three words are one shingle."""
        hashes: Hashes = self._words[offsets] * _MULTIPLIERS[0]
        for index in range(1, word_count):
            hashes ^= self._words[index * _WORD_BYTES :][offsets] * _MULTIPLIERS[index]
        return hashes

    def hash_aligned_blocks(self) -> Hashes:
        """Return `compute_hashes(offsets, 2)` for every offset that is a multiple of 8."""
        words = np.frombuffer(self.buffer, "<u8", len(self.buffer) // _WORD_BYTES)
        return words[:-1] * _MULTIPLIERS[0] ^ words[1:] * _MULTIPLIERS[1]

    def get_sample_offsets(self) -> Indices:
        """Return a row of evenly spaced shingle offsets for each text. A short text repeats some of them."""
        spacing = np.arange(_SAMPLE_COUNT) * _count_shingles(self.lengths)[:, None] // _SAMPLE_COUNT
        offsets: Indices = (self.ends - self.lengths)[:, None] + spacing
        return offsets

    def compute_sketches(self) -> Sketches:
        sketches = np.empty(len(self.lengths), SKETCH_TYPE)
        sketches["digest"], sketches["length"] = self.digests, self.lengths
        sketches["shingles"] = self.compute_hashes(self.get_sample_offsets()) >> _HIGH_BITS
        return sketches


def iter_text_batches(normalized_texts: Iterable[bytes]) -> Iterator[ShingledTexts]:
    return map(ShingledTexts, batched(normalized_texts, BATCH_SIZE, strict=False))


class NearDuplicateIndex:
    """An index of texts, built with `from_texts` or `from_sketches`."""

    def __init__(
        self, digests: Hashes, lengths: Indices, shingles: Hashes, load_corpus: TextLoader, blocks: _BitFilter | None
    ) -> None:
        _, distinct = np.unique(digests, return_index=True)
        self._digests = set(digests[lengths > 0].tolist())
        self._bytes_per_sample = lengths / np.clip(_count_shingles(lengths), 1, _SAMPLE_COUNT)
        self._block_filter = blocks
        self._load_corpus: TextLoader | None = load_corpus

        owners = distinct[lengths[distinct] >= _SHINGLE_BYTES]
        samples = np.sort(shingles[owners], axis=1)
        is_first = np.ones(samples.shape, bool)
        is_first[:, 1:] = samples[:, 1:] != samples[:, :-1]
        hashes, owners = samples[is_first], np.repeat(owners, is_first.sum(axis=1))
        order = np.argsort(hashes)
        self._hashes, self._owners = hashes[order], owners[order]
        self._shingle_filter = _BitFilter(len(hashes))
        self._shingle_filter.add(self._hashes)
        _, counts = np.unique(self._hashes, return_counts=True)
        self._keep_samples(np.repeat(counts, counts) <= _MAX_DOCUMENT_FREQUENCY)

    @classmethod
    def from_texts(cls, load_texts: TextLoader, text_count: int) -> Self:
        """Index about `text_count` texts. `load_texts` may be called twice, so that they need not stay in memory."""
        digests, lengths = [np.empty(0, np.uint64)], [np.empty(0, np.int64)]
        shingles = [np.empty((0, _SAMPLE_COUNT), np.uint64)]
        blocks = _BitFilter(text_count * _SAMPLE_COUNT * _WORD_BYTES, spare_bits=4)
        for batch in iter_text_batches(load_texts()):
            offsets = batch.get_sample_offsets()
            digests.append(batch.digests)
            lengths.append(batch.lengths)
            shingles.append(batch.compute_hashes(offsets))
            blocks.add(batch.compute_hashes((offsets[..., None] + np.arange(_WORD_BYTES)).ravel(), word_count=2))
        return cls(np.concatenate(digests), np.concatenate(lengths), np.concatenate(shingles), load_texts, blocks)

    @classmethod
    def from_sketches(cls, sketches: Sketches, load_corpus: TextLoader) -> Self:
        """Index texts that are known only by their sketches. Common phrases are counted in `load_corpus()`."""
        shingles = sketches["shingles"].astype(np.uint64) << _HIGH_BITS
        return cls(sketches["digest"], sketches["length"].astype(np.int64), shingles, load_corpus, None)

    def match_texts(self, texts: Iterable[str]) -> Iterator[bool]:
        """Yield, for each text, whether it is a duplicate or near-duplicate of an indexed text."""
        return self.match_normalized_texts(map(normalize_text, texts))

    def match_normalized_texts(self, normalized_texts: Iterable[bytes]) -> Iterator[bool]:
        for batch in iter_text_batches(normalized_texts):
            yield from self.match_batch(batch).tolist()

    def match_batch(self, batch: ShingledTexts) -> Mask:
        is_match = np.array([digest in self._digests for digest in batch.digests.tolist()])
        queries, samples = self._find_samples(batch)
        pairs, shared_counts = np.unique(queries * self._text_count + self._owners[samples], return_counts=True)
        queries, owners = np.divmod(pairs, self._text_count)
        is_candidate = shared_counts >= _MIN_SHARED_SHINGLES
        # Counting common phrases takes a pass over the corpus, so it is deferred until there is a candidate.
        if self._load_corpus and (is_candidate & ~is_match[queries]).any():
            self._drop_common_phrases(self._load_corpus())
            return self.match_batch(batch)
        contains_indexed = shared_counts >= _MIN_OVERLAP * self._sample_counts[owners]
        is_contained = shared_counts * self._bytes_per_sample[owners] >= _MIN_OVERLAP * batch.lengths[queries]
        is_match[queries[is_candidate & (contains_indexed | is_contained)]] = True
        return is_match

    @property
    def _text_count(self) -> int:
        return max(len(self._bytes_per_sample), 1)

    def _find_samples(self, batch: ShingledTexts) -> tuple[Indices, Indices]:
        """Return each distinct pair of a text's index in `batch` and the index of a sample that the text contains."""
        if self._block_filter is None:
            offsets = np.arange(batch.ends[-1])
            hashes = batch.compute_hashes(offsets) >> _HIGH_BITS << _HIGH_BITS
        else:
            # Every shingle covers one aligned 16-byte block, so a test of those blocks rules out most offsets.
            blocks = np.flatnonzero(self._block_filter.test(batch.hash_aligned_blocks()))
            offsets = (blocks[:, None] * _WORD_BYTES - np.arange(_WORD_BYTES)).ravel()
            offsets = offsets[(offsets >= 0) & (offsets < batch.ends[-1])]
            hashes = batch.compute_hashes(offsets)
        candidates = np.flatnonzero(self._shingle_filter.test(hashes))
        candidates = candidates[np.argsort(hashes[candidates])]  # Binary search is faster for sorted keys.
        queries = np.searchsorted(batch.ends, offsets[candidates], "right")
        is_within_text = offsets[candidates] + _SHINGLE_BYTES <= batch.ends[queries]
        queries, hashes = queries[is_within_text], hashes[candidates[is_within_text]]
        first = np.searchsorted(self._hashes, hashes, "left")
        counts = np.searchsorted(self._hashes, hashes, "right") - first
        size = max(len(self._hashes), 1)
        pairs = [(queries * size + first + step)[counts > step] for step in range(_MAX_DOCUMENT_FREQUENCY)]
        return np.divmod(np.unique(np.concatenate(pairs)), size)

    def _drop_common_phrases(self, corpus: Iterable[bytes]) -> None:
        frequencies = np.zeros(len(self._hashes), np.int64)
        seen_digests: set[int] = set()
        for batch in iter_text_batches(corpus):
            is_new = np.zeros(len(batch.digests), bool)
            for index, digest in enumerate(batch.digests.tolist()):
                is_new[index] = digest not in seen_digests
                seen_digests.add(digest)
            queries, samples = self._find_samples(batch)
            np.add.at(frequencies, samples[is_new[queries]], 1)
        self._keep_samples(frequencies <= _MAX_DOCUMENT_FREQUENCY)
        self._load_corpus = None

    def _keep_samples(self, mask: Mask) -> None:
        self._hashes, self._owners = self._hashes[mask], self._owners[mask]
        self._sample_counts = np.bincount(self._owners)


class _BitFilter:
    """A Bloom filter with one hash function: a bit for each value of the hashes' high bits."""

    def __init__(self, capacity: int, spare_bits: int = 6) -> None:
        bit_count = min(capacity.bit_length() + spare_bits, _MAX_FILTER_BITS)
        self._shift = np.uint64(64 - bit_count)
        self._bytes = np.zeros(2**bit_count // 8, np.uint8)

    def add(self, hashes: Hashes) -> None:
        bits = (hashes >> self._shift).view(np.int64)
        np.bitwise_or.at(self._bytes, bits >> 3, 1 << (bits.astype(np.uint8) & 7))

    def test(self, hashes: Hashes) -> Mask:
        """Return a mask that is true for every hash that was added, and for a few others."""
        bits = (hashes >> self._shift).view(np.int64)
        return (self._bytes.take(bits >> 3) >> (bits.astype(np.uint8) & 7) & 1).view(bool)


def _compute_digest(normalized_text: bytes) -> bytes:
    return hashlib.sha256(normalized_text).digest()[:8]


def _count_shingles(lengths: Indices) -> Indices:
    return np.maximum(lengths - _SHINGLE_BYTES + 1, 0)
