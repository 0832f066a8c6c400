"""Batched inference. A background thread builds the batches while the calling thread runs the network."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import torch
from accelerate.utils.memory import should_reduce_batch_size
from torch import Tensor

from baselines.core.detector import FloatArray
from baselines.engine import hardware
from baselines.engine.batching import Batch, Collator, EncodedExample, IndexedExamples, TokenBatcher
from baselines.engine.pretrained import suppress_transformers_logging
from baselines.runtime.distributed import create_progress_bar
from baselines.runtime.prefetch import prefetch_items
from scorer.errors import InputError, Setting

ForwardFunction = Callable[[Batch], Tensor]
_PREFETCHED_BATCHES = 8


def run_inference(
    forward: ForwardFunction,
    collate: Collator,
    examples: Iterable[EncodedExample],
    precision: hardware.Precision,
    max_batch_tokens: int | None = None,
    progress_title: str = "",
    total: int | None = None,
) -> list[FloatArray]:
    """Return each example's row of `forward`'s output, in input order. A per-token row includes its batch's padding.

    `examples` is consumed on a background thread, so tokenization in a generator overlaps with the device's work.
    With `progress_title`, a progress bar counts the examples up to `total`.
    """
    batcher = TokenBatcher(collate, max_batch_tokens)
    batches = ((group, collate(list(group.values()))) for group in batcher.stream_groups(examples))
    outputs = (*_run_batch(forward, batcher, *item) for item in prefetch_items(batches, _PREFETCHED_BATCHES))
    results: dict[int, FloatArray] = {}
    # Under no_grad, unlike inference_mode, autocast converts each weight once for all batches.
    with (
        torch.no_grad(),
        hardware.enable_autocast(precision),
        suppress_transformers_logging(),
        create_progress_bar(progress_title, total) as bar,
    ):
        for output in _delay_by_one(outputs):
            rows = output.to_numpy()
            if precision == "fp16" and not np.isfinite(rows).all():
                raise InputError(t"the model's outputs overflow in fp16; use {Setting('precision', 'fp32')}")
            results.update(zip(output.indices, rows, strict=True))
            bar.update(len(rows))
    return [results[index] for index in range(len(results))]


class _PendingOutput:
    """A batch's outputs, which are being copied to the host asynchronously."""

    def __init__(self, indices: Iterable[int], outputs: Tensor) -> None:
        self.indices = list(indices)
        self.outputs = outputs.float().to("cpu", non_blocking=outputs.is_cuda)
        self.copy_event = torch.cuda.current_stream(outputs.device).record_event() if outputs.is_cuda else None

    def to_numpy(self) -> FloatArray:
        if self.copy_event:
            self.copy_event.synchronize()
        return np.array(self.outputs.numpy())  # Copied, to release the pinned memory.


def _run_batch(
    forward: ForwardFunction, batcher: TokenBatcher, group: IndexedExamples, batch: Batch
) -> Iterator[_PendingOutput]:
    """Yield the output of `batch`, or the outputs of its parts if it does not fit in memory."""
    if batcher.is_within_limit(batch):
        try:
            yield _PendingOutput(group, forward(batch.to_device()))
            return
        except RuntimeError as error:
            if not should_reduce_batch_size(error):
                raise
        batcher.reduce_limit(batch)
    for subgroup in batcher.split_examples(group):
        yield from _run_batch(forward, batcher, subgroup, batcher.collate(list(subgroup.values())))


def _delay_by_one(outputs: Iterable[_PendingOutput]) -> Iterator[_PendingOutput]:
    """Yield each output after the next batch is launched, so that the device is not idle while the host waits."""
    previous: list[_PendingOutput] = []
    for output in outputs:
        yield from previous
        previous = [output]
    yield from previous
