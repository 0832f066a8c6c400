"""The thresholds meet the error rates that are stated for them."""

import numpy as np
import pytest

from baselines.verdicts.thresholds import ScoredText, fit_buckets, fit_tail_scale


def build_texts(log_odds, group=None, *, is_human=True, word_count=50, language=""):
    return [ScoredText(is_human, group, language, word_count, value) for value in np.asarray(log_odds, float).tolist()]


def fit(texts, gives_labels=True):
    return fit_buckets(texts, min_texts=20, gives_labels=gives_labels)


@pytest.mark.parametrize(("text_count", "bound"), [(20, 1 / 21), (99, 0.01), (250, 2 / 251), (499, 0.01)])
def test_both_guarantees_hold_and_are_tight(text_count, bound):
    rng = np.random.default_rng(0)
    buckets = [fit(build_texts(rng.random(text_count)))[0] for _ in range(1000)]
    rates = np.array([1 - bucket.machine_threshold for bucket in buckets])  # The scores are uniform.
    assert buckets[0].false_positive_rate == pytest.approx(bound)
    assert rates.mean() == pytest.approx(bound, rel=0.08)
    assert np.mean(rates > buckets[0].false_positive_rate_bound) == pytest.approx(0.05, abs=0.02)


def test_each_length_has_its_own_threshold():
    short, long = fit(build_texts([5] * 300, word_count=40) + build_texts([1] * 300, word_count=400))
    assert (short.max_words, short.machine_threshold, long.min_words, long.machine_threshold) == (40, 5, 400, 1)


def test_a_verdict_never_contradicts_the_label():
    texts = build_texts(np.linspace(-9, -1, 99))
    (labelling,), (ranking,) = fit(texts), fit(texts, gives_labels=False)
    assert (labelling.human_threshold, labelling.machine_threshold) == (pytest.approx(-1.8), 0)
    assert (ranking.human_threshold, ranking.machine_threshold) == (-5, -1)
    (bucket,) = fit(texts + build_texts([7] * 20, is_human=False))
    assert bucket.human_threshold == 0


def test_the_worst_domain_sets_the_machine_threshold_with_a_margin_for_new_domains():
    texts = build_texts([1] * 285, "news") + build_texts([3] * 285, "reviews") + build_texts([2] * 26 + [6], "essays")
    (pooled,) = fit([text._replace(group=None) for text in texts])
    (bucket,) = fit(texts)
    assert pooled.machine_threshold == 3
    assert (bucket.machine_threshold, bucket.domain_count) == (6 + (6 - 1) / 4, 3)


@pytest.mark.parametrize(("domain_count", "expected"), [(3, [5, 5]), (5, [5, 1])])
def test_longer_texts_get_a_lower_threshold_only_with_many_domains(domain_count, expected):
    texts = [
        text
        for score, word_count in [(5, 40), (1, 400)]
        for domain in range(domain_count)
        for text in build_texts([score] * 100, f"domain {domain}", word_count=word_count)
    ]
    assert [bucket.machine_threshold for bucket in fit(texts)] == expected


def test_the_worst_generator_sets_the_human_threshold_with_a_margin():
    hard_scores = np.linspace(-6, 2, 99)
    machines = build_texts([4] * 3000, "easy", is_human=False) + build_texts(hard_scores, "hard", is_human=False)
    (bucket,) = fit(build_texts([-8] * 99) + machines)
    assert (bucket.human_threshold, bucket.generator_count) == (pytest.approx(hard_scores[4] * (1 + 1 / 3)), 2)


def test_a_bucket_without_machine_texts_uses_those_nearest_in_length():
    humans = build_texts([-8] * 300, word_count=40) + build_texts([-8] * 300, word_count=400)
    machines = build_texts([-5] * 20, is_human=False, word_count=40) + build_texts(
        [-2] * 20, is_human=False, word_count=200
    )
    assert [bucket.human_threshold for bucket in fit(humans + machines)] == pytest.approx([-5, -2])


def test_each_language_with_enough_texts_has_its_own_threshold():
    texts = (
        build_texts([1] * 500, language="en") + build_texts([4] * 20, language="bg") + build_texts([9], language="ur")
    )
    assert {bucket.language: bucket.machine_threshold for bucket in fit(texts)} == {"bg": 4, "en": 1}


def test_the_tail_scale_is_that_of_an_exponential_tail():
    scores = np.random.default_rng(0).exponential(2.5, 5000)
    assert fit_tail_scale(build_texts(scores) + build_texts(10 * scores, word_count=900)) == pytest.approx(2.5, rel=0.1)
