"""Serialize a detector's fitted attributes to up to three files: arrays, JSON values and other objects."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from pathlib import Path

import numpy as np

lazy from baselines.core.skops_io import load_objects, save_objects

_ARRAYS_FILE = "arrays.npz"
_VALUES_FILE = "values.json"
_OBJECTS_FILE = "objects.skops"

# JSON would turn a tuple into a list and the key 0 into "0", so these are written as {_TYPE_KEY: name, "items": []}.
_TYPE_KEY = "__container__"
_CONTAINERS: dict[str, Callable[..., object]] = {
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "dict": dict,
    "Counter": lambda pairs: Counter(dict(pairs)),
    "defaultdict of int": partial(defaultdict, int),
    "defaultdict of float": partial(defaultdict, float),
    "defaultdict of list": partial(defaultdict, list),
}


def save_fitted_attributes(
    attributes: Mapping[str, object], directory: Path, trusted_code: Collection[str] = ()
) -> None:
    """Write `attributes`. Raises ValueError for a value that could not be loaded with the same `trusted_code`."""
    arrays, values, objects = {}, {}, {}
    for name, value in attributes.items():
        if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
            arrays[name] = np.asarray(value)
            continue
        try:
            values[name] = _encode_value(value)
        except TypeError:
            objects[name] = value
    np.savez(directory / _ARRAYS_FILE, allow_pickle=False, **arrays)
    (directory / _VALUES_FILE).write_text(json.dumps(values))
    if objects:
        save_objects(objects, directory / _OBJECTS_FILE, trusted_code)


def load_fitted_attributes(directory: Path, trusted_code: Collection[str] = ()) -> dict[str, object]:
    """Return the attributes that were saved in `directory`. Raises ValueError or OSError if its files are damaged."""
    with np.load(directory / _ARRAYS_FILE, allow_pickle=False) as arrays:
        attributes = {name: array[()] if array.ndim == 0 else array for name, array in arrays.items()}
    try:
        attributes |= json.loads((directory / _VALUES_FILE).read_text(), object_hook=_decode_object)
    except (KeyError, TypeError) as error:
        raise ValueError(f"{_VALUES_FILE} does not contain fitted attributes") from error
    if (directory / _OBJECTS_FILE).exists():
        attributes |= load_objects(directory / _OBJECTS_FILE, trusted_code)
    return attributes


def _encode_value(value: object) -> object:
    """Return the JSON form of numbers, strings and built-in containers. Raises TypeError for any other value."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or type(value) in (bool, int, float, str):
        return value
    if type(value) is list:
        return [_encode_value(item) for item in value]
    if type(value) is dict and all(type(key) is str for key in value) and _TYPE_KEY not in value:
        return {key: _encode_value(item) for key, item in value.items()}
    name = _get_container_name(value)
    if name not in _CONTAINERS or not isinstance(value, Iterable):
        raise TypeError(f"{name} has no JSON form")
    items = map(list, value.items()) if isinstance(value, dict) else value
    return {_TYPE_KEY: name, "items": [_encode_value(item) for item in items]}


def _get_container_name(value: object) -> str:
    if type(value) is defaultdict:
        return f"defaultdict of {getattr(value.default_factory, '__name__', None)}"
    return type(value).__name__


def _decode_object(fields: dict[str, object]) -> object:
    if _TYPE_KEY not in fields:
        return fields
    return _CONTAINERS[str(fields[_TYPE_KEY])](fields["items"])
