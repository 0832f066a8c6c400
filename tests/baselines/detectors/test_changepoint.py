"""The recommended boundary detector, its spliced rows, and the regressions."""

import random

import numpy as np
import pytest

from baselines import Row, train
from baselines.data.loading import read_rows
from baselines.detectors.boundary.augmentation import splice_rows
from baselines.detectors.boundary.regression import find_nearest_paragraph
from scorer.tracks.definitions import TRACKS
from tests.support import SAMPLE

TRAIN, DEV = SAMPLE / "subtaskC_train.jsonl", SAMPLE / "subtaskC_dev.jsonl"


@pytest.mark.parametrize("at_sentences", [True, False])
def test_spliced_rows_are_labelled_at_the_join(at_sentences):
    rows = [Row("h h h. " * 50, 0, "a"), Row("m m. " * 90, 3, "a"), Row("other " * 99, 0, "b")]
    spliced = splice_rows(rows, 20, random.Random(0), at_sentences=at_sentences)
    assert len(spliced) == 20 and len({row.label for row in spliced}) > 5
    for row in spliced:
        words = row.text.split(" ")
        assert set("".join(words[: row.label])) <= set("h.") and set("".join(words[row.label :])) == set("m.")
        assert not at_sentences or row.label % 3 == 0


def test_regressions_move_to_the_nearest_paragraph():
    assert [find_nearest_paragraph("a b c\nd e f\n g h", estimate) for estimate in (-3, 2.4, 99)] == [0, 2, 5]


def test_changepoint_learns_gives_intervals_and_ignores_whitespace(get_tiny_model):
    models = {
        "model": get_tiny_model("roberta"),
        "language_model": get_tiny_model("gpt2"),
        "generator_model": get_tiny_model("llama"),
    }
    settings = {"pretrain_file": str(SAMPLE / "subtaskB_train.jsonl"), "learning_rate": 5e-3, "shifted_rows": 4}
    model, dev = train("changepoint", "c", TRAIN, settings=models | settings), read_rows(DEV, TRACKS["c"])
    assert model.evaluate(dev) < 0.8 * train("majority", "c", TRAIN).evaluate(dev)
    predictions = model.predict([row.text for row in dev])
    assert all(row["interval"][0] <= row["label"] <= row["interval"][1] for row in predictions)
    assert (
        np.mean(
            [
                low <= row.label <= high
                for row, (low, high) in zip(dev, [r["interval"] for r in predictions], strict=True)
            ]
        )
        > 0.75
    )
    assert model.predict("\r\n " + dev[0].text)[0]["label"] == predictions[0]["label"] + 1


def simulate_signals(rng, boundary, *, tag_step, tag_mean, typicality_step, word_count=200):
    """Tags have autocorrelated noise, and ranks are high at the start of a text, as with real models."""
    from baselines.detectors.boundary.changepoint.features import WordSignals

    indices = np.arange(word_count)
    is_machine = indices >= boundary
    starts, typicality, log_rank, tail_excess = rng.normal(size=(4, word_count))
    tags = np.convolve(rng.normal(size=word_count), np.ones(16) / 4, "same") + tag_mean + tag_step * is_machine
    step = typicality_step * is_machine
    log_rank += 2.5 / (indices + 2.5)
    return WordSignals(tags, starts, typicality + step, log_rank - step, tail_excess - step, indices < 0)


@pytest.fixture(scope="module")
def evaluate_decoder():
    """Fits a decoder whose only unseen generator is easy to detect, and returns a function that evaluates it."""
    pytest.importorskip("torch")
    from baselines.detectors.boundary.changepoint.decoder import compute_posterior, fit_cut_weights, fit_gate
    from baselines.detectors.boundary.changepoint.prior import fit_prior

    rng = np.random.default_rng(0)
    boundaries = rng.integers(10, 100, size=80).tolist()
    prior = fit_prior([Row("word " * 199, boundary) for boundary in boundaries])
    validation = [simulate_signals(rng, cut, tag_step=8, tag_mean=-3, typicality_step=0.3) for cut in boundaries[:40]]
    generated = [simulate_signals(rng, cut, tag_step=2, tag_mean=-2, typicality_step=1) for cut in boundaries[40:]]
    weights, gate = fit_cut_weights(validation, boundaries[:40], prior), fit_gate(validation, generated)

    def compute_error_and_coverage(**parameters):
        rng = np.random.default_rng(1)
        errors, is_covered = [], []
        for boundary in rng.integers(10, 100, size=200):
            posterior = compute_posterior(simulate_signals(rng, boundary, **parameters), prior, weights, gate)
            low, median, high = np.searchsorted(posterior.cumsum(), [0.05, 0.5, 0.95])
            errors.append(abs(median - boundary))
            is_covered.append(low <= boundary <= high)
        return np.mean(errors), np.mean(is_covered)

    return compute_error_and_coverage


CONSTANT_ERROR = 22.5  # Of the best constant, for boundaries that are uniform from 10 to 100.


@pytest.mark.parametrize("typicality_step", [1, -1])
def test_decoder_finds_a_likelihood_shift_in_either_direction(evaluate_decoder, typicality_step):
    error, coverage = evaluate_decoder(tag_step=0, tag_mean=-1, typicality_step=typicality_step)
    assert error < CONSTANT_ERROR / 3 and coverage > 0.85


def test_decoder_follows_a_confident_tagger(evaluate_decoder):
    assert evaluate_decoder(tag_step=8, tag_mean=-3, typicality_step=0)[0] < 3


@pytest.mark.parametrize(("typicality_step", "max_error_ratio"), [(0, 1.15), (0.2, 1)])
def test_decoder_ignores_noisy_tags_from_a_strong_generator(evaluate_decoder, typicality_step, max_error_ratio):
    error, coverage = evaluate_decoder(tag_step=0, tag_mean=-1, typicality_step=typicality_step)
    assert error < max_error_ratio * CONSTANT_ERROR and coverage > 0.85
