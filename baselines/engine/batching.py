"""Padded batches of examples, under a token limit that is halved after an out-of-memory error."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from accelerate.utils.memory import clear_device_cache, should_reduce_batch_size
from torch import Tensor

from baselines.core.detector import AnyArray
from baselines.engine import hardware
from baselines.runtime.distributed import log_info
from scorer.errors import InputError, Setting


@dataclass
class EncodedExample:
    """`tokens` holds token ids without special tokens, or a feature vector for each token.

    `target` is a class index, a number, or an array with a number for each token.
    """

    tokens: AnyArray
    target: AnyArray | float = 0

    def __len__(self) -> int:
        return len(self.tokens)


class Batch(NamedTuple):
    """Padded examples. `mask` is true where `tokens` is not padding.

    Per-token `targets` are padded with zeros on the right, and have no columns for special tokens.
    """

    tokens: Tensor
    mask: Tensor
    targets: Tensor

    @property
    def inputs(self) -> dict[str, Tensor]:
        """The keyword arguments of a transformers model."""
        return {"input_ids": self.tokens, "attention_mask": self.mask.long()}

    @property
    def row_count(self) -> int:
        return len(self.mask)

    def to_device(self) -> Batch:
        return Batch(*(tensor.to(hardware.get_device(), non_blocking=hardware.is_cuda()) for tensor in self))


@dataclass(frozen=True)
class Collator:
    """Builds a batch on the host, with the special tokens and the padding that a model expects."""

    prefix: Sequence[int] = ()
    suffix: Sequence[int] = ()
    pad_id: int = 0
    start_id: int = 0  # Represents an empty text, if there are no special tokens.
    pad_left: bool = False
    min_width: int = 1
    max_width: int = sys.maxsize

    @property
    def special_token_count(self) -> int:
        return len(self.prefix) + len(self.suffix)

    def get_padded_width(self, example: EncodedExample) -> int:
        """Return the width of a batch in which `example` is the longest."""
        min_width = max(len(example) + self.special_token_count, self.min_width)
        return max(min(hardware.get_padded_length(min_width), self.max_width), min_width)

    def __call__(self, examples: Sequence[EncodedExample]) -> Batch:
        width = self.get_padded_width(max(examples, key=len))
        first_tokens = examples[0].tokens
        dtype = np.int64 if first_tokens.ndim == 1 else np.float32
        tokens = np.full((len(examples), width, *first_tokens.shape[1:]), self.pad_id, dtype)
        mask = np.zeros((len(examples), width), bool)
        for row, example in enumerate(examples):
            sequence = self._add_special_tokens(example.tokens)
            columns = slice(width - len(sequence), width) if self.pad_left else slice(len(sequence))
            tokens[row, columns] = sequence
            mask[row, columns] = True
        targets = _collate_targets(examples, width - self.special_token_count)
        return Batch(*(hardware.pin_memory(torch.from_numpy(array)) for array in (tokens, mask, targets)))

    def _add_special_tokens(self, tokens: AnyArray) -> AnyArray:
        if self.special_token_count:
            return np.concatenate([self.prefix, tokens, self.suffix])
        return tokens if len(tokens) else np.array([self.start_id])


def _collate_targets(examples: Sequence[EncodedExample], width: int) -> AnyArray:
    first_target = examples[0].target
    if not isinstance(first_target, np.ndarray):
        dtype = np.float32 if isinstance(first_target, float) else np.int64
        return np.array([example.target for example in examples], dtype)
    targets = np.zeros((len(examples), width), np.float32)
    for row, example in enumerate(examples):
        targets[row, : len(example)] = example.target
    return targets


IndexedExamples = dict[int, EncodedExample]  # Keyed by their indices in the input.


class TokenBatcher:
    """Groups examples into batches of at most `max_tokens` tokens, padding included, or of one example."""

    def __init__(self, collate: Collator, max_tokens: int | None = None) -> None:
        self.collate = collate
        self.max_tokens = max_tokens or hardware.get_default_token_limit()

    def is_within_limit(self, batch: Batch) -> bool:
        return batch.row_count == 1 or batch.mask.numel() <= self.max_tokens

    def split_examples(self, examples: IndexedExamples) -> Iterator[IndexedExamples]:
        """Yield groups within the limit, longest first, so that an out-of-memory error occurs early."""
        indices = sorted(examples, key=lambda index: -len(examples[index]))
        start = 0
        while start < len(indices):
            end = start + self._get_max_rows(self.collate.get_padded_width(examples[indices[start]]))
            yield {index: examples[index] for index in indices[start:end]}
            start = end

    def stream_groups(self, examples: Iterable[EncodedExample]) -> Iterator[IndexedExamples]:
        """Yield groups of one padded width, each as soon as it is full, and then the remainder in mixed widths."""
        buckets: dict[int, IndexedExamples] = defaultdict(dict)
        for index, example in enumerate(examples):
            width = self.collate.get_padded_width(example)
            buckets[width][index] = example
            if len(buckets[width]) >= self._get_max_rows(width):
                yield buckets.pop(width)
        yield from self.split_examples({**bucket for bucket in buckets.values()})

    def reduce_limit(self, failed_batch: Batch) -> None:
        """Set the limit to half of `failed_batch`. Call it outside the `except` block, which keeps tensors alive."""
        if failed_batch.row_count == 1:
            raise InputError(
                t"out of memory on a single text of {failed_batch.mask.numel():,} tokens; "
                t"reduce {Setting('max_length')}, or choose a smaller model"
            )
        self.max_tokens = failed_batch.mask.numel() // 2
        clear_device_cache(garbage_collection=True)
        log_info(f"Out of memory: now {self.max_tokens:,} tokens at once. The effective batch size stays the same.")

    def _get_max_rows(self, width: int) -> int:
        return max(self.max_tokens // width, 1)


@contextmanager
def translate_oom_error() -> Iterator[None]:
    """Raise an out-of-memory error that no retry handled as an InputError."""
    try:
        yield
    except RuntimeError as error:
        if not should_reduce_batch_size(error):
            raise
        raise InputError(
            t"out of memory on {hardware.get_device()}; "
            t"reduce {Setting('tokens_at_once')}, set {Setting('lora_rank')}, or choose a smaller model"
        ) from error
