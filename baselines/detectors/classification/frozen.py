"""Linear models on features from a frozen pretrained model."""

from collections.abc import Mapping, Sequence

import numpy as np

from baselines.core.detector import FloatArray, IntArray, PositiveInt, Proportion, Row, SequenceLength
from baselines.data.augmentation import build_error_augmented_rows
from baselines.detectors.linear import Features, Linear
from baselines.engine.hardware import Precision
from baselines.features.contrast import extract_contrast_features
from baselines.features.embeddings import extract_embeddings
from baselines.features.token_profile import DEFAULT_LANGUAGE_MODEL, DEFAULT_MAX_LENGTH, extract_token_profiles
from baselines.features.token_statistics import TokenStatistic, extract_token_statistics
from scorer.errors import UsageError

_RANK_BIN_EDGES = [0, 10, 100, 1000, np.inf]
_PROBABILITY_BIN_COUNT = 10


class FrozenModelDetector(Linear):
    model: str
    """The frozen pretrained model, as a hub id or a directory."""
    max_length: SequenceLength
    """The maximum number of tokens that are read from each text or passage."""
    precision: Precision = "auto"
    """The floating-point format of inference. `auto` is the fastest one that the hardware supports."""

    @property
    def frozen_settings(self) -> Sequence[str]:
        return ["model"]


class GltrDetector(FrozenModelDetector):
    """Token counts in 4 bins of rank, and in 10 bins of the ratio of their probability to the top token's."""

    model: str = "openai-community/gpt2"
    max_length: SequenceLength = 1024

    def features(self, texts: Sequence[str]) -> FloatArray:
        statistics = extract_token_statistics(texts, self.model, self.max_length, self.precision)
        return np.array(list(map(count_gltr_bins, statistics)))


def count_gltr_bins(statistics: FloatArray) -> FloatArray:
    rank_counts, _ = np.histogram(statistics[:, TokenStatistic.RANK], _RANK_BIN_EDGES)
    ratios = np.exp(statistics[:, TokenStatistic.LOG_PROBABILITY] - statistics[:, TokenStatistic.TOP_LOG_PROBABILITY])
    ratio_counts, _ = np.histogram(ratios, _PROBABILITY_BIN_COUNT, range=(0, 1))
    return np.append(rank_counts, ratio_counts).astype(float)


class SentenceEmbeddingDetector(FrozenModelDetector):
    model: str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    max_length: SequenceLength = 128

    def features(self, texts: Sequence[str]) -> FloatArray:
        return extract_embeddings(texts, self.model, self.max_length, self.precision)


class TokenProfileDetector(FrozenModelDetector):
    model: str = DEFAULT_LANGUAGE_MODEL
    max_length: SequenceLength = DEFAULT_MAX_LENGTH

    def features(self, texts: Sequence[str]) -> FloatArray:
        return extract_token_profiles(texts, self.model, self.max_length, self.precision)


class ContrastDetector(FrozenModelDetector):
    model: str = f"{DEFAULT_LANGUAGE_MODEL},{DEFAULT_LANGUAGE_MODEL}-Instruct"
    """A language model and, after a comma, its instruction-tuned version, as hub ids or directories. They must share
    a tokenizer. With one model, the only feature is the text's likelihood."""
    max_length: SequenceLength = 512

    def features(self, texts: Sequence[str]) -> FloatArray:
        names = self.model.split(",")
        if len(names) > 2:
            raise UsageError(f"model={self.model} names {len(names)} language models, expected one or two")
        return extract_contrast_features(texts, names[0], names[-1], self.max_length, self.precision)


class ProbeDetector(FrozenModelDetector):
    """A linear probe of an encoder's middle layers, which encode more style and less topic than its last."""

    model: str = "FacebookAI/roberta-base"
    max_length: SequenceLength = 384
    layers: PositiveInt = 6
    """The number of encoder layers to run. The last three of them provide the features."""
    error_augmentation_rate: Proportion = 0
    """The fraction of training rows that are added again with the human label and with grammar and spelling errors.
    This augmentation reduces false positives on texts by learners of English."""
    hard_positive_drop_rate: Proportion = 0
    """For subtask A, the fraction of machine rows, those with the lowest scores, that are dropped before a second
    fit. The model can fit such rows only by their topics, which do not generalize to other domains."""

    @property
    def ignored_settings(self) -> Mapping[str, str]:
        return {} if self.track.is_binary else {"hard_positive_drop_rate": "it is for subtask A"}

    def fit_features(self, features: Features, labels: IntArray) -> None:
        super().fit_features(features, labels)
        if self.hard_positive_drop_rate and self.track.is_binary:
            scores = features @ self.weights_[1]
            is_kept = (labels == 0) | (scores >= np.quantile(scores[labels == 1], self.hard_positive_drop_rate))
            super().fit_features(features[is_kept], labels[is_kept])

    def examples(self, rows: Sequence[Row]) -> Sequence[Row]:
        examples = super().examples(rows)
        return [*examples, *build_error_augmented_rows(examples, self.error_augmentation_rate)]

    def features(self, texts: Sequence[str]) -> FloatArray:
        return extract_embeddings(texts, self.model, self.max_length, self.precision, self.layers, output_layer_count=3)
