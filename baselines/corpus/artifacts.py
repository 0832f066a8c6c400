"""Find dataset artifacts: single surface features that predict the label.

Each text is reduced to a set of binary features, such as a word or a run of punctuation. A feature is an artifact if,
within one domain, its frequencies in two groups of authors differ by a large and statistically significant amount.
"""

import math
import random
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import regex

from baselines.corpus.authors import HUMAN, MACHINE
from baselines.corpus.spool import SpooledCorpusText
from baselines.corpus.statistics import TextsByDomain
from baselines.features.words import WORD_PATTERN
from scorer.errors import format_value

type FeatureKind = Literal["formatting", "mark", "word", "length"]

_MIN_GROUP_SIZE = 10
# An artifact occurs in at least a quarter of a group's texts, so a larger sample adds only time.
_MAX_SAMPLE_SIZE = 1000
_MIN_DIFFERENCE = 0.25
# A frequent word or mark is style. It is an artifact only if it is rare in the other group.
_MIN_RATIO = 5
_MIN_LENGTH_DIFFERENCE = 0.5
_SIGNIFICANCE_LEVEL = 0.05
_MAX_ARTIFACTS_PER_GROUP = 5
_SCRIPT_SAMPLE_CHARACTERS = 300

_PUNCTUATION = regex.compile(r"[^\p{L}\p{M}\p{N}\s]+")
_FORMATTING_PATTERNS = {
    name: regex.compile(pattern)
    for name, pattern in {
        "a line break": r"\n",
        "a Windows line break": r"\r\n",
        "an empty line": r"\n\s*\n",
        "a line break inside a sentence": r"\n(?<=[a-z,]\r?\n)[a-z]",
        "two spaces in a row": "  ",
        "a tab": "\t",
        "curly quotes": "[‘’“”]",
        "a link": r"https?://|_URL_\d",
        "Markdown": r"(?m)\*\*|^#+ |\]\(",
        "an emoji": r"\p{Emoji_Presentation}",
        "an invisible character": r"\p{Cf}",
    }.items()
}
_SCRIPT_PATTERNS = {
    name: regex.compile(rf"\p{{{name}}}+") for name in ("Latin", "Cyrillic", "Arabic", "Han", "Devanagari", "Greek")
}


@dataclass
class DatasetArtifact:
    """A `feature` that `fractions[i]` of the texts by `groups[i]` have, in the domain `source`."""

    source: str
    kind: FeatureKind
    feature: str
    groups: tuple[str, str]
    fractions: tuple[float, float]

    @property
    def difference(self) -> float:
        """Positive if the feature is more frequent in the first group."""
        return self.fractions[0] - self.fractions[1]

    @property
    def strength(self) -> float:
        """Highest for a feature that is frequent in one group and absent from the other."""
        return max(self.fractions) - _MIN_RATIO * min(self.fractions)

    def to_json(self) -> dict[str, object]:
        """Return the object that `corpus stats --json` prints."""
        names = {"source": self.source, "kind": self.kind, "trait": self.feature}
        return {**names, "sides": self.groups, "shares": self.fractions}

    def __str__(self) -> str:
        first, second = (f"{value:.0%} of {group}" for value, group in zip(self.fractions, self.groups, strict=True))
        return f"in {self.source}, {first} and {second} texts have {self.feature}"


class _GroupProfile:
    """The text lengths and the document frequency of each feature, for one or several authors."""

    def __init__(self, name: str, members: Iterable[_GroupProfile] = ()) -> None:
        self.name = name
        self.lengths: list[int] = []
        self.counts: dict[FeatureKind, Counter[str]] = {"formatting": Counter(), "mark": Counter(), "word": Counter()}
        for member in members:
            self.lengths += member.lengths
            for kind, counts in member.counts.items():
                self.counts[kind].update(counts)

    def add(self, text: str, *, is_complete: bool) -> None:
        self.lengths.append(len(text))
        self.counts["formatting"].update(_extract_formatting_features(text))
        if is_complete:
            self.counts["formatting"].update(_extract_edge_features(text))
        distinct_tokens = " ".join(set(text.split()))
        self.counts["mark"].update(set(_PUNCTUATION.findall(distinct_tokens)))
        self.counts["word"].update(set(WORD_PATTERN.findall(distinct_tokens)))

    def get_frequent_features(self, kind: FeatureKind) -> set[str]:
        min_count = _MIN_DIFFERENCE * len(self.lengths)
        return {feature for feature, count in self.counts[kind].items() if count > min_count}


def find_artifacts(domains: TextsByDomain, *, are_complete: bool) -> Iterator[DatasetArtifact]:
    """Compare humans with machines in each domain, and each generator with the other generators.

    Pass `are_complete=False` for the parts of boundary rows, whose lengths and edges come from the split.
    """
    for source, texts_by_author in domains.items():
        profiles = {name: _build_profile(name, texts, are_complete) for name, texts in sorted(texts_by_author.items())}
        humans = profiles.pop(HUMAN, _GroupProfile(HUMAN))
        yield from _compare_groups(source, humans, _GroupProfile(MACHINE, profiles.values()), are_complete)
        for generator in profiles.values():
            others = _GroupProfile(
                "other generators'", (other for other in profiles.values() if other is not generator)
            )
            # A feature that this generator lacks is reported for the generator that has it.
            artifacts = _compare_groups(source, generator, others, are_complete)
            yield from (artifact for artifact in artifacts if artifact.difference > 0)


def _build_profile(name: str, texts: Sequence[SpooledCorpusText], are_complete: bool) -> _GroupProfile:
    profile = _GroupProfile(name)
    for text in random.Random(0).sample(texts, min(len(texts), _MAX_SAMPLE_SIZE)):
        profile.add(text.read(), is_complete=are_complete)
    return profile


def _extract_formatting_features(text: str) -> Iterator[str]:
    yield from (name for name, pattern in _FORMATTING_PATTERNS.items() if pattern.search(text))
    prefix = text[:_SCRIPT_SAMPLE_CHARACTERS]
    letter_counts = {name: sum(map(len, pattern.findall(prefix))) for name, pattern in _SCRIPT_PATTERNS.items()}
    if any(letter_counts.values()):
        yield f"mostly {max(letter_counts, key=letter_counts.__getitem__)} script"


def _extract_edge_features(text: str) -> Iterator[str]:
    if text[:1].isspace():
        yield "white space at the start"
    if text[-1:].isspace():
        yield "white space at the end"
    last_character = text.rstrip()[-1:]
    if last_character.isalnum() or last_character == ",":
        yield "no full stop at the end"


def _compare_groups(
    source: str, first: _GroupProfile, second: _GroupProfile, are_complete: bool
) -> Iterator[DatasetArtifact]:
    if min(len(first.lengths), len(second.lengths)) < _MIN_GROUP_SIZE:
        return
    for kind in first.counts:
        artifacts = sorted(_find_feature_artifacts(source, kind, first, second), key=lambda item: -item.strength)
        if kind == "formatting":
            yield from artifacts
        else:
            yield from [artifact for artifact in artifacts if artifact.difference > 0][:_MAX_ARTIFACTS_PER_GROUP]
            yield from [artifact for artifact in artifacts if artifact.difference < 0][:_MAX_ARTIFACTS_PER_GROUP]
    if are_complete:
        yield from _find_length_artifact(source, first, second)


def _find_feature_artifacts(
    source: str, kind: FeatureKind, first: _GroupProfile, second: _GroupProfile
) -> Iterator[DatasetArtifact]:
    sizes = len(first.lengths), len(second.lengths)
    test_count = len(first.counts[kind].keys() | second.counts[kind].keys())  # For the Bonferroni correction.
    for feature in sorted(first.get_frequent_features(kind) | second.get_frequent_features(kind)):
        counts = first.counts[kind][feature], second.counts[kind][feature]
        fractions = counts[0] / sizes[0], counts[1] / sizes[1]
        name = feature if kind == "formatting" else f"the {kind} {format_value(feature)}"
        artifact = DatasetArtifact(source, kind, name, (first.name, second.name), fractions)
        is_large = abs(artifact.difference) > _MIN_DIFFERENCE and (kind == "formatting" or artifact.strength >= 0)
        if is_large and _compute_p_value(counts, sizes) * test_count < _SIGNIFICANCE_LEVEL:
            yield artifact


def _find_length_artifact(source: str, first: _GroupProfile, second: _GroupProfile) -> Iterator[DatasetArtifact]:
    """Yield the length threshold that best separates the groups, if the separation is large and significant."""
    thresholds = np.unique(first.lengths + second.lengths)
    sizes = len(first.lengths), len(second.lengths)
    first_counts, second_counts = (
        len(group.lengths) - np.searchsorted(np.sort(group.lengths), thresholds, "right") for group in (first, second)
    )
    best = int(np.abs(first_counts / sizes[0] - second_counts / sizes[1]).argmax())
    counts = int(first_counts[best]), int(second_counts[best])
    fractions = counts[0] / sizes[0], counts[1] / sizes[1]
    name = f"more than {thresholds[best]:,} characters"
    artifact = DatasetArtifact(source, "length", name, (first.name, second.name), fractions)
    is_large = abs(artifact.difference) > _MIN_LENGTH_DIFFERENCE
    if is_large and _compute_p_value(counts, sizes) * len(thresholds) < _SIGNIFICANCE_LEVEL:
        yield artifact


def _compute_p_value(counts: tuple[int, int], sizes: tuple[int, int]) -> float:
    """Return the two-sided p-value of a two-proportion z-test."""
    pooled = sum(counts) / sum(sizes)
    standard_error = math.sqrt(pooled * (1 - pooled) * (1 / sizes[0] + 1 / sizes[1]))
    return math.erfc(abs(counts[0] / sizes[0] - counts[1] / sizes[1]) / standard_error / math.sqrt(2))
