"""When two texts are the same one. Public ids are worked out from this, so it can never change."""

import hashlib
import unicodedata

from hypothesis import example, given
from hypothesis import strategies as st

from scorer.text.normalization import hash_and_normalize_text, hash_text

TRICKY = "aAeE <=\t\x1c\x85\xa0\u2003\u0301\u0338’“—…€éÉßſİıǅﬁΣςµ\u212a\u1100\u1161中Ⓐ\ud83d"


@given(st.text(st.sampled_from(TRICKY), max_size=4) | st.text(max_size=3))
@example("It’s\x1cA Café")
@example("E\u0301")
@example("\u1100\u1161")
def test_hash_is_that_of_the_normalized_letters(text):
    letters = "".join(unicodedata.normalize("NFC", text.casefold()).split())
    assert hash_text(text) == hashlib.sha256(letters.encode(errors="replace")).hexdigest()[:16]


def test_normalization_removes_case_spaces_and_ascii_punctuation():
    for text, expected in {"It’s a “café”, for €5.": "it’sa“café”for€5", "ÉCOLE, ﬁne": "écolefine"}.items():
        assert hash_and_normalize_text(text) == (hash_text(text), expected.encode())
