"""Generation through an OpenAI-compatible API. The `openai` client handles retries, backoff and proxies."""

import os
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from http import HTTPStatus
from urllib.parse import parse_qsl, urlsplit

import msgspec
import openai

from baselines.corpus.generation.base import Completion, CompletionFailure, strip_reasoning
from scorer.errors import InputError, Parameter, UsageError, format_value

_MAX_RETRIES = 6
# Servers return these for one filtered or overlong prompt. Any other error would recur for the next prompt.
_PROMPT_ERROR_STATUSES = (
    HTTPStatus.BAD_REQUEST,
    HTTPStatus.FORBIDDEN,
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    HTTPStatus.UNPROCESSABLE_ENTITY,
)
# OpenAI's reasoning models accept only the first name, and some other servers only the second.
_LIMIT_PARAMETER, _LEGACY_LIMIT_PARAMETER = "max_completion_tokens", "max_tokens"
_MAX_ERROR_CHARACTERS = 300


class _ContentPart(msgspec.Struct):
    type: str = "text"
    text: str = ""


class _ChatMessage(msgspec.Struct):
    content: str | list[_ContentPart] | None = None
    refusal: str | None = None


class _ChatChoice(msgspec.Struct):
    message: _ChatMessage = msgspec.field(default_factory=_ChatMessage)
    finish_reason: str | None = None


class _ChatResponse(msgspec.Struct):
    """The client does not validate responses, and their schema varies between servers."""

    choices: list[_ChatChoice]


@dataclass
class EndpointGenerator:
    """A `TextGenerator` that sends `parallel` requests at a time. `max_tokens` and `temperature` are sent if set."""

    url: str
    model: str
    max_tokens: int | None
    temperature: float | None
    seed: int
    parallel: int
    _limit_parameter: str = field(default=_LIMIT_PARAMETER, init=False)

    def __post_init__(self) -> None:
        try:
            parts = urlsplit(self.url)
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_valid = False
        if not is_valid:
            raise UsageError(
                t"{Parameter('endpoint')} must be an absolute URL, such as https://api.openai.com/v1, "
                t"got {format_value(self.url)}"
            )
        path = parts.path.rstrip("/").removesuffix("/chat/completions")
        self._base_url = f"{parts.scheme}://{parts.netloc}{path}"
        self._query = dict(parse_qsl(parts.query))

    def get_cache_key(self) -> Sequence[object]:
        return [self._base_url, self.model, self.max_tokens, self.temperature, self.seed]

    def generate_completions(self, prompts: Sequence[str]) -> Generator[Completion]:
        with self._create_client() as client, ThreadPoolExecutor(self.parallel) as executor:
            queued = list(reversed(prompts))
            running: set[Future[Completion]] = set()
            error: BaseException | None = None
            # The first request runs alone, so a wrong key or setting costs one request.
            concurrency = 1
            while running or (queued and not error):
                while queued and not error and len(running) < concurrency:
                    running.add(executor.submit(self._request_completion, client, queued.pop()))
                done, running = wait(running, return_when=FIRST_COMPLETED)
                concurrency = self.parallel
                for future in done:
                    # Requests in flight are already billed, so an error is raised only after they finish.
                    if future.exception():
                        error = error or future.exception()
                    else:
                        yield future.result()
            if error:
                raise error

    def _create_client(self) -> openai.OpenAI:
        is_azure = "api-version" in self._query
        key = (is_azure and os.environ.get("AZURE_OPENAI_API_KEY")) or os.environ.get("OPENAI_API_KEY", "")
        # The client requires a key, although a local server does not.
        key = key.strip() or "none"
        if not (key.isascii() and key.isprintable()):
            raise InputError("the API key contains a line break or a non-ASCII character; set it again")
        return openai.OpenAI(
            base_url=self._base_url,
            api_key=key,
            default_query=self._query,
            default_headers={"api-key": key} if is_azure else None,
            max_retries=_MAX_RETRIES,
            # A redirect would send the key and the texts to a host that the user did not name.
            http_client=openai.DefaultHttpxClient(follow_redirects=False),
        )

    def _request_completion(self, client: openai.OpenAI, prompt: str) -> Completion:
        limit_parameter = self._limit_parameter
        try:
            response = client.chat.completions.with_raw_response.create(
                model=self.model,
                messages=[{"role": "user", "content": prompt}],
                temperature=openai.omit if self.temperature is None else self.temperature,
                extra_body={limit_parameter: self.max_tokens} if self.max_tokens else None,
            )
        except openai.APIConnectionError as error:
            raise InputError(f"cannot reach {self._base_url}: {error.__cause__ or error}") from error
        except openai.APIStatusError as error:
            body = error.response.text
            detail = format_value(body, _MAX_ERROR_CHARACTERS)
            if error.status_code not in _PROMPT_ERROR_STATUSES:
                raise InputError(f"{self._base_url} returned HTTP {error.status_code}: {detail}") from error
            if self.max_tokens and limit_parameter == _LIMIT_PARAMETER and _LIMIT_PARAMETER in body:
                self._limit_parameter = _LEGACY_LIMIT_PARAMETER
                return self._request_completion(client, prompt)
            if self.temperature is not None and "temperature" in body:
                parameter = Parameter("temperature", self.temperature)
                raise InputError(t"{self._base_url} rejects {parameter}, so omit it: {detail}") from error
            detail = format_value(error.body, _MAX_ERROR_CHARACTERS)
            return Completion(prompt, failure=CompletionFailure.REFUSED, detail=detail)
        return self._parse_response(prompt, response.text)

    def _parse_response(self, prompt: str, body: str) -> Completion:
        try:
            choices = msgspec.json.decode(body, type=_ChatResponse).choices
        except msgspec.DecodeError as error:
            detail = format_value(body, _MAX_ERROR_CHARACTERS)
            raise InputError(f"{self._base_url} did not return a chat completion: {detail}") from error
        choice = choices[0] if choices else _ChatChoice()
        if choice.finish_reason == "content_filter" or choice.message.refusal:
            return Completion(prompt, failure=CompletionFailure.REFUSED)
        if choice.finish_reason in ("length", "model_length"):
            return Completion(prompt, failure=CompletionFailure.TRUNCATED)
        content = choice.message.content or ""
        if isinstance(content, list):
            content = "".join(part.text for part in content if part.type in ("text", "output_text"))
        return Completion(prompt, strip_reasoning(content))
