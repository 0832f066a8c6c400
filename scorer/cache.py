"""A key-value cache that persists between runs. Its file can be deleted at any time."""

import os
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec

_MAX_LINES = 100_000


class PersistentCache[Value]:
    """A dictionary whose items are appended to `path`, if given. A key must cover all that its value depends on."""

    def __init__(self, value_type: type[Value], path: Path | None) -> None:
        self._path = path
        self._values: dict[str, Value] = {}
        decoder = msgspec.json.Decoder(tuple[str, value_type])  # type: ignore[valid-type]
        with suppress(OSError):
            lines = path.read_bytes().splitlines() if path else []
            if path and len(lines) > _MAX_LINES:
                path.unlink()
            for line in lines:
                with suppress(msgspec.DecodeError, UnicodeDecodeError):
                    key, value = decoder.decode(line)
                    self._values[key] = value

    def get(self, key: str) -> Value | None:
        return self._values.get(key)

    def put(self, key: str, value: Value) -> None:
        self._values[key] = value
        if self._path:
            with suppress(OSError), open(self._path, "ab", opener=partial(os.open, mode=0o600)) as stream:
                stream.write(msgspec.json.encode((key, value)) + b"\n")
