"""The event log: every submission and decision, in order, one JSON object on each line.

The log is append-only. It holds no label, score or contact detail, so it is committed with the submissions.
"""

import os
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from scorer.checks.alignment import Id
from scorer.competition.config import Phase
from scorer.errors import CompetitionConfigError, escape_unprintable

EVENT_LOG_FILE = "history.jsonl"
EVENT_LOG_FORMAT = 3

EventOrigin = Literal["submit", "import", "found", "stated", "github", "claim"]
"""The source of an event's time. The first three are the receiver's clock: at an upload, at an import, or when a file
appeared on its disk. The others state a time: the organiser or a platform, GitHub, or the run's own entry.json."""
STATED_ORIGINS = ("stated", "github", "claim")


class _Event(Struct, omit_defaults=True, tag_field="event"):
    """Base of all events. A subclass sets the `tag` under which it is stored. Field names are stored keys."""


class LogCreated(_Event, tag="opened"):
    """The events that follow have this `format`. A migration appends another of these."""

    format: int


class SubmissionReceived(_Event, tag="received"):
    """A file was stored in submissions/`team`/`run`/. It replaces any earlier event for that path."""

    time: datetime | None
    team: str
    run: str
    file: str
    digest: str
    via: EventOrigin
    login: str = ""
    """The GitHub login that submitted it, unless that was an organiser."""
    editor: str = ""
    """The login of a participant who modified it afterwards."""
    moved_from: str = ""
    """Its previous path, if the organiser moved it."""
    data_version: int = 0
    """The number of gold corrections before it was submitted. It must answer the rows that those added."""

    @property
    def path(self) -> str:
        return join_submission_path(self.team, self.run, self.file)


class SubmissionRejected(_Event, tag="refused"):
    """An imported file was invalid, and was not stored. `track` and `phase` are empty if they are unknown."""

    time: datetime
    team: str
    file: str
    reason: str
    track: str = ""
    phase: str = ""


class FinalsSelected(_Event, tag="chose"):
    """Replaces a team's finals in `track`, or in every track if that is empty."""

    time: datetime | None
    team: str
    phase: str
    runs: tuple[str, ...]
    via: EventOrigin
    track: str = ""
    login: str = ""


class RunDescribed(_Event, tag="described"):
    """Replaces the description and link in a run's entry.json."""

    time: datetime
    team: str
    run: str
    description: str
    link: str


class RunWithdrawn(_Event, tag="withdrawn"):
    time: datetime
    team: str
    run: str
    reason: str = ""
    refund: bool = False
    """Whether the run no longer counts towards the submission limits."""


class RunRestored(_Event, tag="restored"):
    time: datetime
    team: str
    run: str


class DeadlineExtended(_Event, tag="extended"):
    time: datetime
    team: str
    phase: str
    until: datetime


class TeamRegistered(_Event, tag="registered"):
    """A team signed up, or the organiser decided on its registration."""

    time: datetime
    team: str
    status: Literal["pending", "active", "rejected"]


class TeamRenamed(_Event, tag="renamed"):
    time: datetime
    old: str
    new: str


class TeamsMerged(_Event, tag="merged"):
    time: datetime
    team: str
    into: str


class TeamDisqualified(_Event, tag="disqualified"):
    time: datetime
    team: str
    reason: str = ""


class TeamReinstated(_Event, tag="reinstated"):
    time: datetime
    team: str


class GoldCorrected(_Event, tag="corrected"):
    """Starts a new data version. `fixed` is the number of changed labels; their ids are secret."""

    time: datetime
    track: str
    split: str
    fixed: int = 0
    added: tuple[Id, ...] = ()
    dropped: tuple[Id, ...] = ()


class PhaseConfigured(_Event, tag="configured"):
    """A phase's settings from this event on. A phase's first such event also applies to everything before it."""

    time: datetime
    settings: Phase


class TimezoneConfigured(_Event, tag="zoned"):
    """The zone in which days end from this event on. The first such event also applies to everything before it."""

    time: datetime
    timezone: str


class PhaseRevealed(_Event, tag="revealed"):
    time: datetime
    phase: str
    by_setting: bool = False
    """Whether the cause was `revealed = true`, in which case removing that setting reverts it."""


class RevealReverted(_Event, tag="concealed"):
    time: datetime
    phase: str


class AnnouncementPosted(_Event, tag="announced"):
    time: datetime
    text: str


TeamDecision = (
    RunWithdrawn | RunRestored | DeadlineExtended | TeamRenamed | TeamsMerged | TeamDisqualified | TeamReinstated
)
SettingsChange = PhaseConfigured | TimezoneConfigured
Decision = TeamDecision | GoldCorrected | SettingsChange | PhaseRevealed | AnnouncementPosted
TeamAction = SubmissionReceived | SubmissionRejected | FinalsSelected | RunDescribed | TeamRegistered
Event = LogCreated | RevealReverted | TeamAction | Decision

_DECODER = msgspec.json.Decoder(Event)


def join_submission_path(team: str, run: str, file: str) -> str:
    """Return a path relative to the submissions directory. `run` is empty for a file in the team's directory."""
    return "/".join(filter(None, [team, run, file]))


def get_event_log_path(submissions_directory: Path) -> Path:
    """Return the log beside `submissions_directory`. A directory with another name has a log of its own."""
    name = submissions_directory.name
    return submissions_directory.with_name(EVENT_LOG_FILE if name == "submissions" else f"{name}-{EVENT_LOG_FILE}")


def read_events(path: Path) -> list[Event]:
    return decode_events(read_complete_lines(path), path)


def read_complete_lines(path: Path) -> bytes:
    """Return the log, ending in a newline. A last line that a crash truncated was never acknowledged, so is omitted."""
    content = path.read_bytes() if path.exists() else b""
    last_line = content[content.rfind(b"\n") + 1 :]
    try:
        msgspec.json.decode(last_line)
    except msgspec.DecodeError, UnicodeDecodeError:
        return content.removesuffix(last_line)
    return content + b"\n"


def decode_events(content: bytes, path: Path, offset: int = 0) -> list[Event]:
    """Decode the lines of `content` from byte `offset` on, or raise `CompetitionConfigError` that names `path`."""
    events = []
    for index, line in enumerate(content[offset:].splitlines()):
        try:
            if line.strip():
                events.append(event := _DECODER.decode(line))
                if isinstance(event, LogCreated) and event.format > EVENT_LOG_FORMAT:
                    raise CompetitionConfigError(f"{path} has format {event.format}, which needs a newer scorer")
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            line_number = content.count(b"\n", 0, offset) + index + 1
            raise CompetitionConfigError(
                f"{path}, line {line_number} is not a valid event: {escape_unprintable(str(error))}. Restore the file "
                "from git or a backup. After a merge conflict, keep the lines of both sides."
            ) from error
    return events


def encode_events(events: Sequence[Event]) -> bytes:
    return msgspec.json.Encoder().encode_lines(events)


def repair_last_line(path: Path) -> None:
    """Create the log if needed, and make it end after a complete line. The caller holds the competition's lock."""
    with path.open("a+b") as stream:
        if stream.tell():
            stream.seek(-1, os.SEEK_END)
            if stream.read(1) != b"\n":
                stream.truncate(max(len(read_complete_lines(path)) - 1, 0))
                stream.write(b"\n")


def append_events(path: Path, events: Sequence[Event]) -> None:
    """Append `events` durably. The caller holds the competition's lock."""
    repair_last_line(path)
    with path.open("ab") as stream:
        stream.write(encode_events(events))
        stream.flush()
        os.fsync(stream.fileno())
