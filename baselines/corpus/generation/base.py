"""The interface of a text generator, which is a local model or an API endpoint."""

import re
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Protocol

# Some chat templates emit the opening tag themselves, so the completion contains only the closing tag.
_REASONING_END = re.compile(r"</(?:think|thinking|reasoning)>|\[/THINK\]")
_REASONING_START = re.compile(r"\s*(?:<(?:think|thinking|reasoning)>|\[THINK\])")


class CompletionFailure(Enum):
    """The reason that a prompt produced no usable text."""

    REFUSED = "refused or filtered"
    TRUNCATED = "truncated by the token limit"
    EMPTY = "empty"


@dataclass
class Completion:
    """The `text` generated for `prompt`, or a `failure` with the server's error message in `detail`."""

    prompt: str
    text: str = ""
    failure: CompletionFailure | None = None
    detail: str = ""


class TextGenerator(Protocol):
    def get_cache_key(self) -> Sequence[object]:
        """Return every value except the prompt that a completion depends on."""

    def generate_completions(self, prompts: Sequence[str]) -> Generator[Completion]:
        """Yield one completion for each prompt, in the order in which they finish."""


def strip_reasoning(text: str) -> str:
    """Return the text after a reasoning block, or "" if the block is not closed."""
    answer = _REASONING_END.split(text)[-1]
    return "" if _REASONING_START.match(answer) else answer.strip()
