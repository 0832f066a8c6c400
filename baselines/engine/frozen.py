"""Frozen pretrained models and their tokenizers, loaded once per process and shared between detectors."""

from dataclasses import dataclass
from functools import lru_cache

import psutil
import torch
from transformers import PreTrainedModel

from baselines.engine import hardware
from baselines.engine.pretrained import AutoClass, load_backbone
from baselines.engine.revisions import get_revision
from baselines.engine.tokenizer import Tokenizer
from baselines.runtime.distributed import get_process_count

_WEIGHT_MEMORY_FRACTION = 0.85  # Of a GPU's free memory. The rest is for activations.


@dataclass(frozen=True)
class _FrozenModelKey:
    auto_class: AutoClass
    name: str
    revision: str
    layer_count: int | None
    precision: hardware.Precision


def load_frozen_model(
    auto_class: AutoClass, name: str, layer_count: int | None = None, precision: hardware.Precision = "fp32"
) -> tuple[Tokenizer, PreTrainedModel]:
    """Return the model with its weights in `precision`. Layers that do not fit go to other GPUs, then to the host."""
    model = _load_model(
        _FrozenModelKey(auto_class, name, get_revision(name), layer_count, hardware.resolve_precision(precision))
    )
    return load_frozen_tokenizer(name), model


def load_frozen_tokenizer(name: str) -> Tokenizer:
    return _load_tokenizer(name, get_revision(name))


@lru_cache(maxsize=8)
def _load_tokenizer(name: str, _revision: str) -> Tokenizer:
    return Tokenizer(name)


@lru_cache(maxsize=3)  # `fusion` uses an encoder and two language models on each batch.
def _load_model(key: _FrozenModelKey) -> PreTrainedModel:
    dtype = hardware.DTYPES[key.precision]
    max_memory = _get_max_memory() if hardware.is_cuda() else None
    with hardware.use_seed(0):  # A layer that the checkpoint lacks, such as a pooler, is initialized randomly.
        model = load_backbone(key.auto_class, key.name, layer_count=key.layer_count, dtype=dtype, max_memory=max_memory)
    if not max_memory:
        torch.nn.Module.to(model, hardware.get_device())
    return model


def _get_max_memory() -> dict[int | str, int]:
    """Return the bytes available for weights on each device. Under a launcher, a process uses only its own GPU."""
    torch.cuda.empty_cache()
    current_gpu = torch.cuda.current_device()
    gpus = range(current_gpu, torch.cuda.device_count()) if get_process_count() == 1 else [current_gpu]
    max_memory: dict[int | str, int] = {
        gpu: int(_WEIGHT_MEMORY_FRACTION * torch.cuda.mem_get_info(gpu)[0]) for gpu in gpus
    }
    max_memory["cpu"] = psutil.virtual_memory().available
    return max_memory
