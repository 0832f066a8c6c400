"""A tagger trained on crops around the boundary, and a decoder fitted on validation and synthetic rows."""

import random
from collections.abc import Mapping, Sequence

import numpy as np
from torch import Tensor
from torch.nn.functional import cross_entropy, pad

from baselines.core.detector import FloatArray, PositiveInt, Proportion, Row, Scores
from baselines.data.loading import read_rows
from baselines.data.splits import split_validation_rows
from baselines.detectors.boundary.augmentation import generate_continued_rows, splice_rows, split_domains
from baselines.detectors.boundary.changepoint.decoder import compute_posterior, fit_cut_weights, fit_gate
from baselines.detectors.boundary.changepoint.features import WordSignals, average_by_word
from baselines.detectors.boundary.changepoint.legacy import compute_legacy_posterior
from baselines.detectors.boundary.changepoint.prior import fit_prior
from baselines.detectors.boundary.losses import LOSSES
from baselines.detectors.boundary.tagger import TokenOutputs, WindowTagger
from baselines.engine.batching import Batch, EncodedExample
from baselines.engine.frozen import load_frozen_tokenizer
from baselines.features.token_statistics import extract_token_statistics
from baselines.runtime.distributed import log_info, map_sharded
from scorer.errors import InputError, Parameter, UsageError
from scorer.text.normalization import count_words
from scorer.tracks.definitions import TRACKS

_MAX_DECODER_ROWS = 300
_BOUNDARY_CROP_PROBABILITY = 0.8
_TAG_WEIGHT = 0.1  # The weight of the tags after a cut in that cut's score.
_CUT_LOSS_WEIGHT = 0.3
_MASKED_SCORE = -1e4  # Within the range of half precision.


class ChangepointDetector(WindowTagger):
    """A word's score is the cumulative probability of the boundary, so the first score above 0.5 is the median."""

    language_model: str = "distilbert/distilgpt2"
    """The frozen language model whose token statistics the decoder combines with the tagger's outputs."""
    generator_model: str = "HuggingFaceTB/SmolLM2-135M"
    """The language model that continues human prefixes, from which the decoder learns to recognize unseen
    generators."""
    pretrain_file: str = ""
    """A training file of subtask A or B, whose texts are spliced into additional rows. `baselines run` passes
    subtask A's English training file, if the data directory has one."""
    spliced_share: Proportion = 0.5
    """The number of spliced rows in each epoch, as a fraction of the number of real rows."""
    shifted_rows: PositiveInt = 40
    """The number of generated rows that the decoder is fitted on. With `pretrain_file`, it gets as many spliced
    rows."""

    outputs = 2  # The logits of "machine token" and of "first machine token".
    gives_interval = True
    uses_pretrain_file = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.head == "crf":
            raise UsageError("changepoint has its own decoder; expected head=linear, lstm or bilstm, got head=crf")

    @property
    def frozen_settings(self) -> Sequence[str]:
        return [*super().frozen_settings, "language_model"]

    @property
    def ignored_settings(self) -> Mapping[str, str]:
        return {} if self.pretrain_file else {"spliced_share": "it needs a pretrain_file"}

    def fit(self, rows: Sequence[Row], dev: Sequence[Row]) -> None:
        self.prior_ = fit_prior(rows)
        self.experts_: FloatArray | None = None  # Only models saved in formats 1 to 3 have these weights.
        rows, dev = split_validation_rows(rows, dev, self.track, self.validation, self.seed)
        if not dev:
            raise InputError(
                t"validation={self.validation} selects none of {len(rows)} rows; add rows or pass {Parameter('dev')}"
            )
        pretrain_rows = read_rows(self.pretrain_file, TRACKS["b"]) if self.pretrain_file else []
        tagger_rows, decoder_rows = split_domains(pretrain_rows)
        rng = random.Random(self.seed)
        self._fit_tagger(rows, tagger_rows, rng)
        self._fit_decoder(dev, decoder_rows, rng)

    def predict(self, texts: Sequence[str]) -> Scores:
        return [np.cumsum(self._compute_posterior(signals)).clip(0, 1) for signals in self._extract_signals(texts)]

    def get_training_windows(self, length: int) -> list[slice]:
        return [slice(0, length)] if length else []

    def augment_example(self, example: EncodedExample, rng: random.Random) -> EncodedExample:
        """Return a random crop of `max_length` tokens, which usually contains the boundary."""
        is_machine = np.asarray(example.target)
        size = self.tokenizer.get_max_content_tokens(self.max_length)
        cut = int(np.count_nonzero(~is_machine))
        contains_cut = rng.random() < _BOUNDARY_CROP_PROBABILITY
        start = cut - rng.randrange(size) if contains_cut else rng.randrange(len(example))
        start = max(min(start, len(example) - size), 0)
        crop = slice(start, start + size)
        return EncodedExample(example.tokens[crop], is_machine[crop])

    def compute_loss(self, batch: Batch) -> Tensor:
        """Return the tagging loss plus a cross-entropy over the index of the boundary."""
        states, mask = self.compute_hidden_states(batch)
        tags, starts = self.network.head(states, mask).unbind(2)
        tagging_loss = LOSSES[self.loss](tags, batch.targets, mask).mean()

        suffix_sums = (tags * mask).flip(1).cumsum(1).flip(1)
        cut_scores = (_TAG_WEIGHT * suffix_sums + starts).masked_fill(~mask, _MASKED_SCORE)
        # The extra class stands for a cut after the end of the crop.
        true_cuts = pad(batch.targets, (0, 1), value=1).argmax(1)
        cut_loss = cross_entropy(pad(cut_scores, (0, 1)), true_cuts)
        return tagging_loss + _CUT_LOSS_WEIGHT * cut_loss

    def _fit_tagger(self, rows: Sequence[Row], pretrain_rows: Sequence[Row], rng: random.Random) -> None:
        self.prepare_training()
        self.network.backbone.get_input_embeddings().requires_grad_(False)  # They overfit a small training set.
        examples = self.build_examples(rows) * self.epochs
        if pretrain_rows:
            count = int(self.spliced_share * len(rows) * self.epochs)
            examples += self.build_examples(splice_rows(pretrain_rows, count, rng, at_sentences=False))
        # One long epoch, since no splice is repeated and the validation rows are reserved for the decoder.
        self.run_epochs("training", examples, dev=(), epochs=1)

    def _fit_decoder(self, validation_rows: Sequence[Row], pretrain_rows: Sequence[Row], rng: random.Random) -> None:
        log_info("Fitting the decoder on held-out and shifted rows.")
        rows = rng.sample(list(validation_rows), min(len(validation_rows), _MAX_DECODER_ROWS))
        human_texts = [row.text for row in pretrain_rows if not row.label] or list(map(_get_human_prefix, rows))
        generated_rows = generate_continued_rows(human_texts, self.shifted_rows, self.generator_model, self.seed)
        spliced_rows = splice_rows(pretrain_rows, self.shifted_rows, rng, at_sentences=False) if pretrain_rows else []
        texts = [row.text for row in (*rows, *spliced_rows, *generated_rows)]
        signals = map_sharded(self._extract_signals, texts)
        boundaries = [row.label for row in (*rows, *spliced_rows)]
        self.cut_weights_ = fit_cut_weights(signals[: len(boundaries)], boundaries, self.prior_)
        self.gate_ = fit_gate(signals[: len(rows)], signals[len(boundaries) :])

    def _compute_posterior(self, signals: WordSignals) -> FloatArray:
        if self.experts_ is not None:
            return compute_legacy_posterior(signals, self.prior_, self.experts_, self.gate_)
        return compute_posterior(signals, self.prior_, self.cut_weights_, self.gate_)

    def _extract_signals(self, texts: Sequence[str]) -> list[WordSignals]:
        statistics = extract_token_statistics(texts, self.language_model, None, self.precision)
        tokenized = load_frozen_tokenizer(self.language_model).stream_tokenized_texts(texts)
        signals = []
        for text, token_outputs, token_values, tokens in zip(
            texts, self.tag_texts(texts), statistics, tokenized, strict=True
        ):
            tags, starts = _pool_tagger_outputs(token_outputs, count_words(text))
            signals.append(WordSignals.from_statistics(text, tags, starts, token_values, tokens.word_indices))
        return signals


def _get_human_prefix(row: Row) -> str:
    return " ".join(row.text.split(" ")[: row.label])


def _pool_tagger_outputs(token_outputs: TokenOutputs, word_count: int) -> tuple[FloatArray, FloatArray]:
    """Return each word's tag logit, averaged over its tokens, and its first token's start logit."""
    if not len(token_outputs.word_indices):
        return np.zeros(word_count), np.zeros(word_count)
    tags = average_by_word(token_outputs.outputs, token_outputs.word_indices, word_count)[:, 0]
    first_tokens = np.flatnonzero(np.diff(token_outputs.word_indices, prepend=-1))
    starts = np.zeros(word_count)
    starts[token_outputs.word_indices[first_tokens]] = token_outputs.outputs[first_tokens, 1]
    return tags, starts
