"""Checks a pull request without any secret. The rules come from the main branch, and the request is only read."""

import os
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from scorer.checks.file_validation import ValidationResult
from scorer.competition.commands.validate import build_validation_result
from scorer.competition.evaluation.eligibility import evaluate_team, resolve_selection
from scorer.competition.events import EVENT_LOG_FILE, FinalsSelected, SubmissionReceived
from scorer.competition.github.api import GitHubClient, get_repository_owner
from scorer.competition.reconciliation import compute_digest
from scorer.competition.service import AccessMode, CompetitionService
from scorer.competition.state import Selection
from scorer.competition.submissions.storage import (
    ORPHAN_FILE_MESSAGE,
    SUBMISSIONS_DIRECTORY,
    check_submission_size,
    parse_finals,
    parse_finals_file_name,
    read_run,
)
from scorer.errors import InputError, escape_unprintable, format_value
from scorer.git import GitChange, parse_changes, read_git_output, run_git, try_git
from scorer.io.sources import Source, is_hidden

_REGULAR_OR_DELETED_MODES = ("100644", "100755", "000000")


class PullRequestReview:
    """The pull request with head `commit`, as it would be evaluated if it were merged now."""

    def __init__(self, root: Path, commit: str, author: str) -> None:
        self.root, self.author = root, author
        self.commit = read_git_output(root, "rev-parse", "--verify", "--end-of-options", f"{commit}^{{commit}}")
        mode = AccessMode.REVIEW if GitHubClient.is_configured() else AccessMode.PARTICIPANT
        self._snapshot = CompetitionService(root / SUBMISSIONS_DIRECTORY, mode=mode).get_snapshot()
        self._is_by_organiser = self._snapshot.config.is_organiser(author, get_repository_owner(root))
        self._runs: dict[tuple[str, str], dict[str, Source]] = defaultdict(dict)
        self._finals: dict[tuple[str, str], tuple[str, ...]] = {}

    def validate_changes(self) -> Iterator[ValidationResult]:
        changes, snapshot = list(self._iter_changes()), self._snapshot
        if self._is_by_organiser and any(change.path == EVENT_LOG_FILE for change in changes):
            return  # The organiser's service checked these submissions when it logged them.
        for change in changes:
            try:
                self._add_change(change)
            except InputError as error:
                name = escape_unprintable(change.path)
                yield ValidationResult(name, error=InputError(t"{name}: {error}"))

        time = self._get_push_time([change.path for change in changes])
        data_version = snapshot.competition.get_data_version(time)
        files = [file for (team, run), sources in self._runs.items() for file in read_run(team, run, sources)]
        for file in sorted(files, key=lambda file: file.self_reported_sort_key):
            digest = compute_digest(file)
            event = SubmissionReceived(
                time, file.team, file.run, file.name, digest, "github", data_version=data_version
            )
            snapshot = snapshot.apply_events([event], [file])
            outcomes = evaluate_team(snapshot, file.team).outcomes
            yield from (build_validation_result(outcome) for outcome in outcomes if outcome.path == file.path)
        for (team, phase), runs in self._finals.items():
            name = f"{SUBMISSIONS_DIRECTORY}/{team}/finals-{phase}.txt"
            arrival = snapshot.state.build_arrival(time, is_time_stated=True)
            selection = Selection(FinalsSelected(time, team, phase, runs, "github"), arrival)
            messages = resolve_selection(snapshot, evaluate_team(snapshot, team), selection)[1]
            yield ValidationResult(name, error=InputError(f"{name}: {'; '.join(messages)}") if messages else None)

    def _iter_changes(self) -> Iterator[GitChange]:
        options = ["--raw", "-z", "--no-renames", "--no-abbrev"]
        output = read_git_output(self.root, "diff", *options, f"HEAD...{self.commit}", "--")
        for change in parse_changes(output.split("\0")):
            # After a squash or a rebase, a branch still appears to add the files that were merged from it.
            if try_git(self.root, "rev-parse", "--verify", "-q", f"HEAD:{change.path}") != change.blob:
                yield change

    def _get_push_time(self, paths: list[str]) -> datetime:
        """Return when GitHub received `paths`. The job itself may run days later, after an approval."""
        push_time = None
        if GitHubClient.is_configured():
            branch = os.environ.get("GITHUB_HEAD_REF", "")
            push_time = GitHubClient(self.root).find_push_time(self.commit, paths, self.author, branch)
        return push_time or datetime.now(UTC)

    def _add_change(self, change: GitChange) -> None:
        """Collect a new run's file or a finals file. Raise `InputError` for a change that the author may not make."""
        top_directory, *parts = change.path.split("/")
        is_in_run = top_directory == SUBMISSIONS_DIRECTORY and len(parts) >= 3
        is_new = is_in_run and change.status == "A" and not self._run_exists(*parts[:2])
        if self._is_by_organiser and not is_new:
            return
        if top_directory != SUBMISSIONS_DIRECTORY or len(parts) < 2:
            raise InputError(f"only organisers may change files outside {SUBMISSIONS_DIRECTORY}/<team>/")
        team = parts[0]
        self._check_membership(team)
        if change.mode not in _REGULAR_OR_DELETED_MODES or is_hidden(change.path):
            raise InputError("submissions must be regular, visible files")
        if len(parts) == 2 and (phase := parse_finals_file_name(parts[1])):
            self._finals[team, phase] = () if change.status == "D" else parse_finals(self._read_blob(change))
        elif not is_in_run:
            raise InputError(ORPHAN_FILE_MESSAGE)
        elif not is_new:
            raise InputError("a submission cannot be changed once it is merged; add a new run under another name")
        else:
            source = Source.from_bytes(escape_unprintable(change.path), self._read_blob(change))
            self._runs[team, parts[1]]["/".join(parts[2:])] = source

    def _run_exists(self, team: str, run: str) -> bool:
        names = self._snapshot.state.get_all_names(team)
        return any((self.root / SUBMISSIONS_DIRECTORY / name / run).exists() for name in names)

    def _check_membership(self, team: str) -> None:
        config, names = self._snapshot.config, self._snapshot.state.get_all_names(team)
        if not self._is_by_organiser and not any(config.can_submit_for(self.author, name) for name in names):
            hint = (
                "ask the organisers to add you to the roster"
                if config.roster
                else f"submit again as team {self.author}"
            )
            raise InputError(f"{self.author} is not in team {format_value(team)}; {hint}")

    def _read_blob(self, change: GitChange) -> bytes:
        check_submission_size("the file", int(read_git_output(self.root, "cat-file", "-s", change.blob)))
        return run_git(self.root, "cat-file", "blob", change.blob)
