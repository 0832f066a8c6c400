"""Prefetching on a background thread."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor


def prefetch_items[Item](items: Iterable[Item], depth: int) -> Iterator[Item]:
    """Yield `items`, none of which may be None, while a background thread computes up to `depth` of them in advance."""
    iterator = iter(items)

    def compute_next() -> Item | None:
        return next(iterator, None)

    with ThreadPoolExecutor(1) as executor:
        futures = deque(executor.submit(compute_next) for _ in range(depth))
        while (item := futures.popleft().result()) is not None:
            futures.append(executor.submit(compute_next))
            yield item
