"""The organiser's decisions on phases and runs. Each returns a message, or raises `InputError`."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime

lazy import tomlkit

from scorer.competition.commands.teams import find_team
from scorer.competition.config import BASELINE_TEAM, CONFIG_FILE, CompetitionConfig, Phase, parse_config
from scorer.competition.evaluation.eligibility import evaluate_all_teams, evaluate_team
from scorer.competition.evaluation.snapshot import CompetitionSnapshot
from scorer.competition.events import AnnouncementPosted, DeadlineExtended, PhaseRevealed, RunRestored, RunWithdrawn
from scorer.competition.leaderboard.builder import describe_phase_change
from scorer.competition.service import CompetitionService
from scorer.competition.teams import match_name
from scorer.errors import CompetitionConfigError, InputError
from scorer.io.atomic import write_file

EDITABLE_SETTINGS = ("opens", "closes", "daily_cap", "total_cap", "late_submissions")
MAX_ANNOUNCEMENT_LENGTH = 10_000


def post_announcement(service: CompetitionService, text: str) -> str:
    """Publish `text` on the site."""
    text = text.replace("\r\n", "\n").strip()
    if not 0 < len(text) <= MAX_ANNOUNCEMENT_LENGTH:
        raise InputError(f"an announcement must have 1 to {MAX_ANNOUNCEMENT_LENGTH:,} characters, got {len(text):,}")
    service.record_events(AnnouncementPosted(datetime.now(UTC), text.encode(errors="replace").decode()))
    return "The announcement is recorded, and appears on the site."


def change_phase(service: CompetitionService, phase_name: str, changes: Mapping[str, datetime | int | None]) -> str:
    """Write `changes` to the phase's table in competition.toml, and log them.

    The keys are among `EDITABLE_SETTINGS`, and None removes a setting. Accepted uploads stay accepted.
    """
    if unknown := changes.keys() - set(EDITABLE_SETTINGS):
        raise InputError(f"cannot change {min(unknown)}; expected one of: {', '.join(EDITABLE_SETTINGS)}")
    with service.transaction() as snapshot:
        snapshot.competition.require_config()
        previous, path = snapshot.config.get_phase(phase_name), snapshot.competition.root / CONFIG_FILE
        document = tomlkit.parse(path.read_text("utf-8-sig"))
        tables = document.setdefault("phase", [{"name": phase.name} for phase in snapshot.config.phases])
        table = tables[snapshot.config.phases.index(previous)]
        for name, value in changes.items():
            if value is None:
                table.pop(name, None)
            elif value != getattr(previous, name):
                table[name] = tomlkit.datetime(value.isoformat()) if isinstance(value, datetime) else value
        try:
            current = parse_config(tomlkit.dumps(document).encode()).get_phase(previous.name)
        except CompetitionConfigError as error:
            raise InputError(error.message) from error  # The file on disk is still valid.
        if current == previous:
            return f"The settings of phase {previous.name} are unchanged."
        service.record_events()  # Logs the previous settings, if they are not logged yet.
        write_file(path, tomlkit.dumps(document))
        before, after = _count_accepted(snapshot), _count_accepted(service.get_snapshot())
    effect = "" if before == after else f" Valid submissions: {before} before, {after} now."
    return describe_phase_change(snapshot.config, previous, current) + effect


def _count_accepted(snapshot: CompetitionSnapshot) -> int:
    return sum(len(team.accepted) for team in evaluate_all_teams(snapshot))


def reveal_phase(service: CompetitionService, phase_name: str, *, dry_run: bool = False) -> str:
    """Publish a phase's final results, after which no submission changes them. `dry_run` only describes the effect."""
    with service.transaction(rescan=not dry_run) as snapshot:
        config, state = snapshot.config, snapshot.state
        phase, now = config.get_phase(phase_name), datetime.now(UTC)
        if (reveal := state.get_reveal(phase.name)) and not reveal.by_setting:
            return f"Phase {phase.name} was already revealed, at {config.format_time(reveal.time)}."
        if not dry_run:
            service.record_events(PhaseRevealed(now, phase.name))
    deadlines = filter(None, [phase.closes, *(team.get_deadline(phase) for team in state.teams.values())])
    last_deadline = max(deadlines, default=now)
    message = f"Phase {phase.name} {'would be' if dry_run else 'is'} revealed, and its ranks are then final."
    if last_deadline > now:
        message += f" It was to stay open until {config.format_time(last_deadline)}."
    return message


def extend_deadline(service: CompetitionService, team: str, until: datetime, phase_name: str | None = None) -> str:
    """Move one team's deadline. Its stored submissions that are no longer late then count."""
    with service.transaction() as snapshot:
        config, state = snapshot.config, snapshot.state
        team = find_team(snapshot, team) if config.roster else service.check_team(team)
        phases = [config.get_phase(phase_name)] if phase_name else _find_phases_closing_before(config, until)
        for phase in phases:
            if not phase.closes:
                raise InputError(f"phase {phase.name} has no deadline to extend")
            if until < phase.closes:
                raise InputError(f"phase {phase.name} closes at {config.format_time(phase.closes)}, which is later")
        service.record_events(*(DeadlineExtended(datetime.now(UTC), team, phase.name, until) for phase in phases))
        before, after = evaluate_team(snapshot, team), evaluate_team(service.get_snapshot(), team)
    names = [phase.name for phase in phases]
    sentences = [f"{team} may submit to phase {' and '.join(names)} until {config.format_time(until)}."]
    if (gained_count := len(after.accepted) - len(before.accepted)) > 0:
        sentences.append(f"Late submissions that now count: {gained_count}.")
    for rejection in after.rejected:
        if (
            rejection.score
            and rejection.phase in names
            and rejection.time
            and rejection.time > until
            and not rejection.withdrawn
        ):
            sentences.append(f"Its {rejection.run} is dated {config.format_time(rejection.time)}, and is still late.")
    if not before.outcomes and not config.roster:
        sentences.append("No team of that name has submitted yet, so check its spelling.")
    if any(map(state.get_reveal, names)):
        sentences.append("The results are revealed, so only what was submitted before the reveal can count.")
    return " ".join(sentences)


def _find_phases_closing_before(config: CompetitionConfig, until: datetime) -> list[Phase]:
    """Return the phases with the last deadline up to `until`, or else with the first deadline."""
    deadlines = [phase.closes for phase in config.phases if phase.closes]
    if not deadlines:
        raise InputError(f"no phase has a deadline to extend; set `closes` in {CONFIG_FILE}")
    deadline = max((closes for closes in deadlines if closes <= until), default=min(deadlines))
    return [phase for phase in config.phases if phase.closes == deadline]


def withdraw_run(service: CompetitionService, team: str, run: str, *, reason: str = "", refund: bool = False) -> str:
    """Remove a run from the boards. Its files stay, and it still counts towards the limits unless `refund`."""
    with service.transaction() as snapshot:
        team, run = _find_run(snapshot, team, run)
        service.record_events(RunWithdrawn(datetime.now(UTC), team, run, reason, refund))
    return f"Withdrew {team}/{run}. Its files are kept, and this can be undone."


def restore_run(service: CompetitionService, team: str, run: str) -> str:
    with service.transaction() as snapshot:
        team, run = _find_run(snapshot, team, run)
        if not snapshot.state.get_withdrawal(team, run):
            raise InputError(f"{team}/{run} is not withdrawn")
        service.record_events(RunRestored(datetime.now(UTC), team, run))
    return f"{team}/{run} counts again."


def _find_run(snapshot: CompetitionSnapshot, team: str, run: str) -> tuple[str, str]:
    team = find_team(snapshot, team)
    return team, match_name(run, [record.run for record in snapshot.state.get_submissions(team)], f"{team} has no run")


def describe_identical_runs(snapshot: CompetitionSnapshot) -> Iterator[str]:
    """Yield a line for each set of teams with identical predictions, unless a baseline has them or they are trivial."""
    runs_by_predictions: dict[tuple[str, str, str], dict[str, str]] = defaultdict(dict)
    for team in evaluate_all_teams(snapshot):
        for run in team.accepted:
            if run.score.is_distinctive:
                key = run.score.track, run.score.phase, run.score.fingerprint
                runs_by_predictions[key].setdefault(team.team, run.name)
    for (track, phase, _), runs in runs_by_predictions.items():
        if len(runs) > 1 and BASELINE_TEAM not in runs:
            names = ", ".join(f"{team}/{run}" for team, run in runs.items())
            yield f"Identical predictions in track {track}, phase {phase}: {names}. Shared code can explain that."
