"""The leaderboard's structure, which is also its JSON form. All of it may be published.

Times are ISO 8601 strings with a zone.
"""

from dataclasses import dataclass, field
from typing import Literal

from scorer.competition.dataset import PublicFile

BoardPart = Literal["all", "public", "private", "hidden"]
NoticeKind = Literal[
    "corrected", "configured", "extended", "withdrawn", "renamed", "merged", "disqualified", "revealed"
]


@dataclass
class RunSummary:
    """One valid run of a team, on one board."""

    run: str
    time: str | None
    score: float | None
    """On the board's rows: the public ones before the reveal, and the private ones after it."""
    public_score: float | None = None
    """The score that was shown before the reveal. None if the phase gave no feedback."""
    description: str = ""
    counted: bool = False
    """Whether this run ranks the team. While scores are hidden, it is set only if no score can change that."""
    chosen: bool = False
    """Whether the team selected it as a final."""
    final: bool = False
    """Whether it is one of the team's finals, selected or by default."""
    late: bool = False
    """Whether it was submitted after the reveal."""
    outdated: bool = False
    """Whether it lacks rows that the board scores, and so has no score."""


@dataclass
class Standing:
    """A team's counted run. Baselines have no rank, and a hidden board has neither ranks nor scores."""

    team: str
    run: str
    baseline: bool
    description: str
    link: str
    history: list[RunSummary]
    rank: int | None = None
    score: float | None = None
    public_score: float | None = None
    interval: tuple[float, float] | None = None
    p_value: float | None = None
    tied_with_leader: bool = False
    """Whether the team could be the best. It is always set for the leader, and never for a baseline."""
    rank_change: int | None = None
    extra_metrics: dict[str, float] = field(default_factory=dict)
    """The values of the board's `extra_metrics`, on the same rows as `score`. An undefined one is absent."""


@dataclass
class Board:
    """One track in one phase. It exists even with no submissions."""

    track: str
    title: str
    phase: str
    metric: str
    higher_is_better: bool
    counts: str
    part: BoardPart
    rows: int | None
    standings: list[Standing] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)
    submission_file: str = ""
    split: str = ""
    opens: str | None = None
    closes: str | None = None
    daily_cap: int | None = None
    total_cap: int | None = None
    finals: int | None = None
    """How many runs a team may select on this board. None unless `counts` is "finals"."""
    sealed: bool = False
    feedback: bool = True
    revealed: bool = False
    public_share: float = 1.0
    """The fraction of the rows that is scored before the reveal."""
    unscored_rows: int = 0
    """How many added rows are not scored, because the counted runs of `outdated_teams` lack them."""
    outdated_teams: list[str] = field(default_factory=list)
    late_submissions: bool = False
    late_standings: list[Standing] = field(default_factory=list)
    """Each team's best submission after the reveal, best first and without ranks."""
    extra_metrics: list[str] = field(default_factory=list)
    """The metrics that are shown beside `metric`, and rank nobody."""


@dataclass
class PhaseSummary:
    """A configured phase. It has no board while its gold is held back."""

    name: str
    split: str
    opens: str | None
    closes: str | None
    daily_cap: int | None
    total_cap: int | None
    counts: str
    finals: int | None
    feedback: bool
    revealed: bool
    public_share: float
    late_submissions: bool


@dataclass
class InvalidSubmission:
    """A file that does not count, and why. `track` and `phase` are empty if they are unknown."""

    team: str
    run: str
    file: str
    reason: str
    time: str | None = None
    track: str = ""
    phase: str = ""
    withdrawn: bool = False


@dataclass
class Notice:
    """An organiser's decision that can affect a rank. An empty team, track or phase means all of them."""

    time: str
    kind: NoticeKind
    text: str
    team: str = ""
    track: str = ""
    phase: str = ""


@dataclass
class Announcement:
    id: str
    """Stable and unique within the competition."""
    time: str
    text: str


@dataclass
class Leaderboard:
    title: str
    boards: list[Board]
    invalid: list[InvalidSubmission]
    notices: list[Notice] = field(default_factory=list)
    updated: str | None = None
    """The time of the latest submission or decision, so that equal event logs give equal pages."""
    description: str = ""
    """The organiser's overview, in Markdown."""
    repository: str = ""
    server: str = ""
    data_url: str = ""
    timezone: str = "UTC"
    data: list[PublicFile] = field(default_factory=list)
    phases: list[PhaseSummary] = field(default_factory=list)
    final_phase: str = ""
    """The phase that decides the winner, or "" if that is not configured."""
    announcements: list[Announcement] = field(default_factory=list)
    """Oldest first."""
    renames: dict[str, str] = field(default_factory=dict)
    """The current name of each team that was renamed or merged, by its former name."""
    registration: str = "closed"
    has_roster: bool = False
    format: int = 2


@dataclass
class TeamBoard:
    """One team's runs and remaining quota in one track and phase. None means that there is no such limit."""

    track: str
    title: str
    phase: str
    split: str
    metric: str
    attempts: list[RunSummary]
    open: bool
    closes: str | None
    """Including the team's extension, if it has one."""
    left_today: int | None
    left_total: int | None
    finals: int | None
    part: BoardPart = "all"
    opens: str | None = None
    late: bool = False
    """Whether it is open only for late submissions."""
    resets_at: str | None = None
    """When `left_today` resets."""


@dataclass
class TeamView:
    name: str
    boards: list[TeamBoard]
    invalid: list[InvalidSubmission]
    status: str = "active"
