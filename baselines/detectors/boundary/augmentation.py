"""Synthetic boundary rows: spliced from texts of subtask A or B, or continued by a language model."""

import random
import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from baselines.core.detector import Row
from baselines.runtime.cache import compute_cached
from scorer.errors import InputError
lazy from baselines.engine.generation import continue_texts
lazy from baselines.engine.revisions import get_revision

_SENTENCE_END = re.compile(r"[.!?。][\"')”]*\s*$")
_ROW_WORD_RANGE = (100, 350)
_MAX_HUMAN_FRACTION = 0.5  # As in the official data.
_PREFIX_WORD_RANGE = (8, 90)
_CONTINUATION_TOKENS = 170


def splice_rows(rows: Sequence[Row], count: int, rng: random.Random, *, at_sentences: bool) -> list[Row]:
    """Return `count` rows that each join a human prefix, up to half of the row, to machine text of the same source."""
    humans = defaultdict(list)
    for row in rows:
        if row.label == 0:
            humans[row.source].append(row)
    machines = [row for row in rows if row.label and row.source in humans]
    if not machines:
        raise InputError('pretrain_file has no "source" with both human and machine texts, which splicing needs')
    selected = rng.choices(machines, k=count)
    return [_join_rows(rng.choice(humans[machine.source]), machine, rng, at_sentences) for machine in selected]


def _join_rows(human: Row, machine: Row, rng: random.Random, at_sentences: bool) -> Row:
    human_words = human.text.split(" ")
    machine_words = machine.text.split(" ")[: rng.randint(*_ROW_WORD_RANGE)]
    human_fraction = rng.uniform(0, _MAX_HUMAN_FRACTION)
    human_end = machine_start = min(int(len(machine_words) * human_fraction), len(human_words))
    if at_sentences:
        human_end = _find_sentence_start(human_words, word_index=human_end)
        machine_start = _find_sentence_start(machine_words, word_index=machine_start)
    text = " ".join(human_words[:human_end] + machine_words[machine_start:])
    return Row(text, human_end, machine.source, machine.model)


def find_sentence_starts(words: Sequence[str]) -> list[int]:
    """Return 0, and the index of each word that follows the end of a sentence."""
    return [0, *(index + 1 for index, word in enumerate(words[:-1]) if _SENTENCE_END.search(word))]


def _find_sentence_start(words: list[str], word_index: int) -> int:
    return min(find_sentence_starts(words), key=lambda start: abs(start - word_index))


def split_domains(rows: Sequence[Row]) -> tuple[list[Row], list[Row]]:
    """Return the rows of all sources but one, and the rows of that one. With one source, alternate the rows."""
    machine_sources = {row.source or "" for row in rows if row.label}
    human_sources = {row.source or "" for row in rows if not row.label}
    sources = machine_sources & human_sources
    if len(sources) < 2:
        return list(rows[::2]), list(rows[1::2])
    held_out_source = max(sources)
    return [row for row in rows if row.source != held_out_source], [
        row for row in rows if row.source == held_out_source
    ]


def generate_continued_rows(human_texts: Sequence[str], count: int, generator: str, seed: int) -> list[Row]:
    """Return `count` rows in which the language model `generator` continues a prefix of a human text."""
    rng = random.Random(seed)
    prefixes = [text.split()[: rng.randint(*_PREFIX_WORD_RANGE)] for text in rng.choices(human_texts, k=count)]

    def generate_texts(prompts: Sequence[str]) -> list[NDArray[np.str_]]:
        return [np.array(text) for text in continue_texts(generator, prompts, _CONTINUATION_TOKENS, seed=seed)]

    key = ["continuations", generator, get_revision(generator), seed]
    continuations = compute_cached(key, [" ".join(prefix) for prefix in prefixes], generate_texts)
    return [
        Row(" ".join(prefix + str(continuation).split()), len(prefix))
        for prefix, continuation in zip(prefixes, continuations, strict=True)
    ]
