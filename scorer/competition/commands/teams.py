"""Registration, and the organiser's decisions on teams. A decision returns a message, or raises `InputError`."""

from datetime import UTC, datetime

from scorer.competition.config import BASELINE_TEAM
from scorer.competition.evaluation.eligibility import evaluate_team
from scorer.competition.evaluation.snapshot import CompetitionSnapshot
from scorer.competition.events import TeamDisqualified, TeamRegistered, TeamReinstated, TeamRenamed, TeamsMerged
from scorer.competition.service import CompetitionService
from scorer.competition.submissions.storage import check_directory_name
from scorer.competition.teams import (
    TeamStatus,
    fold_name,
    get_known_team,
    get_team_status,
    list_known_teams,
    list_roster_teams,
)
from scorer.competition.tokens import TokenStore
from scorer.errors import InputError, SubmissionError, escape_unprintable, format_value


def find_team(snapshot: CompetitionSnapshot, name: str) -> str:
    """Return the current name of a team that is in the log, on the roster or has a token, or raise `InputError`."""
    return get_known_team(snapshot.config, snapshot.state, name, _list_token_names(snapshot))


def register_team(service: CompetitionService, name: str) -> tuple[str, TeamStatus]:
    """Sign up a new team, and return its name and status. Raise `SubmissionError` if that is not possible."""
    name = " ".join(name.split())
    with service.transaction() as snapshot:
        if snapshot.config.registration == "closed":
            raise SubmissionError("registration is closed")
        if _find_name_owner(snapshot, name):
            raise SubmissionError(f"the name {format_value(name)} is taken; choose another")
        event = TeamRegistered(
            datetime.now(UTC), name, "active" if snapshot.config.registration == "open" else "pending"
        )
        service.record_events(event)
    return name, event.status


def approve_team(service: CompetitionService, team: str) -> str:
    with service.transaction() as snapshot:
        team = _get_team_with_status(snapshot, team, "pending", "rejected")
        service.record_events(TeamRegistered(datetime.now(UTC), team, "active"))
    return f"The team {team} is approved, and can submit."


def reject_team(service: CompetitionService, team: str) -> str:
    """Reject a pending registration. The name stays taken, and `approve_team` can still accept it."""
    with service.transaction() as snapshot:
        team = _get_team_with_status(snapshot, team, "pending")
        service.record_events(TeamRegistered(datetime.now(UTC), team, "rejected"))
    return f"The registration of {team} is rejected."


def disqualify_team(service: CompetitionService, team: str, reason: str = "") -> str:
    """Remove a team from every board, and reject its new submissions. `reason` is published."""
    with service.transaction() as snapshot:
        team = _get_team_with_status(snapshot, team, "active", "unlisted")
        _check_not_baselines(team)
        service.record_events(TeamDisqualified(datetime.now(UTC), team, escape_unprintable(reason.strip())))
    return f"The team {team} is disqualified. Its files are kept, and this can be undone."


def reinstate_team(service: CompetitionService, team: str) -> str:
    with service.transaction() as snapshot:
        team = _get_team_with_status(snapshot, team, "disqualified")
        service.record_events(TeamReinstated(datetime.now(UTC), team))
    return f"The team {team} is no longer disqualified, and its submissions count again."


def rename_team(service: CompetitionService, old: str, new: str) -> str:
    """Rename a team. No file moves, and `old` refers to the team permanently."""
    with service.transaction() as snapshot:
        config, state, old = snapshot.config, snapshot.state, find_team(snapshot, old)
        _check_not_baselines(old)
        if old == new:
            raise InputError(f"the team is already named {format_value(new)}")
        owner = _find_name_owner(snapshot, new, exclude=old)
        # Submissions under a misspelled name may be assigned to a roster team that is still unused.
        is_unused_roster_team = (
            owner == new
            and old not in list_roster_teams(config, state)
            and new not in state.list_teams()
            and new not in map(state.get_current_name, _list_token_names(snapshot))
            and new in config.roster
        )
        if owner and not is_unused_roster_team:
            raise InputError(
                f"the name {format_value(new)} belongs to the team {format_value(owner)}; to combine them, merge them"
            )
        service.record_events(TeamRenamed(datetime.now(UTC), old, new))
    return f"The team {old} is now named {new}. It keeps its submissions, limits, extensions and token."


def merge_teams(service: CompetitionService, team: str, into_team: str, *, dry_run: bool = False) -> str:
    """Give `into_team` the submissions, members and token of `team`. This cannot be undone.

    Raise `InputError` if together they have exceeded a limit. With `dry_run`, only describe the effect.
    """
    with service.transaction() as snapshot:
        team = _get_team_with_status(snapshot, team, "active", "unlisted", "pending")
        into_team = _get_team_with_status(snapshot, into_team, "active")
        _check_not_baselines(team, into_team)
        if team == into_team:
            raise InputError(f"cannot merge the team {format_value(team)} into itself")
        event = TeamsMerged(datetime.now(UTC), team, into_team)
        sides = [evaluate_team(snapshot, name) for name in (team, into_team)]
        merged = evaluate_team(snapshot.apply_events([event]), into_team)
        for key, count in (sides[0].quota_usage + sides[1].quota_usage).items():
            phase = snapshot.config.get_phase(key.phase)
            limit = phase.daily_cap if key.day else None if key.is_late else phase.total_cap
            if limit and count > limit and all(side.quota_usage[key] for side in sides):
                raise InputError(
                    f"cannot merge {team} into {into_team}: together they made {count} submissions in track "
                    f"{key.track}, phase {key.phase}{f' on {key.day}' if key.day else ''}, over one team's limit"
                )
        # This catches a limit that has since changed, and a team that used no quota because it was unlisted.
        kept_paths = {run.path for run in merged.accepted}
        if displaced := next((run for side in sides for run in side.accepted if run.path not in kept_paths), None):
            raise InputError(
                f"cannot merge {team} into {into_team}: together they are over one team's limit, so {displaced.path} "
                "would no longer count"
            )
        if not dry_run:
            service.record_events(event)
    old_names = {run.path: run.name for run in (*sides[0].accepted, *sides[0].late)}
    renamed_runs = [
        run.name for run in (*merged.accepted, *merged.late) if old_names.get(run.path, run.name) != run.name
    ]
    sentences = [
        f"The team {team} {'would be' if dry_run else 'is'} merged into {into_team}, and both tokens sign in to it."
    ]
    sentences.append(f"Valid submissions together: {len(merged.accepted)}.")
    if renamed_runs:
        sentences.append(f"Runs whose names are taken become: {', '.join(dict.fromkeys(renamed_runs))}.")
    if any(sides[0].finals.values()) and sides[1].outcomes:
        sentences.append(f"The finals that {team} selected are discarded.")
    return " ".join(sentences)


def _list_token_names(snapshot: CompetitionSnapshot) -> set[str]:
    return TokenStore(snapshot.competition.root).list_team_names()


def _get_team_with_status(snapshot: CompetitionSnapshot, name: str, *statuses: TeamStatus) -> str:
    team = find_team(snapshot, name)
    if (status := get_team_status(snapshot.config, snapshot.state, team)) not in statuses:
        raise InputError(f"the team {format_value(team)} is {status}; expected it to be {' or '.join(statuses)}")
    return team


def _find_name_owner(snapshot: CompetitionSnapshot, name: str, exclude: str = "") -> str | None:
    """Return the team other than `exclude` that has or had `name`, in any case. Raise if `name` is not allowed."""
    check_directory_name(name)
    _check_not_baselines(name)
    for team in list_known_teams(snapshot.config, snapshot.state, _list_token_names(snapshot)):
        if team != exclude and fold_name(name) in map(fold_name, snapshot.state.get_all_names(team)):
            return team
    return None


def _check_not_baselines(*names: str) -> None:
    if BASELINE_TEAM in map(fold_name, names):
        raise SubmissionError(f"the name {BASELINE_TEAM} is reserved for the organiser's own submissions")
