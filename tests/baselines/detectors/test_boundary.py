"""Words, tokens, losses and heads of subtask C."""

import math
from bisect import bisect_left
from functools import cache
from itertools import product

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from baselines import train
from baselines.core.decoding import aggregate_word_scores, find_best_cut, find_first_above
from baselines.data.normalization import clean_text
from baselines.detectors.boundary.windows import build_windows, merge_window_outputs
from baselines.model.presets import build_detector
from scorer.tracks.definitions import TRACKS
from tests.support import SAMPLE, baselines, build_set_options, run_as_json

torch = pytest.importorskip("torch")
PIECES = [
    "the",
    "oven",
    "Ugh,",
    "x",
    " ",
    " ",
    " ",
    "  ",
    "\t",
    "\r\n",
    "\u00a0",
    "😀",
    "汤凉",
    "é",
    "https://a.b/c",
    "<s>",
    "#",
]
texts = st.lists(st.sampled_from(PIECES), max_size=30).map("".join)
TRAIN, DEV = SAMPLE / "subtaskC_train.jsonl", SAMPLE / "subtaskC_dev.jsonl"


@cache
def load_tokenizer(directory):
    from baselines.engine.tokenizer import Tokenizer

    return Tokenizer(directory)


@pytest.mark.parametrize("level", ["none", "links", "spaces", "all"])
@pytest.mark.parametrize("kind", ["roberta", "bert", "xlnet", "deberta-v3"])
@given(text=texts, offset=st.integers(0, 40))
def test_perfect_tags_decode_to_the_boundary(get_tiny_model, kind, level, text, offset):
    words = text.split(" ")
    boundary = offset % (len(words) + 1)
    cleaned, source_indices = (text, range(len(words))) if level == "none" else clean_text(text, level)
    _, word_indices = load_tokenizer(get_tiny_model(kind)).tokenize_text(cleaned)
    tags = aggregate_word_scores(
        (word_indices >= bisect_left(source_indices, boundary)).astype(float), word_indices, len(source_indices)
    )
    scores = aggregate_word_scores(tags, source_indices, len(words))
    assume(len(word_indices))
    # Only a blank word, such as the one between two spaces, may be skipped.
    cleaned_words = [word if level == "none" else clean_text(word, level).text for word in words]
    visible = [index for index, word in enumerate(cleaned_words) if word.strip()]
    next_visible = next((index for index in visible if index >= boundary), len(words))
    assert boundary <= find_first_above(scores) <= next_visible
    assert not any(find_first_above(scores) <= index < find_best_cut(scores) for index in visible)


@given(st.integers(0, 400), st.integers(1, 50), st.sampled_from([0, 0.25, 0.9]))
def test_windows_cover_every_token(length, size, overlap):
    values, spans = np.arange(length)[:, None], build_windows(length, size, overlap)
    assert all(span.stop - span.start <= size for span in spans)
    assert np.allclose(merge_window_outputs(spans, [values[span] for span in spans]), values)


def test_cut_rule_tolerates_an_early_false_positive():
    scores = np.array([0.1, 0.6, 0.1, 0.1, 0.9, 0.9])
    assert (find_first_above(scores), find_best_cut(scores)) == (1, 4)


# Probabilities 1/2 and 3/4 for the tags 0 and 1, so that the soft counts are TP = 3/4, FP = 1/2 and FN = 1/4.
BCE, DICE = (math.log(2) + math.log(4 / 3)) / 2, 1 - (2 * 0.75 + 1) / (1.25 + 1 + 1)
EXPECTED_LOSSES = {
    "bce": BCE,
    "dice": DICE,
    "bce-dice": BCE + DICE,
    "jaccard": 1 - 1.75 / 2.5,
    "focal": (math.log(2) / 4 + math.log(4 / 3) / 16) / 2,
    "combo": 0.7 * BCE + 0.3 * DICE,
    "tversky": 1 - 1.75 / (1.75 + 0.3 * 0.5 + 0.7 * 0.25),
    "bce-mae": BCE + 0.25 / 2,
}


@pytest.mark.parametrize("name", EXPECTED_LOSSES)
def test_losses_ignore_padding(name):
    from baselines.detectors.boundary.losses import LOSSES

    batch = torch.tensor([[0, math.log(3), -9]]), torch.tensor([[0.0, 1, 1]]), torch.tensor([[True, True, False]])
    assert LOSSES[name](*batch).item() == pytest.approx(EXPECTED_LOSSES[name])


def test_crf_matches_path_enumeration():
    from baselines.detectors.boundary.heads import Crf

    crf, logits, mask = Crf(), torch.tensor([[0.3, -1.0, 2.0, 7.0, -4.0]]), torch.arange(5)[None] < 3
    crf.transitions.data = torch.tensor([[0.5, -1.0], [-2.0, 0.2]])
    weights = {
        path: (logits[0, :3] @ torch.tensor(path).float() + crf.transitions[path[:2], path[1:]].sum()).exp().item()
        for path in product([0, 1], repeat=3)
    }
    total = sum(weights.values())
    loss = crf.compute_loss(logits, torch.tensor([[0.0, 1, 1, 0, 1]]), mask).item()
    assert loss == pytest.approx(-math.log(weights[0, 1, 1] / total) / 3)
    marginals = [sum(weight for path, weight in weights.items() if path[index]) / total for index in range(3)]
    assert crf.compute_marginal_logits(logits, mask)[0, :3].sigmoid().tolist() == pytest.approx(marginals, abs=1e-6)


def build_untrained_tagger(name, directory, **settings):
    detector = build_detector(name, TRACKS["c"], {"precision": "fp32"} | settings)
    detector.build_network(directory)
    return detector


def test_converted_longformer_matches_the_original(get_tiny_model):
    converted, original = (
        build_untrained_tagger(name, get_tiny_model("longformer")) for name in ("longformer", "official-recipe-c")
    )
    converted.network.head = original.network.head
    sample = ["Overall, the old oven failed twice. " * 9, "Ugh, our hostel..."]
    assert type(converted.network.backbone) is not type(original.network.backbone)
    for actual, expected in zip(converted.tag_texts(sample), original.tag_texts(sample), strict=True):
        assert np.allclose(actual[0], expected[0], atol=1e-5)


@pytest.mark.parametrize(("kind", "head"), [("xlnet", "bilstm"), ("xlnet", "crf"), ("roberta", "bilstm")])
def test_padding_on_either_side_changes_no_score(get_tiny_model, kind, head):
    detector = build_untrained_tagger("xlnet", get_tiny_model(kind), head=head)
    assert detector.tokenizer.transformers_tokenizer.padding_side == ("left" if kind == "xlnet" else "right")
    single, batched = detector.predict(["Ugh, the oven"]), detector.predict(["Ugh, the oven", "Overall, the oven " * 9])
    assert np.allclose(single[0], batched[0], atol=1e-5)


@pytest.mark.parametrize("options", [{"head": "lstm", "pretrain": "splice"}, {"head": "crf", "pretrain": "classify"}])
def test_a_tagger_learns_after_pretraining(get_tiny_model, options):
    set_options = build_set_options(
        **options, pretrain_file=SAMPLE / "subtaskB_train.jsonl", pretrain_rows=32, learning_rate=5e-3, rule="cut"
    )
    run_options = ["--subtask", "c", "--data", SAMPLE]
    tagger = run_as_json(
        baselines,
        "run",
        "roberta-tagger",
        *run_options,
        "--model",
        get_tiny_model("roberta"),
        "--epochs",
        8,
        *set_options,
        *build_set_options(batch_size=8),
    )
    assert tagger["metrics"]["mae"] < run_as_json(baselines, "run", "majority", *run_options)["metrics"]["mae"]


def test_tm_trek_averages_the_logits_of_different_seeds(get_tiny_model):
    settings = {"model": get_tiny_model("xlnet"), "epochs": 1}
    members = [train("xlnet", "c", TRAIN, settings=settings | {"seed": seed}).scores(["x"])[0] for seed in (0, 1)]
    odds = math.sqrt(math.prod(float(scores[0] / (1 - scores[0])) for scores in members))
    assert members[0] != members[1]
    assert train("tm-trek", "c", TRAIN, settings=settings).scores(["x"])[0] == pytest.approx(
        odds / (1 + odds), abs=1e-4
    )
