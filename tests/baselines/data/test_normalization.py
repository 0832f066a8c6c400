"""Invisible characters and homoglyphs are normalized, and legitimate text is unchanged."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from baselines.data.normalization import normalize_confusables

CLEAN_TEXT = "A copy of the BOX was sent to a poet. I hope THE NEXT KEY is a size up."
CYRILLIC = str.maketrans("aecpyoxiABCEHIKMOPTX", "аесруохіАВСЕНІКМОРТХ")
GREEK = str.maketrans("oABEHIKMNOPTXZ", "οΑΒΕΗΙΚΜΝΟΡΤΧΖ")


@pytest.mark.parametrize("translation", [CYRILLIC, GREEK, {**GREEK, **CYRILLIC}, {ord("e"): "е"}])
def test_homoglyphs_are_replaced_and_counted(translation):
    obfuscated = CLEAN_TEXT.translate(translation)
    assert normalize_confusables(obfuscated) == (CLEAN_TEXT, sum(map(str.__ne__, CLEAN_TEXT, obfuscated, strict=True)))


@pytest.mark.parametrize("invisible", "\u200b\u200c\u200d\u200e\u2060\u00ad\ufeff\ufe00\U000e0041")
@pytest.mark.parametrize("text", [CLEAN_TEXT, "Это просто текст.", "这是一段文字。"])
def test_invisible_characters_are_removed_and_counted(text, invisible):
    assert normalize_confusables(invisible.join(text)) == (text, len(text) - 1)


def test_latin_letters_in_russian_words_and_styled_alphabets():
    assert normalize_confusables("Этo пpocтo наш тeкcт.") == ("Это просто наш текст.", 7)
    assert normalize_confusables("It is 𝐛𝐨𝐥𝐝 and ｗｉｄｅ.") == ("It is bold and wide.", 8)


@pytest.mark.parametrize(
    "text",
    [
        "А роса и сор у реки, а в XX веке о нас писала BBC.",
        "Ο ΚΑΤΟΙΚΟΣ και το ΝΑΤΟ είναι OK.",
        "She wrote «а у нас всё хорошо» on the card, and the letter а too.",
        "TNFα binds the α-helix at density ρ, where 𝑥 is small and νe escapes.",
        "می\u200cخواهم بروم (Ankara)\u200f",
        "क्\u200dष",
        "A family 👨\u200d👩\u200d👧 and a heart ❤\ufe0f, naïve café.",
    ],
)
def test_legitimate_text_is_unchanged(text):
    assert normalize_confusables(text) == (text, 0)


def test_a_genuine_quotation_is_kept_beside_homoglyphs():
    assert (
        normalize_confusables("Thе card said «мы и сор у реки» in red.").text
        == "The card said «мы и сор у реки» in red."
    )


@given(st.text("aonаожοαλ𝐛ｗ \u200b\u200d\u00a0م"))
def test_only_invisible_characters_change_the_length(text):
    visible = str.maketrans("", "", "\u200b\u200d")
    assert len(normalize_confusables(text).text.translate(visible)) == len(text.translate(visible))
