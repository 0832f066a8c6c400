"""A causal language model split in two: hidden states for a batch, then logits for a few tokens at a time.

No tensor of shape (batch, length, vocabulary) is allocated. Architectures differ around their output layer, so the
split is checked against the model's own logits, and is not used if they differ.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
import transformers
from torch import Tensor, nn
from transformers import PreTrainedModel

from baselines.engine import hardware
from baselines.engine.frozen import load_frozen_model
from baselines.engine.pretrained import load_backbone, load_config, suppress_transformers_logging

_PROBE_LENGTH = 16
_ALIGNMENT = 64  # Matrix products are several times faster on multiples of this size.
_MAX_RELATIVE_ERROR = {torch.float32: 1e-5, torch.float16: 2e-3, torch.bfloat16: 1.5e-2}


class LanguageModel(NamedTuple):
    """`compute_states` takes token ids. `compute_logits` takes rows of states, and the observed next tokens.

    Each row of logits may be shifted by a constant, which changes no probability.
    """

    model: PreTrainedModel
    compute_states: Callable[[Tensor], Tensor]
    compute_logits: Callable[[Tensor, Tensor], Tensor]


@torch.no_grad()
@suppress_transformers_logging()
def load_language_model(name: str, precision: hardware.Precision) -> LanguageModel:
    _, model = load_frozen_model(transformers.AutoModelForCausalLM, name, precision=precision)
    layer = model.get_output_embeddings()
    softcap: float | None = getattr(model.config.get_text_config(), "final_logit_softcapping", None)

    def compute_states(ids: Tensor) -> Tensor:
        states: Tensor = model.base_model(input_ids=ids, use_cache=False)[0]
        return states.to(ids.device)

    def compute_model_logits(ids: Tensor) -> Tensor:
        logits: Tensor = model(input_ids=ids, use_cache=False).logits
        return logits.to(ids.device)

    unsplit_model = LanguageModel(model, compute_model_logits, lambda logits, _: logits)
    if model.base_model is model or not isinstance(layer, nn.Linear) or layer.weight.is_meta:
        return unsplit_model

    probe = torch.arange(_PROBE_LENGTH, device=hardware.get_device())[None]
    states, expected = compute_states(probe), compute_model_logits(probe).float()
    if states.shape[-1] != layer.in_features:
        return unsplit_model
    unscaled_logits = layer(states.to(layer.weight.device)).float().to(probe.device)
    if unscaled_logits.shape != expected.shape:
        return unsplit_model
    # Granite, Cohere and others scale their logits, each under another name, so the scale is measured.
    scale = 1.0 if softcap else float((unscaled_logits * expected).sum() / (unscaled_logits * unscaled_logits).sum())
    error = (_apply_softcap(scale * unscaled_logits, softcap) - expected).norm() / expected.norm()
    if not error <= _MAX_RELATIVE_ERROR[model.dtype]:
        return unsplit_model

    if softcap or model.dtype == torch.float32:
        return LanguageModel(model, compute_states, _ScaledOutputLayer(layer, scale, softcap))
    return LanguageModel(
        model, compute_states, _CenteredOutputLayer(_load_unrounded_layer(name, layer), scale, model.dtype)
    )


def _apply_softcap(logits: Tensor, softcap: float | None) -> Tensor:
    return softcap * torch.tanh(logits.float() / softcap) if softcap else logits


def _load_unrounded_layer(name: str, layer: nn.Linear) -> nn.Linear:
    """Return the output layer in fp32 if the checkpoint has that precision, and otherwise `layer`."""
    if load_config(name).dtype in (torch.bfloat16, torch.float16):
        return layer
    unrounded_layer: nn.Linear = load_backbone(transformers.AutoModelForCausalLM, name).get_output_embeddings()
    return unrounded_layer


@dataclass
class _ScaledOutputLayer:
    layer: nn.Linear
    scale: float
    softcap: float | None

    def __call__(self, states: Tensor, observed_ids: Tensor) -> Tensor:
        logits = self.layer(states.to(self.layer.weight.device))
        if self.scale != 1:
            logits *= self.scale
        return _apply_softcap(logits.to(states.device), self.softcap)


class _CenteredOutputLayer:
    """An output layer that stays accurate in half precision.

    GPT-2's logits lie near -100, where bf16 has a resolution of 0.5, so ranks and probabilities would be wrong.
    The mean weight vector is therefore subtracted, and each row of logits is shifted before it is rounded.
    """

    def __init__(self, layer: nn.Linear, scale: float, dtype: torch.dtype) -> None:
        self.vocabulary_size, self.width = layer.weight.shape
        # After the weights come a column for the bias and one for the shift, so that one matrix product computes all.
        shape = (_align_size(self.vocabulary_size), _align_size(self.width + 2))
        self.weight = torch.zeros(shape, dtype=dtype, device=hardware.get_device())
        self.weight[: self.vocabulary_size, : self.width] = (layer.weight - layer.weight.mean(0)).mul_(scale)
        if layer.bias is not None:
            self.weight[: self.vocabulary_size, self.width] = scale * (layer.bias - layer.bias.mean())
        self.weight[:, self.width + 1] = 1

    def __call__(self, states: Tensor, observed_ids: Tensor) -> Tensor:
        extended = self.weight.new_zeros(len(states), self.weight.shape[1])
        extended[:, : self.width] = states
        extended[:, self.width] = 1
        # This puts the observed token's logit near zero, where the resolution is highest.
        extended[:, self.width + 1] = -(extended * self.weight[observed_ids]).sum(1)
        return (extended @ self.weight.T)[:, : self.vocabulary_size]


def _align_size(size: int) -> int:
    return size + -size % _ALIGNMENT
