"""Resolve a preset name, or a user's `module:name` or object, to a detector."""

import os
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cache
from importlib import import_module, resources
from pathlib import Path

from baselines.core.registry import find_class_path, find_kind
from baselines.core.settings import Settings, SettingValue, describe_setting_type, get_setting_description
from baselines.runtime.plugins import add_working_directory_to_path, get_import_name
from scorer.errors import InputError, UsageError, format_value
from scorer.tracks.definitions import TRACKS, Track
lazy from baselines.core.detector import Detector

_NEURAL_PACKAGES = ("torch", "transformers", "accelerate", "safetensors", "huggingface_hub", "peft")


@dataclass
class Preset:
    """A kind of detector with its settings. `on` holds further settings, by a subtask's letter or a track's name."""

    name: str
    kind: str
    about: str = ""
    subtasks: str = "ABC"
    source: str = ""
    published: dict[str, str] = field(default_factory=dict)
    settings: dict[str, SettingValue] = field(default_factory=dict)
    on: dict[str, dict[str, SettingValue]] = field(default_factory=dict)

    def supports_track(self, track: Track) -> bool:
        return track.subtask_letter in self.subtasks

    def get_settings(self, track: Track) -> dict[str, SettingValue]:
        if not self.supports_track(track):
            recommended = "changepoint" if track.is_boundary else "fusion" if track.is_binary else "attribution"
            subtasks = " and ".join(self.subtasks)
            raise UsageError(f"{self.name} is for subtask {subtasks}, not for track {track.name}; try {recommended}")
        return self.settings | self.on.get(track.subtask_letter.lower(), {}) | self.on.get(track.name, {})


@dataclass
class SettingInfo:
    """One setting of a preset. `values` has its value on each official track that the preset supports."""

    name: str
    type: str
    description: str
    values: dict[str, SettingValue]


@cache
def load_presets() -> dict[str, Preset]:
    presets: dict[str, Preset] = {}
    for name, table in tomllib.loads(resources.read_text("baselines", "presets.toml", encoding="utf-8")).items():
        if "extends" in table:
            parent = presets[table.pop("extends")]
            inherited = {"kind": parent.kind, "subtasks": parent.subtasks, "source": parent.source, "on": parent.on}
            settings = parent.settings | table.get("settings", {})
            table = inherited | table | {"settings": settings}
        presets[name] = Preset(name, **table)
    return presets


def get_preset(specification: object) -> Preset:
    """Return the preset of this name. A user's `module:name` or object gives a preset with no settings."""
    name = specification if isinstance(specification, str) else get_import_name(specification)
    if is_custom_kind(name):
        return Preset(name, kind=find_kind(name) or _convert_to_import_name(name))
    if name not in load_presets():
        hint = "See `baselines list`, or name your own model as module:name."
        raise UsageError(f"unknown preset {name!r}.{_format_suggestion(name, load_presets())} {hint}")
    return load_presets()[name]


def _convert_to_import_name(name: str) -> str:
    """Convert a file-style name, such as models/mine.py:Length, to models.mine:Length."""
    path, _, attribute = name.rpartition(":")
    if not path.endswith(".py"):
        return name
    parts = Path(os.path.relpath(path)).with_suffix("").parts
    if os.pardir in parts:
        raise UsageError(
            f"{path} is outside the working directory; add its directory to PYTHONPATH and use module:name"
        )
    return f"{'.'.join(parts)}:{attribute}"


def _format_suggestion(name: str, candidates: Iterable[str]) -> str:
    return "".join(f" Did you mean {match}?" for match in get_close_matches(name, list(candidates), n=1))


def build_detector(specification: object, track: Track, overrides: Settings) -> Detector:
    """Return an unfitted detector for a preset name, a `module:name` or a user's object."""
    preset = get_preset(specification)
    settings = preset.get_settings(track) | dict(overrides)
    cls = (
        get_detector_class(preset.kind)
        if isinstance(specification, str)
        else wrap_as_detector_class(specification, preset.name)
    )
    return cls.configure(track, settings)


def describe_settings(name: str) -> list[SettingInfo]:
    """Return every setting of a preset or a `module:name`, in declaration order."""
    preset = get_preset(name)
    cls = get_detector_class(preset.kind)
    settings_by_track = {
        track.name: build_detector(name, track, {}).settings
        for track in TRACKS.values()
        if preset.supports_track(track)
    }
    setting_infos = []
    for setting in cls.get_setting_names():
        values = {track: settings[setting] for track, settings in settings_by_track.items()}
        setting_infos.append(
            SettingInfo(setting, describe_setting_type(cls, setting), get_setting_description(cls, setting), values)
        )
    return setting_infos


def is_custom_kind(kind: str) -> bool:
    """Whether `kind` is a user's `module:name`, as opposed to a registered kind."""
    return ":" in kind


def get_detector_class(kind: str) -> type[Detector]:
    """Import and return the class of a registered kind, or of a user's `module:name`."""
    if not is_custom_kind(kind):
        if not (class_path := find_class_path(kind)):
            raise InputError(
                f"there is no kind of detector called {format_value(kind)}; it may be from a newer version"
            )
        module, _, name = class_path.partition(":")
        with translate_import_errors(module):
            return getattr(import_module(module), name)
    module, _, name = kind.partition(":")
    with translate_import_errors(module), add_working_directory_to_path():
        imported = import_module(module)
    if not hasattr(imported, name):
        raise InputError(
            f"the module {module} has nothing called {format_value(name)}.{_format_suggestion(name, dir(imported))}"
        )
    return wrap_as_detector_class(getattr(imported, name), kind)


def wrap_as_detector_class(specification: object, name: str) -> type[Detector]:
    """Return a Detector subclass unchanged. For a pipeline or a function, return a new subclass of its adapter."""
    if isinstance(specification, type) and issubclass(specification, Detector):
        if missing := specification.__abstractmethods__:
            raise InputError(f"{name} lacks {' and '.join(sorted(missing))}")
        return specification
    if isinstance(specification, type | Detector) or not (hasattr(specification, "fit") or callable(specification)):
        raise InputError(
            f"{name} is none of these: a subclass of baselines.Detector, "
            "an instance of a scikit-learn pipeline, or a function from texts to scores"
        )
    adapter = get_detector_class("scikit-learn" if hasattr(specification, "fit") else "function")
    module, _, label = name.partition(":")
    return type(label, (adapter,), {"__module__": module, "wrapped": staticmethod(lambda: specification)})


@contextmanager
def translate_import_errors(module: str = "the neural engine") -> Iterator[None]:
    """Convert a failed import of `module` to an `InputError` that names what is missing."""
    try:
        yield
    except (ModuleNotFoundError, SyntaxError, ValueError) as error:
        if (getattr(error, "name", None) or "").partition(".")[0] in _NEURAL_PACKAGES:
            raise InputError(f'this needs the neural extra ({error}): pip install ".[neural]"') from error
        raise InputError(f"cannot import {module}: {error}") from error
