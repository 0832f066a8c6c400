"""Base classes of the detectors that are trained by gradient descent."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import batched
from pathlib import Path
from typing import ClassVar

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from transformers import PreTrainedModel

from baselines.core.decoding import evaluate_scores
from baselines.core.detector import FloatArray, PositiveInt, Row
from baselines.data.splits import split_validation_rows
from baselines.engine import hardware
from baselines.engine.batching import Batch, EncodedExample, translate_oom_error
from baselines.engine.errors import translate_load_error, translate_write_error
from baselines.engine.inference import ForwardFunction, run_inference
from baselines.engine.pretrained import (
    AutoClass,
    add_lora,
    load_backbone,
    resolve_model_precision,
    suppress_transformers_logging,
)
from baselines.engine.tokenizer import Tokenizer
from baselines.engine.trainable import Network, TrainableDetector
from baselines.engine.training.loop import train_network
from baselines.runtime.distributed import map_sharded


class NeuralDetector(TrainableDetector):
    """Trains a network on the rows, and keeps its best epoch."""

    @abstractmethod
    def build_examples(self, rows: Sequence[Row]) -> list[EncodedExample]: ...

    @abstractmethod
    def compute_loss(self, batch: Batch) -> Tensor: ...

    def fit(self, rows: Sequence[Row], dev: Sequence[Row]) -> None:
        self.prepare_training()
        # With one epoch there is no epoch to select, so no rows are held out.
        validation_fraction = self.validation if self.epochs > 1 else 0
        rows, dev = split_validation_rows(rows, dev, self.track, validation_fraction, self.seed)
        self.run_epochs("training", self.build_examples(rows), dev, self.epochs)

    def prepare_training(self) -> None:
        self.build_network()

    def run_epochs(self, stage: str, examples: Sequence[EncodedExample], dev: Sequence[Row], epochs: int) -> None:
        """Train on `examples`, keeping the best epoch on `dev`. `stage` names the checkpoints and the log."""

        def compute_validation_metric() -> float:
            scores = map_sharded(lambda texts: list(self.predict(texts)), [row.text for row in dev])
            return evaluate_scores(self.track, [row.label for row in dev], scores, self.boundary_rule)

        self.training_history += train_network(
            self, examples, compute_validation_metric if dev else None, epochs, stage
        )

    def run_inference(
        self, forward: ForwardFunction, examples: Iterable[EncodedExample], total: int | None = None
    ) -> list[FloatArray]:
        self.network.eval()
        precision = self.effective_precision
        if self.group_by_length:
            return run_inference(forward, self.collate, examples, precision, self.tokens_at_once, "predicting", total)
        batches = batched(examples, self.batch_size, strict=False)
        return [*run_inference(forward, self.collate, batch, precision, self.tokens_at_once) for batch in batches]


class FineTuningDetector(NeuralDetector):
    """Fine-tunes a pretrained model, fully or with LoRA, with an optional head."""

    lora_rank: PositiveInt | None = None
    """The rank of LoRA adapters. If it is set, the pretrained weights stay frozen, so a large language model fits on
    one GPU. The saved detector holds only the adapters and the head, and names the pretrained model."""

    auto_class: ClassVar[AutoClass]

    def build_backbone(self, name: str | Path, dtype: torch.dtype) -> PreTrainedModel:
        return load_backbone(self.auto_class, name, self.dropout, dtype=dtype)

    def build_head(self, backbone: PreTrainedModel) -> nn.Module | None:
        return None

    @property
    def frozen_settings(self) -> Sequence[str]:
        return ["model"] if self.lora_rank else []

    @property
    def effective_precision(self) -> hardware.Precision:
        return self._precision

    def build_network(self, name: str | Path | None = None) -> None:
        name = name or self.model
        self._precision = resolve_model_precision(self.precision, name)
        self.tokenizer = Tokenizer(name)
        self.collate = replace(self.tokenizer.collate, max_width=min(self.max_length, self.tokenizer.max_length))
        with hardware.use_seed(self.seed), translate_oom_error():
            backbone = self.build_backbone(name, hardware.DTYPES[self._precision if self.lora_rank else "fp32"])
            backbone.config.use_cache = False
            if self.lora_rank:
                add_lora(backbone, self.lora_rank)
            head = self.build_head(backbone)
            self.network: Network[PreTrainedModel, nn.Module | None] = Network(backbone, head, self.compute_loss)

    def save(self, directory: Path) -> None:
        self.longest_input_: int | None = self.tokenizer.max_length
        super().save(directory)
        if self.lora_rank:
            save_weights(self.network.get_trainable_weights(), directory / "lora.safetensors")
            return
        with translate_write_error("the model"), suppress_transformers_logging():
            self.network.backbone.save_pretrained(directory / "backbone")
            self.tokenizer.transformers_tokenizer.save_pretrained(directory / "backbone")
        if self.network.head is not None:
            save_weights(self.network.head.state_dict(), directory / "head.safetensors")

    def load(self, directory: Path) -> None:
        super().load(directory)
        if self.lora_rank:
            self.build_network()
            with translate_load_error(directory):
                self.network.load_trainable_weights(load_file(directory / "lora.safetensors"))
            return
        if not any(directory.glob("backbone/*.safetensors")):
            raise FileNotFoundError("its weights are missing")
        self.build_network(directory / "backbone")
        self.tokenizer.max_length = self.longest_input_ or self.tokenizer.configured_max_length
        if self.network.head is not None:
            load_head(self.network.head, directory)


def save_weights(weights: Mapping[str, Tensor], path: Path) -> None:
    with translate_write_error("the model"):
        # An LSTM's weights on a GPU are views of one buffer, which safetensors rejects.
        save_file({name: weight.to("cpu", copy=True) for name, weight in weights.items()}, path)


def load_head(head: nn.Module, directory: Path) -> None:
    with translate_load_error(directory):
        head.load_state_dict(load_file(directory / "head.safetensors"))
