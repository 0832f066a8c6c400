"""Linear models on stylometric features, which need no neural network."""

from collections.abc import Callable, Sequence

import numpy as np

from baselines.core.detector import FloatArray
from baselines.detectors.linear import Linear
from baselines.features.nela import extract_nela_features
from baselines.features.stylistic import extract_stylistic_features
from baselines.runtime.cache import compute_cached
from baselines.runtime.distributed import map_text_chunks
from scorer.version import __version__

_CHUNK_SIZE = 20_000


def compute_cached_features(extract: Callable[[Sequence[str]], FloatArray], texts: Sequence[str]) -> FloatArray:
    key = [extract.__name__.removeprefix("extract_").replace("_", " "), __version__]
    return np.array(
        compute_cached(key, texts, lambda chunk: np.vstack(map_text_chunks(extract, chunk)), chunk_size=_CHUNK_SIZE)
    )


class StylisticDetector(Linear):
    def features(self, texts: Sequence[str]) -> FloatArray:
        return compute_cached_features(extract_stylistic_features, texts)


class NelaDetector(Linear):
    def features(self, texts: Sequence[str]) -> FloatArray:
        return compute_cached_features(extract_nela_features, texts)
