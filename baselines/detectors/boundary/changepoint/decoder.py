"""Maps a text's signals to a probability for every cut.

The posterior is a mixture of a fitted log-linear model of the tagger's outputs and the fallback, which ignores them.
A gate weights the two by how much the tags resemble those of validation rows, as opposed to an unseen generator's.
"""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.special import expit, softmax
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
lazy from sklearn.linear_model import LogisticRegression

from baselines.core.detector import FloatArray
from baselines.detectors.boundary.changepoint.fallback import compute_fallback_posterior
from baselines.detectors.boundary.changepoint.features import WordSignals, compute_cut_features, compute_gate_features
from baselines.detectors.boundary.changepoint.prior import compute_log_prior

_MASKED_SCORE = -1e9  # For padding. Negative infinity would make the gradients NaN.
_DISTANCE_WEIGHT = 0.3
_MAX_ITERATIONS = 100


def compute_posterior(signals: WordSignals, prior: FloatArray, weights: FloatArray, gate: FloatArray) -> FloatArray:
    """Return the probability of each cut, given the results of `fit_prior`, `fit_cut_weights` and `fit_gate`."""
    fitted_posterior = softmax(compute_log_prior(prior, len(signals.tags)) + compute_cut_features(signals) @ weights)
    tagger_weight = expit(compute_gate_features(signals) @ gate)
    return tagger_weight * fitted_posterior + (1 - tagger_weight) * compute_fallback_posterior(signals, prior)


def fit_gate(in_distribution: Sequence[WordSignals], out_of_distribution: Sequence[WordSignals]) -> FloatArray:
    """Return the weights of a logistic regression that separates the two sets by their gate features."""
    features = np.array([compute_gate_features(signals)[1:] for signals in (*in_distribution, *out_of_distribution)])
    labels = np.arange(len(features)) < len(in_distribution)
    classifier = LogisticRegression(alpha=1.0, class_weight="balanced").fit(features, labels)
    return np.array([*classifier.intercept_, *classifier.coef_[0]])


def fit_cut_weights(signals: Sequence[WordSignals], boundaries: Sequence[int], prior: FloatArray) -> FloatArray:
    """Return the weights of the cut features that minimize a cross-entropy plus the ranked probability score."""
    word_counts = [len(text_signals.tags) for text_signals in signals]
    features = _pad_arrays(list(map(compute_cut_features, signals)))
    log_priors = _pad_arrays([compute_log_prior(prior, word_count) for word_count in word_counts])
    cuts = torch.arange(max(word_counts))
    is_padding = cuts >= torch.tensor(word_counts)[:, None]
    distances = (cuts - torch.tensor(boundaries)[:, None]).abs().double()
    targets = (-distances).masked_fill(is_padding, -torch.inf).softmax(1)

    weights = torch.zeros(features.shape[2], dtype=torch.double, requires_grad=True)
    optimizer = torch.optim.LBFGS([weights], max_iter=_MAX_ITERATIONS, line_search_fn="strong_wolfe")

    def compute_loss() -> Tensor:
        optimizer.zero_grad()
        log_posteriors = (log_priors + features @ weights).masked_fill(is_padding, _MASKED_SCORE).log_softmax(1)
        cross_entropy = -(targets * log_posteriors).sum()
        # Like MAE, the ranked probability score grows with the distance from the true cut.
        ranked_probability_score = (log_posteriors.exp() - targets).cumsum(1).square().sum()
        loss = cross_entropy + _DISTANCE_WEIGHT * ranked_probability_score + weights.square().sum()
        loss.backward()
        return loss

    optimizer.step(compute_loss)
    return weights.detach().numpy()


def _pad_arrays(arrays: Sequence[FloatArray]) -> Tensor:
    return pad_sequence([torch.tensor(array) for array in arrays], batch_first=True)
