"""Batching and inference. The tests of overlap with the device count operations, so they need no GPU."""

import threading
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scorer.errors import InputError
from tests.baselines.engine.helpers import (
    TEXTS,
    TorchCallCounter,
    configure_detector,
    fit_detector,
    register_layer_hook,
    torch,
)

pytest.importorskip("transformers")
from baselines.engine import hardware
from baselines.engine.batching import Collator, EncodedExample
from baselines.engine.inference import run_inference

FAMILIES = ["roberta", "xlnet", "gpt2", "modernbert", "deberta-v3", "bigbird"]


@pytest.fixture
def use_gpu_batch_sizes(monkeypatch):
    monkeypatch.setattr(hardware, "is_cpu", lambda: False)


def build_examples(lengths):
    return [EncodedExample(np.full(length, index)) for index, length in enumerate(lengths)]


@given(st.lists(st.integers(0, 40), max_size=40), st.integers(1, 200), st.booleans())
def test_each_example_gets_its_output_row_within_the_token_limit(lengths, max_tokens, pad_left):
    def sum_tokens(batch):
        assert batch.row_count == 1 or batch.tokens.numel() <= max_tokens
        return (batch.tokens * batch.mask).sum(1)

    actual = run_inference(
        sum_tokens, Collator([100], [200], 7, pad_left=pad_left), build_examples(lengths), "fp32", max_tokens
    )
    assert actual == [300 + index * length for index, length in enumerate(lengths)]


def test_a_gpus_batches_are_large_and_come_in_few_lengths(use_gpu_batch_sizes):
    shapes = []
    lengths = np.random.default_rng(0).integers(1, 501, 5000)
    collate = Collator([0], [2], max_width=502)
    run_inference(
        lambda batch: shapes.append(batch.tokens.shape) or batch.targets, collate, build_examples(lengths), "fp32"
    )
    widths = {width for _, width in shapes}
    assert len(widths) <= 16 and max(widths) == 502
    assert len(shapes) < 50 and sum(rows * width for rows, width in shapes) < 1.2 * lengths.sum()
    assert len({hardware.get_padded_length(length) for length in range(1, 4097)}) <= 40


@pytest.mark.parametrize(("preset", "track"), [("roberta", "a-mono"), ("roberta-tagger", "c")])
def test_prediction_copies_to_the_host_once_for_a_batch(get_tiny_model, preset, track):
    detector = fit_detector(get_tiny_model("roberta"), preset, track, tokens_at_once=2000)
    batches = []
    with detector.network.backbone.register_forward_hook(lambda *_: batches.append(1)), TorchCallCounter() as calls:
        detector.predict(TEXTS)
    assert calls.counts["cpu"] == calls.counts["numpy"] == len(batches) < len(TEXTS) / 5
    assert not calls.counts["item"] and not calls.counts["tolist"]


@pytest.mark.parametrize(("preset", "track"), [("roberta", "a-mono"), ("roberta-tagger", "c")])
def test_texts_are_tokenized_and_batched_in_the_background(get_tiny_model, monkeypatch, preset, track):
    events = []

    class RecordingList(list):
        def __iter__(self):
            for text in super().__iter__():
                events.append(("read", threading.current_thread()))
                yield text

    detector = fit_detector(get_tiny_model("roberta"), preset, track, max_length=16, tokens_at_once=512)
    monkeypatch.setattr(
        hardware, "pin_memory", lambda tensor: events.append(("pin", threading.current_thread())) or tensor
    )
    with detector.network.backbone.register_forward_hook(lambda *_: events.append(("run", None))):
        detector.predict(RecordingList(["the old oven failed twice"] * 2560))
    kinds = [kind for kind, thread in events if thread is not threading.current_thread()]
    assert kinds.count("read") == 2560 and "read" in kinds[kinds.index("run") :]
    assert kinds.count("pin") == 3 * kinds.count("run")
    assert ("pin", threading.current_thread()) not in events


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("preset", "track"), [("roberta", "a-mono"), ("roberta-tagger", "c")])
def test_padding_changes_no_score(get_tiny_model, family, preset, track):
    detector = configure_detector(get_tiny_model(family), preset, track, max_length=100)
    detector.build_network()
    detector.seen_ = np.ones(2, bool)
    detector.tokenizer.transformers_tokenizer.padding_side = "left" if family in ("gpt2", "xlnet") else "right"
    detector.collate = detector.tokenizer.collate
    texts = ["Ugh, the oven", "", *TEXTS[:3]]
    unbatched = [detector.predict([text])[0] for text in texts]
    detector.collate = replace(detector.collate, min_width=120)
    for actual, expected in zip(detector.predict(texts), unbatched, strict=True):
        assert np.allclose(actual, expected, atol=1e-5)


def test_an_overflow_in_fp16_raises_input_error(get_tiny_model):
    detector = configure_detector(get_tiny_model("roberta"), precision="fp16")
    detector.build_network()

    def scale_output(module, inputs, output):
        return output * 1e9 if isinstance(module, torch.nn.Linear) else output

    with register_layer_hook(scale_output), pytest.raises(InputError, match="precision='fp32'"):
        detector.predict(TEXTS[:2])
