"""Tokenization, with the special tokens, padding and length limit of a model."""

from collections.abc import Iterator, Sequence
from itertools import batched, chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import transformers

from baselines.core.detector import IntArray
from baselines.engine.batching import Collator
from baselines.engine.errors import translate_load_error
from baselines.engine.pretrained import load_config, suppress_transformers_logging
from baselines.engine.revisions import parse_model_name
from baselines.runtime.prefetch import prefetch_items
from scorer.errors import InputError

UNLIMITED = 10**9
# Far above the mean token length, so truncating a huge text by characters first does not change its first tokens.
_MAX_CHARACTERS_PER_TOKEN = 64
_TEXTS_PER_CHUNK = 256
_PREFETCHED_CHUNKS = 2
_RESERVED_POSITIONS = 2  # In the RoBERTa family.


class TokenizedText(NamedTuple):
    """A text's token ids, and for each token the index in `text.split(" ")` of the word that it ends in."""

    ids: IntArray
    word_indices: IntArray


class Tokenizer:
    """Wraps a transformers tokenizer. The string of a special token in a text, such as <pad>, is ordinary text.

    `max_length` is the longest input that the model accepts. It is `UNLIMITED` for a model with only relative
    positions, whatever `configured_max_length` says.
    """

    def __init__(self, name: str | Path) -> None:
        location, revision = parse_model_name(name)
        with translate_load_error(name), suppress_transformers_logging():
            tokenizer = transformers.AutoTokenizer.from_pretrained(location, revision=revision, trust_remote_code=False)
        self.transformers_tokenizer = tokenizer
        probe = tokenizer("a", return_special_tokens_mask=True)
        content_indices = [index for index, special in enumerate(probe.special_tokens_mask) if not special]
        if not content_indices or len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
            raise InputError(f"cannot load the model {name}: it has no tokenizer files")
        self.prefix: list[int] = probe.input_ids[: content_indices[0]]
        self.suffix: list[int] = probe.input_ids[content_indices[-1] + 1 :]
        self.pad_id = _get_first_defined(tokenizer.pad_token_id, tokenizer.eos_token_id, 0)
        self.start_id = _get_first_defined(tokenizer.bos_token_id, tokenizer.eos_token_id, self.pad_id)

        config = load_config(name).get_text_config()
        self.configured_max_length = _get_configured_max_length(config, tokenizer.model_max_length)
        has_only_relative_positions = not getattr(config, "position_biased_input", True)  # DeBERTa
        self.max_length = UNLIMITED if has_only_relative_positions else self.configured_max_length

    @property
    def collate(self) -> Collator:
        # XLNet's class token is at the last position. Decoders need left padding only for generation.
        pad_left = self.transformers_tokenizer.padding_side == "left" and bool(self.suffix)
        return Collator(self.prefix, self.suffix, self.pad_id, self.start_id, pad_left, max_width=self.max_length)

    def get_max_content_tokens(self, max_length: int) -> int:
        """Return the number of tokens that fit in `max_length` beside the special tokens."""
        return min(max_length, self.max_length) - len(self.prefix) - len(self.suffix)

    def encode_texts(self, texts: Sequence[str], max_tokens: int = UNLIMITED) -> list[IntArray]:
        """Return the first `max_tokens` token ids of each text, without special tokens."""
        return list(self.stream_token_ids(texts, max_tokens))

    def stream_token_ids(self, texts: Sequence[str], max_tokens: int = UNLIMITED) -> Iterator[IntArray]:
        """Like `encode_texts`, but yield results while a background thread tokenizes the following texts."""
        chunks = (self._encode_chunk(chunk, max_tokens) for chunk in batched(texts, _TEXTS_PER_CHUNK, strict=False))
        return chain.from_iterable(prefetch_items(chunks, _PREFETCHED_CHUNKS))

    def tokenize_text(self, text: str) -> TokenizedText:
        return self._tokenize_chunk([text])[0]

    def stream_tokenized_texts(self, texts: Sequence[str]) -> Iterator[TokenizedText]:
        return chain.from_iterable(
            prefetch_items(
                map(self._tokenize_chunk, batched(texts, _TEXTS_PER_CHUNK, strict=False)), _PREFETCHED_CHUNKS
            )
        )

    def _encode_chunk(self, texts: Sequence[str], max_tokens: int) -> list[IntArray]:
        prefixes = [text[: max_tokens * _MAX_CHARACTERS_PER_TOKEN] for text in texts]
        if self.transformers_tokenizer.is_fast:
            # The transformers wrapper would also compute offsets, and hold the GIL to convert them.
            backend = self.transformers_tokenizer.backend_tokenizer
            backend.no_truncation()
            backend.no_padding()
            backend.encode_special_tokens = True
            encoded = [encoding.ids for encoding in backend.encode_batch_fast(prefixes, add_special_tokens=False)]
        else:
            encoded = self._call_tokenizer(prefixes).input_ids
        return [np.array(ids[:max_tokens], np.int32) for ids in encoded]

    def _tokenize_chunk(self, texts: Sequence[str]) -> list[TokenizedText]:
        if not self.transformers_tokenizer.is_fast:
            raise InputError(
                f"{self.transformers_tokenizer.name_or_path} has no fast tokenizer, so no character offsets"
            )
        encoded = self._call_tokenizer(texts, offsets=True)
        results = []
        for text, ids, offsets in zip(texts, encoded.input_ids, encoded.offset_mapping, strict=True):
            characters = np.frombuffer(text.encode("utf-32-le"), np.uint32)
            spaces = np.flatnonzero(characters == ord(" "))
            ends = np.array([end for _, end in offsets], int)
            results.append(TokenizedText(np.array(ids, np.int32), np.searchsorted(spaces, ends)))
        return results

    def _call_tokenizer(self, texts: Sequence[str], offsets: bool = False) -> transformers.BatchEncoding:
        encoded: transformers.BatchEncoding = self.transformers_tokenizer(
            list(texts),
            add_special_tokens=False,
            split_special_tokens=True,
            return_offsets_mapping=offsets,
            return_attention_mask=False,
            return_token_type_ids=False,
            verbose=False,
        )
        return encoded


def _get_configured_max_length(config: transformers.PreTrainedConfig, tokenizer_max_length: int) -> int:
    position_count: int = getattr(config, "max_position_embeddings", -1)
    if position_count <= 0:
        return UNLIMITED
    if tokenizer_max_length <= position_count:
        return tokenizer_max_length
    return position_count - _RESERVED_POSITIONS


def _get_first_defined(*values: int | None) -> int:
    return next(value for value in values if value is not None)
