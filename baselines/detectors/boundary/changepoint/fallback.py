"""The posterior for texts on which the tagger is unreliable: a Bayesian test for one shift in token likelihood.

Its constants are not fitted. The generators that training can run are easier to detect than strong ones, so fitted
constants would mistake noise for a boundary.
"""

import numpy as np
from scipy.special import logsumexp, softmax

from baselines.core.detector import FloatArray
from baselines.detectors.boundary.changepoint.features import WordSignals, standardize_series, sum_suffixes
from baselines.detectors.boundary.changepoint.prior import compute_priors

# The prior of the shift, in standard deviations. Most generators write likelier words than humans, but not all.
_SHIFTS = np.array([[-0.5], [0], [0.2], [0.5], [1]])
_SHIFT_PROBABILITIES = np.array([[0.05], [0.2], [0.4], [0.3], [0.05]])
_LIKELIHOOD_WEIGHT = 0.5  # Below 1, since neighbouring words are not independent.
_INDEX_PRIOR_WEIGHT = 0.7  # An unfamiliar corpus is unlikely to cut at the training file's fractions.
_SENTENCE_START_FRACTION = 0.65  # The prior probability that a corpus puts its boundaries between sentences.
_CONTINUATION_OFFSET = 60  # An unknown generator writes m words with a probability proportional to 1 / (m + this).


def compute_fallback_posterior(signals: WordSignals, prior: FloatArray) -> FloatArray:
    """Return the probability of each cut, without the tagger's outputs."""
    word_count = len(signals.tags)
    cuts = np.arange(word_count)
    # The first words of any text have high ranks for lack of context, which would look like an early boundary.
    log_rank = signals.log_rank - 5 / (cuts + 2.5)
    likelihood = standardize_series(standardize_series(signals.typicality) - standardize_series(log_rank))
    series = standardize_series(likelihood - standardize_series(signals.tail_excess))
    log_ratios = _SHIFTS * sum_suffixes(series) - _SHIFTS**2 / 2 * cuts * (word_count - cuts) / word_count
    log_likelihood = logsumexp(log_ratios, axis=0, b=_SHIFT_PROBABILITIES)

    by_fraction, by_index = compute_priors(prior, word_count)
    by_index /= word_count - cuts + _CONTINUATION_OFFSET
    cut_prior = (1 - _INDEX_PRIOR_WEIGHT) * by_fraction + _INDEX_PRIOR_WEIGHT * by_index / by_index.sum()
    sentence_starts = signals.is_sentence_start * word_count / max(int(signals.is_sentence_start.sum()), 1)
    cut_prior *= 1 - _SENTENCE_START_FRACTION + _SENTENCE_START_FRACTION * sentence_starts
    return softmax(np.log(cut_prior) + _LIKELIHOOD_WEIGHT * log_likelihood)
