"""The errors that a user can fix, and the wording of their messages."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from string.templatelib import Template, convert

MAX_EXAMPLES = 10
_ENCODER = json.JSONEncoder(ensure_ascii=False, default=str)


@dataclass(frozen=True)
class Parameter:
    """A keyword parameter that a message names, with the value to pass, if any. Each front end words it."""

    name: str
    value: object = None

    def __str__(self) -> str:
        return f"`{self.name}`" if self.value is None else f"{self.name}={self.value!r}"


class Setting(Parameter):
    """A detector setting that a message names."""


type Message = str | Template
"""Text for a user. A t-string may hold a `Parameter`, another t-string, or an `InputError`."""
type ParameterFormatter = Callable[[Parameter], str]


def render_message(message: Message, format_parameter: ParameterFormatter = str) -> str:
    """Return the text of `message`, with its parameters worded by `format_parameter`, or as Python keywords."""
    return "".join(part if isinstance(part, str) else format_parameter(part) for part in iter_message_parts(message))


def iter_message_parts(message: Message) -> Iterator[str | Parameter]:
    """Yield the text and the parameters of `message` in order, with nested messages flattened."""
    for part in [message] if isinstance(message, str) else message:
        if isinstance(part, str):
            yield part
        elif isinstance(part.value, Parameter):
            yield part.value
        elif isinstance(part.value, Template | InputError):
            yield from iter_message_parts(part.value.message if isinstance(part.value, InputError) else part.value)
        else:
            yield format(convert(part.value, part.conversion), part.format_spec)


def join_messages(separator: str, *messages: Message) -> Template:
    """Return one message that holds `messages`, with `separator` between them."""
    return sum((t"{separator if index else ''}{message}" for index, message in enumerate(messages)), t"")


class InputError(Exception):
    """Something that the user can fix, such as an invalid file. Its text says what is wrong, and where.

    Commands print it without a traceback. In Python, every call raises it for bad input:

        try:
            scorer.score("pred.jsonl", "gold.jsonl")
        except scorer.InputError as error:
            print(error)
    """

    exit_code = 1

    def __init__(self, message: Message) -> None:
        super().__init__(render_message(message))
        self.message = message


class UsageError(InputError):
    """An invalid argument or combination of arguments, as opposed to an invalid file."""

    exit_code = 2


class SubmissionError(InputError):
    """An error in a team's submission or request, which the team can fix."""


class CompetitionConfigError(InputError):
    """An error in a competition's configuration, key, gold or event log, which only the organiser can fix."""


@dataclass
class ValidationIssue:
    """One kind of error in a file, with its count and its first `MAX_EXAMPLES` locations."""

    problem: str
    hint: Message
    unit: str = "line"
    count: int = 0
    examples: list[tuple[int | None, str]] = field(default_factory=list)

    def __str__(self) -> str:
        return render_message(self.message)

    @property
    def message(self) -> Message:
        locations = [self._format_example(number, detail) for number, detail in self.examples]
        if self.count > len(self.examples):
            locations.append(f"and {self.count - len(self.examples):,} more")
        return join_messages("\n    ", f"  {self.problem}", *filter(None, locations), t"hint: {self.hint}")

    def _format_example(self, number: int | None, detail: str) -> str:
        if not number:
            return detail
        return f"{self.unit} {number}: {detail}" if detail else f"{self.unit} {number}"


class ValidationIssues(dict[str, ValidationIssue]):
    """A file's errors, grouped by problem. `unit` names its locations: "line", or "row" for a table."""

    unit = "line"

    def add(self, problem: str, hint: Message, line: int | None = None, detail: str = "") -> None:
        if problem not in self:
            self[problem] = ValidationIssue(problem, hint, self.unit)
        issue = self[problem]
        issue.count += 1
        if len(issue.examples) < MAX_EXAMPLES:
            issue.examples.append((line, detail))


class InvalidFileError(InputError):
    """Every error in one file. `role` is what the file was read as, such as "gold"."""

    def __init__(self, name: str, role: str, issues: ValidationIssues) -> None:
        self.name = name
        self.issues = list(issues.values())
        heading = f"{name} is not a valid {role} file:"
        super().__init__(join_messages("\n", heading, *(issue.message for issue in self.issues)))


@dataclass(frozen=True)
class NestedValue:
    """A placeholder for a list or object in a scalar field. It stores only a preview, for messages."""

    preview: str


def format_value(value: object, width: int = 60) -> str:
    """Return `value` as JSON, cut to `width` characters, with unprintable characters escaped."""
    if isinstance(value, NestedValue):
        return value.preview
    text = ""
    # Encoded incrementally, since the value may be huge or deeply nested.
    for piece in _ENCODER.iterencode(value):
        text += escape_unprintable(piece[: width + 1])
        if len(text) > width:
            return text[: width - 3] + "..."
    return text


def escape_unprintable(text: str) -> str:
    """Escape the characters in `text` that could move a terminal's cursor or start a new line."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
