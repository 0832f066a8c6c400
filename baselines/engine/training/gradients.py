"""Gradient accumulation over micro-batches, in one process, under DDP and under FSDP."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from accelerate import Accelerator
from accelerate.utils.memory import should_reduce_batch_size
from torch import Tensor, nn

from baselines.engine.batching import Batch, EncodedExample, IndexedExamples, TokenBatcher


class TrainingStep(NamedTuple):
    """The examples of one optimizer step in all processes, and this process's part of them in micro-batches."""

    examples: Sequence[EncodedExample]
    micro_batches: Sequence[Batch]


@dataclass
class GradientAccumulator:
    """Computes the gradients of a step's mean loss. After an out-of-memory error, it retries with smaller batches.

    `model` and `optimizer` are those that `accelerator.prepare` returned. `dummy_batch` is a small batch on the
    device, which a process runs with weight zero if it must take part in a collective and has no examples left.
    """

    accelerator: Accelerator
    model: nn.Module
    optimizer: torch.optim.Optimizer
    batcher: TokenBatcher
    dummy_batch: Batch

    def build_step(self, examples: Sequence[EncodedExample]) -> TrainingStep:
        groups = self._split_shard(examples, self.accelerator.process_index)
        return TrainingStep(examples, [self.batcher.collate(list(group.values())) for group in groups])

    def compute_gradients(self, step: TrainingStep) -> Tensor:
        """Set the gradients for `step`, and return this process's term of the mean loss."""
        loss = None
        while loss is None:
            loss = self._try_step(step)
        return loss

    def _split_shard(self, examples: Sequence[EncodedExample], process_index: int) -> list[IndexedExamples]:
        """Each of n processes takes every n-th example, so any number of processes trains on the same batches."""
        shard = examples[process_index :: self.accelerator.num_processes]
        return list(self.batcher.split_examples(dict(enumerate(shard))))

    def _try_step(self, step: TrainingStep) -> Tensor | None:
        if not all(map(self.batcher.is_within_limit, step.micro_batches)):
            step = self.build_step(step.examples)
        self.optimizer.zero_grad(set_to_none=False)  # DDP's buckets and sparse embeddings add to these in place.
        loss = torch.zeros((), device=self.accelerator.device)
        for batch in step.micro_batches:
            weight = batch.row_count / len(step.examples)
            batch_loss = self._try_micro_batch(batch, weight, is_last=batch is step.micro_batches[-1])
            if batch_loss is None:
                self.batcher.reduce_limit(batch)
                return None
            loss += batch_loss
        return loss

    def _try_micro_batch(self, batch: Batch, weight: float, is_last: bool) -> Tensor | None:
        """Return the weighted loss, or None after an out-of-memory error."""
        try:
            return self._run_backward(batch.to_device(), weight)
        except RuntimeError as error:
            if should_reduce_batch_size(error):
                return None
            raise

    def _run_backward(self, batch: Batch, weight: Tensor | float) -> Tensor:
        with self.accelerator.autocast():
            loss: Tensor = self.model(batch) * weight
        # DDP and FSDP average the gradients of the processes, and these terms must be summed.
        self.accelerator.backward(loss * self.accelerator.num_processes)
        return loss.detach()


@dataclass
class DdpGradientAccumulator(GradientAccumulator):
    """All-reduces the gradients during the backward pass of a step's last micro-batch.

    A process cannot retry that pass, because the others are waiting for it. So a micro-batch synchronizes only if one
    at least as large has succeeded before. Otherwise the dummy batch synchronizes afterwards.
    """

    verified_sizes: set[tuple[int, int]] = field(default_factory=set)  # Token counts and widths.
    has_synchronized: bool = False

    def __post_init__(self) -> None:
        # Processes run different numbers of forward passes, so these must not communicate.
        setattr(self.model, "broadcast_buffers", False)  # noqa: B010

    def compute_gradients(self, step: TrainingStep) -> Tensor:
        self.has_synchronized = False
        loss = super().compute_gradients(step)
        if not self.has_synchronized:
            self._run_backward(self.dummy_batch, 0)
        return loss

    def _try_micro_batch(self, batch: Batch, weight: float, is_last: bool) -> Tensor | None:
        token_count, width = batch.mask.numel(), batch.mask.shape[1]
        if is_last and any(token_count <= size[0] and width <= size[1] for size in self.verified_sizes):
            self.has_synchronized = True
            return self._run_backward(batch.to_device(), weight)
        with self.accelerator.no_sync(self.model):
            loss = super()._try_micro_batch(batch, weight, is_last)
        if loss is not None and self.optimizer.state:  # The optimizer allocates its memory in its first step.
            self.verified_sizes.add((token_count, width))
        return loss


class FsdpGradientAccumulator(GradientAccumulator):
    """Every pass communicates, so all processes run the same number of micro-batches, and none can retry."""

    def compute_gradients(self, step: TrainingStep) -> Tensor:
        pass_count = max(
            len(self._split_shard(step.examples, index)) for index in range(self.accelerator.num_processes)
        )
        self.optimizer.zero_grad()
        loss = torch.zeros((), device=self.accelerator.device)
        for batch in step.micro_batches:
            loss += self._run_backward(batch.to_device(), batch.row_count / len(step.examples))
        for _ in range(pass_count - len(step.micro_batches)):
            self._run_backward(self.dummy_batch, 0)
        return loss
