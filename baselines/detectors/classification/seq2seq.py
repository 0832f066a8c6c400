"""T5 and FLAN-T5 as classifiers: a class's score is the likelihood of its name as the answer to a question."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
import transformers
from torch import Tensor
from transformers.modeling_outputs import BaseModelOutput

from baselines.core.detector import IntArray, Row
from baselines.detectors.classification.encoder import NeuralClassifier
from baselines.detectors.neural import FineTuningDetector
from baselines.engine import hardware
from baselines.engine.batching import Batch
from scorer.errors import UsageError

_IGNORE_INDEX = -100  # transformers and torch both exclude this label from a loss.
_MAX_ANSWER_TOKENS = 32


class Seq2SeqClassifier(NeuralClassifier, FineTuningDetector):
    model: str = "google-t5/t5-small"
    question: str = "Who wrote the text above: {classes}?"
    """The prompt that follows the text. `{classes}` is replaced by the class names, joined by "or"."""

    auto_class = transformers.AutoModelForSeq2SeqLM

    def build_network(self, name: str | Path | None = None) -> None:
        super().build_network(name)
        names = self.tokenizer.encode_texts(self.track.classes, _MAX_ANSWER_TOKENS)
        answers = [torch.tensor(ids.tolist() + self.tokenizer.suffix) for ids in names]
        padded = torch.nn.utils.rnn.pad_sequence(answers, batch_first=True, padding_value=_IGNORE_INDEX)
        self._answers = padded.to(hardware.get_device())

    def encode_texts(self, texts: Sequence[str]) -> Iterable[IntArray]:
        """Return each text's token ids followed by the question's. Only the text is truncated."""
        (question,) = self.tokenizer.encode_texts([self.question.replace("{classes}", " or ".join(self.track.classes))])
        max_text_tokens = self.tokenizer.get_max_content_tokens(self.max_length) - len(question)
        if max_text_tokens < 1:
            raise UsageError(
                f"max_length={self.max_length} is too small: the question alone has {len(question)} tokens"
            )
        return (np.append(tokens, question) for tokens in self.tokenizer.stream_token_ids(texts, max_text_tokens))

    def compute_logits(self, batch: Batch) -> Tensor:
        encoded = self._run_encoder(batch)  # Once, for all the answers.
        likelihoods = [
            self._compute_log_likelihood(encoded, batch, answer.repeat(batch.row_count, 1)) for answer in self._answers
        ]
        return torch.stack(likelihoods, dim=1)

    def compute_loss(self, batch: Batch) -> Tensor:
        return -self._compute_log_likelihood(self._run_encoder(batch), batch, self._answers[batch.targets]).mean()

    def _run_encoder(self, batch: Batch) -> BaseModelOutput:
        encoded: BaseModelOutput = self.network.backbone.get_encoder()(**batch.inputs)
        return encoded

    def _compute_log_likelihood(self, encoded: BaseModelOutput, batch: Batch, answers: Tensor) -> Tensor:
        """Return the log-probability of each text's answer."""
        outputs = self.network.backbone(encoder_outputs=encoded, attention_mask=batch.mask.long(), labels=answers)
        token_losses = torch.nn.functional.cross_entropy(
            outputs.logits.float().transpose(1, 2), answers, reduction="none"
        )
        return -token_losses.sum(1)


class PromptedClassifier(Seq2SeqClassifier):
    """A zero-shot classifier, which is not trained."""

    zero_shot = True

    @property
    def uses_dev(self) -> bool:
        return False

    @property
    def ignored_settings(self) -> Mapping[str, str]:
        optimizer_settings = ["epochs", "learning_rate", "batch_size", "weight_decay", "warmup", "lora_rank"]
        other_settings = ["dropout", "validation", "checkpoint_minutes"]
        return dict.fromkeys(optimizer_settings + other_settings, "a prompted model is not trained")

    def fit(self, rows: Sequence[Row], dev: Sequence[Row]) -> None:
        self.seen_ = np.ones(len(self.track.classes), bool)
        self.build_network()
