"""Get a completion for each request, from a persistent cache or else from the generator."""

import hashlib
import random
import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from string.templatelib import Template

from baselines.corpus.generation.base import Completion, CompletionFailure, TextGenerator
from baselines.corpus.generation.prompts import GenerationRequest
from baselines.runtime.cache import get_cache_path
from baselines.runtime.distributed import create_progress_bar
from scorer.errors import InputError, Parameter

_LOCK_TIMEOUT_SECONDS = 600
# If the first completions all fail, the settings are wrong, and further requests only cost money.
_MAX_INITIAL_FAILURES = 20


@dataclass
class CompletionCache:
    """The usable completions of the generator with `generator_key`. Prompts are stored only as hashes."""

    connection: sqlite3.Connection
    generator_key: Sequence[object]

    def get(self, prompt: str) -> str | None:
        row = self.connection.execute("SELECT reply FROM replies WHERE digest = ?", [self._hash(prompt)]).fetchone()
        return row[0] if row else None

    def set(self, prompt: str, text: str) -> None:
        with self.connection:
            self.connection.execute("INSERT OR REPLACE INTO replies VALUES (?, ?)", [self._hash(prompt), text])

    def _hash(self, prompt: str) -> bytes:
        return hashlib.sha256(f"{self.generator_key!r}\0{prompt}".encode()).digest()


@contextmanager
def open_completion_cache(generator_key: Sequence[object]) -> Iterator[CompletionCache]:
    """Open the cache. It is separate from the feature cache, which evicts old values, since completions cost money."""
    path = get_cache_path().with_name("replies-1.sqlite")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path, timeout=_LOCK_TIMEOUT_SECONDS)) as connection:
            connection.execute("CREATE TABLE IF NOT EXISTS replies (digest BLOB PRIMARY KEY, reply TEXT)")
            yield CompletionCache(connection, generator_key)
    except sqlite3.Error as error:
        raise InputError(f"cannot use {path}: {error}. If you delete it, every prompt is sent again.") from error


@dataclass
class GenerationResult:
    """`texts` maps each successful prompt to its machine text. `failures` has the other completions."""

    texts: dict[str, str]
    failures: list[Completion]

    def describe_failures(self) -> Template:
        counts = Counter(completion.failure for completion in self.failures)
        summary = ", ".join(f"{counts[failure]:,} {failure.value}" for failure in CompletionFailure if counts[failure])
        message = t"{summary}."
        if counts[CompletionFailure.TRUNCATED]:
            message += t" Raise {Parameter('max_tokens')}."
        if details := [completion.detail for completion in self.failures if completion.detail]:
            message += t" The server's last error was {details[-1]}."
        return message


def run_generation(requests: Sequence[GenerationRequest], generator: TextGenerator) -> GenerationResult:
    """Complete `requests`. Only usable completions are cached, so a second run repeats exactly the failed ones.

    Raises `InputError` if no completion is usable.
    """
    requests_by_prompt = {request.prompt: request for request in requests}
    with open_completion_cache(generator.get_cache_key()) as cache:
        result = GenerationResult({prompt: text for prompt in requests_by_prompt if (text := cache.get(prompt))}, [])
        prompts = [prompt for prompt in requests_by_prompt if prompt not in result.texts]
        # The first completions decide whether to stop early, so they must represent all input files.
        random.Random(0).shuffle(prompts)
        with (
            create_progress_bar("generating", len(prompts)) as bar,
            closing(generator.generate_completions(prompts)) as completions,
        ):
            for completion in completions:
                if text := requests_by_prompt[completion.prompt].strip_prefix(completion.text):
                    cache.set(completion.prompt, text)
                    result.texts[completion.prompt] = text
                else:
                    result.failures.append(replace(completion, failure=completion.failure or CompletionFailure.EMPTY))
                bar.update()
                if not result.texts and len(result.failures) >= _MAX_INITIAL_FAILURES:
                    break
    if not result.texts:
        raise InputError(t"the first {len(result.failures):,} completions all failed: " + result.describe_failures())
    return result
