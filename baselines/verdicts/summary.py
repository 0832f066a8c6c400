"""Summaries of verdicts and thresholds, for the commands to print."""

from collections import Counter
from collections.abc import Iterable, Sequence

from baselines.core.decoding import Prediction
from baselines.verdicts.calibration import format_upper_bound
from baselines.verdicts.thresholds import CONFIDENCE, MIN_CALIBRATION_TEXTS, TARGET_FALSE_POSITIVE_RATE, LengthBucket


class VerdictCounter:
    """Counts the verdicts in batches of predictions. It is false while there is nothing to report."""

    def __init__(self) -> None:
        self.verdicts: Counter[str] = Counter()
        self.abstain_reasons: Counter[str] = Counter()
        self.normalized_count = 0

    def add(self, predictions: Iterable[Prediction]) -> None:
        for prediction in predictions:
            self.normalized_count += "disguised" in prediction
            if "verdict" in prediction:
                self.verdicts[prediction["verdict"]] += 1
                if prediction["verdict"] == "unsure":
                    self.abstain_reasons[prediction["reason"]] += 1

    def __bool__(self) -> bool:
        return bool(self.verdicts or self.normalized_count)

    def __str__(self) -> str:
        lines = [f"{count:,} unsure: {reason}" for reason, count in self.abstain_reasons.most_common()]
        if self.normalized_count:
            texts = "1 text" if self.normalized_count == 1 else f"{self.normalized_count:,} texts"
            lines.append(f'Normalized invisible characters or homoglyphs in {texts}; see the field "disguised".')
        if self.verdicts:
            counts = (f"{self.verdicts[name]:,} {name}" for name in ("machine", "human", "unsure"))
            lines.append(f"Verdicts: {', '.join(counts)}.")
        return "\n".join(lines)


def format_guarantee(bands: Sequence[LengthBucket]) -> str:
    """Describe the bound on the false positive rate of each bucket."""
    lines = [
        f"From {bucket.text_count:,} human texts of {bucket.min_words:,} to {bucket.max_words:,} words"
        f"{bucket.language and f' in the language {bucket.language}'}: a new human "
        'text of the same kind gets the verdict "machine" with a probability of at most '
        f"{format_upper_bound(bucket.false_positive_rate)}. With {CONFIDENCE:.0%} confidence, at most "
        f"{format_upper_bound(bucket.false_positive_rate_bound)} of such texts do."
        for bucket in bands
    ]
    if any(bucket.text_count < MIN_CALIBRATION_TEXTS for bucket in bands):
        lines.append(f"A rate of {TARGET_FALSE_POSITIVE_RATE:.0%} needs at least {MIN_CALIBRATION_TEXTS} texts.")
    return "\n".join(lines)
