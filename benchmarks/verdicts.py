"""Count each verdict on human and machine texts, for a preset that is trained on the practice set of subtask A.

    python benchmarks/verdicts.py DATA_DIRECTORY [--preset NAME]

It also measures, on essays by learners of English, the effect of the long-word rule and of injected errors.
"""

import argparse
from collections import Counter, defaultdict
from pathlib import Path

import baselines
from baselines.data.augmentation import build_error_augmented_rows
from baselines.data.loading import read_rows
from baselines.data.splits import split_validation_rows
from scorer.tracks.definitions import TRACKS

TRACK = TRACKS["a-mono"]
TEST_FILES = {
    "practice dev": "practice/subtaskA_dev_monolingual.jsonl",
    **{name: f"shifted/{name}.jsonl" for name in ("newer_generators", "hot_sampling", "recent_models", "rewritten")},
    "open dev": "open/subtaskA_dev_monolingual.jsonl.gz",
    "models_2025": "open/models_2025.jsonl.gz",
}
LEARNER_WORD_COUNT = 100
AUGMENTED_FRACTION = 0.25  # As in the preset `probe`.


def format_counts(verdicts):
    counts = Counter(verdicts)
    return f"{counts['machine']} / {counts['unsure']} / {counts['human']}" if counts else ""


def print_verdict_table(model, test_sets):
    print("| Set | Human texts: machine / unsure / human | Worst domain: machine | Machine texts |\n|---|---|---|---|")
    for name, rows in test_sets.items():
        by_label, by_domain = defaultdict(list), defaultdict(list)
        for row, prediction in zip(rows, model.predict([row.text for row in rows]), strict=True):
            by_label[row.label].append(prediction["verdict"])
            if row.label == 0:
                by_domain[row.source].append(prediction["verdict"] == "machine")
        worst = max(by_domain.values(), key=lambda flags: sum(flags) / len(flags), default=None)
        worst_cell = f"{sum(worst)} of {len(worst)}" if worst else ""
        print(f"| {name} | {format_counts(by_label[0])} | {worst_cell} | {format_counts(by_label[1])} |")


def print_learner_rows(title, model, texts_by_kind):
    """Count the label 1 and the verdict "machine", with the long-word rule and without it."""
    for min_ratio in (model.calibration.min_long_word_ratio, 0):
        model.calibration.min_long_word_ratio = min_ratio
        cells = []
        for texts in texts_by_kind.values():
            predictions = model.predict(texts)
            flagged = sum(row["verdict"] == "machine" for row in predictions)
            cells.append(f"{sum(row['label'] for row in predictions)} and {flagged} of {len(texts)}")
        print(f"| {title} | {'on' if min_ratio else 'off'} | {' | '.join(cells)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--preset", default="ngram")
    arguments = parser.parse_args()
    rows = read_rows(arguments.data / "practice/subtaskA_train_monolingual.jsonl", TRACK)
    rows, in_domain_rows = split_validation_rows(rows, (), TRACK, 0.1, seed=0)
    test_sets = {"held-out tenth of the training file": in_domain_rows}
    test_sets |= {name: read_rows(arguments.data / path, TRACK) for name, path in TEST_FILES.items()}
    model = baselines.train(arguments.preset, TRACK, rows)
    print_verdict_table(model, test_sets)

    def truncate(rows):
        return [" ".join(row.text.split()[:LEARNER_WORD_COUNT]) for row in rows]

    learner_rows = [row for row in test_sets["open dev"] if row.source == "ellipse-learner"]
    texts_by_kind = {
        "Learners, whole": [row.text for row in learner_rows],
        "Learners, truncated": truncate(learner_rows),
        "Machine texts of open dev, truncated": truncate(row for row in test_sets["open dev"] if row.label),
    }
    print(f"\n| Training | Long-word rule | {' | '.join(texts_by_kind)} |\n|---|---|---|---|---|")
    print_learner_rows("unchanged", model, texts_by_kind)
    augmented_rows = build_error_augmented_rows(rows, AUGMENTED_FRACTION)
    print_learner_rows(
        "injected errors", baselines.train(arguments.preset, TRACK, [*rows, *augmented_rows]), texts_by_kind
    )


if __name__ == "__main__":
    main()
