"""Check that what `baselines explain` ranks first is what moves the score.

Usage: python benchmarks/explanations.py MODEL_DIR TEXTS [COUNT]
"""

import sys
from statistics import median

from baselines import load
from baselines.cli.research import DEFAULT_SAMPLE_COUNT
from baselines.data.loading import read_texts
from baselines.explanations.explanation import explain_prediction

UNLIMITED_SAMPLES = 100_000


def main(model_directory, path, count="40"):
    model, texts = load(model_directory), read_texts([path]).texts
    sample = texts[:: max(len(texts) // int(count), 1)][: int(count)]
    checks, agreement_count = [], 0
    for text in sample:
        sampled, exhaustive = (
            explain_prediction(model, text, sample_count, seed=0)
            for sample_count in (DEFAULT_SAMPLE_COUNT, UNLIMITED_SAMPLES)
        )
        agreement_count += [part.text for part in sampled.strongest[:1]] == [
            part.text for part in exhaustive.strongest[:1]
        ]
        if sampled.check:
            checks.append(sampled.check)
    win_count = sum(check.strongest > check.others for check in checks)
    strongest, others = median(check.strongest for check in checks), median(check.others for check in checks)
    print(f"The top segments beat random ones on {win_count} of the {len(checks)} texts with any attribution.")
    print(f"Median change in log odds: {strongest:.2f} for the strongest, {others:.2f} for random ones.")
    print(f"Occluding every segment gives the same top segment on {agreement_count} of {len(sample)} texts.")


if __name__ == "__main__":
    main(*sys.argv[1:])
