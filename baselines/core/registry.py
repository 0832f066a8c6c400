"""The registry of detector kinds. A kind is the stable name under which presets and saved models refer to a class."""

from collections.abc import Mapping

_CLASS_PATHS: dict[str, str] = {}


def register_kinds(class_paths: Mapping[str, str]) -> None:
    """Add `kind -> "module:Class"` entries. A module is imported only when its kind is first used."""
    _CLASS_PATHS.update(class_paths)


def find_class_path(kind: str) -> str | None:
    """Return the "module:Class" of a kind, or None if the kind is not registered."""
    return _CLASS_PATHS.get(kind)


def find_kind(class_path: str) -> str | None:
    """Return the kind that is registered for a "module:Class", or None."""
    return next((kind for kind, path in _CLASS_PATHS.items() if path == class_path), None)
