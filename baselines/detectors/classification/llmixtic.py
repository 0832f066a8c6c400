"""LLMixtic: three statistics of each token under each frozen language model, into a small Transformer encoder."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from torch import Tensor, nn

from baselines.core.detector import FloatArray, PositiveInt, Proportion
from baselines.detectors.classification.encoder import NeuralClassifier
from baselines.detectors.neural import load_head, save_weights
from baselines.engine import hardware
from baselines.engine.batching import Batch, Collator
from baselines.engine.trainable import Network
from baselines.features.token_statistics import TokenStatistic, check_same_vocabulary, extract_token_statistics

_INPUT_STATISTICS = [TokenStatistic.LOG_PROBABILITY, TokenStatistic.TOP_LOG_PROBABILITY, TokenStatistic.ENTROPY]
_ATTENTION_HEADS = 4


class TokenStatisticsEncoder(nn.Module):
    def __init__(self, feature_count: int, width: int, layer_count: int, class_count: int, dropout: float) -> None:
        super().__init__()
        self.project = nn.Linear(feature_count, width)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(width, _ATTENTION_HEADS, 2 * width, dropout, batch_first=True)
            for _ in range(layer_count)
        )
        self.classify = nn.Linear(width, class_count)

    def forward(self, tokens: Tensor, mask: Tensor) -> Tensor:
        states = self.project(tokens)
        for layer in self.layers:
            states = layer(states, src_key_padding_mask=~mask)
        mean = states.masked_fill(~mask[..., None], 0).sum(1) / mask.sum(1, keepdim=True)
        logits: Tensor = self.classify(mean)
        return logits


class LlmixticClassifier(NeuralClassifier):
    model: str = "openai-community/gpt2"
    """The frozen language models, comma-separated. They must share a tokenizer."""
    dropout: Proportion | None = None
    """The dropout rate of the Transformer encoder. The default is no dropout."""
    head_width: PositiveInt = 32
    """The width of each of the Transformer encoder's four attention heads."""
    layers: PositiveInt = 1
    """The number of layers in the Transformer encoder."""

    @property
    def frozen_settings(self) -> Sequence[str]:
        return ["model"]

    def build_network(self) -> None:
        names = self.model.split(",")
        check_same_vocabulary(names)
        self.collate = Collator(max_width=self.max_length)
        width = _ATTENTION_HEADS * self.head_width
        with hardware.use_seed(self.seed):
            encoder = TokenStatisticsEncoder(
                len(_INPUT_STATISTICS) * len(names), width, self.layers, len(self.track.classes), self.dropout or 0
            )
        self.network: Network[None, TokenStatisticsEncoder] = Network(None, encoder, self.compute_loss)

    def encode_texts(self, texts: Sequence[str]) -> list[FloatArray]:
        """Return each text's array of all models' statistics by token. An empty text has one row of zeros."""
        model_statistics = [
            extract_token_statistics(texts, name, self.max_length, self.precision) for name in self.model.split(",")
        ]
        encoded = []
        for text_statistics in zip(*model_statistics, strict=True):
            rows = np.hstack([statistics[:, _INPUT_STATISTICS] for statistics in text_statistics])
            encoded.append(rows if len(rows) else np.zeros((1, rows.shape[1])))
        return encoded

    def compute_logits(self, batch: Batch) -> Tensor:
        logits: Tensor = self.network.head(batch.tokens, batch.mask)
        return logits

    def save(self, directory: Path) -> None:
        super().save(directory)
        save_weights(self.network.head.state_dict(), directory / "head.safetensors")

    def load(self, directory: Path) -> None:
        super().load(directory)
        self.build_network()
        load_head(self.network.head, directory)
