"""Migrations of saved models, with one step for each format number. They are applied in memory on loading.

A step that changes a setting or a fitted attribute is keyed by kind, and also applies to that kind's subclasses.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from baselines.core.registry import find_kind
from baselines.core.settings import Settings


@dataclass(frozen=True)
class Migration:
    """The differences between one format and the next.

    Attributes:
        renamed_kinds: The new name of each kind.
        removed_settings: Settings that no longer exist, and that had no effect on a trained model's predictions.
        renamed_settings: The new name of each setting.
        added_settings: For a new setting whose default changes behaviour, the value that keeps the old behaviour.
        attribute_defaults: The meaning of a fitted attribute's absence. A stored value takes precedence.
    """

    renamed_kinds: Mapping[str, str] = field(default_factory=dict)
    removed_settings: Mapping[str, Collection[str]] = field(default_factory=dict)
    renamed_settings: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    added_settings: Mapping[str, Settings] = field(default_factory=dict)
    attribute_defaults: Mapping[str, Mapping[str, object]] = field(default_factory=dict)


_FINE_TUNING_KINDS = ("encoder", "seq2seq", "tagger", "changepoint")
_NEURAL_KINDS = (*_FINE_TUNING_KINDS, "llmixtic")

# The key is the format that the step produces.
MIGRATIONS = {
    2: Migration(
        removed_settings={
            "changepoint": ("pretrain", "pretrain_epochs", "pretrain_rows", "official_padding", "rule"),
            "ngram": ("clip",),
            **dict.fromkeys(("encoder", "seq2seq", "llmixtic"), ("head_learning_rate",)),
        },
        attribute_defaults={
            **dict.fromkeys(_FINE_TUNING_KINDS, {"longest_input_": None}),  # The limit in the tokenizer's files.
            "changepoint": {"longest_input_": None, "prior_": None},  # The experts' weights include the prior.
        },
    ),
    3: Migration(),  # It only added settings, whose defaults keep the old behaviour.
    4: Migration(
        renamed_kinds={"baselines.detectors.classify.ngram:Ngram": "ngram"},
        removed_settings=dict.fromkeys(_NEURAL_KINDS, ("quick_dropout",)),
        renamed_settings={"probe": {"slips": "error_augmentation_rate", "drop_faintest": "hard_positive_drop_rate"}},
        # The hashing changed in format 3, but calibrating an older model saved it as format 3 without this attribute.
        attribute_defaults={"ngram": {"hashes_tokens_": False}},
    ),
}
MODEL_FORMAT = max(MIGRATIONS)


class MigratedDetector(NamedTuple):
    settings: dict[str, object]
    attribute_defaults: dict[str, object]


def migrate_kind(model_format: int, kind: str) -> str:
    """Return the current name of a kind that was stored in `model_format`."""
    for step in _list_steps(model_format):
        kind = step.renamed_kinds.get(kind, kind)
    return kind


def migrate_detector(model_format: int, detector_class: type, stored_settings: Settings) -> MigratedDetector:
    """Return the current form of settings that were stored in `model_format`, and defaults for fitted attributes."""
    kinds = [kind for cls in detector_class.__mro__ if (kind := find_kind(f"{cls.__module__}:{cls.__name__}"))]
    settings = dict(stored_settings)
    attribute_defaults: dict[str, object] = {}
    for step in _list_steps(model_format):
        for kind in kinds:
            removed, renamed = step.removed_settings.get(kind, ()), step.renamed_settings.get(kind, {})
            settings = {renamed.get(name, name): value for name, value in settings.items() if name not in removed}
            settings = {**step.added_settings.get(kind, {}), **settings}
            attribute_defaults.update(step.attribute_defaults.get(kind, {}))
    return MigratedDetector(settings, attribute_defaults)


def _list_steps(model_format: int) -> list[Migration]:
    return [MIGRATIONS[number] for number in range(model_format + 1, MODEL_FORMAT + 1)]
