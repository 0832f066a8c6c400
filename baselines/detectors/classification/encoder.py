"""A fine-tuned encoder, as in the official baseline. A decoder, such as Llama, also works."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import torch
import transformers
from scipy.special import softmax
from torch import Tensor

from baselines.core.detector import AnyArray, FloatArray, IntArray, Row
from baselines.detectors.linear import get_class_labels
from baselines.detectors.neural import FineTuningDetector, NeuralDetector
from baselines.engine.batching import Batch, EncodedExample
from baselines.engine.pretrained import load_backbone

_FIRST_TOKEN_POOLING_MODELS = {"bert", "electra", "roberta", "xlm-roberta"}


class NeuralClassifier(NeuralDetector):
    """A network that computes class logits from a text's first `max_length` tokens."""

    @abstractmethod
    def encode_texts(self, texts: Sequence[str]) -> Iterable[AnyArray]:
        """Return the network's input for each text."""

    @abstractmethod
    def compute_logits(self, batch: Batch) -> Tensor: ...

    def fit(self, rows: Sequence[Row], dev: Sequence[Row]) -> None:
        self.seen_ = np.isin(range(len(self.track.classes)), get_class_labels(rows))
        super().fit(rows, dev)

    def build_examples(self, rows: Sequence[Row]) -> list[EncodedExample]:
        encoded = self.encode_texts([row.text for row in rows])
        return [EncodedExample(tokens, row.label) for tokens, row in zip(encoded, rows, strict=True)]

    def compute_loss(self, batch: Batch) -> Tensor:
        return torch.nn.functional.cross_entropy(self.compute_logits(batch).float(), batch.targets)

    def predict(self, texts: Sequence[str]) -> FloatArray:
        examples = map(EncodedExample, self.encode_texts(texts))
        logits = np.array(self.run_inference(self.compute_logits, examples, len(texts)), float)
        probabilities: FloatArray = softmax(np.where(self.seen_, logits, -np.inf), axis=1)
        return probabilities


class EncoderClassifier(NeuralClassifier, FineTuningDetector):
    auto_class = transformers.AutoModelForSequenceClassification

    def build_backbone(self, name: str | Path, dtype: torch.dtype) -> transformers.PreTrainedModel:
        classes = self.track.classes
        backbone = load_backbone(self.auto_class, name, self.dropout, num_labels=len(classes), dtype=dtype)
        backbone.config.id2label = dict(enumerate(classes))
        backbone.config.label2id = {label: index for index, label in enumerate(classes)}
        # A decoder uses the pad id to find a text's last token.
        backbone.config.get_text_config().pad_token_id = self.tokenizer.pad_id
        if backbone.config.model_type in _FIRST_TOKEN_POOLING_MODELS:
            # Only the first token is used after the last attention, so the rest of that layer skips the others.
            last_layer = backbone.base_model.get_submodule(f"encoder.layer.{backbone.config.num_hidden_layers - 1}")
            last_layer.get_submodule("attention.output").register_forward_pre_hook(_select_first_token)
        return backbone

    def encode_texts(self, texts: Sequence[str]) -> Iterable[IntArray]:
        return self.tokenizer.stream_token_ids(texts, self.tokenizer.get_max_content_tokens(self.max_length))

    def compute_logits(self, batch: Batch) -> Tensor:
        logits: Tensor = self.network.backbone(**batch.inputs).logits
        return logits


def _select_first_token(_layer: torch.nn.Module, states: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return tuple(state[:, :1] for state in states)
