"""What only a GPU can show. benchmarks/gpu.py runs these."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from baselines import load, train
from tests.baselines.engine.helpers import (
    BOUNDARY_ROWS,
    DETERMINISTIC_SETTINGS,
    ROWS,
    TEXTS,
    configure_detector,
    run_with_launcher,
    torch,
)
from tests.support import ROOT, SAMPLE

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")

CPU_PROGRAM = """
import json, sys, baselines
texts = json.load(sys.stdin)
print(json.dumps({name: [row.tolist() for row in baselines.load(name).scores(texts)] for name in sys.argv[1:]}))
"""
DETECTORS = {
    "encoder": ("roberta", "roberta", {}),
    "modernbert": ("roberta", "modernbert", {}),
    "lora": ("roberta", "llama", {"lora_rank": 4}),
    "t5": ("t5-finetune", "t5", {}),
    "llmixtic": ("llmixtic", "gpt2", {}),
    "longformer": ("longformer", "longformer", {}),
    "lstm": ("xlnet", "xlnet", {"head": "bilstm"}),
    "crf": ("xlnet", "deberta-v3", {"head": "crf"}),
}
TOLERANCES = {"fp32": 1e-3, "fp16": 5e-3, "bf16": 2e-2}  # In fp32, cuDNN's LSTM rounds to 10 bits.


@pytest.mark.parametrize("precision", TOLERANCES)
def test_models_trained_on_the_gpu_agree_with_the_cpus_fp32(get_tiny_model, precision):
    gpu_scores = {}
    for name, (preset, family, settings) in DETECTORS.items():
        track, rows = ("c", BOUNDARY_ROWS) if preset in ("longformer", "xlnet") else ("a-mono", ROWS)
        settings = DETERMINISTIC_SETTINGS | settings | {"model": get_tiny_model(family), "precision": precision}
        gpu_scores[name] = train(preset, track, rows[:64], out=name, settings=settings).scores(TEXTS[:8])
        manifest = Path(name, "model.json")
        manifest.write_text(manifest.read_text().replace(f'"precision": "{precision}"', '"precision": "fp32"'))
    command, environment = [sys.executable, "-c", CPU_PROGRAM, *gpu_scores], os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    output = subprocess.check_output(command, input=json.dumps(TEXTS[:8]), env=environment, text=True)
    for name, expected in json.loads(output).items():
        assert np.allclose(np.hstack(gpu_scores[name]), np.hstack(expected), atol=TOLERANCES[precision]), name


def test_a_gpu_that_really_runs_out_of_memory_goes_on(get_tiny_model, capsys):
    detector = configure_detector(get_tiny_model("roberta"), batch_size=4000, tokens_at_once=10**6)
    detector.build_network()
    examples = detector.build_examples(ROWS) * 100
    torch.cuda.empty_cache()
    _, total = torch.cuda.mem_get_info()
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 400e6) / total)
    try:
        detector.run_epochs("training", examples, (), 1)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert "Out of memory" in capsys.readouterr().err and detector.training_history[-1]["step"] == 3


def test_a_frozen_model_that_is_too_large_is_spread(get_tiny_model, monkeypatch):
    import transformers

    from baselines.engine.frozen import load_frozen_model
    from baselines.features.token_statistics import extract_token_statistics

    config = transformers.AutoConfig.from_pretrained(get_tiny_model("llama"), num_hidden_layers=12)
    for directory in ("roomy", "cramped"):
        torch.manual_seed(0)
        transformers.AutoModelForCausalLM.from_config(config).save_pretrained(
            shutil.copytree(get_tiny_model("llama"), directory)
        )
    expected = extract_token_statistics(TEXTS, "roomy", 50, "fp32")
    monkeypatch.setenv("BASELINES_CACHE", "another")
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (450_000, 450_000))
    assert np.allclose(
        np.vstack(extract_token_statistics(TEXTS, "cramped", 50, "fp32")), np.vstack(expected), atol=1e-3
    )
    _, model = load_frozen_model(transformers.AutoModelForCausalLM, "cramped")
    assert len(set(model.hf_device_map.values())) > 1


def test_accelerate_launch_from_data_to_a_scored_entry(get_tiny_model):
    options = [
        "--subtask",
        "a-mono",
        "--data",
        SAMPLE,
        "--model",
        get_tiny_model("modernbert"),
        "--set",
        "learning_rate=5e-3",
    ]
    config = ["--config_file", ROOT / "baselines/launch/one-gpu.yaml"]
    output = run_with_launcher(config, "baselines", "run", "roberta", *options, "--epochs", 8, "--json")
    assert json.loads(output)["metrics"]["accuracy"] > 0.7
    (directory,) = filter(Path.is_dir, Path("runs").iterdir())
    assert load(directory).detector.network.backbone.device.type == "cuda"
