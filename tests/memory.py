"""Memory measurement for tests."""

import tracemalloc


def measure_peak_memory(function):
    """Return the peak bytes that Python allocates during `function()`. Run it once before, to exclude imports."""
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
