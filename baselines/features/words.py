"""Words and sentences in any script, and English's closed word classes."""

import regex

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
WORD_PATTERN = regex.compile(rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]+(?:['’]\p{{L}}+)?|[{_UNSPACED}]", regex.V1)
_SENTENCE_END = regex.compile(r"[.!?]+[\"'”’)]*\s+|[。！？؟۔।]+\s*|\n\s*\n")

WORD_CLASSES = {
    name: frozenset(words.split())
    for name, words in {
        "determiner": "a an the this that these those each every some any no all both either neither another such",
        "preposition": "of in to for with on at from by about as into like through after over between against "
        "during without before under around among within across despite towards upon",
        "conjunction": "and but or nor so yet",
        "subordinator": "if because although though while whereas unless since until whether than",
        "first person": "i me my mine myself we us our ours ourselves",
        "second person": "you your yours yourself",
        "third person": "he him his she her hers it its they them their theirs itself themselves",
        "question": "who whom whose which what when where why how",
        "modal": "can could may might must shall should will would",
        "be": "am is are was were be been being",
        "auxiliary": "have has had do does did",
        "negation": "not never none nothing cannot",
        "connective": "however therefore moreover furthermore additionally also thus overall then there",
        "degree": "very more most less least too quite just only really",
    }.items()
}
FUNCTION_WORDS = sorted(frozenset().union(*WORD_CLASSES.values()))
_IS_FUNCTION_WORD = frozenset(FUNCTION_WORDS).__contains__
_LANGUAGE_SAMPLE_CHARACTERS = 2000
_MIN_FUNCTION_WORD_RATIO = 0.15


def is_english(text: str) -> bool:
    """Return whether over 15% of the words are English function words. English has about 40%, and German under 10%."""
    words = WORD_PATTERN.findall(text[:_LANGUAGE_SAMPLE_CHARACTERS].lower())
    return sum(map(_IS_FUNCTION_WORD, words)) > _MIN_FUNCTION_WORD_RATIO * len(words)


def split_sentences(text: str) -> list[str]:
    return [sentence for sentence in _SENTENCE_END.split(text) if sentence.strip()]
