"""`accelerate launch`: two processes, on GPUs if there are two and otherwise on the CPU, and the launcher's options."""

import json
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

from baselines import load
from baselines.runtime import launcher
from scorer.errors import UsageError
from tests.baselines.engine.helpers import (
    DEV,
    TEXTS,
    TRAIN,
    compute_weight_distance,
    find_free_port,
    fit_detector,
    run_with_launcher,
    start_launcher,
    torch,
    wait_for_output,
)
from tests.support import ROOT, read_jsonl, write_jsonl

worker = pytest.importorskip("tests.baselines.engine.distributed_worker")
CONFIGS = ROOT / "baselines/launch"
ENVIRONMENT = {} if torch.cuda.device_count() > 1 else {"CUDA_VISIBLE_DEVICES": ""}


def read_reports(name):
    return [json.loads(Path(f"{name}-{rank}.json").read_text()) for rank in (0, 1)]


def assert_same_training(directory, expected):
    actual = load(directory)
    assert compute_weight_distance(actual.detector, expected.detector) < 1e-4
    assert actual.record["curves"] == [pytest.approx(entry, abs=1e-4) for entry in expected.record["curves"]]


def test_ddp_on_two_machines_trains_resumes_and_predicts_like_one_process(get_tiny_model):
    """Two launchers on loopback, with one CPU process each. They run all scenarios, because a start takes seconds."""
    write_jsonl("data/subtaskA_train_monolingual.jsonl", read_jsonl(TRAIN)[:53])
    dev_path = write_jsonl("data/subtaskA_dev_monolingual.jsonl", read_jsonl(DEV)[:37])
    scenarios = ["uninterrupted", "resumed", "out_of_memory"]
    arguments = [worker.__name__, get_tiny_model("roberta"), *scenarios, "profiled", "command"]
    options = ["--config_file", CONFIGS / "many-machines.yaml", "--num_processes", 2, "--main_process_ip", "127.0.0.1"]
    options += ["--main_process_port", find_free_port(), "--machine_rank"]
    machines = [start_launcher([*options, rank], *arguments, CUDA_VISIBLE_DEVICES="") for rank in (0, 1)]
    first, second = wait_for_output(*machines)
    assert "with DDP and a world size of 2" in first.stderr

    expected = worker.train_classifier(get_tiny_model("roberta"))
    for scenario in scenarios:
        assert_same_training(scenario, expected)
    assert read_reports("fractions") == [[1.0], [1.0]]
    # A step reduces the previous step's loss, and then one bucket of gradients within its only backward pass.
    step = [["c10d::allreduce_", False], "forward", ["c10d::allreduce_", True]]
    assert read_reports("events") == [[step] * 5] * 2

    assert json.loads(first.stdout)["rows"] == 37 and not second.stdout
    assert [path.name for path in Path("submissions/baselines").iterdir()] == ["masontigers-1"]
    (directory,) = filter(Path.is_dir, Path("runs").iterdir())
    predictions = read_jsonl(f"{directory}.dev.jsonl")
    assert [row["id"] for row in predictions] == [row["id"] for row in read_jsonl(dev_path)]
    expected_probabilities = [row["probs"] for row in load(directory).predict(TEXTS[:37])]
    assert np.allclose([row["probs"] for row in predictions], expected_probabilities, atol=1e-5)


def test_fsdp_shards_the_weights_and_trains_and_resumes_like_one_process(get_tiny_model):
    options = ["--config_file", CONFIGS / "many-gpus.yaml", "--use_fsdp"]
    model = get_tiny_model("roberta")
    run_with_launcher(options, worker.__name__, model, "uninterrupted", "resumed", "lora", **ENVIRONMENT)
    expected = worker.train_classifier(model)
    for scenario in ("uninterrupted", "resumed"):
        assert_same_training(scenario, expected)
    assert_same_training("lora", worker.train_lora_tagger(model))
    assert read_reports("fractions") == [[0.5], [0.5]]


@pytest.fixture
def simulate_launch(monkeypatch):
    """`simulate_launch(OPTIONS)` gives this process the environment and the parent that the launcher would."""
    from accelerate.commands import launch

    from baselines.runtime.distributed import get_distributed_state

    def set_up(options):
        command = [*options.split(), "-m", "baselines", "run", "--force"]
        arguments, *_ = launch._validate_launch_command(launch.launch_command_parser().parse_args(command))
        if arguments.use_fsdp or arguments.multi_gpu:
            arguments.main_process_port = find_free_port()
            environment = launch.prepare_multi_gpu_env(arguments)
        else:
            _, environment = launch.prepare_simple_launcher_cmd_env(arguments)
        for name, value in environment.items():
            if name.startswith(("ACCELERATE_", "FSDP_")):
                monkeypatch.setenv(name, value)
        monkeypatch.setattr(psutil.Process, "parents", lambda process: [process])
        monkeypatch.setattr(psutil.Process, "cmdline", lambda _: [sys.executable, "bin/accelerate", "launch", *command])
        launcher.read_launch_command.cache_clear()
        get_distributed_state.cache_clear()

    yield set_up
    launcher.read_launch_command.cache_clear()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--gradient_accumulation_steps 4", "--gradient_accumulation_steps 4 is not supported: .*batch_size"),
        ("--gradient_clipping 0.5", "--gradient_clipping 0.5 is not supported"),
        ("--use_deepspeed", "--use_deepspeed is not supported: use --use_fsdp"),
        ("--zero_stage 3", "--zero_stage 3 is not supported"),
        ("--tpu", "--tpu is not supported"),
        ("--dynamo_use_regional_compilation", "--dynamo_use_regional_compilation is not supported"),
        ("--fsdp_min_num_params 9", "--fsdp_min_num_params has no effect without --use_fsdp"),
        ("--use_fsdp --fsdp_version 1", "--fsdp_version 1 is not supported: expected 2"),
        ("--use_fsdp --fsdp_sharding_strategy HYBRID_SHARD", "HYBRID_SHARD is not supported: expected full_shard"),
        ("--config_file {config}", "--fsdp_offload_params is not supported"),
        ("--cpu --num_processes 2", "--num_processes 2 started only 1 process; add --multi_gpu"),
        ("--mixed_precision bf16", "--mixed_precision bf16 conflicts with precision='fp32'"),
    ],
)
def test_unsupported_launcher_option_is_rejected_by_name(simulate_launch, get_tiny_model, options, expected):
    config = {"distributed_type": "FSDP", "num_processes": 1, "fsdp_config": {"fsdp_offload_params": True}}
    Path("config.json").write_text(json.dumps(config))
    simulate_launch(options.format(config=Path("config.json").resolve()))
    with pytest.raises(UsageError, match=expected):
        fit_detector(get_tiny_model("roberta"))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", "bf16"),
        (f"--config_file {CONFIGS}/one-gpu.yaml", "bf16"),
        ("--mixed_precision no", "fp32"),
        ("--mixed_precision fp16", "fp16"),
        ("--config_file {config}", "fp32"),
    ],
)
def test_auto_precision_follows_the_launcher_only_if_the_user_chose_one(
    simulate_launch, monkeypatch, options, expected
):
    from baselines.engine import hardware

    monkeypatch.setattr(hardware, "has_native_bf16", lambda: True)
    Path("config.json").write_text(json.dumps({"distributed_type": "NO", "num_processes": 1, "mixed_precision": "no"}))
    simulate_launch(options.format(config=Path("config.json").resolve()))
    assert hardware.resolve_precision("auto") == expected


def test_dynamo_backend_compiles_the_network_and_trains_the_same_model(simulate_launch, get_tiny_model):
    from torch._dynamo.utils import counters

    settings = {"max_length": 8, "batch_size": 64}
    expected = fit_detector(get_tiny_model("distilbert"), **settings)
    simulate_launch("--dynamo_backend eager")
    counters.clear()
    assert compute_weight_distance(fit_detector(get_tiny_model("distilbert"), **settings), expected) < 1e-4
    assert counters["stats"]["calls_captured"] > 30


def test_bundled_launch_configs_load():
    from accelerate.commands.config.config_args import load_config_from_file

    actual = {path.stem: load_config_from_file(str(path)).distributed_type for path in CONFIGS.iterdir()}
    assert actual == {"cpu": "NO", "one-gpu": "NO", "many-gpus": "MULTI_GPU", "many-machines": "MULTI_GPU"}
