"""Convert a fine-tuned classifier or tagger to a plain transformers model with the same probabilities."""

import copy
from pathlib import Path

import numpy as np
import torch
import transformers
from peft.tuners.tuners_utils import BaseTunerLayer
from scipy.special import expit
from torch import nn

from baselines.core.detector import Detector, FloatArray
from baselines.detectors.boundary.tagger import BoundaryTagger
from baselines.detectors.classification.encoder import EncoderClassifier
from baselines.engine.errors import translate_write_error
from baselines.engine.pretrained import suppress_transformers_logging
from scorer.errors import InputError

_TAG_NAMES = ("human", "machine")
_UNSEEN_CLASS_BIAS = -1e4
_CHECK_TEXT = "Overall, the <pad> oven failed twice. " * 3
_FP32_TOLERANCE = 1e-3
_HALF_PRECISION_TOLERANCE = 0.05


def write_transformers_model(detector: Detector, directory: Path) -> int:
    """Write the weights, in fp32, and the tokenizer. Return the input length. `detector` is unusable afterwards.

    The files are loaded again and compared with `detector`. Raises `InputError` if they would predict differently.
    """
    assert isinstance(detector, EncoderClassifier | BoundaryTagger)
    max_length = min(detector.max_length, detector.tokenizer.max_length)
    if isinstance(detector, BoundaryTagger):
        _check_tagger(detector)
        text = _CHECK_TEXT[: max_length // 2].strip()  # It must fit in one window.
        expected = expit(detector.tag_texts([text])[0].outputs[:, 0].astype(float))
        model = _convert_tagger(detector)
    else:
        text = _CHECK_TEXT
        expected = detector.predict([text])[0]
        model = _convert_classifier(detector)

    tokenizer = detector.tokenizer.transformers_tokenizer
    tokenizer.pad_token_id = detector.tokenizer.pad_id
    settings = {"model_max_length": max_length, "split_special_tokens": True, "truncation_side": "right"}
    for name, value in settings.items():
        setattr(tokenizer, name, value)
    tokenizer.init_kwargs |= settings  # `save_pretrained` stores only the attributes that are listed there.
    with translate_write_error("the model"), suppress_transformers_logging():
        model.save_pretrained(directory)
        tokenizer.save_pretrained(directory)

    difference = np.abs(_predict_exported(type(model), directory, text) - expected).max()
    if not difference <= (_FP32_TOLERANCE if detector.effective_precision == "fp32" else _HALF_PRECISION_TOLERANCE):
        raise InputError(
            f"this model cannot be exported: as a {type(model).__name__}, its probabilities differ by {difference:.2g}"
        )
    return max_length


def _check_tagger(detector: BoundaryTagger) -> None:
    if detector.head != "linear":
        raise InputError(f"a tagger with head={detector.head} cannot be exported: transformers has only a linear head")
    if hasattr(detector.network.backbone.config, "attention_radius"):
        raise InputError(
            "this Longformer cannot be exported: it is saved as a RoBERTa that needs a banded attention mask"
        )


def _convert_classifier(detector: EncoderClassifier) -> transformers.PreTrainedModel:
    model = _merge_lora(detector.network.backbone)
    if not detector.seen_.all():
        output_layer = [module for module in model.modules() if isinstance(module, nn.Linear)][-1]
        if output_layer.bias is None:
            raise InputError("this model cannot be exported: its head has no bias to exclude the untrained classes")
        output_layer.bias.data[~torch.as_tensor(detector.seen_)] = _UNSEEN_CLASS_BIAS
    return model


def _convert_tagger(detector: BoundaryTagger) -> transformers.PreTrainedModel:
    """The head's one logit becomes the second of two outputs, and the first is constant at zero."""
    backbone, linear = _merge_lora(detector.network.backbone), detector.network.head.linear
    config = copy.deepcopy(backbone.config)
    config.id2label = dict(enumerate(_TAG_NAMES))
    config.label2id = {name: index for index, name in enumerate(_TAG_NAMES)}
    model: transformers.PreTrainedModel = transformers.AutoModelForTokenClassification.from_config(config).float()
    model.base_model.load_state_dict(backbone.state_dict(), strict=False)  # Only the backbone may have a pooler.
    head_layers = [module for name, module in model.named_modules() if _is_head_layer(model, name, module)]
    if len(head_layers) != 1:
        raise InputError(f"this tagger cannot be exported: the head of a {type(model).__name__} has further layers")
    head_layers[0].load_state_dict(
        {name: torch.cat([torch.zeros_like(weight), weight]) for name, weight in linear.state_dict().items()}
    )
    return model


def _is_head_layer(model: transformers.PreTrainedModel, name: str, module: nn.Module) -> bool:
    return isinstance(module, nn.Linear) and not name.startswith(f"{model.base_model_prefix}.")


def _merge_lora(model: transformers.PreTrainedModel) -> transformers.PreTrainedModel:
    """Move `model` to the CPU in fp32, and replace each LoRA layer by its base layer with the update added."""
    nn.Module.to(model, "cpu", torch.float32)
    for name, module in list(model.named_modules()):
        if isinstance(module, BaseTunerLayer):
            module.merge()
            model.set_submodule(name, module.get_base_layer())
    return model


def _predict_exported(model_class: type[transformers.PreTrainedModel], directory: Path, text: str) -> FloatArray:
    """Return the class probabilities of `text`, or for a tagger the machine probability of each content token."""
    with suppress_transformers_logging(), torch.inference_mode():
        tokenizer = transformers.AutoTokenizer.from_pretrained(directory)
        inputs = tokenizer(text, truncation=True, return_special_tokens_mask=True, return_tensors="pt")
        is_content = inputs.pop("special_tokens_mask")[0] == 0
        probabilities = model_class.from_pretrained(directory)(**inputs).logits[0].softmax(-1)
    return np.asarray(probabilities if probabilities.ndim == 1 else probabilities[is_content, 1])
