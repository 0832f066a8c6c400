"""Time estimates for long jobs, extrapolated from the job's first items."""

import time
from collections.abc import Callable, Sequence

from baselines.runtime.distributed import is_true_on_all_processes, log_info

_MIN_SAMPLE_SECONDS = 2
_MIN_REPORTED_SECONDS = 60


def measure_rate(process: Callable[[int, int], object], sizes: Sequence[int], warmup_count: int) -> tuple[float, int]:
    """Call `process(start, stop)` on consecutive, doubling slices of the items, until one is long enough to time.

    The first `warmup_count` items are not timed, since they load the models. `sizes` holds each item's size.
    Returns the seconds per unit of size, and the number of items that were processed.
    """
    stop = min(warmup_count, len(sizes))
    process(0, stop)
    rate = 0.0
    while stop < len(sizes):
        start, stop = stop, min(2 * stop, len(sizes))
        start_time = time.monotonic()
        process(start, stop)
        seconds = time.monotonic() - start_time
        if stop == 2 * start:  # A short last slice would overstate the fixed cost of a call.
            rate = seconds / max(sum(sizes[start:stop]), 1)
        if is_true_on_all_processes(seconds >= _MIN_SAMPLE_SECONDS):
            break
    return rate, stop


def log_time_estimate(job: str, seconds: float) -> None:
    """Log how long `job` will take, unless that is under a minute."""
    if seconds >= _MIN_REPORTED_SECONDS:
        duration = f"{seconds / 3600:.1f} h" if seconds >= 5400 else f"{seconds / 60:.0f} min"
        log_info(f"{job} will take about {duration}.")
