"""Build the prompt for each human text, and the corpus row for its completion."""

import random
import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from baselines.corpus.loading import CorpusText
from baselines.features.words import WORD_PATTERN
from scorer.checks.overwrite import make_rows_output_kind
from scorer.errors import InputError, format_value

GENERATED_ROWS = make_rows_output_kind(
    "a file of generated rows",
    ["human_text", "machine_text", "text", "label", "model", "source", "pair", "prompt", "language"],
    needs=["pair", "prompt"],
)
_DEFAULT_TEMPLATES_PATH = Path(__file__).with_suffix(".toml")
_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_PLACEHOLDER_NAMES = ("source", "opening", "words", "prefix")
_MAX_OPENING_WORDS = 20
_MAX_OPENING_CHARACTERS = 200


@dataclass
class GenerationRequest:
    """`prefix` has the human words that the model continues, or is None if the model writes a complete text."""

    human: CorpusText
    prompt: str
    prefix: list[str] | None

    def strip_prefix(self, completion: str) -> str:
        """Remove a repeated `prefix` from `completion`, which would otherwise label human words as machine."""
        words = " ".join(self.prefix or ()).split()
        match = re.match(r"\s*" + r"\s*".join(map(re.escape, words)) + r"(?=\s|$)", completion)
        return completion[match.end() if match else 0 :].strip()

    def build_row(self, model: str, machine_text: str) -> dict[str, object]:
        """Return a pair in M4's format or, if there is a `prefix`, a text with its boundary label."""
        row: dict[str, object]
        if self.prefix is None:
            row = {"human_text": self.human.text, "machine_text": machine_text}
        else:
            row = {"text": " ".join([*self.prefix, machine_text]), "label": len(self.prefix)}
        metadata = self.human.metadata
        row |= {"model": model, "source": metadata.source, "pair": metadata.pair, "prompt": self.prompt}
        return row | ({"language": metadata.language} if metadata.language else {})


def load_templates(path: Path | None, *, is_boundary: bool) -> list[str]:
    """Read the prompt templates from the TOML file `path`, or the default ones. Raises `InputError`."""
    path = path or _DEFAULT_TEMPLATES_PATH
    key = "continuation" if is_boundary else "counterpart"
    try:
        templates = msgspec.convert(tomllib.loads(path.read_text("utf-8-sig")).get(key, []), list[str])
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error
    if not templates:
        raise InputError(f'{path} needs a list of prompts: {key} = ["..."]')
    for name in _PLACEHOLDER.findall(" ".join(templates)):
        if name not in _PLACEHOLDER_NAMES:
            expected = ", ".join(_PLACEHOLDER_NAMES)
            raise InputError(f"{path}: unknown placeholder {format_value(name)}; expected one of {expected}")
    return templates


def build_request(human: CorpusText, templates: Sequence[str], seed: int, *, is_boundary: bool) -> GenerationRequest:
    """Fill a random template for `human`. The result depends on no other text, so adding texts keeps cache hits."""
    rng = random.Random(f"{seed} {human.metadata.pair}")
    words = human.text.split(" ")
    prefix = words[: rng.randint(0, len(words) // 2)] if is_boundary else []
    values = {
        "source": human.metadata.source,
        "opening": " ".join(human.text.split()[:_MAX_OPENING_WORDS])[:_MAX_OPENING_CHARACTERS],
        "words": str(len(WORD_PATTERN.findall(" ".join(words[len(prefix) :])))),
        "prefix": " ".join(prefix),
    }
    prompt = _PLACEHOLDER.sub(lambda match: values[match[1]], rng.choice(templates))
    # JSON can contain lone surrogates, which tokenizers and servers reject.
    return GenerationRequest(human, prompt.encode(errors="replace").decode(), prefix if is_boundary else None)
