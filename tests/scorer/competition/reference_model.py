"""One board's rules as the manual states them, in none of the product's code. Rows are identified by their texts."""

from dataclasses import dataclass, field
from datetime import datetime
from zoneinfo import ZoneInfo


@dataclass(eq=False)
class ModelTeam:
    name: str
    is_listed: bool = True
    is_disqualified: bool = False
    extension: datetime | None = None
    selected: list = field(default_factory=list)


@dataclass(eq=False)
class ModelRun:
    team: ModelTeam
    description: str
    answers: dict
    time: datetime
    is_time_stated: bool = False
    is_after_reveal: bool = False
    is_admitted: bool = False
    is_late: bool = False
    is_withdrawn: bool = False
    is_refunded: bool = False


class ReferenceModel:
    def __init__(self, settings, timezone, labels, public_rows, teams):
        self.settings, self.zone, self.teams = settings, ZoneInfo(timezone), teams
        self.labels, self.public_rows, self.original_rows = labels, public_rows, set(labels)
        self.runs = []  # In the order of the log.
        self.is_revealed = False

    def is_in_time(self, run):
        opens, closes = self.settings["opens"], self.settings["closes"]
        deadline = closes and max(closes, run.team.extension or closes)
        return not (run.is_after_reveal or (opens and run.time < opens) or (deadline and run.time > deadline))

    def count_usage(self, teams, run, *, daily):
        """Return how many runs of `teams` use the same limit as `run`."""
        return sum(
            other.team in teams and other.is_admitted and not other.is_refunded and other.is_late == run.is_late
            for other in self.runs
            if not daily or other.time.astimezone(self.zone).date() == run.time.astimezone(self.zone).date()
        )

    def list_limits(self, run):
        limits = {True: self.settings["daily_cap"], False: None if run.is_late else self.settings["total_cap"]}
        return [(daily, limit) for daily, limit in limits.items() if limit]

    def try_to_admit(self, run):
        run.is_late = run.is_after_reveal and self.settings["late_submissions"]
        has_quota = all(
            self.count_usage([run.team], run, daily=daily) < limit for daily, limit in self.list_limits(run)
        )
        run.is_admitted = has_quota and (run.is_late or self.is_in_time(run))
        return run.is_admitted

    def reconsider(self):
        """Apply a decision: it can admit a stored run, and never expels one."""
        for run in self.runs:
            run.is_admitted or self.try_to_admit(run)

    def list_counting_runs(self, *, late=False):
        """Return the valid runs, oldest first. Only a stated time moves a run before one that was logged earlier."""
        order, latest = {}, None
        for run in self.runs:
            latest = max(run.time, latest or run.time)
            order[run] = run.time if run.is_time_stated else latest
        return [
            run
            for run in sorted(self.runs, key=order.get)
            if run.is_admitted and not run.is_withdrawn and not run.team.is_disqualified and run.is_late == late
            if late or not run.is_time_stated or self.is_in_time(run)
        ]

    def compute_score(self, run, rows, *, final):
        private_rows = rows - self.public_rows
        rows = (private_rows or rows) if final else rows & self.public_rows
        return sum(run.answers[text] == self.labels[text] for text in rows) / len(rows)

    def sort_by_score(self, runs, rows, *, final):
        """Sort best first, then by the most rows answered, and otherwise keep the order."""
        return sorted(
            runs, key=lambda run: (-self.compute_score(run, rows, final=final), -len(self.labels.keys() & run.answers))
        )

    def list_candidates(self, team, rows):
        runs = [run for run in self.list_counting_runs() if run.team is team and rows <= run.answers.keys()]
        uses_scores = self.settings["feedback"] and self.settings["counts"] != "last"
        preferred = self.sort_by_score(runs, rows, final=False) if uses_scores else runs[::-1]
        if self.settings["counts"] == "finals":
            preferred = sorted(preferred, key=lambda run: run not in team.selected)[: self.settings["finals"]]
            return [run for run in runs if run in preferred]
        return preferred[:1]

    def get_board_rows(self):
        rows, shared = None, self.original_rows & self.labels.keys()
        while rows != shared:
            rows = shared
            candidates = [run for team in self.teams for run in self.list_candidates(team, rows)]
            shared = set(self.labels).intersection(*(run.answers for run in candidates))
        return rows

    def get_standings(self, *, final, late=False):
        """Return the name, the counted run's description and the score of each team, best first."""
        rows, runs, counted = self.get_board_rows(), self.list_counting_runs(late=late), []
        for team in self.teams:
            candidates = [run for run in runs if run.team is team] if late else self.list_candidates(team, rows)
            counted += self.sort_by_score([run for run in candidates if rows <= run.answers.keys()], rows, final=final)[
                :1
            ]
        counted.sort(key=lambda run: (-self.compute_score(run, rows, final=final), runs.index(run)))
        return [(run.team.name, run.description, self.compute_score(run, rows, final=final)) for run in counted]
