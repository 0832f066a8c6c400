"""The training loop: AdamW with a linear schedule, on an `Accelerator`."""

import copy
import math
import random
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from statistics import fmean

import torch
from accelerate import Accelerator
from accelerate.utils import DynamoBackend
from torch import Tensor, nn

from baselines.engine import hardware
from baselines.engine.batching import Batch, EncodedExample, TokenBatcher, translate_oom_error
from baselines.engine.pretrained import suppress_transformers_logging
from baselines.engine.trainable import AnyNetwork, TrainableDetector
from baselines.engine.training.accelerator import open_accelerator
from baselines.engine.training.checkpoints import STEPS_PER_LOG_ENTRY, CheckpointStore, TrainingState
from baselines.engine.training.gradients import (
    DdpGradientAccumulator,
    FsdpGradientAccumulator,
    GradientAccumulator,
    TrainingStep,
)
from baselines.engine.training.sampler import sample_epoch_batches
from baselines.engine.training.tracking import start_trackers
from baselines.runtime.distributed import create_progress_bar, log_info
from baselines.runtime.launcher import read_launch_command
from baselines.runtime.prefetch import prefetch_items
from scorer.errors import InputError, Setting
from scorer.metrics.registry import METRICS

ValidationFunction = Callable[[], float]
_MAX_GRADIENT_NORM = 1.0
_PREFETCHED_STEPS = 4
_MAX_PENDING_LOSSES = 200  # Reading a loss blocks until the device is idle.


@suppress_transformers_logging()
@translate_oom_error()
def train_network(
    detector: TrainableDetector,
    examples: Sequence[EncodedExample],
    validate: ValidationFunction | None,
    epochs: int,
    stage: str,
) -> list[dict[str, float]]:
    """Train `detector.network` in place, and return the history of the loss and the validation metric.

    The network ends with the weights of the epoch that `validate` scores best. `stage` names the checkpoint directory.
    """
    if not examples:
        raise InputError("there is nothing to train on: every text is empty")
    shortest_example = detector.augment_example(min(examples, key=len), random.Random(detector.seed))
    dummy_batch = detector.collate([shortest_example]).to_device()
    with (
        torch.enable_grad(),
        hardware.use_seed(detector.seed),
        open_accelerator(detector) as accelerator,
        _configure_for_training(detector, accelerator, dummy_batch),
    ):
        return _TrainingLoop(detector, accelerator, examples, epochs, stage, dummy_batch).run(validate)


class _TrainingLoop:
    """Trains a copy of the detector's network, because `Accelerator.prepare` modifies what it is given.

    The copy is shallow, and shares the weights. Under FSDP it is deep: the original waits on the host, and receives
    the gathered weights for each validation, so that prediction and saving never see a sharded network.
    """

    def __init__(
        self,
        detector: TrainableDetector,
        accelerator: Accelerator,
        examples: Sequence[EncodedExample],
        epochs: int,
        stage: str,
        dummy_batch: Batch,
    ) -> None:
        self.detector = detector
        self.accelerator = accelerator
        self.examples = examples
        self.epochs = epochs
        self.stage = stage
        self.steps_per_epoch = math.ceil(len(examples) / detector.batch_size)
        self.original_network = detector.network
        if accelerator.is_fsdp2:
            # The memo keeps the loss function bound to the detector.
            self.network = copy.deepcopy(detector.network.cpu(), {id(detector): detector})
            accumulator_class: type[GradientAccumulator] = FsdpGradientAccumulator
        else:
            self.network = copy.copy(detector.network)
            accumulator_class = DdpGradientAccumulator if accelerator.use_distributed else GradientAccumulator
        model, self.optimizer = accelerator.prepare(self.network, _build_optimizer(detector, self.network))
        self.weights = [weight for weight in self.network.parameters() if weight.requires_grad]
        batcher = TokenBatcher(detector.collate, detector.tokens_at_once)
        self.accumulator = accumulator_class(accelerator, model, self.optimizer, batcher, dummy_batch)
        self.checkpoints = None
        if detector.checkpoint_directory:
            directory = detector.checkpoint_directory / stage
            self.checkpoints = CheckpointStore(directory, detector.checkpoint_minutes, accelerator, self.network)
        self.state = self.checkpoints.restore() if self.checkpoints else TrainingState()
        self.pending_losses: list[Tensor] = []

    def run(self, validate: ValidationFunction | None) -> list[dict[str, float]]:
        if read_launch_command():
            log_info(f"Training on {self._describe_setup()}.")
        with (
            start_trackers(self.accelerator, self.detector, self.stage, self.state.step) as is_tracked,
            create_progress_bar(self.stage, self.epochs * self.steps_per_epoch, "step") as bar,
        ):
            bar.update(self.state.step)
            for epoch in range(self.state.step // self.steps_per_epoch, self.epochs):
                with self._use_training_network():
                    self._run_epoch(epoch, is_tracked, bar.update)
                if validate:
                    self._record_validation(epoch + 1, validate())
        if self.state.best_weights:
            self.original_network.load_trainable_weights(self.state.best_weights)
        return self.state.build_history(self.steps_per_epoch)

    def _describe_setup(self) -> str:
        description = f"{self.accelerator.device.type} in {self.detector.effective_precision}"
        if self.accelerator.is_fsdp2 or self.accelerator.use_distributed:
            strategy = "FSDP2" if self.accelerator.is_fsdp2 else "DDP"
            description += f", with {strategy} and a world size of {self.accelerator.num_processes}"
        return description + (", compiled" if _is_compiled(self.accelerator) else "")

    @contextmanager
    def _use_training_network(self) -> Iterator[None]:
        """Make the copy the detector's network, which its loss function reads. Afterwards the original is current."""
        if self.accelerator.is_fsdp2:
            self.original_network.cpu()
        self.detector.network = self.network.train()
        try:
            yield
        finally:
            self.detector.network = self.original_network
        if self.accelerator.is_fsdp2:
            self.optimizer.zero_grad()
            self.original_network.load_trainable_weights(self.network.get_trainable_weights())
            self.original_network.to(self.accelerator.device)

    def _run_epoch(self, epoch: int, is_tracked: bool, advance_progress: Callable[[], object]) -> None:
        unlogged_steps: list[TrainingStep] = []
        start_time = time.perf_counter()
        for step in prefetch_items(self._iter_steps(epoch), _PREFETCHED_STEPS):
            # Before a step and not after it, so that a resumed run never skips a validation.
            if self.checkpoints and self.checkpoints.is_due(self.state.step):
                self._read_losses()
                self.checkpoints.save(self.state)
            self._run_step(step)
            advance_progress()
            if is_tracked:
                unlogged_steps.append(step)
                if self.state.step % STEPS_PER_LOG_ENTRY == 0 or self.state.step % self.steps_per_epoch == 0:
                    self._log_steps(unlogged_steps, start_time)
                    unlogged_steps, start_time = [], time.perf_counter()
        self._read_losses()

    def _iter_steps(self, epoch: int) -> Iterator[TrainingStep]:
        """Yield the steps of `epoch` that are not finished."""
        detector = self.detector
        lengths = [len(example) for example in self.examples]
        batches = sample_epoch_batches(lengths, detector.batch_size, detector.group_by_length, detector.seed, epoch)
        for batch_index in range(self.state.step % self.steps_per_epoch, len(batches)):
            rng = random.Random(f"{detector.seed} {epoch} {batch_index}")
            examples = [detector.augment_example(self.examples[index], rng) for index in batches[batch_index]]
            yield self.accumulator.build_step(examples)

    def _run_step(self, step: TrainingStep) -> None:
        seed_key = f"{self.detector.seed} {self.state.step} {self.accelerator.process_index}"
        hardware.seed_generators(zlib.crc32(seed_key.encode()))
        loss = self.accumulator.compute_gradients(step)
        self.accelerator.clip_grad_norm_(self.weights, _MAX_GRADIENT_NORM)
        for group in self.optimizer.param_groups:
            group["lr"] = group["peak_lr"] * self._get_schedule_factor()
        self.optimizer.step()
        self.state.step += 1
        self.pending_losses.append(self.accelerator.reduce(loss, "sum"))
        if len(self.pending_losses) == _MAX_PENDING_LOSSES:
            self._read_losses()

    def _get_schedule_factor(self) -> float:
        step_count = self.epochs * self.steps_per_epoch
        warmup_steps = math.ceil(self.detector.warmup * step_count)
        if self.state.step < warmup_steps:
            return self.state.step / warmup_steps
        return (step_count - self.state.step) / (step_count - warmup_steps)

    def _read_losses(self) -> None:
        losses = torch.stack(self.pending_losses).tolist() if self.pending_losses else []
        if not all(map(math.isfinite, losses)):
            raise InputError(
                t"the training loss is NaN or infinite by step {self.state.step:,} "
                t"(learning rate {self.detector.learning_rate:g}, {self.detector.effective_precision}); "
                t"reduce {Setting('learning_rate')}, or use {Setting('precision', 'fp32')}"
            )
        self.state.losses += losses
        self.pending_losses = []

    def _log_steps(self, steps: Sequence[TrainingStep], start_time: float) -> None:
        self._read_losses()
        seconds = time.perf_counter() - start_time
        lengths = [len(example) for step in steps for example in step.examples]
        metrics = {
            "train/loss": fmean(self.state.losses[-len(steps) :]),
            "train/learning_rate": self.optimizer.param_groups[0]["lr"],
            "train/examples_per_second": len(lengths) / seconds,
            "train/tokens_per_second": sum(lengths) / seconds,
        }
        self.accelerator.log(metrics, self.state.step)

    def _record_validation(self, epoch: int, value: float) -> None:
        metric = METRICS[self.detector.track.metric]
        log_info(f"Epoch {epoch}: validation {metric.title} {metric.format(value)}")
        self.accelerator.log({f"validation/{self.detector.track.metric}": value}, self.state.step)
        self.state.validation_values.append(value)
        if value == (max if metric.higher_is_better else min)(self.state.validation_values):
            # The last epoch's weights are already in the network.
            self.state.best_weights = self.original_network.get_trainable_weights() if epoch < self.epochs else {}


def _is_compiled(accelerator: Accelerator) -> bool:
    return accelerator.state.dynamo_plugin.backend != DynamoBackend.NO


def _build_optimizer(detector: TrainableDetector, network: AnyNetwork) -> torch.optim.AdamW:
    groups = []
    peak_rates = (detector.learning_rate, detector.effective_head_learning_rate)
    for module, peak_rate in zip((network.backbone, network.head), peak_rates, strict=True):
        weights = [weight for weight in module.parameters() if weight.requires_grad] if module is not None else []
        matrices = [weight for weight in weights if weight.ndim > 1]
        vectors = [weight for weight in weights if weight.ndim <= 1]
        groups.append({"params": matrices, "peak_lr": peak_rate, "weight_decay": detector.weight_decay})
        groups.append({"params": vectors, "peak_lr": peak_rate, "weight_decay": 0.0})
    return torch.optim.AdamW([group for group in groups if group["params"]], fused=True)


@contextmanager
def _configure_for_training(detector: TrainableDetector, accelerator: Accelerator, batch: Batch) -> Iterator[None]:
    """Within the block, freeze the weights that the loss does not depend on, whose gradients DDP would wait for."""
    network = detector.network.eval()  # In training mode, some models skip layers at random.
    with accelerator.autocast():
        used_weights = _find_leaf_tensors(network(batch))
    unused_weights = [weight for weight in network.parameters() if weight.requires_grad and weight not in used_weights]
    for weight in unused_weights:
        weight.requires_grad_(False)
    embeddings = []
    if not (accelerator.use_distributed or accelerator.is_fsdp2):
        for leaf in used_weights:
            leaf.grad = torch.zeros_like(leaf)  # Dense, so that sparse gradients accumulate into it.
        if hardware.is_cpu() and not _is_compiled(accelerator):
            embeddings = [module for module in network.modules() if isinstance(module, nn.Embedding)]
    for embedding in embeddings:
        embedding.sparse = True  # Otherwise each micro-batch fills a vocabulary-sized gradient with zeros.
    try:
        yield
    finally:
        for weight in unused_weights:
            weight.requires_grad_(True)
        for embedding in embeddings:
            embedding.sparse = False
        network.zero_grad()
        network.eval()


def _find_leaf_tensors(output: Tensor) -> set[Tensor]:
    """Return the tensors that `output.backward()` would give a gradient, without allocating the gradients."""
    visited_nodes, pending_nodes = set(), [output.grad_fn]
    while pending_nodes:
        if (node := pending_nodes.pop()) and node not in visited_nodes:
            visited_nodes.add(node)
            pending_nodes += (next_node for next_node, _ in node.next_functions)
    return {node.variable for node in visited_nodes if hasattr(node, "variable")}
