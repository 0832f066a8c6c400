"""Derives events from the commits on the main branch and their notes."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from scorer.competition.config import CONFIG_FILE, CompetitionConfig, parse_config
from scorer.competition.events import FinalsSelected, PhaseRevealed, SubmissionReceived, join_submission_path
from scorer.competition.github.api import get_repository_owner
from scorer.competition.github.commit_notes import NOTES_REF, Commit, CommitNoteResolver, GitLog
from scorer.competition.submissions.storage import METADATA_FILE, SubmissionFile, parse_finals, parse_finals_file_name
from scorer.errors import InputError, escape_unprintable
from scorer.git import GitChange, fetch_refspec, is_in_repository, read_git_output, run_git, try_git

WORKFLOW_PATH = ".github/workflows/leaderboard.yml"


class CommittedConfig(NamedTuple):
    position: int
    time: datetime
    config: CompetitionConfig


class GitEventSource:
    """Each event comes with its commit's position on the main branch. Outside a repository there are no events.

    With `query_github`, missing notes are created from GitHub's API. With `fetch_notes`, they are fetched from
    `origin`, since neither a clone nor a pull includes notes.
    """

    def __init__(
        self, submissions_directory: Path, config: CompetitionConfig, *, query_github: bool, fetch_notes: bool
    ) -> None:
        self._directory, self._config = submissions_directory, config
        self._query_github, self._fetch_notes = query_github, fetch_notes
        self.warnings: list[str] = []

    @cached_property
    def log(self) -> GitLog | None:
        if not self._query_github and not (self._directory.is_dir() and is_in_repository(self._directory)):
            return None
        log = GitLog(self._directory)
        if self._query_github:
            CommitNoteResolver(log).add_missing_notes()
        elif self._fetch_notes and self._may_lack_notes(log):
            if fetch_refspec(self._directory, f"+{NOTES_REF}*:{NOTES_REF}*"):
                return GitLog(self._directory)
            self.warnings.append(f"cannot fetch {NOTES_REF}, so some submissions have the time of this disk for now")
        return log

    def get_received_event(self, file: SubmissionFile, digest: str) -> tuple[int, SubmissionReceived] | None:
        """Return the event for the push or pull request that first added `file`, if its commits have notes."""
        history = self._file_histories.get(file.path, [])
        if not history or not all(commit.note for commit, _ in history):
            return None
        added_in, change = history[0]
        origin, origin_path = self._find_origin(added_in, change)
        assert origin.note
        metadata_history = self._file_histories.get(join_submission_path(file.team, file.run, METADATA_FILE), [])
        editors = [
            self._get_participant_login(commit.note.login)
            for commit, _ in history + metadata_history
            if commit.position > added_in.position
            and commit.note
            and (commit.note.time, commit.note.login) != (origin.note.time, origin.note.login)
        ]
        is_moved = origin is not added_in
        event = SubmissionReceived(
            time=origin.note.time,
            team=file.team,
            run=file.run,
            file=file.name,
            digest=digest,
            via="github",
            login="" if is_moved else self._get_participant_login(origin.note.login),
            editor=next(filter(None, editors), ""),
            moved_from=origin_path if is_moved else "",
        )
        return origin.position, event

    def get_commit_date(self, file: SubmissionFile) -> datetime | None:
        history = self._file_histories.get(file.path)
        return history[-1][0].date if history else None

    def list_selections(self) -> Iterator[tuple[int, FinalsSelected]]:
        """Yield an event for every committed version of every finals file."""
        for path, history in self._file_histories.items():
            team, _, name = path.partition("/")
            for commit, change in history if (phase := parse_finals_file_name(name)) else ():
                if commit.note and phase:
                    content = b"" if change.status == "D" else run_git(self._directory, "cat-file", "blob", change.blob)
                    login = self._get_participant_login(commit.note.login)
                    event = FinalsSelected(commit.note.time, team, phase, parse_finals(content), "github", login=login)
                    yield commit.position, event

    def find_reveal(self, phase_name: str) -> tuple[int, PhaseRevealed] | None:
        """Return an event for the commit since which the phase has had `revealed = true`."""
        reveal = None
        for position, time, config in reversed(self._committed_configs):
            if not any(phase.revealed and phase.name == phase_name for phase in config.phases):
                break
            reveal = position, PhaseRevealed(time, phase_name, by_setting=True)
        return reveal

    def find_config(self, position: int) -> CommittedConfig | None:
        """Return the last valid version of the configuration up to the commit at `position`."""
        return next((version for version in reversed(self._committed_configs) if version.position <= position), None)

    @cached_property
    def _committed_configs(self) -> list[CommittedConfig]:
        """Oldest first. It is empty unless GitHub's notes time this repository's submissions."""
        if not self.log or not any(commit.note for commit in self.log.commits):
            return []
        root, versions = self._directory.parent, []
        lines = read_git_output(root, "log", "--first-parent", "--reverse", "--format=%H %ct", "--", CONFIG_FILE)
        for sha, timestamp in map(str.split, lines.splitlines()):
            try:
                config = parse_config(run_git(root, "show", f"{sha}:./{CONFIG_FILE}"))
            except InputError:
                continue  # An invalid version was never in force.
            versions.append(
                CommittedConfig(self.log.positions[sha], datetime.fromtimestamp(int(timestamp), UTC), config)
            )
        return versions

    @cached_property
    def _file_histories(self) -> dict[str, list[tuple[Commit, GitChange]]]:
        histories = defaultdict(list)
        for commit in self.log.commits if self.log else ():
            for change in commit.changes:
                histories[escape_unprintable(change.path)].append((commit, change))
        return histories

    @cached_property
    def _owner(self) -> str:
        return get_repository_owner(self._directory)

    def _get_participant_login(self, login: str) -> str:
        return "" if self._config.is_organiser(login, self._owner) else login

    def _find_origin(self, commit: Commit, addition: GitChange) -> tuple[Commit, str]:
        """Follow an organiser's moves of a file back to the commit that wrote it. Return that and its path there."""
        is_by_organiser = commit.note and not self._get_participant_login(commit.note.login)
        for change in commit.changes if is_by_organiser else ():
            if change.status == "D" and change.old_blob == addition.blob:
                history = self._file_histories[escape_unprintable(change.path)]
                earlier = [step for step in history if step[0].position < commit.position]
                if earlier and earlier[-1][0].note:
                    return self._find_origin(*earlier[-1])
        return commit, escape_unprintable(addition.path)

    def _may_lack_notes(self, log: GitLog) -> bool:
        is_incomplete = any(not commit.note or commit.note.unsettled_since for commit in log.commits)
        has_workflow = (self._directory.parent / WORKFLOW_PATH).exists()
        return is_incomplete and has_workflow and bool(try_git(self._directory, "remote", "get-url", "origin"))
