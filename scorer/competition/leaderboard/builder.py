"""Assembles the leaderboard, and the view that a team has of itself."""

import hashlib
from collections.abc import Iterable
from datetime import datetime

from scorer.competition import events
from scorer.competition.config import CompetitionConfig, Phase
from scorer.competition.evaluation.eligibility import (
    RejectedSubmission,
    TeamSubmissions,
    check_time,
    evaluate_all_teams,
    evaluate_team,
    get_quota_reset_time,
    get_remaining_quota,
)
from scorer.competition.evaluation.reference import EvaluationSet
from scorer.competition.evaluation.snapshot import CompetitionSnapshot
from scorer.competition.leaderboard.ranking import (
    build_board,
    build_rows,
    find_shared_version,
    format_iso_time,
    get_board_part,
    get_effective_counts,
)
from scorer.competition.leaderboard.schema import (
    Announcement,
    InvalidSubmission,
    Leaderboard,
    Notice,
    PhaseSummary,
    TeamBoard,
    TeamView,
)
from scorer.competition.state import LATEST
from scorer.competition.submissions.storage import ORPHAN_FILE_MESSAGE
from scorer.competition.teams import get_team_status
from scorer.errors import SubmissionError


def build_leaderboard(snapshot: CompetitionSnapshot, orphan_files: Iterable[str] = ()) -> Leaderboard:
    """`orphan_files` are the files in the submissions directory that are in no team's directory."""
    competition, config, state = snapshot.competition, snapshot.config, snapshot.state
    snapshot.evaluator.prepare_to_rank()
    teams = evaluate_all_teams(snapshot)
    rejections = [(team.team, rejection) for team in teams for rejection in team.rejected]
    rejections.sort(key=lambda item: item[1].record.arrival.event_index if item[1].record else LATEST)
    invalid = [_build_invalid_submission(team, rejection) for team, rejection in rejections]
    invalid += [InvalidSubmission("", "", name, ORPHAN_FILE_MESSAGE) for name in orphan_files]
    times = [run.received.time for team in teams for run in (*team.accepted, *team.late)]
    times += [decision.time for _, decision in state.decisions]
    return Leaderboard(
        title=config.title,
        boards=[
            build_board(snapshot, evaluation_set) for evaluation_set in snapshot.evaluator.evaluation_sets.values()
        ],
        invalid=invalid,
        notices=[notice for index, event in state.decisions if (notice := _build_notice(snapshot, index, event))],
        updated=format_iso_time(max(filter(None, times), default=None)),
        description=competition.overview,
        repository=config.repository,
        server=config.server,
        data_url=config.data_url,
        timezone=config.timezone,
        data=competition.list_public_files(),
        phases=[_summarize_phase(phase, revealed=phase.name in snapshot.evaluator.revealed) for phase in config.phases],
        final_phase=config.get_final_phase_name(),
        announcements=[
            _build_announcement(event) for _, event in state.decisions if isinstance(event, events.AnnouncementPosted)
        ],
        renames=dict(state.renames),
        registration=config.registration,
        has_roster=bool(config.roster),
    )


def build_team_view(snapshot: CompetitionSnapshot, name: str, now: datetime) -> TeamView:
    """Return a team's runs and remaining quota, with no score that the leaderboard would not show."""
    team = evaluate_team(snapshot, name)
    status = get_team_status(snapshot.config, snapshot.state, team.team)
    evaluation_sets = snapshot.evaluator.evaluation_sets.values()
    boards = [_build_team_board(snapshot, team, evaluation_set, now) for evaluation_set in evaluation_sets]
    for board in boards:
        board.open &= status == "active"
    invalid = [_build_invalid_submission(team.team, rejection) for rejection in team.rejected]
    return TeamView(team.team, boards, invalid, status)


def _build_team_board(
    snapshot: CompetitionSnapshot, team: TeamSubmissions, evaluation_set: EvaluationSet, now: datetime
) -> TeamBoard:
    track, phase = evaluation_set.track, evaluation_set.phase
    try:
        is_open, is_late = True, check_time(snapshot, team.team, phase, snapshot.state.build_arrival(now))
    except SubmissionError:
        is_open = is_late = False
    quota = get_remaining_quota(snapshot.config, team, track.name, phase, now, is_late=is_late)
    version_index = find_shared_version(snapshot, evaluation_set)
    rows = [row for late in (False, True) for row in build_rows(evaluation_set, version_index, [team], late=late)]
    return TeamBoard(
        track=track.name,
        title=track.title,
        phase=phase.name,
        split=phase.split,
        metric=track.ranking_metric,
        attempts=[summary for row in rows for summary in row.summarize_runs()],
        open=is_open,
        closes=format_iso_time(snapshot.state.get_deadline(team.team, phase)),
        left_today=quota.daily,
        left_total=quota.total,
        finals=phase.finals if phase.counts == "finals" else None,
        part=get_board_part(evaluation_set),
        opens=format_iso_time(phase.opens),
        late=is_late,
        resets_at=format_iso_time(get_quota_reset_time(snapshot.config, now)) if phase.daily_cap else None,
    )


def _summarize_phase(phase: Phase, *, revealed: bool) -> PhaseSummary:
    return PhaseSummary(
        name=phase.name,
        split=phase.split,
        opens=format_iso_time(phase.opens),
        closes=format_iso_time(phase.closes),
        daily_cap=phase.daily_cap,
        total_cap=phase.total_cap,
        counts=get_effective_counts(phase, gives_feedback=phase.feedback),
        finals=phase.finals if phase.counts == "finals" else None,
        feedback=phase.feedback,
        revealed=revealed,
        public_share=phase.public_share,
        late_submissions=phase.late_submissions,
    )


def _build_invalid_submission(team: str, rejection: RejectedSubmission) -> InvalidSubmission:
    return InvalidSubmission(
        team=team,
        run=rejection.run,
        file=rejection.file,
        reason=str(rejection.error),
        time=format_iso_time(rejection.time),
        track=rejection.track,
        phase=rejection.phase,
        withdrawn=rejection.withdrawn,
    )


def _build_announcement(event: events.AnnouncementPosted) -> Announcement:
    digest = hashlib.sha256(events.encode_events([event])).hexdigest()[:16]
    return Announcement(digest, event.time.isoformat(timespec="seconds"), event.text)


def _build_notice(snapshot: CompetitionSnapshot, index: int, event: events.Decision) -> Notice | None:
    config, state, time = snapshot.config, snapshot.state, event.time.isoformat(timespec="seconds")
    team = state.get_current_name(event.new if isinstance(event, events.TeamRenamed) else getattr(event, "team", ""))
    match event:
        case events.RunWithdrawn(run=run, reason=reason):
            text = f"The run {run} of {team} was withdrawn" + (f": {reason}" if reason else ".")
            return Notice(time, "withdrawn", text, team)
        case events.RunRestored(run=run):
            return Notice(time, "withdrawn", f"The run {run} of {team} counts again.", team)
        case events.DeadlineExtended(phase=phase, until=until):
            text = f"{team} has an extension in phase {phase}, until {config.format_time(until)}."
            return Notice(time, "extended", text, team, phase=phase)
        case events.TeamRenamed():
            return Notice(time, "renamed", f"The team {event.old} was renamed {event.new}.", team)
        case events.TeamsMerged():
            return Notice(time, "merged", f"The team {event.team} was merged into {event.into}.", team)
        case events.TeamDisqualified(reason=reason):
            text = f"The team {team} was disqualified" + (f": {reason}" if reason else ".")
            return Notice(time, "disqualified", text, team)
        case events.TeamReinstated():
            return Notice(time, "disqualified", f"The team {team} is no longer disqualified.", team)
        case events.PhaseConfigured(settings=settings) if previous := state.get_phase_settings(
            settings.name, index - 1
        ):
            return Notice(time, "configured", describe_phase_change(config, previous, settings), phase=settings.name)
        case events.TimezoneConfigured(timezone=timezone):
            return Notice(
                time, "configured", f"The timezone changed from {state.get_timezone(index - 1)} to {timezone}."
            )
        case events.PhaseRevealed(phase=phase) if (reveal := state.get_reveal(phase)) and reveal.time == event.time:
            return Notice(time, "revealed", f"The final results of phase {phase} were revealed.", phase=phase)
        case events.GoldCorrected(track=track, split=split):
            phases = [phase.name for phase in config.phases if phase.split == split]
            phase = phases[0] if len(phases) == 1 else ""
            return Notice(time, "corrected", describe_correction(event), track=track, phase=phase)
    return None


def describe_phase_change(config: CompetitionConfig, previous: Phase, current: Phase) -> str:
    def format_setting(value: object) -> str:
        return config.format_time(value) if isinstance(value, datetime) else str(value).lower()

    changes = [
        f"{name} from {format_setting(getattr(previous, name))} to {format_setting(getattr(current, name))}"
        for name in Phase.__struct_fields__
        if getattr(previous, name) != getattr(current, name)
    ]
    return f"The settings of phase {current.name} changed: {'; '.join(changes)}."


def describe_correction(correction: events.GoldCorrected) -> str:
    changes = [
        (correction.fixed, "label", "fixed"),
        (len(correction.added), "row", "added"),
        (len(correction.dropped), "row", "dropped"),
    ]
    summary = ", ".join(f"{count:,} {noun}{'' if count == 1 else 's'} {verb}" for count, noun, verb in changes if count)
    text = f"The {correction.split} gold of track {correction.track} was corrected: {summary}."
    if correction.added:
        text += " Added rows are scored once every team's counted submissions have them."
    return text
