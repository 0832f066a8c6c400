import pytest

from baselines.data.typography import normalize_typography

EXPECTED = 'Title She said, "It isn\'t late - see page 3-4 (twice)." Then she left...'


@pytest.mark.parametrize(
    "text",
    [
        EXPECTED,
        "# **Title**\n\nShe said, “It isn’t *late*—see page 3–4 (twice).” Then she left…",
        "Title\n> She said, ``It is n't _late_ -- see [page](https://example.org) 3-4 ( twice ) .'' Then she left ...",
        '• Title\n---\nShe\u00a0said, "It isn\'t late – see page 3-4 [1, 2] (twice)."  Then she left...',
    ],
)
def test_typographic_variants_have_one_form(text):
    assert normalize_typography(text) == EXPECTED


def test_identifiers_and_numbers_are_unchanged():
    text = "Set max_length to -3.5 in e-mail no. 2, at $4,000 or .5%."
    assert normalize_typography(text) == text
