"""The recommended detector for subtasks A and B: a stacked ensemble, optionally with a second one for English."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import field
from itertools import compress
from pathlib import Path
from typing import Self

import numpy as np

from baselines.core.detector import Detector, FloatArray, Row, Scores
from baselines.core.settings import Settings
from baselines.ensembles.stacking import StackedEnsemble
from baselines.features.words import is_english
from baselines.model import persistence
from baselines.model.model import Model
from baselines.model.presets import build_detector
from baselines.model.training import fit_member
from baselines.runtime.distributed import log_info
from scorer.errors import UsageError
from scorer.tracks.definitions import TRACKS, Track

_ENGLISH = "english"  # The prefix of the second fusion's settings, and the name of its directory.
_SHARED_WITH_ENGLISH = ("clean", "precision")
_MIN_ENGLISH_ROWS = 20  # Of each class.


class FusionEnsemble(StackedEnsemble):
    english: bool = False
    """For subtask A, whether English texts are scored by a second fusion, which has the settings of `a-mono` and is
    trained on the English rows only. Multilingual encoders are much weaker in English than English ones."""
    english_settings: dict[str, object] = field(default_factory=dict)
    """The settings that are passed on to that second fusion. `--set english.KEY=VALUE` adds one."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.english_model: Model | None = None

    @classmethod
    def configure(cls, track: Track, settings: Settings) -> Self:
        english_overrides = {name: value for name, value in settings.items() if name.startswith(f"{_ENGLISH}.")}
        fusion = super().configure(
            track, {name: value for name, value in settings.items() if name not in english_overrides}
        )
        fusion.english_settings |= {name.partition(".")[2]: value for name, value in english_overrides.items()}
        if fusion.english and not track.is_binary:
            raise UsageError(f"english=true is for subtask A, not for track {track.name}")
        if fusion.english_settings and not fusion.english:
            raise UsageError("the settings of the English fusion need english=true")
        if fusion.english:
            fusion._build_english_model()  # Rejects an invalid value before any member is trained.
        return fusion

    @property
    def parts(self) -> Sequence[Detector]:
        return [*super().parts, self._build_english_model().detector] if self.english else super().parts

    @property
    def ignored_settings(self) -> Mapping[str, str]:
        english_reasons = self._build_english_model().detector.ignored_settings if self.english else {}
        return {
            **super().ignored_settings,
            **{f"{_ENGLISH}.{name}": reason for name, reason in english_reasons.items()},
        }

    def fit(self, rows: Sequence[Row], dev: Sequence[Row]) -> None:
        super().fit(rows, dev)
        english = _select_english_rows(rows) if self.english else []
        if np.bincount([row.label for row in english], minlength=2).min() >= _MIN_ENGLISH_ROWS:
            self.english_model = fit_member(self._build_english_model(), english, (), self.checkpoint_directory)
        elif self.english:
            log_info(f"Fewer than {_MIN_ENGLISH_ROWS} rows of a class are in English, so no English model is trained.")

    def predict(self, texts: Sequence[str]) -> Scores:
        if not self.english_model:
            return super().predict(texts)
        english = np.array(list(map(is_english, texts)))
        scores = np.empty((len(texts), len(self.track.classes)))
        for mask, score_texts in ((english, self.english_model.scores), (~english, super().predict)):
            if mask.any():
                scores[mask] = score_texts(list(compress(texts, mask)))
        return scores

    def score_held_out_rows(self, rows: Sequence[Row]) -> Iterator[tuple[Row, FloatArray]]:
        """Yield each held-out row with its scores from the ensemble for its language."""
        if self.english_model and isinstance(self.english_model.detector, FusionEnsemble):
            yield from ((row, scores) for row, scores in super().score_held_out_rows(rows) if not is_english(row.text))
            yield from self.english_model.detector.score_held_out_rows(_select_english_rows(rows))
        else:
            yield from super().score_held_out_rows(rows)

    def save(self, directory: Path) -> None:
        super().save(directory)
        if self.english_model:
            persistence.save(self.english_model, directory / _ENGLISH)

    def load(self, directory: Path) -> None:
        super().load(directory)
        if (directory / _ENGLISH).exists():
            self.english_model = persistence.load_member(directory / _ENGLISH)

    def _build_english_model(self) -> Model:
        shared = {name: self.shared[name] for name in _SHARED_WITH_ENGLISH if name in self.shared}
        inherited = {"seed": self.seed, "max_rows": self.max_rows, "cascade_threshold": self.cascade_threshold}
        settings = {**inherited, **shared, **self.english_settings}
        return Model("fusion", "fusion", build_detector("fusion", TRACKS["a-mono"], settings))


def _select_english_rows(rows: Sequence[Row]) -> list[Row]:
    return [row for row in rows if is_english(row.text)]
