"""Runs Longformer as RoBERTa with a band attention mask, which is equivalent without global attention.

Longformer's implementation pads each text to a multiple of 512 tokens. RoBERTa's needs no padding.
"""

import torch
import transformers
from torch import Tensor
from transformers import PreTrainedModel

_MASKED_SCORE = -1e4  # Low enough to get no attention, and within the range of fp16.


def convert_to_roberta(model: PreTrainedModel) -> PreTrainedModel:
    """Return the RoBERTa equivalent of a Longformer with one window size. Other models are returned unchanged."""
    if model.config.model_type != "longformer" or len(set(model.config.attention_window)) > 1:
        return model
    settings = model.config.to_dict()
    del settings["model_type"]
    settings["attention_radius"] = model.config.attention_window[0] // 2
    roberta: PreTrainedModel = transformers.AutoModel.from_config(
        transformers.RobertaConfig(**settings), dtype=model.dtype
    )
    roberta.load_state_dict({name: weight for name, weight in model.state_dict().items() if "_global." not in name})
    return roberta


def build_band_mask(mask: Tensor, radius: int) -> Tensor:
    """Return an additive attention mask that limits each token to the unpadded tokens within `radius`."""
    positions = torch.arange(mask.shape[1], device=mask.device)
    is_in_band = (positions[:, None] - positions).abs() <= radius
    return torch.where(is_in_band & mask[:, None, None, :], 0.0, _MASKED_SCORE)
