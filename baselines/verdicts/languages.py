"""Language identification, for calibrations that have separate thresholds for each language."""

from collections import Counter
from collections.abc import Sequence

lazy import py3langid

from baselines.features.words import is_english

ANY_LANGUAGE = ""
_PREFIX_CHARACTERS = 300
_SAMPLE_SIZE = 500
_MIN_LANGUAGE_TEXTS = 20
_MIN_LANGUAGE_FRACTION = 0.02


def detect_language(text: str) -> str:
    """Return the ISO 639 code of the language that `text` starts in."""
    return str(py3langid.classify(text[:_PREFIX_CHARACTERS])[0])


def detect_languages(texts: Sequence[str]) -> list[str]:
    """Return each text's language, or `ANY_LANGUAGE` for all texts unless at least two languages are common."""
    sample = texts[:: max(len(texts) // _SAMPLE_SIZE, 1)]
    # Loading the identifier takes half a second and 100 MB, which an English corpus does not need.
    if sum(not is_english(text) for text in sample) > _MIN_LANGUAGE_FRACTION * len(sample):
        languages = list(map(detect_language, texts))
        min_count = max(_MIN_LANGUAGE_TEXTS, _MIN_LANGUAGE_FRACTION * len(texts))
        if sum(count >= min_count for count in Counter(languages).values()) > 1:
            return languages
    return [ANY_LANGUAGE] * len(texts)
