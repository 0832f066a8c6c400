"""The interface of every detector."""

from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from baselines.core.serialization import load_fitted_attributes, save_fitted_attributes
from baselines.core.settings import Configurable, Settings, SettingValue, convert_setting, get_required_names
from scorer.errors import InputError, Setting, UsageError
from scorer.tracks.definitions import Track

FloatArray = NDArray[np.floating]
IntArray = NDArray[np.integer]
BoolArray = NDArray[np.bool_]
AnyArray = NDArray[Any]  # For code that accepts any dtype, such as the cache.
# For A and B, each text's class probabilities. For C, each word's machine probability in each text.
Scores = FloatArray | Sequence[FloatArray]

PositiveInt = Annotated[int, msgspec.Meta(ge=1)]
PositiveFloat = Annotated[float, msgspec.Meta(gt=0, le=1e9)]
Proportion = Annotated[float, msgspec.Meta(ge=0, lt=1)]
SequenceLength = Annotated[int, msgspec.Meta(ge=8)]


@dataclass(frozen=True, slots=True)
class Row:
    """A labelled text. `source` is its domain, and `model` the generator that wrote it, where these are known.

    Example:
        baselines.train("ngram", "a-mono", [Row("lol ok", 0), Row("Overall, it is fine.", 1, model="chatGPT")])
    """

    text: str
    label: int
    source: str | None = None
    model: str | None = None


class InputLimits(NamedTuple):
    """How much of a text a detector reads at once. None means no limit."""

    max_tokens: int | None = None  # A longer text or passage is truncated.
    passage_words: int | None = None  # A longer text is split into passages, all of which are read.


class Detector(Configurable):
    """The base class of every detector. Subclass it with `fit` and `predict`.

    Annotated class attributes are settings, which presets and `--set` override, and a string on the line below
    describes one. What `fit` learns goes in attributes whose names end in an underscore. Arrays, numbers, strings,
    containers of them and scikit-learn's models are saved with no further code; for anything else, override `save`
    and `load`.

    Example:
        class Length(Detector):
            margin: int = 0
            "How many characters longer than usual a machine's text is."

            def fit(self, rows, dev):
                self.usual_ = np.median([len(row.text) for row in rows])

            def predict(self, texts):
                return [[0, 1] if len(text) > self.usual_ + self.margin else [1, 0] for text in texts]
    """

    track: Track
    seed: Annotated[int, msgspec.Meta(ge=0, lt=2**32)] = 0
    """The seed of every random choice in training. The same seed gives the same model."""
    clean: Literal["none", "links", "spaces", "all"] = "none"
    """How texts are cleaned before the detector reads them. `links` drops hyperlinks, and `spaces` makes all white
    space one space. `all` drops links and special characters, and keeps single spaces and single line breaks."""

    zero_shot: ClassVar[bool] = False  # It works without training rows.
    hosted: ClassVar[bool] = False  # Each text is sent to a remote API, which may cost money.
    # Its training data is unknown, so training fits no thresholds and its probabilities are returned unchanged.
    externally_trained: ClassVar[bool] = False
    uses_pretrain_file: ClassVar[bool] = False  # `run` sets its setting `pretrain_file` to subtask A's training file.
    gives_interval: ClassVar[bool] = False  # Its word scores are the boundary's cumulative distribution.
    pools_passages: ClassVar[bool] = False  # `predict` is `pool_log_odds` over the text's `find_passage_spans`.
    uses_long_word_rule: ClassVar[bool] = True  # Disable this if it was trained on texts by language learners.

    def __post_init__(self) -> None:
        self.checkpoint_directory: Path | None = None  # Persists if training is killed.
        self.training_history: list[dict[str, float]] = []

    @abstractmethod
    def fit(self, rows: Sequence[Row], dev: Sequence[Row]) -> None:
        """Learn from `rows`. `dev`, which may be empty, is for choosing an epoch, a weight or a threshold."""

    @abstractmethod
    def predict(self, texts: Sequence[str]) -> Scores:
        """Return each text's class probabilities, or for a boundary track the machine probability of each word of
        `text.split(" ")`. A text's result must not depend on the other texts."""

    @property
    def uses_dev(self) -> bool:
        """Whether `fit` reads `dev`, with these settings. If it does not, dev rows are rejected."""
        return True

    @property
    def ignored_settings(self) -> Mapping[str, str]:
        """The settings that have no effect given the other settings, each with the reason. Setting one is an error."""
        return {}

    @property
    def gives_labels(self) -> bool:
        """False for a zero-shot detector that has no threshold, whose scores only rank texts."""
        return True

    @property
    def boundary_rule(self) -> str:
        """How word scores become a boundary: at the `first` score above 0.5, or at the maximum-likelihood `cut`."""
        return "first"

    @property
    def input_limits(self) -> InputLimits:
        """How much of a text `predict` reads. By default, the settings `max_length` and `passage_words` declare it."""
        limits = {name: value for name, value in self.settings.items() if isinstance(value, int)}
        return InputLimits(limits.get("max_length"), limits.get("passage_words"))

    @property
    def frozen_settings(self) -> Sequence[str]:
        """The settings that name pretrained models which `predict` reads, but `save` does not store."""
        return ()

    @property
    def parts(self) -> Sequence[Detector]:
        """The member detectors of an ensemble, unfitted."""
        return ()

    @property
    def own_code(self) -> Collection[str]:
        """The packages whose classes may occur in fitted attributes. By default, a user-defined detector's package."""
        return {type(self).__module__.partition(".")[0]} - {"baselines"}

    @property
    def portable_kind(self) -> str | None:
        """For a user-defined model, a built-in kind that can load it without the user's code, or None."""
        return None

    def save(self, directory: Path) -> None:
        """Write the fitted attributes into the empty `directory`. Raises `InputError` if one cannot be serialized."""
        attributes = {name: value for name, value in vars(self).items() if name.endswith("_")}
        try:
            save_fitted_attributes(attributes, directory, self.own_code)
        except ValueError as error:
            raise InputError(f"{type(self).__name__} needs its own save and load: {error}") from error

    def load(self, directory: Path) -> None:
        """Read what `save` wrote into `directory`. Raises `ValueError` or `OSError` if it is damaged."""
        attributes = load_fitted_attributes(directory, self.own_code)
        vars(self).update({name: value for name, value in attributes.items() if name.endswith("_")})

    @property
    def settings(self) -> dict[str, SettingValue]:
        return {name: getattr(self, name) for name in self.get_setting_names()}

    @classmethod
    def get_setting_names(cls) -> list[str]:
        return [field.name for field in fields(cls) if field.name != "track"]

    @classmethod
    def configure(cls, track: Track, settings: Settings) -> Self:
        """Return an unfitted detector. Values may be strings, as on the command line. Raises `UsageError`."""
        names = cls.get_setting_names()
        for name in settings:
            if name not in names:
                raise UsageError(f"there is no setting {name!r}; there are: {', '.join(names)}")
        for name in get_required_names(cls):
            if name in names and name not in settings:
                raise UsageError(t"{cls.__name__} has no default for {name}; pass {Setting(name, 'VALUE')}")
        values: dict[str, Any] = {name: convert_setting(cls, name, value) for name, value in settings.items()}
        return cls(track=track, **values)

    @classmethod
    def restore(cls, track: Track, stored: Settings) -> Self:
        """Return an unfitted detector with the `stored` settings of a fitted one, ready for `load`."""
        return cls.configure(track, stored)
