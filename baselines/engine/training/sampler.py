"""The batch sampler."""

from collections.abc import Sequence
from itertools import batched

import numpy as np

_MAX_BATCHES_PER_POOL = 50
_MIN_POOL_COUNT = 4


def sample_epoch_batches(
    lengths: Sequence[int], batch_size: int, group_by_length: bool, seed: int, epoch: int
) -> list[list[int]]:
    """Return the example indices of each batch of `epoch`. They depend only on the arguments, so a run can resume.

    With `group_by_length`, examples are drawn into random pools, and each pool is sorted before it is batched.
    """
    rng = np.random.default_rng([seed, epoch])
    indices = rng.permutation(len(lengths)).tolist()
    if group_by_length:
        batches_per_pool = min(len(indices) // (batch_size * _MIN_POOL_COUNT), _MAX_BATCHES_PER_POOL)
        pools = batched(indices, batch_size * max(batches_per_pool, 1), strict=False)
        indices = [*sorted(pool, key=lambda index: lengths[index]) for pool in pools]
    batches = [list(batch) for batch in batched(indices, batch_size, strict=False)]
    # Length correlates with the label, so the batches are shuffled. The last, which may be small and therefore noisy,
    # stays where the learning rate is lowest.
    return [batches[index] for index in rng.permutation(len(batches) - 1)] + batches[-1:]
