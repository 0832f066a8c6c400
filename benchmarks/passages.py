"""Measure `baselines detect` on documents that are built from labelled texts.

Usage: python benchmarks/passages.py MODEL_DIR LABELLED_FILE [COUNT]

A mixed document is two human texts and one machine text of one domain, each of 100 to 200 words, in a random order. Its
machine text counts as flagged if passages with the verdict "machine" cover at least half of it. A long human document
joins human texts of one domain. COUNT is the number of documents of each kind.
"""

import random
import sys
from collections import Counter, defaultdict
from itertools import accumulate

from baselines import detect, load
from baselines.data.loading import read_rows

MIN_WORDS, MAX_WORDS = 100, 200
TEXTS_PER_LONG_DOCUMENT = (3, 12)
SEPARATOR = "\n\n"


def group_texts(rows):
    """Return the human and the machine texts of each domain that has enough of both, cut to `MAX_WORDS`."""
    domains = defaultdict(lambda: ([], []))
    for row in rows:
        if len(words := row.text.split()) >= MIN_WORDS:
            domains[row.source][row.label].append(" ".join(words[:MAX_WORDS]))
    return [texts for texts in domains.values() if len(texts[0]) >= max(TEXTS_PER_LONG_DOCUMENT) and texts[1]]


def compute_flagged_fraction(document, start, end):
    flagged = (passage for passage in document["passages"] if passage["verdict"] == "machine")
    return sum(max(min(passage["end"], end) - max(passage["start"], start), 0) for passage in flagged) / (end - start)


def format_verdicts(documents):
    counts = Counter(document["verdict"] for document in documents)
    return ", ".join(f"{counts[verdict]} {verdict}" for verdict in ("machine", "unsure", "human"))


def measure_mixed_documents(model, domains, count, rng):
    texts, machine_spans = [], []
    for humans, machines in rng.choices(domains, k=count):
        parts, index = rng.sample(humans, 2), rng.randrange(3)
        parts.insert(index, rng.choice(machines))
        start = [0, *accumulate(len(part) + len(SEPARATOR) for part in parts)][index]
        texts.append(SEPARATOR.join(parts))
        machine_spans.append((start, start + len(parts[index])))
    documents = detect(texts, model)
    fractions = [compute_flagged_fraction(item, *span) for item, span in zip(documents, machine_spans, strict=True)]
    flagged_count, touched_count = sum(value >= 0.5 for value in fractions), sum(value > 0 for value in fractions)
    print(f"{count} mixed documents: {format_verdicts(documents)}")
    print(f"  their machine texts: {flagged_count} flagged, {touched_count} with at least one flagged passage")


def main(model_directory, path, count="100"):
    model, rng = load(model_directory), random.Random(0)
    domains = group_texts(read_rows(path, model.track))
    measure_mixed_documents(model, domains, int(count), rng)
    for size in TEXTS_PER_LONG_DOCUMENT:
        texts = [SEPARATOR.join(rng.sample(humans, size)) for humans, _ in rng.choices(domains, k=int(count))]
        print(f"{count} documents of {size} human texts: {format_verdicts(detect(texts, model))}")


if __name__ == "__main__":
    main(*sys.argv[1:])
