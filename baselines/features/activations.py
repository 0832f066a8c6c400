"""The mean activation of each feed-forward unit of a frozen encoder."""

from collections.abc import Sequence
from contextlib import ExitStack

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
from baselines.engine.revisions import get_revision, parse_model_name
from baselines.runtime.cache import compute_cached
from scorer.errors import UsageError


def extract_activations(
    texts: Sequence[str],
    model_name: str,
    max_length: int,
    precision: hardware.Precision,
    layer_count: int,
    output_layer_count: int,
) -> FloatArray:
    """Run the first `layer_count` layers, and concatenate the mean activations of the last `output_layer_count`.

    Raises `UsageError` unless the model has BERT's layout, with an `intermediate` module in each layer.
    """
    precision = resolve_model_precision(precision, model_name)

    def encode_texts(chunk: Sequence[str]) -> list[FloatArray]:
        tokenizer, encoder = load_frozen_model(transformers.AutoModel, model_name, layer_count, precision)
        modules = [module for name, module in encoder.named_modules() if name.endswith(".intermediate")]
        if not modules:
            raise UsageError(f"`model` must be an encoder like BERT or RoBERTa, got {model_name}")

        def encode_batch(batch: Batch) -> Tensor:
            weights = (batch.mask / batch.mask.sum(1, keepdim=True))[:, None]
            means: list[Tensor] = []

            def record_mean(_module: object, _inputs: object, activations: Tensor) -> None:
                means.append(torch.bmm(weights.to(activations), activations)[:, 0].to(weights))

            with ExitStack() as hooks:
                for module in modules[-output_layer_count:]:
                    hooks.enter_context(module.register_forward_hook(record_mean))
                encoder(**batch.inputs)
            return torch.cat(means, dim=1)

        token_ids = tokenizer.stream_token_ids(chunk, tokenizer.get_max_content_tokens(max_length))
        return run_inference(encode_batch, tokenizer.collate, map(EncodedExample, token_ids), precision)

    model_key = parse_model_name(model_name)[0], get_revision(model_name)
    key = ["activations", *model_key, precision, max_length, layer_count, output_layer_count]
    return np.array(compute_cached(key, texts, encode_texts, hardware.get_cache_chunk_size()))
