"""TM-TREK's losses. The paper names them without constants, so those are the usual ones.

Each takes logits, targets and a mask of shape (texts, tokens), ignores padding, and gives one value for each text.
"""

from collections.abc import Callable
from functools import partial
from typing import Literal

from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

LossName = Literal["bce", "dice", "bce-dice", "jaccard", "focal", "combo", "tversky", "bce-mae"]


def compute_masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum(1) / mask.sum(1)


def compute_bce_loss(logits: Tensor, targets: Tensor, mask: Tensor) -> Tensor:
    return compute_masked_mean(binary_cross_entropy_with_logits(logits, targets, reduction="none"), mask)


def compute_focal_loss(logits: Tensor, targets: Tensor, mask: Tensor) -> Tensor:
    cross_entropy = binary_cross_entropy_with_logits(logits, targets, reduction="none")
    error_probability = 1 - (-cross_entropy).exp()
    return compute_masked_mean(error_probability**2 * cross_entropy, mask)


def _compute_tversky_loss(
    logits: Tensor, targets: Tensor, mask: Tensor, alpha: float, beta: float, smooth: float = 1
) -> Tensor:
    """Return 1 minus the Tversky index. `alpha` weights false positives, and `beta` false negatives."""
    probabilities = logits.sigmoid() * mask
    targets = targets * mask
    true_positives = (probabilities * targets).sum(1)
    errors = alpha * (probabilities.sum(1) - true_positives) + beta * (targets.sum(1) - true_positives)
    return errors / (true_positives + errors + smooth)


def compute_dice_loss(logits: Tensor, targets: Tensor, mask: Tensor) -> Tensor:
    return _compute_tversky_loss(logits, targets, mask, 0.5, 0.5, smooth=0.5)


def compute_soft_mae_loss(logits: Tensor, targets: Tensor, mask: Tensor) -> Tensor:
    """Return the absolute error of the expected number of human tokens, as a fraction of the text."""
    return compute_masked_mean(logits.sigmoid() - targets, mask).abs()


LOSSES: dict[LossName, Callable[[Tensor, Tensor, Tensor], Tensor]] = {
    "bce": compute_bce_loss,
    "dice": compute_dice_loss,
    "bce-dice": lambda *batch: compute_bce_loss(*batch) + compute_dice_loss(*batch),
    "jaccard": partial(_compute_tversky_loss, alpha=1, beta=1),
    "focal": compute_focal_loss,
    "combo": lambda *batch: 0.7 * compute_bce_loss(*batch) + 0.3 * compute_dice_loss(*batch),
    "tversky": partial(_compute_tversky_loss, alpha=0.3, beta=0.7),
    "bce-mae": lambda *batch: compute_bce_loss(*batch) + compute_soft_mae_loss(*batch),
}
