"""Sample text from a local language model."""

from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np
import torch
import transformers

from baselines.engine import hardware
from baselines.engine.batching import Collator, EncodedExample
from baselines.engine.frozen import load_frozen_model, load_frozen_tokenizer
from baselines.engine.pretrained import resolve_model_precision, suppress_transformers_logging

_TOP_P = 0.92


class GeneratedText(NamedTuple):
    """`is_complete` is false if `max_new_tokens` truncated the text."""

    text: str
    is_complete: bool


def continue_texts(
    name: str, prompts: Sequence[str], max_new_tokens: int, *, seed: int, temperature: float = 0.9
) -> list[str]:
    """Return a sampled continuation of each prompt, of between half and all of `max_new_tokens` tokens."""
    return [
        generated.text
        for generated in _generate_texts(name, prompts, max_new_tokens, seed, temperature, use_chat_template=False)
    ]


def answer_prompts(
    name: str, prompts: Sequence[str], max_new_tokens: int, *, seed: int, temperature: float = 0.9
) -> list[GeneratedText]:
    """Return a sampled response to each prompt. A model without a chat template continues the prompt."""
    return _generate_texts(name, prompts, max_new_tokens, seed, temperature, use_chat_template=True)


def _generate_texts(
    name: str, prompts: Sequence[str], max_new_tokens: int, seed: int, temperature: float, *, use_chat_template: bool
) -> list[GeneratedText]:
    precision = resolve_model_precision("auto", name)
    tokenizer, model = load_frozen_model(transformers.AutoModelForCausalLM, name, precision=precision)
    max_new_tokens = min(max_new_tokens, tokenizer.max_length // 2)
    max_prompt_tokens = tokenizer.max_length - max_new_tokens
    collate = Collator(pad_id=tokenizer.pad_id, start_id=tokenizer.start_id, pad_left=True, max_width=max_prompt_tokens)
    batch = collate(
        [
            EncodedExample(np.array(ids, int))
            for ids in _encode_prompts(name, prompts, max_prompt_tokens, use_chat_template)
        ]
    ).to_device()

    sampling = {"temperature": temperature, "top_p": _TOP_P, "top_k": 0} if temperature else {}
    with torch.no_grad(), hardware.enable_autocast(precision), hardware.use_seed(seed), suppress_transformers_logging():
        output_ids = cast(transformers.GenerationMixin, model).generate(
            **batch.inputs,
            max_new_tokens=max_new_tokens,
            min_new_tokens=None if use_chat_template else max_new_tokens // 2,
            pad_token_id=tokenizer.pad_id,
            do_sample=bool(temperature),
            **sampling,
        )
    generated_ids = cast(torch.Tensor, output_ids)[:, batch.tokens.shape[1] :].tolist()
    texts = tokenizer.transformers_tokenizer.batch_decode(generated_ids, skip_special_tokens=True)
    eos_ids = model.generation_config.eos_token_id
    return [
        GeneratedText(text, bool(np.isin(ids, eos_ids).any())) for text, ids in zip(texts, generated_ids, strict=True)
    ]


def _encode_prompts(name: str, prompts: Sequence[str], max_tokens: int, use_chat_template: bool) -> list[list[int]]:
    """Return at most `max_tokens` ids for each prompt: the model's prefix tokens, then the end of the prompt."""
    tokenizer = load_frozen_tokenizer(name)
    if use_chat_template and tokenizer.transformers_tokenizer.chat_template:
        chats = [[{"role": "user", "content": prompt}] for prompt in prompts]
        encoded = tokenizer.transformers_tokenizer.apply_chat_template(
            chats, add_generation_prompt=True, return_dict=False
        )
        return [ids[-max_tokens:] for ids in cast(list[list[int]], encoded)]
    max_tokens -= len(tokenizer.prefix)
    return [tokenizer.prefix + ids[-max_tokens:].tolist() for ids in tokenizer.encode_texts(prompts)]
