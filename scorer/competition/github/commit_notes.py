"""GitHub's time and login for each commit on the main branch that changes a submission.

They are stored as git notes, since a workflow cannot commit to a protected branch. The API is then not queried again,
so it does not matter that GitHub deletes old workflow runs.
"""

import os
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path

import msgspec

from scorer.competition.github.api import GitHubClient, PullRequest, WorkflowRun
from scorer.errors import CompetitionConfigError, InputError
from scorer.git import GitChange, parse_changes, read_git_output, run_git, try_git
from scorer.io.sources import is_hidden

NOTES_REF = "refs/notes/receipts"
# How long GitHub is given to link a commit to the pull request that merged it.
_LINK_TIMEOUT = timedelta(minutes=30)
_MAX_COMMITS_PER_PUSH = 100


class CommitNote(msgspec.Struct, frozen=True):
    time: datetime
    login: str
    format: int = 1
    push: str = ""
    """For a commit that appeared to come by a direct push, the last commit of that push."""
    unsettled_since: datetime | None = None
    """When that was observed, until a later run confirms that no pull request merged the commit."""


@dataclass
class Commit:
    sha: str
    position: int
    """Its index along the main branch."""
    date: datetime
    """The committer date, which is self-reported."""
    may_be_merge: bool
    changes: list[GitChange]
    note: CommitNote | None


class GitLog:
    """The commits along the main branch that change a submissions directory, oldest first."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.shas = (try_git(directory, "rev-list", "--first-parent", "--reverse", "HEAD", "--") or "").split()
        self.positions = {sha: position for position, sha in enumerate(self.shas)}
        self.commits = self._read_commits() if self.shas else []

    def _read_commits(self) -> list[Commit]:
        options = ["--first-parent", "--diff-merges=first-parent", "--reverse", "--no-renames", "--relative"]
        layout = ["--raw", "--no-abbrev", "-z", "--no-show-signature", "--format=%x00%x00%H%n%ct%n%P%n%ae%n%ce%n%N"]
        notes = [f"--notes={NOTES_REF}"] if try_git(self.directory, "rev-parse", "--verify", "-q", NOTES_REF) else []
        commits = []
        # A path cannot contain a null byte, so no file name can imitate a commit header.
        for record in read_git_output(self.directory, "log", *options, *layout, *notes, "--", ".").split("\0\0"):
            heading, *fields = record.strip("\0").split("\0")
            if changes := [change for change in parse_changes(fields) if not is_hidden(change.path)]:
                sha, date, parents, author, committer, note = heading.split("\n", 5)
                commit = Commit(
                    sha=sha,
                    position=self.positions[sha],
                    date=datetime.fromtimestamp(int(date), UTC),
                    may_be_merge=" " in parents or author != committer,
                    changes=changes,
                    note=_parse_note(note, sha) if notes and note.strip() else None,
                )
                commits.append(commit)
        return commits


def _parse_note(note: str, sha: str) -> CommitNote:
    try:
        return msgspec.json.decode(note, type=CommitNote)
    except msgspec.DecodeError as error:
        raise CompetitionConfigError(f"the note on {sha} in {NOTES_REF} is invalid: {error}") from error


class CommitNoteResolver:
    """Creates the notes that a log lacks. Each is stored at once, so a failed run keeps its progress."""

    def __init__(self, log: GitLog) -> None:
        if read_git_output(log.directory, "rev-parse", "--is-shallow-repository") == "true":
            raise CompetitionConfigError("the rules need the whole git history; check out with fetch-depth: 0")
        self.log = log
        self._now = datetime.now(UTC)

    @cached_property
    def github(self) -> GitHubClient:
        return GitHubClient(self.log.directory)

    def add_missing_notes(self) -> None:
        self._recheck_direct_pushes()
        for commit in self.log.commits:
            if not commit.note:
                self._add_note(commit)

    def _add_note(self, commit: Commit) -> None:
        pull = self.github.find_pull_request(commit.sha)
        if not pull:
            tip, run = self._find_push(commit)
            if commit.may_be_merge:
                pull = self.github.latest_merges.get(commit.sha) or self.github.latest_merges.get(tip)
            if not pull:
                login = run.actor.login if run and run.actor else os.environ.get("GITHUB_ACTOR") or "an unknown login"
                time = run.created_at if run else self._now
                self._write_notes([commit], CommitNote(time, login, push=tip, unsettled_since=self._now))
                return
        self._add_pull_request_notes(pull, commit)

    def _find_push(self, commit: Commit) -> tuple[str, WorkflowRun | None]:
        """Return the last commit of the push that had `commit`, and its workflow run. Only that commit starts one."""
        following = self.log.shas[commit.position :]
        for sha in [*following[:_MAX_COMMITS_PER_PUSH], following[-1]]:
            if run := self.github.find_first_run(sha, "push"):
                return sha, run
        return following[-1], None

    def _add_pull_request_notes(self, pull: PullRequest, first: Commit) -> None:
        """Give the same note to all of a pull request's commits, of which "Rebase and merge" leaves several."""
        last = self.log.positions.get(pull.merge_commit_sha or "", first.position)
        commits = [commit for commit in self.log.commits if first.position <= commit.position <= last] or [first]
        paths = sorted({change.path for commit in commits for change in commit.changes})
        push_time = self.github.find_push_time(pull.head.sha, paths, pull.user.login, pull.head.ref, first.sha)
        assert pull.merged_at
        self._write_notes(commits, CommitNote(push_time or pull.merged_at, pull.user.login))

    def _recheck_direct_pushes(self) -> None:
        """Discard the notes of direct pushes that turn out to be merges. One request covers a whole push."""
        pushes = defaultdict(list)
        for commit in self.log.commits:
            if commit.note and commit.note.unsettled_since:
                pushes[commit.note].append(commit)
        for note, commits in pushes.items():
            try:
                is_merge = bool(self.github.find_pull_request(commits[-1].sha))
            except InputError:
                return  # The existing notes apply until the API is available again.
            if is_merge:
                for commit in commits:
                    commit.note = None
            elif note.unsettled_since and self._now - note.unsettled_since > _LINK_TIMEOUT:
                self._write_notes(commits, CommitNote(note.time, note.login, push=note.push))

    def _write_notes(self, commits: list[Commit], note: CommitNote) -> None:
        identity = ["-c", "user.name=scorer", "-c", "user.email=scorer@users.noreply.github.com"]
        text = msgspec.json.encode(note).decode()
        for commit in commits:
            run_git(self.log.directory, *identity, "notes", "--ref", NOTES_REF, "add", "-f", "-m", text, commit.sha)
            commit.note = note
