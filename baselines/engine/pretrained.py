"""Load and adapt pretrained models from the Hugging Face Hub or a directory, never with remote code."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import MethodType

import torch
import transformers
from transformers import PreTrainedConfig, PreTrainedModel
lazy from peft import LoraConfig, inject_adapter_in_model

from baselines.engine import hardware
from baselines.engine.errors import translate_load_error
from baselines.engine.revisions import parse_model_name

AutoClass = (
    type[transformers.AutoModel]
    | type[transformers.AutoModelForCausalLM]
    | type[transformers.AutoModelForSeq2SeqLM]
    | type[transformers.AutoModelForSequenceClassification]
    | type[transformers.AutoModelForTokenClassification]
)

_DROPOUT_SETTINGS = (
    *("dropout", "dropout_rate", "attention_dropout"),
    *("hidden_dropout_prob", "attention_probs_dropout_prob"),  # BERT family
    *("embedding_dropout", "mlp_dropout"),  # ModernBERT
    *("embd_pdrop", "attn_pdrop", "resid_pdrop"),  # GPT-2
)
# Families that are commonly run in fp16. Others, such as T5, can overflow.
_FP16_MODEL_TYPES = {"bert", "distilbert", "electra", "roberta", "xlm-roberta", "longformer", "deberta-v2", "gpt2"}
_CONVERSION_VARIABLE = "DISABLE_SAFETENSORS_CONVERSION"
_LORA_ALPHA_PER_RANK = 2


@contextmanager
def suppress_transformers_logging() -> Iterator[None]:
    """Within the block, disable transformers' warnings, progress bars and Hub conversion of .bin files."""
    verbosity = transformers.logging.get_verbosity()
    previous_conversion = os.environ.get(_CONVERSION_VARIABLE)
    transformers.logging.set_verbosity_error()
    hook = transformers.logging.set_tqdm_hook(lambda bar, args, options: bar(*args, **options | {"disable": True}))
    os.environ[_CONVERSION_VARIABLE] = "1"
    try:
        yield
    finally:
        transformers.logging.set_verbosity(verbosity)
        transformers.logging.set_tqdm_hook(hook)
        if previous_conversion is None:
            del os.environ[_CONVERSION_VARIABLE]
        else:
            os.environ[_CONVERSION_VARIABLE] = previous_conversion


def load_config(name: str | Path, **overrides: object) -> PreTrainedConfig:
    location, revision = parse_model_name(name)
    with translate_load_error(name), suppress_transformers_logging():
        return transformers.AutoConfig.from_pretrained(
            location, revision=revision, trust_remote_code=False, **overrides
        )


def resolve_model_precision(precision: hardware.Precision, *names: str | Path) -> hardware.Precision:
    """Return the precision in which the models `names` run together on this device."""
    if hardware.resolve_precision(precision, fits_fp16=True) == hardware.resolve_precision(precision):
        return hardware.resolve_precision(precision)
    return hardware.resolve_precision(
        precision, all(load_config(name).model_type in _FP16_MODEL_TYPES for name in names)
    )


def load_backbone(
    auto_class: AutoClass,
    name: str | Path,
    dropout: float | None = None,
    layer_count: int | None = None,
    *,
    num_labels: int | None = None,
    dtype: torch.dtype = torch.float32,
    max_memory: dict[int | str, int] | None = None,
) -> PreTrainedModel:
    """Load a model on the host or, with `max_memory`, on as many of those devices as it needs, in their order.

    With `layer_count`, only the first layers are kept. With `num_labels`, a head of another size is replaced.
    """
    config = load_config(name, num_labels=num_labels) if num_labels else load_config(name)
    if layer_count:
        _keep_first_layers(config.get_text_config(), layer_count)
    if dropout is not None:
        config.update({setting: dropout for setting in _DROPOUT_SETTINGS if hasattr(config, setting)})
    if config.model_type == "big_bird":
        # Otherwise the first short batch switches it permanently, during a forward pass.
        config.attention_type = "original_full"
    if getattr(config, "activation_function", None) == "gelu_new":
        config.activation_function = "gelu_pytorch_tanh"  # The same function, in one kernel instead of eight.
    location, revision = parse_model_name(name)
    with translate_load_error(name), suppress_transformers_logging():
        model: PreTrainedModel = auto_class.from_pretrained(
            location,
            revision=revision,
            trust_remote_code=False,
            config=config,
            dtype=dtype,
            attn_implementation=None,  # Overrides a configuration that names an attention kernel to download.
            ignore_mismatched_sizes=bool(num_labels),
            device_map="sequential" if max_memory else None,
            max_memory=max_memory,
        )
    for parameter in model.parameters():
        parameter.data = parameter.data.contiguous()  # Some .bin files hold transposed views, which NCCL rejects.
    if config.model_type == "deberta":
        _keep_attention_in_fp32(model)
    return model


def _keep_first_layers(config: PreTrainedConfig, layer_count: int) -> None:
    config.num_hidden_layers = min(layer_count, config.num_hidden_layers)
    for setting in ("layer_types", "attention_window"):  # These have an entry for each layer.
        if isinstance(entries := getattr(config, setting, None), list):
            setattr(config, setting, entries[:layer_count])


def _keep_attention_in_fp32(model: PreTrainedModel) -> None:
    """Disable autocast in DeBERTa v1's attention, whose mask value overflows in half precision."""
    model.float()
    for module in model.modules():
        if hasattr(module, "q_bias"):
            forward = torch.autocast(hardware.get_device().type, enabled=False)(type(module).forward)
            module.forward = MethodType(forward, module)  # A deep copy of the model rebinds a method, not a closure.


def add_lora(model: PreTrainedModel, rank: int) -> None:
    """Add LoRA adapters to all linear layers. Only they and the model's head stay trainable, in fp32."""
    config = LoraConfig(r=rank, lora_alpha=_LORA_ALPHA_PER_RANK * rank, target_modules="all-linear")
    with warnings.catch_warnings(action="ignore"):  # peft warns about GPT-2's transposed layers, and handles them.
        inject_adapter_in_model(config, model.base_model)
    if pooler := getattr(model.base_model, "pooler", None):
        pooler.requires_grad_(True)  # It belongs to the head, and the checkpoint may lack it.
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.data = parameter.data.float()
