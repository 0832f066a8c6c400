"""Token statistics under a frozen language model, which all likelihood detectors share through the cache."""

from collections.abc import Iterator, Sequence
from enum import IntEnum
from functools import cache

import numpy as np
import torch
from torch import Tensor

from baselines.core.detector import FloatArray
from baselines.engine import hardware
from baselines.engine.batching import Batch, Collator, EncodedExample
from baselines.engine.frozen import load_frozen_tokenizer
from baselines.engine.inference import run_inference
from baselines.engine.logits import load_language_model
from baselines.engine.pretrained import resolve_model_precision
from baselines.engine.revisions import get_revision
from baselines.engine.tokenizer import UNLIMITED
from baselines.runtime.cache import compute_cached
from scorer.errors import InputError

_MAX_WINDOW_TOKENS = 1023
# The output projection is fastest on many rows. On a CPU, the summaries use few enough rows to stay in its cache.
_LOGIT_CHUNK_ROWS = {"cpu": 128, "gpu": 4096}
_SUMMARY_CHUNK_ROWS = {"cpu": 8, "gpu": 4096}


class TokenStatistic(IntEnum):
    """The columns of a text's array. Logarithms are natural, and the most likely token has rank 0.

    `ENTROPY` and `VARIANCE` are the negative mean and the variance of the log-probability of a token sampled at that
    position. With a reference model, the token is sampled from that model, so `ENTROPY` is a cross-entropy.
    """

    LOG_PROBABILITY = 0
    TOP_LOG_PROBABILITY = 1
    RANK = 2
    ENTROPY = 3
    VARIANCE = 4


def extract_token_statistics(
    texts: Sequence[str],
    model_name: str,
    max_length: int | None,
    precision: hardware.Precision = "auto",
    reference_model: str = "",
) -> list[FloatArray]:
    """Return each text's `TokenStatistic` rows, for its first `max_length` tokens or for all if that is None."""
    names = [model_name] if reference_model in ("", model_name) else [model_name, reference_model]
    precision = resolve_model_precision(precision, *names)
    max_tokens = max_length or UNLIMITED

    @cache  # Loaded once for all chunks, and not at all if every text is cached.
    def load_scorer() -> _TokenScorer:
        return _TokenScorer(names, precision)

    key = ["token statistics", *map(get_revision, names), precision, max_length]
    return compute_cached(
        key, texts, lambda chunk: load_scorer().score_texts(chunk, max_tokens), hardware.get_cache_chunk_size()
    )


def check_same_vocabulary(names: Sequence[str]) -> None:
    tokenizers = [load_frozen_tokenizer(name).transformers_tokenizer for name in names]
    for name, tokenizer in zip(names[1:], tokenizers[1:], strict=True):
        if tokenizer.get_vocab() != tokenizers[0].get_vocab():
            raise InputError(f"{names[0]} and {name} must share a tokenizer")


class _TokenScorer:
    """A language model with an optional reference model. Long texts are split into windows, each after a start
    token."""

    def __init__(self, names: Sequence[str], precision: hardware.Precision) -> None:
        check_same_vocabulary(names)
        self.precision = precision
        self.tokenizer = load_frozen_tokenizer(names[0])
        self.window = min(_MAX_WINDOW_TOKENS, *(load_frozen_tokenizer(name).max_length - 1 for name in names))
        self.models = [load_language_model(name, precision) for name in names]

    def score_texts(self, texts: Sequence[str], max_tokens: int) -> list[FloatArray]:
        window_sources: list[tuple[int, int]] = []  # Each window's text index and length.

        def iter_windows() -> Iterator[EncodedExample]:
            for text_index, ids in enumerate(self.tokenizer.stream_token_ids(texts, max_tokens)):
                for start in range(0, len(ids), self.window):
                    window = ids[start : start + self.window]
                    window_sources.append((text_index, len(window)))
                    yield EncodedExample(window)

        collate = Collator(pad_id=self.tokenizer.pad_id, max_width=self.window + 1)
        window_statistics = run_inference(self._score_batch, collate, iter_windows(), self.precision)
        chunks: list[list[FloatArray]] = [[np.zeros((0, len(TokenStatistic)), np.float32)] for _ in texts]
        for (text_index, length), rows in zip(window_sources, window_statistics, strict=True):
            chunks[text_index].append(rows[:length])
        return [np.concatenate(text_chunks) for text_chunks in chunks]

    def _score_batch(self, batch: Batch) -> Tensor:
        # Attention is causal, so padding on the right needs no mask.
        input_ids = torch.nn.functional.pad(batch.tokens[:, :-1], (1, 0), value=self.tokenizer.start_id)
        states = [model.compute_states(input_ids).flatten(0, 1) for model in self.models]
        tokens = batch.tokens.flatten()
        device = "cpu" if hardware.is_cpu() else "gpu"
        summaries: list[Tensor] = []
        for start in range(0, len(tokens), _LOGIT_CHUNK_ROWS[device]):
            rows = slice(start, start + _LOGIT_CHUNK_ROWS[device])
            observed = tokens[rows]
            logits = [
                model.compute_logits(model_states[rows], observed)
                for model, model_states in zip(self.models, states, strict=True)
            ]
            chunks = [tensor.split(_SUMMARY_CHUNK_ROWS[device]) for tensor in (observed, *logits)]
            summaries += map(_summarize_logits, *chunks, strict=True)
        return torch.cat(summaries).unflatten(0, batch.tokens.shape)


def _summarize_logits(observed: Tensor, logits: Tensor, reference_logits: Tensor | None = None) -> Tensor:
    """Return the statistics of each row of logits. One buffer is reused, since allocation is slow."""
    logits = logits.float()
    logits -= logits.amax(1, keepdim=True)
    observed_logits = logits.gather(1, observed[:, None])
    weights = torch.empty_like(logits)
    rank = torch.gt(logits, observed_logits, out=weights).sum(1)  # Floats add up several times faster than booleans.
    torch.exp(logits, out=weights)
    total = weights.sum(1)
    log_normalizer = total.log()
    if reference_logits is not None:
        # Models that share a tokenizer may still pad their vocabularies to different sizes.
        size = min(logits.shape[1], reference_logits.shape[1])
        logits = logits[:, :size]
        weights = reference_logits[:, :size].softmax(1, dtype=torch.float32)
        total = torch.ones_like(total)
    mean = weights.mul_(logits).sum(1) / total
    variance = weights.mul_(logits).sum(1) / total - mean**2
    return torch.stack(
        [observed_logits[:, 0] - log_normalizer, -log_normalizer, rank, log_normalizer - mean, variance], dim=1
    )
