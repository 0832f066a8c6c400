"""Measure `general-english` through `baselines.detect`, on texts that it was not trained on.

Usage: python benchmarks/general_english.py DATA_DIRECTORY [MODEL_DIR]

For the stories of 2025, the classifier is refitted without each generator in turn, and keeps its thresholds.
"""

import sys
from collections import Counter
from pathlib import Path

from sklearn.metrics import roc_auc_score

import baselines
from baselines.data.loading import read_rows

LEARNER_WORD_COUNT = 100
STORIES_PER_GENERATOR = 24


def format_verdicts(documents):
    counts = Counter(document["verdict"] for document in documents)
    return f"{counts['machine']} / {counts['unsure']} / {counts['human']}" if counts else ""


def print_row(title, rows, documents):
    humans, machines = ([item for row, item in zip(rows, documents, strict=True) if row.label == k] for k in (0, 1))
    labels, scores = [row.label for row in rows], [document["score"] for document in documents]
    auroc = f"{100 * roc_auc_score(labels, scores):.1f}" if humans and machines else ""
    false_positives = f"{sum(document['label'] for document in humans)} of {len(humans)}" if humans else ""
    print(f"| {title} | {auroc} | {false_positives} | {format_verdicts(humans)} | {format_verdicts(machines)} |")


def main(data_directory, model_directory="general-english"):
    model = baselines.load(model_directory)

    def read(name):
        return read_rows(Path(data_directory, name), model.track)

    def detect(rows):
        return list(baselines.detect([row.text for row in rows], model))

    dev, recent = read("open/subtaskA_dev_monolingual.jsonl.gz"), read("shifted/recent_models.jsonl")
    test_sets = {
        "`recent_models`, news": [row for row in recent if row.source == "xsum"],
        "`recent_models`, medical answers": [row for row in recent if row.source == "pubmed"],
        "`newer_generators`": read("shifted/newer_generators.jsonl"),
        "`rewritten`": read("shifted/rewritten.jsonl"),
        "`hot_sampling`, every fifth row": read("shifted/hot_sampling.jsonl")[::5],
        "The open corpus, every seventh dev row": dev[::7],
        "Learners' essays": [
            baselines.Row(" ".join(row.text.split()[:LEARNER_WORD_COUNT]), 0)
            for row in dev
            if row.source == "ellipse-learner"
        ],
    }
    print("| Texts | AUROC | Human texts with label 1 | Human texts | Machine texts |\n|---|---|---|---|---|")
    for title, rows in test_sets.items():
        print_row(title, rows, detect(rows))

    train, stories = read("open/subtaskA_train_monolingual.jsonl.gz"), read("open/models_2025.jsonl.gz")
    rows, documents = [], []
    for generator in sorted({row.model for row in stories}):
        model.fit([*train, *(row for row in stories if row.model != generator)])
        held_out = [row for row in stories if row.model == generator][:STORIES_PER_GENERATOR]
        rows += held_out
        documents += detect(held_out)
    print_row("Creative writing of 2025, generator held out", rows, documents)


if __name__ == "__main__":
    main(*sys.argv[1:])
