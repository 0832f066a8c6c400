"""Detector settings: annotated class attributes, validated by their types and described by their docstrings."""

import ast
import copy
import inspect
import os
import textwrap
from abc import ABC
from collections.abc import Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from types import NoneType
from typing import Annotated, Literal, Union, dataclass_transform, get_args, get_origin, get_type_hints

import msgspec

from scorer.errors import UsageError

type SettingValue = str | int | float | bool | None | Sequence[SettingValue] | Mapping[str, SettingValue]
type Settings = Mapping[str, object]  # Values whose types have not been checked yet.

_TYPE_NAMES: dict[object, str] = {
    int: "whole number",
    float: "number",
    bool: "true | false",
    str: "text",
    list: "JSON list",
    dict: "JSON object",
    NoneType: "null",
}
_BOUND_NAMES = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}
_MIN_HIDDEN_BOUND = 1e9  # Such a bound only excludes infinity, so descriptions omit it.


@dataclass_transform(kw_only_default=True)
class Configurable(ABC):  # noqa: B024
    """Makes each subclass a dataclass, whose fields are its settings."""

    def __init_subclass__(cls) -> None:
        _declare_new_defaults(cls)
        for name in inspect.get_annotations(cls):
            default = vars(cls).get(name)
            if isinstance(default, list | dict) and not _is_class_variable(cls, name):
                setattr(cls, name, field(default_factory=partial(copy.deepcopy, default)))
        dataclass(kw_only=True, eq=False, repr=False)(cls)


def _declare_new_defaults(cls: type) -> None:
    """Make `longest = 5` in a subclass change that setting's default. A dataclass sees only annotated names."""
    annotations = inspect.get_annotations(cls)
    for inherited in fields(cls) if hasattr(cls, "__dataclass_fields__") else ():
        name = inherited.name
        defining_class = next(
            base for base in cls.__mro__ if name in vars(base) or name in inspect.get_annotations(base)
        )
        default = vars(defining_class).get(name, inherited.default)
        if name not in annotations and default is not inherited.default:
            annotations[name] = get_type_hints(cls, include_extras=True)[name]
            setattr(cls, name, default)
    cls.__annotations__ = annotations


def _is_class_variable(cls: type, name: str) -> bool:
    return "ClassVar" in str(inspect.get_annotations(cls)[name])


def get_required_names(cls: type) -> list[str]:
    """Return the names of the fields that have no default."""
    return [
        setting.name for setting in fields(cls) if setting.default is MISSING and setting.default_factory is MISSING
    ]


def convert_setting(cls: type, name: str, value: object) -> SettingValue:
    """Convert `value`, which may be a string, to the declared type of the setting `name`. Raises `UsageError`."""
    annotation = get_type_hints(cls, include_extras=True)[name]
    try:
        return msgspec.convert(to_json_value(value), annotation, strict=False, dec_hook=_decode_value)
    except (msgspec.ValidationError, TypeError) as error:
        raise UsageError(f"setting {name}={value}: {error}") from error


def to_json_value(value: object) -> SettingValue:
    """Convert `value` to JSON types. Raises TypeError if it has no JSON form."""
    return msgspec.to_builtins(value, enc_hook=_encode_value)


def _encode_value(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):  # NumPy scalars and arrays, as a grid search passes them.
        return value.tolist()
    raise TypeError(f"a setting cannot be a {type(value).__name__}")


def _decode_value(annotation: type, value: object) -> object:
    return Path(value) if annotation is Path and isinstance(value, str) else value


def describe_setting_type(cls: type, name: str) -> str:
    """Return the setting's type in words, such as "whole number, at least 1"."""
    return _describe_type(get_type_hints(cls, include_extras=True)[name])


def _describe_type(annotation: object) -> str:
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return " | ".join(map(str, parts))
    if origin is Union:
        return ", or ".join(map(_describe_type, parts))
    if origin is Annotated:
        return ", ".join([_describe_type(parts[0]), *_describe_bounds(parts[1])])
    base_type = origin or annotation
    return _TYPE_NAMES.get(base_type, getattr(base_type, "__name__", str(base_type)))


def _describe_bounds(annotation: object) -> list[str]:
    limits = {phrase: getattr(annotation, field, None) for field, phrase in _BOUND_NAMES.items()}
    return [f"{phrase} {limit}" for phrase, limit in limits.items() if limit is not None and limit < _MIN_HIDDEN_BOUND]


def get_setting_description(cls: type, name: str) -> str:
    """Return the setting's docstring from the nearest class that has one, or an empty string."""
    descriptions = (_parse_attribute_docstrings(ancestor).get(name) for ancestor in cls.__mro__)
    return next(filter(None, descriptions), "")


@cache
def _parse_attribute_docstrings(cls: type) -> dict[str, str]:
    try:
        definition = ast.parse(textwrap.dedent(inspect.getsource(cls))).body[0]
    except OSError, TypeError, SyntaxError:  # A class that was typed at a prompt has no source.
        return {}
    docstrings = {}
    for statement, next_statement in pairwise(ast.iter_child_nodes(definition)):
        match statement, next_statement:
            case (
                ast.AnnAssign(target=ast.Name(name)) | ast.Assign(targets=[ast.Name(name)]),
                ast.Expr(ast.Constant(str(text))),
            ):
                docstrings[name] = " ".join(text.split())
    return docstrings
