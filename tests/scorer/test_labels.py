"""Which name of a label means human."""

from itertools import permutations

import pytest

from scorer.labels import find_human_label, sort_human_first


@pytest.mark.parametrize(
    "names",
    [
        ("Student", "AI"),
        ("written in class", "AI-generated"),
        ("real", "generated"),
        ("Human", "AI", "mixed"),
        ("human", "human, corrected", "Claude", "gpt4"),
        ("no", "yes"),
    ],
)
def test_human_name_sorts_first_and_the_rest_alphabetically(names):
    assert {sort_human_first(order) for order in permutations(names)} == {names}


@pytest.mark.parametrize(
    "names", [("no", "yes"), ("Claude", "gpt4"), ("human", "student"), ("not human", "other"), ("human and AI", "x")]
)
def test_ambiguous_names_give_no_human_label(names):
    assert find_human_label(names) is None
