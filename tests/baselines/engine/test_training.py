"""The training loop, in one process."""

import copy
import random
import threading
from pathlib import Path

import numpy as np
import pytest

from baselines import load, train
from baselines.data.loading import read_rows
from scorer.errors import InputError
from scorer.tracks.definitions import TRACKS
from tests.baselines.engine.helpers import (
    DETERMINISTIC_SETTINGS,
    DEV,
    ROWS,
    TEXTS,
    TRAIN,
    TorchCallCounter,
    compute_weight_distance,
    configure_detector,
    exhaust_memory,
    fit_detector,
    register_layer_hook,
    torch,
)


def test_loop_matches_a_reference_loop_with_transformers_schedule(get_tiny_model):
    import transformers

    from baselines.engine.training.sampler import sample_epoch_batches

    settings = {"epochs": 2, "validation": 0, "warmup": 0.2, "weight_decay": 0.5, "learning_rate": 3e-3}
    reference = configure_detector(get_tiny_model("roberta"), **settings)
    reference.build_network()
    untrained, model = copy.deepcopy(reference), reference.network.backbone
    decayed = {weight for name, weight in model.named_parameters() if "bias" not in name and "Norm" not in name}
    undecayed = [weight for weight in model.parameters() if weight not in decayed]
    groups = [{"params": list(decayed), "weight_decay": 0.5}, {"params": undecayed, "weight_decay": 0}]
    optimizer = torch.optim.AdamW(groups, 3e-3)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, 4, 16)
    lengths = list(map(len, reference.build_examples(ROWS)))
    for epoch in range(2):
        for batch in sample_epoch_batches(lengths, 16, True, 0, epoch):
            texts, labels = [ROWS[index].text for index in batch], [ROWS[index].label for index in batch]
            inputs = reference.tokenizer.transformers_tokenizer(
                texts, truncation=True, max_length=128, padding=True, return_tensors="pt"
            )
            model(**inputs.to(model.device), labels=torch.tensor(labels, device=model.device)).loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
    assert (
        compute_weight_distance(fit_detector(get_tiny_model("roberta"), **settings), reference)
        < 1e-4
        < 1e-2
        < compute_weight_distance(untrained, reference)
    )


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_an_encoder_learns(get_tiny_model, precision):
    detector = fit_detector(
        get_tiny_model("modernbert"), epochs=6, validation=0, learning_rate=5e-3, precision=precision
    )
    gold = [row.label for row in read_rows(DEV, TRACKS["a-mono"])]
    assert np.mean(detector.predict(TEXTS).argmax(1) == gold) > 0.7
    assert (
        detector.training_history[-1]["step"] == 48
        and detector.training_history[-1]["loss"] < detector.training_history[0]["loss"] / 2
    )


@pytest.mark.parametrize(("track", "scores"), [("a-mono", [0.5, 0.9, 0.7]), ("c", [9, 2, 5]), ("c", [9, 5, 2])])
def test_training_ends_on_the_best_epoch(get_tiny_model, track, scores):
    from baselines.engine.training.loop import train_network

    detector = configure_detector(get_tiny_model("roberta"), "roberta-tagger" if track == "c" else "roberta", track)
    detector.build_network()
    snapshots = []

    def validate():
        snapshots.append(copy.deepcopy(detector))
        return scores[len(snapshots) - 1]

    curves = train_network(detector, detector.build_examples(ROWS[:32]), validate, 3, "training")
    best = scores.index(min(scores) if track == "c" else max(scores))
    assert [compute_weight_distance(detector, snapshot) == 0 for snapshot in snapshots] == [
        epoch == best for epoch in range(3)
    ]
    assert [point["validation"] for point in curves if "validation" in point] == scores


def test_an_epoch_has_each_example_once_in_batches_of_similar_length():
    from baselines.engine.training.sampler import sample_epoch_batches

    lengths = np.random.default_rng(0).integers(1, 500, 1000)
    first, repeated, second = (sample_epoch_batches(lengths.tolist(), 16, True, 7, epoch) for epoch in (0, 0, 1))
    assert first == repeated != second and sorted(sum(first, [])) == list(range(1000))
    assert sum(len(batch) * lengths[batch].max() for batch in first) < 1.1 * lengths.sum()
    is_longer = np.diff([lengths[batch].mean() for batch in first]) > 0
    assert 0.3 < is_longer.mean() < 0.7


def test_bf16_reaches_the_layers_in_every_stage(get_tiny_model):
    dtypes = set()

    def record_dtype(module, inputs, output):
        if isinstance(module, torch.nn.Linear):
            dtypes.add((module.training, output.dtype))

    with register_layer_hook(record_dtype):
        detector = fit_detector(get_tiny_model("roberta"), precision="bf16", max_length=8)
        detector.run_epochs("again", detector.build_examples(ROWS[:16]), ROWS[:4], 1)
    assert dtypes == {(True, torch.bfloat16), (False, torch.bfloat16)}


def test_splitting_a_batch_changes_nothing(get_tiny_model):
    assert (
        compute_weight_distance(
            *(fit_detector(get_tiny_model("roberta"), tokens_at_once=tokens) for tokens in (9999, 130))
        )
        < 1e-4
    )


def test_running_out_of_memory_reduces_the_token_limit(get_tiny_model, capsys):
    def limit_memory(module, inputs, output):
        if isinstance(module, torch.nn.Embedding) and inputs[0].numel() > 300:
            exhaust_memory()

    unlimited = fit_detector(get_tiny_model("roberta"))
    expected = unlimited.predict(TEXTS)
    with register_layer_hook(limit_memory):
        assert compute_weight_distance(fit_detector(get_tiny_model("roberta")), unlimited) < 1e-4
        assert "Out of memory" in capsys.readouterr().err
        assert np.allclose(unlimited.predict(TEXTS), expected, atol=1e-6)
        assert "Out of memory" in capsys.readouterr().err


def test_a_model_too_large_for_one_text_raises_input_error(get_tiny_model):
    detector = fit_detector(get_tiny_model("roberta"), max_length=8)
    with register_layer_hook(lambda *_: exhaust_memory()):
        with pytest.raises(InputError, match="out of memory on a single text"):
            detector.predict(TEXTS[:2])
        with pytest.raises(InputError, match="out of memory"):
            fit_detector(get_tiny_model("roberta"))


def test_a_nan_loss_stops_training(get_tiny_model):
    with pytest.raises(InputError, match=r"NaN or infinite by step 8 .*reduce `learning_rate`"):
        fit_detector(get_tiny_model("roberta"), learning_rate=1e9, max_length=8)


def train_until_step(step, settings):
    from torch.optim.optimizer import register_optimizer_step_post_hook

    steps = []

    def count_step(*_):
        steps.append(1)
        if len(steps) == step:
            raise KeyboardInterrupt

    with register_optimizer_step_post_hook(count_step), pytest.raises(KeyboardInterrupt):
        train("roberta", "a-mono", TRAIN, DEV, out="model", settings=settings)


@pytest.mark.parametrize("step", [8, 9, 12], ids=["before a validation", "after one", "within an epoch"])
def test_an_interrupted_run_resumes_to_the_same_model(get_tiny_model, capsys, step):
    settings = DETERMINISTIC_SETTINGS | {
        "model": get_tiny_model("roberta"),
        "epochs": 2,
        "dropout": 0.1,
        "max_length": 16,
        "checkpoint_minutes": 0,
    }
    train_until_step(step, settings)
    resumed = train("roberta", "a-mono", TRAIN, DEV, out="model", settings=settings)
    assert f"Resuming from step {step - 1}" in capsys.readouterr().err and not Path("model.checkpoints").exists()
    uninterrupted = train("roberta", "a-mono", TRAIN, DEV, settings=settings)
    assert (
        compute_weight_distance(load("model").detector, uninterrupted.detector) == 0
        and resumed.detector.training_history == uninterrupted.detector.training_history
    )


@pytest.mark.parametrize("file_name", ["checkpoint.json", "optimizer.bin", "trainable.safetensors"])
def test_damaged_checkpoint_restarts_training(get_tiny_model, capsys, file_name):
    settings = DETERMINISTIC_SETTINGS | {"model": get_tiny_model("roberta"), "checkpoint_minutes": 0, "max_length": 8}
    train_until_step(3, settings)
    (checkpoint,) = Path("model.checkpoints").rglob(file_name)
    checkpoint.write_bytes(checkpoint.read_bytes()[:99])
    train("roberta", "a-mono", TRAIN, DEV, out="model", settings=settings)
    assert "Starting again" in capsys.readouterr().err


def test_steps_are_built_on_another_thread_and_do_not_synchronize(get_tiny_model):
    detector = configure_detector(get_tiny_model("roberta"), batch_size=2)
    detector.build_network()
    examples, threads = detector.build_examples(ROWS[:40]), []
    detector.augment_example = lambda example, rng: threads.append(threading.current_thread()) or example
    with TorchCallCounter() as calls:
        detector.run_epochs("training", examples, (), 1)
    assert sum(thread is not threading.current_thread() for thread in threads) == 40
    assert sum(calls.counts[name] for name in ("item", "tolist", "cpu", "numpy", "__float__")) == 1


def test_training_follows_its_seed_and_leaves_the_callers_random_numbers_alone(get_tiny_model):
    def get_generator_states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    directory = get_tiny_model("roberta")
    initial = get_generator_states()
    first = fit_detector(directory, max_length=16, dropout=0.1)
    assert get_generator_states() == initial
    torch.rand(1)
    assert (
        compute_weight_distance(first, fit_detector(directory, max_length=16, dropout=0.1))
        == 0
        < compute_weight_distance(first, fit_detector(directory, max_length=16, dropout=0.1, seed=1))
    )


def test_head_learning_rate_applies_only_to_the_head(get_tiny_model):
    settings = {"learning_rate": 1e-9, "head_learning_rate": 1e-2}
    initial = configure_detector(get_tiny_model("roberta"), "roberta-tagger", "c", **settings)
    initial.build_network()
    trained = fit_detector(get_tiny_model("roberta"), "roberta-tagger", "c", **settings)
    changed_modules = {
        name.partition(".")[0]
        for name, weight in trained.network.state_dict().items()
        if not torch.allclose(weight, initial.network.state_dict()[name], atol=1e-6)
    }
    assert changed_modules == {"head"}


def test_callers_accelerator_survives_training_in_another_precision(get_tiny_model):
    from accelerate import Accelerator
    from accelerate.state import AcceleratorState

    accelerator = Accelerator(mixed_precision="bf16")
    try:
        fit_detector(get_tiny_model("roberta"), max_length=8)
        assert accelerator.mixed_precision == "bf16"
    finally:
        AcceleratorState._reset_state()
