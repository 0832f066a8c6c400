"""Overlapping windows, so that no text is truncated."""

import math
from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np

from baselines.core.detector import FloatArray


def build_windows(length: int, size: int, overlap: float) -> list[slice]:
    """Return evenly spaced windows that cover `length` tokens. Each has `size` tokens, unless `length` is smaller."""
    if length <= size:
        return [slice(0, length)] if length else []
    max_stride = max(size * (1 - overlap), 1)
    count = 1 + math.ceil((length - size) / max_stride)
    starts = np.linspace(0, length - size, count).round().astype(int)
    return [slice(start, start + size) for start in starts]


def merge_window_outputs(windows: Sequence[slice], outputs: Iterable[FloatArray]) -> FloatArray:
    """Return each token's mean output, weighted by its distance from each window's edge and ignoring padding.

    One item of `outputs` is consumed for each window, so several texts can share an iterator.
    """
    if not windows:
        return np.zeros((0, 1))
    window_outputs = list(islice(outputs, len(windows)))
    total = np.zeros((windows[-1].stop, window_outputs[0].shape[1]))
    weight = np.zeros((windows[-1].stop, 1))
    for window, output in zip(windows, window_outputs, strict=True):
        offsets = np.arange(1, window.stop - window.start + 1)
        edge_distances = np.minimum(offsets, offsets[::-1])[:, None]
        total[window] += edge_distances * output[: len(offsets)]
        weight[window] += edge_distances
    return total / weight
