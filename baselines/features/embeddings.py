"""Text embeddings: the mean of a frozen encoder's hidden states."""

from collections.abc import Sequence

import numpy as np
import torch
import transformers
from torch import Tensor

from baselines.core.detector import FloatArray
from baselines.engine import hardware
from baselines.engine.batching import Batch, EncodedExample
from baselines.engine.frozen import load_frozen_model
from baselines.engine.inference import run_inference
from baselines.engine.pretrained import resolve_model_precision
from baselines.engine.revisions import get_revision
from baselines.runtime.cache import compute_cached


def extract_embeddings(
    texts: Sequence[str],
    model_name: str,
    max_length: int,
    precision: hardware.Precision = "auto",
    layer_count: int | None = None,
    output_layer_count: int = 1,
) -> FloatArray:
    """Run the first `layer_count` layers, and concatenate the mean states of the last `output_layer_count`."""
    precision = resolve_model_precision(precision, model_name)

    def embed_texts(chunk: Sequence[str]) -> list[FloatArray]:
        tokenizer, encoder = load_frozen_model(transformers.AutoModel, model_name, layer_count, precision)

        def embed_batch(batch: Batch) -> Tensor:
            layer_states = encoder(**batch.inputs, output_hidden_states=True).hidden_states[-output_layer_count:]
            states = torch.cat([layer.to(batch.mask.device) for layer in layer_states], dim=2)
            mask = batch.mask[..., None]
            return (states * mask).sum(1, dtype=torch.float32) / mask.sum(1)

        token_ids = tokenizer.stream_token_ids(chunk, tokenizer.get_max_content_tokens(max_length))
        return run_inference(embed_batch, tokenizer.collate, map(EncodedExample, token_ids), precision)

    key = ["embeddings", model_name, get_revision(model_name), precision, max_length, layer_count, output_layer_count]
    return np.array(compute_cached(key, texts, embed_texts, hardware.get_cache_chunk_size()))
