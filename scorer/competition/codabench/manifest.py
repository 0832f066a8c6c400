"""A bundle's competition.yaml: the configuration in Codabench's terms, and warnings where they differ."""

from datetime import UTC, datetime, timedelta
from itertools import pairwise

from scorer.competition.codabench.program import get_metric_columns
from scorer.competition.config import CompetitionConfig, Phase
from scorer.competition.evaluation.reference import EvaluationSet
from scorer.competition.vendoring import PYTHON_VERSION
from scorer.errors import InputError
from scorer.metrics.registry import METRICS
from scorer.tracks.definitions import Track

# Codabench turns a missing limit into 5 a day and 100 in all.
NO_LIMIT = 100_000

_SUBMISSION_RULES = {"best": "Force_Best", "last": "Force_Last", "finals": "Add_And_Delete"}
_DEFAULT_DURATION = timedelta(days=30)
_DEFAULT_LAST_DURATION = timedelta(days=365)
_SECOND = timedelta(seconds=1)


def build_manifest(config: CompetitionConfig, evaluation_sets: list[EvaluationSet]) -> dict[str, object]:
    """Return the manifest of one track, given an evaluation set for each of its phases."""
    track, phases = evaluation_sets[0].track, [evaluation_set.phase for evaluation_set in evaluation_sets]
    return {
        "version": 2,
        "title": f"{config.title} ({track.name})",
        "description": track.title,
        "image": "logo.png",
        "terms": "terms.md",
        "docker_image": f"python:{PYTHON_VERSION}-slim",
        "can_participants_make_submissions_public": not any(phase.sealed for phase in phases),
        "pages": [{"title": "Overview", "file": "overview.md"}],
        "tasks": [_build_task(index, track, phase) for index, phase in enumerate(phases)],
        "phases": [_build_phase(index, phases[index], *dates) for index, dates in enumerate(compute_schedule(phases))],
        "leaderboards": [_build_leaderboard(track, _get_submission_rule(evaluation_sets[-1]))],
    }


def _build_task(index: int, track: Track, phase: Phase) -> dict[str, object]:
    return {
        "index": index,
        "name": phase.name,
        "description": f"{track.title}, {phase.split} split",
        "scoring_program": "scoring_program.zip",
        "reference_data": f"reference_{phase.name}.zip",
    }


def _build_phase(index: int, phase: Phase, start: datetime, end: datetime) -> dict[str, object]:
    return {
        "index": index,
        "name": phase.name,
        "description": f"Scored on the {phase.split} split.",
        "start": _format_utc(start),
        "end": _format_utc(end),
        "max_submissions_per_day": phase.daily_cap or NO_LIMIT,
        "max_submissions": phase.total_cap or NO_LIMIT,
        "tasks": [index],
    }


def _build_leaderboard(track: Track, submission_rule: str) -> dict[str, object]:
    sorting = "desc" if track.higher_is_better else "asc"
    columns = [
        {"index": index, "key": metric, "title": METRICS[metric].title, "sorting": sorting, "precision": 5}
        for index, metric in enumerate(get_metric_columns(track))
    ]
    return {
        "index": 0,
        "title": "Results",
        "key": "results",
        "hidden": False,
        "submission_rule": submission_rule,
        "columns": columns,
    }


def _format_utc(time: datetime) -> str:
    """Return a string, because Codabench ignores offsets and cuts YAML's own timestamps to midnight."""
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S}"


def compute_schedule(phases: list[Phase]) -> list[tuple[datetime, datetime]]:
    """Return a start and an end for each phase.

    Codabench needs phases that follow one another. Every hour it makes any phase with no end the current one, even
    before its start, which closes the phase before it. So the last phase gets an end too.
    """
    now, first = datetime.now(UTC), phases[0]
    next_date = first.closes or next(
        (phase.opens or phase.closes for phase in phases if phase.opens or phase.closes), None
    )
    start = first.opens or (min(now, next_date - _DEFAULT_DURATION) if next_date else now)
    dates = []
    for phase, following in pairwise(phases):
        end = phase.closes or following.opens or start + _compute_default_duration(following, start)
        if following.opens and following.opens < end or following.closes and following.closes <= end:
            raise InputError(f"phases {phase.name} and {following.name} overlap, which Codabench does not allow")
        next_start = following.opens or end + _SECOND
        dates.append((start, min(end, next_start - _SECOND)))
        start = next_start
    return [*dates, (start, phases[-1].closes or max(start, now) + _DEFAULT_LAST_DURATION)]


def _compute_default_duration(following: Phase, start: datetime) -> timedelta:
    """Return the duration of an undated phase: 30 days, or less if `following` would otherwise have no time."""
    if not following.closes:
        return _DEFAULT_DURATION
    now = datetime.now(UTC)
    earliest_start = now if start < now < following.closes else start
    return earliest_start - start + min(_DEFAULT_DURATION, (following.closes - earliest_start) / 2)


def list_warnings(config: CompetitionConfig, evaluation_sets: list[EvaluationSet]) -> list[str]:
    """Return a warning for each setting of one track that Codabench cannot follow."""
    phases = [evaluation_set.phase for evaluation_set in evaluation_sets]
    warnings = []
    for index, (phase, (_, end)) in enumerate(zip(phases, compute_schedule(phases), strict=True)):
        if not phase.closes and not any(following.opens for following in phases[index + 1 : index + 2]):
            warnings.append(
                f"Codabench needs an end for phase {phase.name}, which gets {_format_utc(end)} UTC; change it there"
            )
    for evaluation_set in evaluation_sets:
        if evaluation_set.is_hidden or not (evaluation_set.revealed or evaluation_set.ranking_mask.all()):
            warnings.append(
                f"the secret labels of phase {evaluation_set.phase.name} are not in the bundle. For its final results, "
                "follow docs/codabench.md: rerun only the submissions that are on the leaderboard, under the rule "
                "Force_Last. A rerun of the whole phase ranks the wrong submissions"
            )
    if config.timezone != "UTC" and any(phase.daily_cap for phase in phases):
        warnings.append(f"Codabench counts daily limits by the day in UTC, not in {config.timezone}")
    if config.roster:
        warnings.append("Codabench has no roster and counts limits for each account; approve one account for each team")
    if len(set(map(_get_submission_rule, evaluation_sets))) > 1 or any(phase.counts == "finals" for phase in phases):
        warnings.append("Codabench applies the last phase's `counts` to every phase, with one final for each team")
    return warnings


def _get_submission_rule(evaluation_set: EvaluationSet) -> str:
    """Without feedback every score is the same placeholder, so the last submission counts in place of the best."""
    counts = evaluation_set.phase.counts
    return _SUBMISSION_RULES["last" if counts == "best" and not evaluation_set.gives_feedback else counts]
