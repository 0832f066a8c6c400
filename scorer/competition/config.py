"""The schema of competition.toml: tracks, phases and who may submit."""

import tomllib
from datetime import date, datetime
from pathlib import Path
from typing import Annotated, Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import msgspec
from msgspec import Meta, Struct, field

from scorer.errors import CompetitionConfigError, InputError, UsageError, format_value
from scorer.metrics.custom import parse_custom_metric
from scorer.metrics.registry import METRICS
from scorer.tracks.custom import OFFICIAL_NAMES, CustomTrackConfig, TrackName
from scorer.tracks.definitions import TRACKS, Track
lazy from scorer.competition.times import localize_time

CONFIG_FILE = "competition.toml"
BASELINE_TEAM = "baselines"

AwareDatetime = Annotated[datetime, Meta(tz=True)]
PositiveCount = Annotated[int, Meta(ge=1)]
OptionalUrl = Annotated[str, Meta(pattern=r"^(https?://\S+)?\Z")]


# The event log stores this structure too, so a new field needs a new EVENT_LOG_FORMAT.
class Phase(Struct, forbid_unknown_fields=True):
    """A [[phase]] table: one stage of the competition, with a board for each track."""

    name: TrackName
    """The phase's name, in lower case."""
    split: Annotated[str, Meta(pattern=r"^[a-z0-9_-]*\Z")] = ""
    """The split whose gold scores the phase. By default, it is the phase's name."""
    opens: AwareDatetime | None = None
    """When submissions start, as a time with a zone, such as `2030-01-10T09:00:00+01:00`."""
    closes: AwareDatetime | None = None
    """The deadline, as a time with a zone. By default, the phase is open until it is revealed."""
    daily_cap: PositiveCount | None = None
    """The limit on a team's submissions in one day, in each track. Rejected submissions do not count towards it."""
    total_cap: PositiveCount | None = None
    """The limit on a team's submissions in the whole phase, in each track."""
    counts: Literal["best", "last", "finals"] = "best"
    """Which submission ranks a team: its `best` on the public rows, its `last`, or the best of its selected `finals`.
    Without feedback, `best` means `last`."""
    finals: PositiveCount = 2
    """How many finals a team may select in each track. If it selects fewer, the rest are its best submissions on the
    public rows, or its latest ones if the phase gives no feedback."""
    feedback: bool = True
    """Whether scores are shown before the reveal. Without feedback, the board shows only who has submitted."""
    sealed: bool = False
    """Whether submissions are encrypted, so that other teams who can see the files cannot copy them."""
    public_share: Annotated[float, Meta(gt=0, le=1)] = 1.0
    """The fraction of rows that is scored before the reveal; the rest decide the final ranks. The rows are sampled
    with the key, unless the gold has a `usage` column that says `public` or `private`."""
    late_submissions: bool = False
    """Whether submissions after the reveal are scored. They are shown apart from the final ranks, and only
    `daily_cap` limits them. They start once every phase on the same split is revealed."""
    revealed: bool = False
    """Whether the final results are shown, which also closes the phase. `scorer admin reveal` does the same."""

    def __post_init__(self) -> None:
        self.split = self.split or self.name
        if self.opens and self.closes and self.closes <= self.opens:
            raise ValueError(f"phase {self.name}: closes ({self.closes}) must be later than opens ({self.opens})")

    def has_opened(self, time: datetime | None) -> bool:
        return time is None or self.opens is None or self.opens <= time

    def is_open(self, time: datetime | None) -> bool:
        """Return whether `time` is between `opens` and `closes`. This ignores extensions and the reveal."""
        return self.has_opened(time) and (time is None or self.closes is None or time <= self.closes)


class CompetitionConfig(Struct, forbid_unknown_fields=True):
    """The top level of competition.toml. The defaults apply to a submissions directory with no such file."""

    format: Literal[1, 2] = 1
    """The version of this file. In format 1, the submissions that exist before the event log is created keep the
    times in their `entry.json`."""
    title: str = "Leaderboard"
    """The competition's name on its pages."""
    description: str = ""
    """The overview on the site, in Markdown. By default, it is the file `overview.md`."""
    repository: OptionalUrl = ""
    """The URL of the repository that takes pull requests, if there is one."""
    server: OptionalUrl = ""
    """The URL at which `scorer serve` takes uploads, if it does."""
    data_url: OptionalUrl = ""
    """Where participants download the data, if it is hosted elsewhere."""
    tracks: list[str] = field(default_factory=lambda: list(TRACKS))
    """The official tracks that are run. Every track that a [track.NAME] table declares is run too."""
    custom_tracks: dict[TrackName, CustomTrackConfig] = field(default_factory=dict, name="track")
    """Custom tracks, each in a [track.NAME] table."""
    extra_metrics: list[str] = []
    """Metrics that boards show beside the ranking one, such as `["macro_f1", "auroc"]`, on each track that supports
    them. Write your own as `module:function:highest` or `module:function:lowest`."""
    phases: list[Phase] = field(default_factory=lambda: [Phase("dev"), Phase("test")], name="phase")
    """The phases, each in a [[phase]] table."""
    final_phase: str = ""
    """The phase that decides the winner. By default, it is the phase named `test`, or else the only phase on the test
    split, or else the only phase."""
    timezone: str = "UTC"
    """The zone in which days end for `daily_cap`, and in which a time without a zone is read."""
    organisers: list[str] = []
    """The GitHub logins that may change anything. The repository's owner always may."""
    registration: Literal["closed", "approval", "open"] = "closed"
    """Whether teams can sign up on the server, and whether they then need the organiser's `approval`."""
    roster: dict[str, list[str]] = {}
    """Each team's name, with the GitHub logins or other names of its members. With a roster, only these teams and
    registered ones are ranked. Without one, a team on GitHub is named after its login."""
    aliases: dict[str, str] = {}
    """Other spellings in collected files' names, each with the team or member of the roster that it stands for."""
    public_key: Annotated[str, Meta(pattern=r"^([0-9a-f]{64})?\Z")] = ""
    """The key that encrypts gold and submissions. `scorer init` writes it, and stores the private key elsewhere."""
    public_gold: bool = False
    """Whether the labels are public on purpose, so that `scorer admin check` does not report them as leaked."""
    gold: str = "gold"
    """The directory of gold files."""
    ids: str = "ids"
    """The directory of files that list the ids to predict."""

    def __post_init__(self) -> None:
        phase_names = [phase.name for phase in self.phases]
        if unknown := set(self.tracks) - TRACKS.keys() - self.custom_tracks.keys():
            raise ValueError(f"unknown track {min(unknown)!r}; declare it in a [track.NAME] table")
        if reserved := self.custom_tracks.keys() & OFFICIAL_NAMES:
            raise ValueError(f"{min(reserved)!r} is the name of an official track")
        for name in self.extra_metrics:
            _check_extra_metric(name)
        if not phase_names or len(set(phase_names)) < len(phase_names):
            raise ValueError(f"expected at least one phase, each with a unique name, got {phase_names}")
        if self.final_phase not in ("", *phase_names):
            raise ValueError(f"final_phase must be one of {', '.join(phase_names)}, got {self.final_phase!r}")
        if unknown := set(self.aliases.values()).difference(self.roster, *self.roster.values()):
            raise ValueError(f"[aliases] refers to {min(unknown)!r}, who is not on the roster")
        if not self.public_key and any(phase.sealed or phase.public_share < 1 for phase in self.phases):
            raise ValueError("sealed and public_share need the public_key that `scorer init` writes")
        try:
            ZoneInfo(self.timezone)
        except (ZoneInfoNotFoundError, OSError) as error:
            raise ValueError(f'unknown timezone {self.timezone!r}; use a name such as "Europe/Sofia"') from error

    @property
    def tracks_by_name(self) -> dict[str, Track]:
        official = {name: TRACKS[name] for name in self.tracks if name in TRACKS}
        return official | {name: track.build_track(name) for name, track in self.custom_tracks.items()}

    @property
    def splits(self) -> list[str]:
        return list(dict.fromkeys(phase.split for phase in self.phases))

    @property
    def depends_on_time(self) -> bool:
        return any(phase.opens or phase.closes or phase.daily_cap or phase.revealed for phase in self.phases)

    def get_phase(self, name: str) -> Phase:
        for phase in self.phases:
            if phase.name == name.lower():
                return phase
        names = ", ".join(phase.name for phase in self.phases)
        raise InputError(f"there is no phase {format_value(name)}; expected one of: {names}")

    def get_final_phase_name(self) -> str:
        """Return `final_phase` or its default, or "" if the default is ambiguous."""
        names = [phase.name for phase in self.phases]
        if self.final_phase or "test" in names:
            return self.final_phase or "test"
        names = [phase.name for phase in self.phases if phase.split == "test"] or names
        return names[0] if len(names) == 1 else ""

    def is_organiser(self, login: str, owner: str = "") -> bool:
        """`owner` is the login that owns the repository, if that is known."""
        return bool(login) and login.casefold() in map(str.casefold, [*self.organisers, owner])

    def can_submit_for(self, login: str, team: str) -> bool:
        """Without a roster, `team` must equal `login` exactly, so that a login has one set of limits."""
        if self.roster:
            return login.casefold() in map(str.casefold, self.roster.get(team, []))
        return login == team != BASELINE_TEAM

    def get_local_date(self, time: datetime) -> date:
        return time.astimezone(ZoneInfo(self.timezone)).date()

    def format_time(self, time: datetime) -> str:
        return f"{time.astimezone(ZoneInfo(self.timezone)):%Y-%m-%d %H:%M:%S %Z}"

    def parse_time(self, text: str) -> datetime:
        """Parse ISO 8601, or raise `UsageError`. The default zone is `timezone`, and a date alone is that day's end."""
        is_date = ":" not in text and "T" not in text and " " not in text.strip()
        reason = "expected ISO 8601, such as 2030-01-31T17:00 or 2030-01-31T17:00+01:00"
        try:
            time = datetime.fromisoformat(text.strip() + ("T23:59:59" if is_date else ""))
        except ValueError:
            time = None
        try:
            if time and 1970 < time.year < 9000:
                return time if time.tzinfo else localize_time(time, ZoneInfo(self.timezone))
        except ValueError as error:
            reason = str(error)
        raise UsageError(f"{format_value(text)} is not a time: {reason}")


def _check_extra_metric(name: str) -> None:
    try:
        is_valid = name in METRICS or bool(parse_custom_metric(name).direction)
    except UsageError:
        is_valid = False
    if not is_valid:
        expected = f"one of {', '.join(METRICS)}, or module:function:highest or module:function:lowest"
        raise ValueError(f"extra_metrics has {name!r}, expected {expected}")


def load_config(directory: Path) -> CompetitionConfig:
    """Return the configuration in `directory`, or the defaults if it has none."""
    path = directory / CONFIG_FILE
    return parse_config(path.read_bytes(), str(path)) if path.exists() else CompetitionConfig()


def parse_config(content: bytes, name: str = CONFIG_FILE) -> CompetitionConfig:
    try:
        if not (table := tomllib.loads(content.decode("utf-8-sig"))):
            raise CompetitionConfigError(f"{name} is empty")  # The defaults would publish hidden scores.
        return msgspec.convert(table, CompetitionConfig)
    except UnicodeDecodeError as error:
        raise CompetitionConfigError(f"{name} is not UTF-8 text; save it as UTF-8") from error
    except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        raise CompetitionConfigError(f"{name}: {error}") from error
