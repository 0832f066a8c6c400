"""A bounded in-memory map, for values that a later request of the same browser reads."""

import threading

_MAX_ITEMS = 2_000


class RecentItems[Value]:
    """Keeps the `_MAX_ITEMS` values that were added last. Threads may share it."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self._items: dict[str, Value] = {}

    def get(self, key: str) -> Value | None:
        return self._items.get(key)

    def put(self, key: str, value: Value) -> None:
        with self.lock:
            self._items[key] = value
            if len(self._items) > _MAX_ITEMS:
                del self._items[next(iter(self._items))]
