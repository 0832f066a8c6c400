"""The JSON bodies of the HTTP API, which the server and the client share."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from scorer.competition.dataset import PublicFile
from scorer.competition.leaderboard.schema import InvalidSubmission, RunSummary, TeamBoard
from scorer.errors import Message, Parameter, escape_unprintable, join_messages
from scorer.metrics.registry import METRICS

MAX_UPLOAD_BYTES = 64 * 2**20
UPLOAD_TOO_LARGE_MESSAGE = (
    f"An upload may be at most {MAX_UPLOAD_BYTES // 2**20} MiB. Leave out the texts: only ids, labels and scores count."
)


@dataclass
class TeamStatus:
    """Everything that a team may know about itself."""

    team: str
    boards: list[TeamBoard]
    invalid: list[InvalidSubmission]
    data: list[PublicFile]
    tracks: str = ""
    """The content of tracks.toml, if the competition has custom tracks."""


@dataclass
class SubmitResponse:
    """The response to an upload that is stored durably."""

    team: str
    run: str
    repeated: bool
    """Whether the predictions were stored already, so that no new run was created."""
    boards: list[TeamBoard]
    warnings: list[str]
    runs: dict[str, str] = field(default_factory=dict)
    """The run in each track. These differ only if a repeated upload combines the tracks of several runs."""
    updated_details: bool = False
    """Whether a repeated upload replaced the description or link."""

    def format_lines(self) -> list[str]:
        """Return one line for each track, with the run's score and the remaining quota."""
        lines = []
        for board in self.boards:
            run = self.runs.get(board.track, self.run)
            summary = find_run(board, run)
            score = summary.score if summary else None
            details = [
                "the score is hidden until the reveal" if score is None else format_score(board, score),
                "late, so it has no rank" if summary and summary.late else format_quota(board),
            ]
            heading = f"{self.team}/{run}, track {board.track}, {board.phase} phase"
            lines.append(escape_unprintable(f"{heading}: {'; '.join(filter(None, details))}"))
        return lines


@dataclass
class ErrorResponse:
    error: str
    parts: list[str | Parameter] = field(default_factory=list)
    """The same message as text and parameters, so that a client can word the parameters in its own terms."""

    def build_message(self) -> Message:
        """Return the message with its parameters, and with control characters other than newlines escaped."""
        parts = [
            "\n".join(map(escape_unprintable, part.split("\n"))) if isinstance(part, str) else part
            for part in self.parts or [self.error]
        ]
        return join_messages("", *(t"{part}" for part in parts))


def format_form_field(parameter: Parameter) -> str:
    """Word `parameter` as a form field of `POST /api/entries`."""
    name = "column" if parameter.name == "columns" else parameter.name
    if isinstance(parameter.value, Mapping):
        return " and ".join(f"the form field {name}={key}={value}" for key, value in parameter.value.items())
    return f"the form field {name}" + ("" if parameter.value is None else f"={parameter.value}")


def find_run(board: TeamBoard, run: str) -> RunSummary | None:
    return next((summary for summary in board.attempts if summary.run == run), None)


def format_score(board: TeamBoard, score: float) -> str:
    """Return the metric's name and `score`, such as "public accuracy 90.00%"."""
    metric = METRICS[board.metric]
    return f"{'public ' if board.part == 'public' else ''}{metric.title} {metric.format(score)}"


def format_quota(board: TeamBoard) -> str:
    """Return the unused part of the limits, such as "4 left today, 18 left in total", or "" if there is no limit."""
    quotas = {"today": board.left_today, "in total": board.left_total}
    return ", ".join(f"{count} left {period}" for period, count in quotas.items() if count is not None)
