"""A transformers classifier or tagger that is already fine-tuned, as a detector."""

from collections.abc import Sequence

import numpy as np
import transformers
from scipy.special import expit, softmax

from baselines.core.decoding import aggregate_word_scores
from baselines.core.detector import Detector, FloatArray, IntArray, Row, Scores, SequenceLength
from baselines.detectors.boundary.windows import build_windows, merge_window_outputs
from baselines.engine.batching import EncodedExample
from baselines.engine.frozen import load_frozen_model, load_frozen_tokenizer
from baselines.engine.hardware import Precision
from baselines.engine.inference import run_inference
from baselines.engine.pretrained import resolve_model_precision
from baselines.model.fine_tuned import map_outputs_to_classes, read_head_config
from scorer.errors import Setting, UsageError
from scorer.text.normalization import count_words

_WINDOW_OVERLAP = 0.25


class FineTunedAdapter(Detector):
    """Runs an existing model. It learns nothing, and a saved model refers to the weights by name."""

    model: str = ""
    """The directory or hub id of a sequence classification model, or for subtask C a token classification model."""
    labels: str = ""
    """The class of each of the model's outputs, comma-separated, as in `machine,human`. By default, the label names
    in the model's configuration are used."""
    max_length: SequenceLength = 512
    """A classifier truncates a text to this many tokens. A tagger reads all of it, in windows of this size."""
    precision: Precision = "auto"
    """The floating-point format of inference. `auto` is half precision where the hardware supports it."""

    zero_shot = True
    externally_trained = True

    @property
    def uses_dev(self) -> bool:
        return False

    @property
    def frozen_settings(self) -> Sequence[str]:
        return ["model"]

    def fit(self, rows: Sequence[Row], dev: Sequence[Row]) -> None:
        if not self.model:
            raise UsageError(t"no fine-tuned model is named; pass {Setting('model', 'DIRECTORY_OR_HUB_ID')}")
        self.output_classes_ = map_outputs_to_classes(read_head_config(self.model), self.track, self.labels)

    def predict(self, texts: Sequence[str]) -> Scores:
        if self.track.is_boundary:
            return self._tag_words(texts)
        tokenizer = load_frozen_tokenizer(self.model)
        token_ids = tokenizer.encode_texts(texts, tokenizer.get_max_content_tokens(self.max_length))
        return self._compute_probabilities(np.array(self._compute_logits(token_ids), float))

    def _tag_words(self, texts: Sequence[str]) -> list[FloatArray]:
        tokenizer = load_frozen_tokenizer(self.model)
        tokenized = list(tokenizer.stream_tokenized_texts(texts))
        window_size = tokenizer.get_max_content_tokens(self.max_length)
        text_windows = [build_windows(len(ids), window_size, _WINDOW_OVERLAP) for ids, _ in tokenized]
        sequences = [
            ids[window] for (ids, _), windows in zip(tokenized, text_windows, strict=True) for window in windows
        ]
        outputs = map(self._strip_padding, self._compute_logits(sequences), map(len, sequences), strict=True)
        scores = []
        for text, (_, word_indices), windows in zip(texts, tokenized, text_windows, strict=True):
            machine = (
                self._compute_probabilities(merge_window_outputs(windows, outputs))[:, 1] if windows else np.empty(0)
            )
            scores.append(aggregate_word_scores(machine, word_indices, count_words(text)))
        return scores

    def _strip_padding(self, logits: FloatArray, token_count: int) -> FloatArray:
        """Return the rows of a window's `token_count` content tokens, without padding or special tokens."""
        collate = load_frozen_tokenizer(self.model).collate
        start = len(logits) - len(collate.suffix) - token_count if collate.pad_left else len(collate.prefix)
        return logits[start : start + token_count]

    def _compute_logits(self, sequences: Sequence[IntArray]) -> list[FloatArray]:
        is_tagger = self.track.is_boundary
        auto_class = (
            transformers.AutoModelForTokenClassification
            if is_tagger
            else transformers.AutoModelForSequenceClassification
        )
        precision = resolve_model_precision(self.precision, self.model)
        tokenizer, network = load_frozen_model(auto_class, self.model, precision=precision)
        network.config.pad_token_id = tokenizer.pad_id  # A decoder uses it to find the last token.
        examples = map(EncodedExample, sequences)
        return run_inference(
            lambda batch: network(**batch.inputs).logits,
            tokenizer.collate,
            examples,
            precision,
            progress_title="predicting",
            total=len(sequences),
        )

    def _compute_probabilities(self, logits: FloatArray) -> FloatArray:
        """Map rows of logits to class probabilities, summing the outputs that belong to one class."""
        classes = self.output_classes_
        if len(classes) == 1:
            probabilities = expit(logits[:, 0])
            return np.column_stack(
                [1 - probabilities, probabilities] if classes[0] else [probabilities, 1 - probabilities]
            )
        class_count = len(self.track.classes) or 2
        return softmax(logits, axis=1) @ np.eye(class_count)[classes]
