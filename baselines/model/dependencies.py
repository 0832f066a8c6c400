"""The inputs of training other than its rows. A model or checkpoint is reused only while they are unchanged."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from baselines.core.detector import Detector
from baselines.runtime.plugins import hash_module_source, is_toolkit_module


def get_detector_identity(detector: Detector) -> list[object]:
    """Return a detector's code hash, settings and the times of the files that they name, also for each part."""
    cls = type(detector)
    code = "" if is_toolkit_module(cls.__module__) else hash_module_source(cls.__module__)
    modification_times = [file.stat().st_mtime_ns for file in _iter_referenced_files(detector.settings)]
    return [
        cls.__name__,
        code,
        detector.settings,
        modification_times,
        [get_detector_identity(part) for part in detector.parts],
    ]


def _iter_referenced_files(setting: object) -> Iterator[Path]:
    if isinstance(setting, Mapping):
        setting = list(setting.values())
    if isinstance(setting, list):
        for item in setting:
            yield from _iter_referenced_files(item)
    elif isinstance(setting, str | Path):
        value = str(setting)
        for name in [value] if os.path.exists(value) else value.split(","):
            if os.path.isfile(name):
                yield Path(name)
            elif os.path.isdir(name):  # A directory's mtime does not reflect changes to its files.
                yield from sorted(path for path in Path(name).iterdir() if path.is_file())


def iter_input_paths(detector: Detector) -> Iterator[str]:
    """Yield the names of the pretrained models and files that training reads."""
    for name, value in detector.settings.items():
        if name.endswith(("model", "file")):
            yield from str(value).split(",")
    for part in detector.parts:
        yield from iter_input_paths(part)
