"""Loading models: families, files, precision and LoRA."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from baselines import load, train
from scorer.errors import InputError, UsageError
from tests.baselines.engine.helpers import (
    BOUNDARY_ROWS,
    DETERMINISTIC_SETTINGS,
    ROWS,
    TEXTS,
    TRAIN,
    configure_detector,
    fit_detector,
    torch,
)
from tests.support import ROOT, baselines, run_expecting_error

transformers = pytest.importorskip("transformers")
from baselines.engine import hardware  # noqa: E402
from baselines.engine.frozen import load_frozen_model  # noqa: E402
from baselines.engine.generation import answer_prompts, continue_texts  # noqa: E402
from baselines.engine.pretrained import load_backbone, resolve_model_precision  # noqa: E402
from baselines.engine.revisions import get_revision, pin_revision  # noqa: E402
from baselines.features.embeddings import extract_embeddings  # noqa: E402

LONG_TEXT = " ".join(TEXTS[:4])


def test_the_runtime_needs_no_torch_and_the_engine_leaves_transformers_logging_alone(get_tiny_model):
    program = f"""
import os, sys
import baselines.runtime.cache, baselines.runtime.prefetch, baselines.runtime.distributed
assert not {{"torch", "baselines.engine"}} & sys.modules.keys()
from transformers import logging
from baselines import train
settings = {{"model": {get_tiny_model("roberta")!r}, "epochs": 1}}
train("roberta", "a-mono", {str(TRAIN)!r}, out="model", settings=settings)
train("gltr-lr", "a-mono", {str(TRAIN)!r}, settings={{"model": {get_tiny_model("gpt2")!r}, "max_length": 8}})
assert logging.get_verbosity() == logging.WARNING and logging.is_progress_bar_enabled()
assert logging.set_tqdm_hook(None) is None and "DISABLE_SAFETENSORS_CONVERSION" not in os.environ
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert (
        "transformers" not in result.stderr and "Loading weights" not in result.stderr and "shards" not in result.stderr
    )


@pytest.mark.parametrize("directory", ["empty", "./missing"])
def test_a_model_that_cannot_be_loaded_gives_a_one_line_error(directory):
    Path("empty").mkdir()
    arguments = ["train", "roberta", "--subtask", "a-mono", "--train", TRAIN, "--model", directory, "--out", "model"]
    assert f"cannot load the model {directory}" in run_expecting_error(baselines, *arguments).splitlines()[-1]


def test_a_missing_directory_is_not_looked_up_on_the_hub(get_tiny_model):
    with pytest.raises(InputError, match="reader, and that directory does not exist"):
        pin_revision("reader", get_revision(get_tiny_model("gpt2")))


def test_weights_from_a_bin_file_are_contiguous_and_start_no_conversion(get_tiny_model):
    directory = Path(shutil.copytree(get_tiny_model("bert"), "old"))
    weights = transformers.AutoModel.from_pretrained(directory).state_dict()
    (directory / "model.safetensors").unlink()
    torch.save({name: weight.t().contiguous().t() for name, weight in weights.items()}, directory / "pytorch_model.bin")
    values = set()

    def record_variable(*_):
        values.add(os.environ.get("DISABLE_SAFETENSORS_CONVERSION"))

    with torch.nn.modules.module.register_module_module_registration_hook(record_variable):
        loaded = load_backbone(transformers.AutoModel, directory).state_dict()
    assert values == {"1"}
    assert all(weight.is_contiguous() and weight.equal(weights[name]) for name, weight in loaded.items())


def test_a_gpu_without_bf16_runs_fp16_only_for_models_that_fit_it(get_tiny_model, monkeypatch):
    monkeypatch.setattr(hardware, "is_cuda", lambda: True)
    monkeypatch.setattr(hardware, "has_native_bf16", lambda: False)
    actual = [resolve_model_precision("auto", get_tiny_model(name)) for name in ("roberta", "gpt2", "t5", "llama")]
    assert actual == ["fp16", "fp16", "fp32", "fp32"]
    assert resolve_model_precision("auto", get_tiny_model("gpt2"), get_tiny_model("llama")) == "fp32"
    assert resolve_model_precision("fp16", get_tiny_model("t5")) == "fp16"


def test_a_frozen_model_is_loaded_in_the_effective_precision(get_tiny_model):
    _, model = load_frozen_model(transformers.AutoModelForCausalLM, get_tiny_model("llama"), precision="bf16")
    assert {weight.dtype for weight in model.parameters()} == {torch.bfloat16}


@pytest.mark.parametrize("family", ["bigbird", "deberta", "modernbert", "longformer", "xlnet"])
def test_a_family_classifies_and_embeds_in_bf16(get_tiny_model, family):
    texts = ["Ugh", LONG_TEXT]
    exact, rounded = (
        fit_detector(get_tiny_model(family), precision=name, learning_rate=1e-9, rows=ROWS[:16])
        for name in ("fp32", "bf16")
    )
    assert np.allclose(exact.predict(texts), rounded.predict(texts), atol=0.02)
    exact, rounded = (
        extract_embeddings(texts, get_tiny_model(family), 100, name, layer_count=1) for name in ("fp32", "bf16")
    )
    assert np.linalg.norm(exact - rounded) < 0.02 * np.linalg.norm(exact)


@pytest.mark.parametrize("family", ["bert", "electra", "roberta", "xlm-roberta", "modernbert", "gpt2"])
def test_a_saved_classifier_gives_the_same_logits_in_plain_transformers(get_tiny_model, family):
    settings = DETERMINISTIC_SETTINGS | {"model": get_tiny_model(family), "learning_rate": 1e-2}
    detector = train("roberta", "a-mono", ROWS[:32], out="model", settings=settings).detector
    reference = transformers.AutoModelForSequenceClassification.from_pretrained("model/state/backbone")
    inputs = transformers.AutoTokenizer.from_pretrained("model/state/backbone")(TEXTS[0], return_tensors="pt")
    assert np.allclose(detector.predict(TEXTS)[0], reference(**inputs).logits.softmax(1).detach(), atol=1e-6)


def test_embeddings_are_the_means_of_middle_layers(get_tiny_model):
    model = transformers.AutoModel.from_pretrained(get_tiny_model("roberta"))
    inputs = transformers.AutoTokenizer.from_pretrained(get_tiny_model("roberta"))("Ugh, the oven", return_tensors="pt")
    with torch.no_grad():
        expected = torch.cat(model(**inputs, output_hidden_states=True).hidden_states[:2], dim=2)[0].mean(0)
    actual = extract_embeddings(
        ["Ugh, the oven", LONG_TEXT], get_tiny_model("roberta"), 100, "fp32", layer_count=1, output_layer_count=2
    )
    assert np.allclose(actual[0], expected, atol=1e-5)


def test_relative_positions_set_no_length_limit_except_in_a_migrated_format_1_model(get_tiny_model):
    settings = {"model": get_tiny_model("deberta-v3"), "epochs": 1, "max_length": 300}
    train("deberta-tagger", "c", BOUNDARY_ROWS[:8], out="model", settings=settings)
    assert load("model").detector.get_windows(298) == [slice(0, 298)]
    Path("model/state/values.json").write_text('{"longest_input_": null}')
    assert load("model").detector.get_windows(298)[0] == slice(0, 124)


@pytest.mark.parametrize(
    ("preset", "family"),
    [
        ("roberta", "llama"),
        ("roberta", "gpt2"),
        ("roberta", "bert"),
        ("roberta-tagger", "llama"),
        ("longformer", "longformer"),
        ("t5-finetune", "t5"),
    ],
)
def test_lora_learns_beside_frozen_weights_and_saves_only_that(get_tiny_model, preset, family):
    track, rows = ("c", BOUNDARY_ROWS) if preset in ("roberta-tagger", "longformer") else ("a-mono", ROWS)
    settings = DETERMINISTIC_SETTINGS | {
        "model": get_tiny_model(family),
        "lora_rank": 2,
        "learning_rate": 1e-2,
        "batch_size": 8,
    }
    model = train(preset, track, rows[:48], out="model", settings=settings)
    untrained = configure_detector(get_tiny_model(family), preset, track, lora_rank=2)
    untrained.build_network()
    weights, initial_weights = model.detector.network.state_dict(), untrained.network.state_dict()
    changed_names = [name for name, weight in weights.items() if not weight.equal(initial_weights[name])]
    heads = ("head.", "backbone.score.", "backbone.classifier.", "backbone.bert.pooler.")
    assert any("lora_B" in name for name in changed_names)
    assert all("lora_" in name or name.startswith(heads) for name in changed_names)

    assert not Path("model/state/backbone").exists()
    assert get_tiny_model(family) in json.loads(Path("model/model.json").read_text())["revisions"]
    for actual, expected in zip(load("model").scores(TEXTS[:3]), model.scores(TEXTS[:3]), strict=True):
        assert np.allclose(actual, expected, atol=1e-6)


def test_lora_holds_the_frozen_weights_in_the_effective_precision(get_tiny_model):
    network = fit_detector(get_tiny_model("llama"), lora_rank=2, precision="bf16").network
    dtypes = {(weight.requires_grad, weight.dtype) for weight in network.parameters()}
    assert dtypes == {(False, torch.bfloat16), (True, torch.float32)}


@pytest.mark.parametrize(
    ("preset", "track", "settings"),
    [
        ("roberta", "a-mono", {"head_learning_rate": 0.1}),
        ("llmixtic", "a-mono", {"lora_rank": 4}),
        ("flan-t5-prompt", "a-mono", {"epochs": 2}),
        ("longformer", "c", {"pretrain_rows": 5}),
        ("longformer", "c", {"loss": "dice", "head": "crf"}),
    ],
)
def test_a_setting_that_would_do_nothing_is_rejected(preset, track, settings):
    with pytest.raises(UsageError, match=next(iter(settings))):
        train(preset, track, BOUNDARY_ROWS if track == "c" else ROWS, settings=settings)


def test_generation_follows_its_seed_and_reads_the_end_of_a_long_prompt(get_tiny_model):
    def generate_text(prompt, seed=0):
        return continue_texts(directory, ["", prompt], 12, seed=seed)

    directory, input_ids = get_tiny_model("gpt2"), []
    state = torch.get_rng_state()
    assert generate_text("the oven") == generate_text("the oven") != generate_text("the oven", seed=1)
    assert torch.get_rng_state().equal(state)

    tokenizer, model = load_frozen_model(
        transformers.AutoModelForCausalLM, directory, precision=resolve_model_precision("auto", directory)
    )
    with model.get_input_embeddings().register_forward_pre_hook(lambda _, ids: input_ids.append(ids[0][1].tolist())):
        generate_text(LONG_TEXT * 2 + " the very end")
    assert tokenizer.transformers_tokenizer.decode(input_ids[0]).endswith(" the very end")


@pytest.mark.parametrize(("eos_ids", "is_complete"), [(None, False), (list(range(700)), True)])
def test_a_generated_text_says_whether_it_is_complete(get_tiny_model, eos_ids, is_complete):
    directory = Path(shutil.copytree(get_tiny_model("gpt2"), "writer"))
    (directory / "generation_config.json").write_text(json.dumps({"eos_token_id": eos_ids}))
    assert [answer.is_complete for answer in answer_prompts("writer", ["the oven", "Ugh"], 3, seed=0)] == [
        is_complete,
        is_complete,
    ]


def test_a_stored_lora_model_predicts_what_it_did():
    stored = ROOT / "tests/stored/format-2/engine"
    expected = json.loads((stored / "lora.json").read_text())
    assert load(stored / "lora").scores([expected["text"]])[0] == pytest.approx(expected["scores"], abs=1e-4)
