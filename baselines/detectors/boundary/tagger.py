"""A token tagger: the official subtask C baseline, with TM-TREK's heads, losses and pretraining."""

import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple

import torch
import transformers
from scipy.special import expit
from torch import Tensor
from transformers import PreTrainedModel

from baselines.core.decoding import aggregate_word_scores
from baselines.core.detector import FloatArray, IntArray, PositiveFloat, PositiveInt, Proportion, Row, Scores
from baselines.data.loading import read_rows
from baselines.detectors.boundary.augmentation import splice_rows
from baselines.detectors.boundary.heads import HeadName, TaggingHead
from baselines.detectors.boundary.longformer import build_band_mask, convert_to_roberta
from baselines.detectors.boundary.losses import LOSSES, LossName, compute_masked_mean
from baselines.detectors.boundary.windows import build_windows, merge_window_outputs
from baselines.detectors.neural import FineTuningDetector
from baselines.engine import hardware
from baselines.engine.batching import Batch, EncodedExample
from baselines.engine.pretrained import load_backbone
from baselines.engine.tokenizer import TokenizedText
from baselines.engine.trainable import Network
from scorer.errors import Setting, UsageError
from scorer.text.normalization import count_words
from scorer.tracks.definitions import TRACKS


class TokenOutputs(NamedTuple):
    """The head's outputs and the word index of each token of a text."""

    outputs: FloatArray
    word_indices: IntArray


class WindowTagger(FineTuningDetector):
    """Computes outputs for every token, in overlapping windows. The first output is the logit of "machine"."""

    head: HeadName = "linear"
    """The layers that map hidden states to tags: a linear layer alone, after a unidirectional or bidirectional LSTM,
    or before a conditional random field (CRF)."""
    head_learning_rate: PositiveFloat | None = None
    """The learning rate of the head. The default is `learning_rate`."""
    loss: LossName = "bce"
    """The training loss. `bce` is binary cross-entropy, and the others are those that TM-TREK compared."""
    overlap: Proportion = 0.25
    """The minimum overlap of consecutive windows, as a fraction of a window."""
    layers: PositiveInt | None = None
    """The number of the model's first layers to keep. By default, all are kept."""

    auto_class = transformers.AutoModel
    outputs: ClassVar[int] = 1

    @property
    def ignored_settings(self) -> Mapping[str, str]:
        return {"loss": "a CRF has its own loss"} if self.head == "crf" else {}

    @property
    def effective_head_learning_rate(self) -> float:
        return self.head_learning_rate or self.learning_rate

    def build_network(self, name: str | Path | None = None) -> None:
        super().build_network(name)
        self.network: Network[PreTrainedModel, TaggingHead]

    def build_backbone(self, name: str | Path, dtype: torch.dtype) -> PreTrainedModel:
        return convert_to_roberta(self.load_backbone(name, dtype))

    def load_backbone(self, name: str | Path, dtype: torch.dtype) -> PreTrainedModel:
        return load_backbone(self.auto_class, name, self.dropout, self.layers, dtype=dtype)

    def build_head(self, backbone: PreTrainedModel) -> TaggingHead:
        return TaggingHead(self.head, backbone.config.get_text_config().hidden_size, self.outputs)

    def build_examples(self, rows: Sequence[Row]) -> list[EncodedExample]:
        tokenized = self.tokenizer.stream_tokenized_texts([row.text for row in rows])
        return [
            EncodedExample(ids[window], word_indices[window] >= row.label)
            for row, (ids, word_indices) in zip(rows, tokenized, strict=True)
            for window in self.get_training_windows(len(ids))
        ]

    def get_windows(self, length: int) -> list[slice]:
        return build_windows(length, self.tokenizer.get_max_content_tokens(self.max_length), self.overlap)

    def get_training_windows(self, length: int) -> list[slice]:
        return self.get_windows(length)

    def compute_loss(self, batch: Batch) -> Tensor:
        states, mask = self.compute_hidden_states(batch)
        head = self.network.head
        loss = head.crf.compute_loss if head.crf else LOSSES[self.loss]
        return loss(head(states, mask)[..., 0], batch.targets, mask).mean()

    def tag_texts(self, texts: Sequence[str]) -> list[TokenOutputs]:
        tokenized: list[TokenizedText] = []

        def iter_windows() -> Iterator[EncodedExample]:
            for text in self.tokenizer.stream_tokenized_texts(texts):
                tokenized.append(text)
                yield from (EncodedExample(text.ids[window]) for window in self.get_windows(len(text.ids)))

        outputs = iter(self.run_inference(self._compute_window_outputs, iter_windows()))
        return [
            TokenOutputs(merge_window_outputs(self.get_windows(len(ids)), outputs), word_indices)
            for ids, word_indices in tokenized
        ]

    def compute_hidden_states(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the hidden states of the content tokens, and their mask. Both are padded on the right."""
        inputs = batch.inputs
        width = batch.mask.shape[1]
        radius = getattr(self.network.backbone.config, "attention_radius", width)
        if radius < width:
            inputs["attention_mask"] = build_band_mask(batch.mask, radius)
        hidden: Tensor = self.network.backbone(**inputs).last_hidden_state

        lengths = batch.mask.sum(1, keepdim=True)
        positions = torch.arange(width - self.collate.special_token_count, device=hidden.device)
        mask = positions < lengths - self.collate.special_token_count
        if not self.collate.pad_left:
            return hidden.narrow(1, len(self.collate.prefix), len(positions)), mask
        indices = positions + (width - lengths) + len(self.collate.prefix)
        return hidden.take_along_dim(indices.clamp(max=width - 1)[..., None], dim=1), mask

    def _compute_window_outputs(self, batch: Batch) -> Tensor:
        states, mask = self.compute_hidden_states(batch)
        outputs: Tensor = self.network.head(states, mask)
        if crf := self.network.head.crf:
            return crf.compute_marginal_logits(outputs[..., 0], mask)[..., None]
        return outputs


class BoundaryTagger(WindowTagger):
    rule: Literal["first", "cut"] = "first"
    """How tags become a boundary: at the `first` word that is tagged as machine, as in the papers, or at the `cut`
    with the highest likelihood given all tags."""
    pretrain: Literal["none", "splice", "classify"] = "none"
    """A pretraining stage on `pretrain_file`. `splice` tags human texts that are joined to machine texts, and
    `classify` classifies entire texts."""
    pretrain_file: str = ""
    """A training file of subtask A or B, for pretraining."""
    pretrain_rows: PositiveInt = 10_000
    """The number of pretraining texts."""
    pretrain_epochs: PositiveInt = 1
    """The number of pretraining epochs."""
    official_padding: bool = False
    """Whether to pad every text to `max_length` and run Longformer's own implementation, as the official script
    does. The tags are the same, and it is much slower."""

    @property
    def ignored_settings(self) -> Mapping[str, str]:
        pretrain_settings = ["pretrain_file", "pretrain_rows", "pretrain_epochs"] if self.pretrain == "none" else []
        return {
            **super().ignored_settings,
            **dict.fromkeys(pretrain_settings, "it needs pretrain=splice or pretrain=classify"),
        }

    @property
    def boundary_rule(self) -> str:
        return self.rule

    def build_network(self, name: str | Path | None = None) -> None:
        super().build_network(name)
        if self.official_padding:
            self.collate = replace(self.collate, min_width=self.collate.max_width)

    def build_backbone(self, name: str | Path, dtype: torch.dtype) -> PreTrainedModel:
        return self.load_backbone(name, dtype) if self.official_padding else super().build_backbone(name, dtype)

    def prepare_training(self) -> None:
        if self.pretrain == "none":
            self.build_network()
            return
        if not self.pretrain_file:
            raise UsageError(
                t"pretrain={self.pretrain} needs {Setting('pretrain_file', 'FILE')}, a training file of subtask A or B"
            )
        pretrain_rows = read_rows(self.pretrain_file, TRACKS["b"])
        self.build_network()
        rng = random.Random(self.seed)
        if self.pretrain == "splice":
            spliced = splice_rows(pretrain_rows, self.pretrain_rows, rng, at_sentences=True)
            self.run_epochs("pretraining", self.build_examples(spliced), (), self.pretrain_epochs)
        else:
            self._pretrain_classifier(rng.sample(pretrain_rows, min(self.pretrain_rows, len(pretrain_rows))))

    def predict(self, texts: Sequence[str]) -> Scores:
        return [
            aggregate_word_scores(expit(outputs[:, 0]), word_indices, count_words(text))
            for text, (outputs, word_indices) in zip(texts, self.tag_texts(texts), strict=True)
        ]

    def _pretrain_classifier(self, rows: Sequence[Row]) -> None:
        """Train the backbone to classify entire texts, through a temporary head."""

        def compute_classification_loss(batch: Batch) -> Tensor:
            states, mask = self.compute_hidden_states(batch)
            logits = compute_masked_mean(self.network.head(states, mask)[..., 0], mask)
            return torch.nn.functional.binary_cross_entropy_with_logits(logits, batch.targets)

        max_tokens = self.tokenizer.get_max_content_tokens(self.max_length)
        token_ids = self.tokenizer.encode_texts([row.text for row in rows], max_tokens)
        examples = [
            EncodedExample(ids, float(row.label > 0)) for ids, row in zip(token_ids, rows, strict=True) if len(ids)
        ]
        tagger = self.network
        with hardware.use_seed(self.seed):
            head = TaggingHead("linear", tagger.backbone.config.get_text_config().hidden_size)
        self.network = Network(tagger.backbone, head, compute_classification_loss)
        self.run_epochs("pretraining", examples, (), self.pretrain_epochs)
        self.network = tagger
