"""Load a transformers model that was fine-tuned elsewhere, and map its outputs to a track's classes."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

from baselines.model.manifest import MANIFEST_FILE
from baselines.model.model import Model
from baselines.model.presets import get_detector_class, translate_import_errors
from baselines.model.pretrained import resolve_pretrained_paths
from scorer.errors import InputError, Parameter, Setting, UsageError, escape_unprintable, format_value
from scorer.labels import classify_label_name
from scorer.tracks.definitions import TRACKS, Track

_KIND = "fine-tuned"
_HUB_ID = re.compile(r"\w[\w.-]*/[\w.-]+(@\S+)?")


@dataclass
class OutputHeadConfig:
    """A model's output layer. `names` are the labels of its outputs in its configuration."""

    model: str
    is_tagger: bool
    names: list[str]


def is_transformers_model(name: str) -> bool:
    """Whether `name` refers to a transformers model. A missing path in an existing directory is not a hub id."""
    if os.path.isdir(name):
        return Path(name, "config.json").exists() and not Path(name, MANIFEST_FILE).exists()
    return bool(_HUB_ID.fullmatch(name)) and not Path(name).parent.exists()


def load_transformers_model(name: str, track: Track | None, labels: str | Sequence[str]) -> Model:
    """Return the model, ready to predict. If `track` is None, it is inferred from the model's outputs."""
    label_list = labels if isinstance(labels, str) else ",".join(map(str, labels))
    track = track or _infer_track(read_head_config(name), label_list)
    model = Model(name, _KIND, get_detector_class(_KIND).configure(track, {"model": name, "labels": label_list}))
    resolve_pretrained_paths(model.detector)
    model.fit(())
    return model


def read_head_config(name: str) -> OutputHeadConfig:
    try:
        with translate_import_errors():
            from baselines.engine.pretrained import load_config
        config = load_config(name)
    except InputError as error:
        if os.path.isdir(name):
            raise
        raise InputError(
            t"there is no directory {escape_unprintable(name)}, so it was read as a hub id, but {error}"
        ) from error
    architecture = next(iter(config.architectures or ()), "")
    if not architecture.endswith(("ForSequenceClassification", "ForTokenClassification")):
        raise InputError(
            t"{escape_unprintable(name)} has not been fine-tuned as a classifier or tagger, so its predictions would "
            t"be random. Train the preset roberta first, with {Setting('model', escape_unprintable(name))}."
        )
    names = [str(label) for _, label in sorted((config.id2label or {}).items())]
    return OutputHeadConfig(name, architecture.endswith("ForTokenClassification"), names)


def map_outputs_to_classes(head: OutputHeadConfig, track: Track, labels: str) -> list[int]:
    """Return the class of each output, from the comma-separated `labels` or else from the output's name.

    A tagger's classes are human and machine. Raises `UsageError` if the mapping is ambiguous.
    """
    if head.is_tagger != track.is_boundary:
        raise UsageError(
            f"{escape_unprintable(head.model)} is a {'tagger' if head.is_tagger else 'classifier'}, "
            f"and so cannot predict for track {track.name}"
        )
    if track.is_boundary:
        track = TRACKS["a-mono"]
    if labels:
        classes = [_parse_class(name, track) for name in labels.split(",")]
    else:
        classes = _complete_binary_classes(
            [_parse_class(name, track, allow_numbers=False) for name in head.names], track
        )
    resolved = [label for label in classes if label is not None]
    is_informative = len(set(resolved)) > 1 or (len(resolved) == 1 and track.is_binary)
    if not len(resolved) == len(classes) == len(head.names) or not is_informative:
        example = ",".join(islice(cycle(track.classes), len(head.names)))
        raise UsageError(
            t"it is unclear what the outputs of {escape_unprintable(head.model)} mean; it calls them "
            t"{format_value(head.names, 200)}. Name the class of each, in that order, as in "
            t"{Parameter('labels', example)}. The classes are {', '.join(track.classes)}."
        )
    return resolved


def map_names_to_classes(names: Sequence[object], track: Track) -> list[int] | None:
    """Return the label of `track` that each class name or number means, or None if one is not recognized."""
    spellings = [str(int(name) if isinstance(name, bool) else name) for name in names]
    classes = _complete_binary_classes([_parse_class(name, track) for name in spellings], track)
    resolved = [label for label in classes if label is not None]
    is_guessed = any(name.lstrip("-").isdigit() and track.parse_label(name) is None for name in spellings)
    return resolved if len(resolved) == len(names) and not is_guessed else None


def _infer_track(head: OutputHeadConfig, labels: str) -> Track:
    if head.is_tagger:
        return TRACKS["c"]
    names = labels.split(",") if labels else head.names
    generators = {TRACKS["b"].parse_label(name) for name in names} - {None}
    has_six_unnamed_outputs = not labels and len(names) == len(TRACKS["b"].classes) and not generators
    return TRACKS["b" if len(generators) == len(names) > 2 or has_six_unnamed_outputs else "a-mono"]


def _parse_class(name: str, track: Track, *, allow_numbers: bool = True) -> int | None:
    """In a configuration, "0" and "1" are as uninformative as LABEL_0 and LABEL_1, hence `allow_numbers`."""
    if not allow_numbers and name.strip().isdigit():
        return None
    if (exact := track.parse_label(name)) is not None or not track.is_binary:
        return exact
    author, human = classify_label_name(name), track.human_label
    if author is None or human is None:
        return None
    return human if author == "human" else 1 - human


def _complete_binary_classes(classes: list[int | None], track: Track) -> list[int | None]:
    """If only one of two outputs is recognized, assign the remaining class to the other."""
    match classes:
        case [None, int(second)] if track.is_binary:
            return [1 - second, second]
        case [int(first), None] if track.is_binary:
            return [first, 1 - first]
    return classes
