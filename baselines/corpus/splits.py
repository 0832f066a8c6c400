"""Assign labelled texts to the train, dev and test splits without leaking labels within or between splits."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

from baselines.corpus.spool import SpooledCorpusText
from baselines.data.splits import find_connected_groups
from scorer.text.prefixes import PrefixIndex, extract_prefix

SPLITS = ("train", "dev", "test")

type Splits = dict[str, list[SpooledCorpusText]]


def assign_splits(texts: Sequence[SpooledCorpusText], fraction: float, *, is_boundary: bool) -> Splits:
    """Assign `fraction` of the groups of `texts` to dev, and the same to test, in the order of `texts`.

    A group is a human text with all texts generated from it. The split is stratified by a group's domain and set of
    labels, so a corpus with one file for each class is divided as evenly as a corpus of pairs.
    """
    prefixes = [extract_prefix(text.read(), text.metadata.label or None) if is_boundary else None for text in texts]
    group_ids = find_connected_groups([text.metadata.pair for text in texts], prefixes)
    groups: dict[int, list[SpooledCorpusText]] = defaultdict(list)
    for text, group_id in zip(texts, group_ids, strict=True):
        groups[group_id].append(text)

    strata: dict[Hashable, list[list[SpooledCorpusText]]] = defaultdict(list)
    for group in sorted(groups.values(), key=lambda group: group[0].metadata.source):
        strata[None if is_boundary else frozenset(text.metadata.label for text in group)].append(group)
    splits: Splits = {split: [] for split in SPLITS}
    for stratum in strata.values():
        for index, group in enumerate(stratum):
            splits[_select_split(index, fraction)] += group
    return splits


def _select_split(index: int, fraction: float) -> str:
    """Space the held-out indices evenly, alternating test and dev, so each domain of a sorted list gets `fraction`."""
    count_before, count_after = (int(2 * fraction * count + 0.5) for count in (index, index + 1))
    if count_after == count_before:
        return "train"
    return "dev" if count_before % 2 else "test"


def sample_balanced_texts(texts: Sequence[SpooledCorpusText]) -> list[SpooledCorpusText]:
    """Keep the same number of texts of each class in each domain, so that the domain does not predict the label."""
    label_counts: dict[str, Counter[int | None]] = defaultdict(Counter)
    for text in texts:
        label_counts[text.metadata.source][text.metadata.label] += 1
    quotas = {source: min(counts.values()) if len(counts) > 1 else 0 for source, counts in label_counts.items()}
    seen_counts: Counter[tuple[str, int | None]] = Counter()
    selected = []
    for text in texts:
        key = text.metadata.source, text.metadata.label
        seen_counts[key] += 1
        if seen_counts[key] <= quotas[text.metadata.source]:
            selected.append(text)
    return selected


def drop_shared_prefixes(splits: Splits) -> Splits:
    """Keep one dev or test row for each pair, and no two rows with one human prefix unless both are in train.

    Two continuations of one prefix diverge at the boundary, so publishing both would reveal the label.
    """
    held_out_prefixes, held_out_pairs = PrefixIndex(), set()
    filtered: Splits = {split: [] for split in SPLITS}
    for split in reversed(SPLITS):
        for spooled in splits[split]:
            text, boundary, pair = spooled.read(), spooled.metadata.label or 0, spooled.metadata.pair
            if pair in held_out_pairs or held_out_prefixes.has_shared_prefix(text, boundary):
                continue
            filtered[split].append(spooled)
            if split != "train":
                held_out_prefixes.add(text, boundary)
                held_out_pairs.add(pair)
    return filtered
