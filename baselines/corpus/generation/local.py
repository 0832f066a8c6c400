"""Generation with a transformers model on this machine."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from itertools import batched

from baselines.corpus.cleaning import trim_incomplete_sentence
from baselines.corpus.generation.base import Completion, CompletionFailure, strip_reasoning
from baselines.engine.frozen import load_frozen_tokenizer
from baselines.engine.generation import GeneratedText, answer_prompts
from baselines.engine.revisions import get_revision

_BATCH_SIZE = 16


@dataclass
class LocalGenerator:
    """A `TextGenerator` for `model`, which is a hub id or a directory."""

    model: str
    max_tokens: int
    temperature: float
    seed: int

    def get_cache_key(self) -> Sequence[object]:
        return [get_revision(self.model), self.model, self.max_tokens, self.temperature, self.seed]

    def generate_completions(self, prompts: Sequence[str]) -> Generator[Completion]:
        for index, batch in enumerate(batched(sorted(prompts, key=len), _BATCH_SIZE, strict=False)):
            # With one seed for all batches, their texts would start with the same words.
            seed = self.seed * len(prompts) + index * _BATCH_SIZE
            outputs = answer_prompts(self.model, batch, self.max_tokens, seed=seed, temperature=self.temperature)
            yield from map(self._build_completion, batch, outputs, strict=True)

    def _build_completion(self, prompt: str, output: GeneratedText) -> Completion:
        text = strip_reasoning(output.text)
        if output.is_complete:
            return Completion(prompt, text)
        if load_frozen_tokenizer(self.model).transformers_tokenizer.chat_template:
            return Completion(prompt, failure=CompletionFailure.TRUNCATED)
        # A base model always generates up to the token limit, so that is not a failure.
        return Completion(prompt, trim_incomplete_sentence(text))
