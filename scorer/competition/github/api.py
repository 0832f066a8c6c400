"""A client for GitHub's REST API, whose records of who pushed a commit and when cannot be forged as git's can."""

import os
import re
from datetime import datetime
from functools import cached_property
from pathlib import Path
from urllib.parse import urlencode

import msgspec
from msgspec import Struct

from scorer.errors import InputError, Parameter
from scorer.git import fetch_refspec, try_git
lazy from scorer.http import request_json

_REQUIRED_VARIABLES = ("GITHUB_API_URL", "GITHUB_REPOSITORY", "GITHUB_TOKEN")
_MAX_EARLIER_PUSHES = 10
_API_VERSION = "2022-11-28"  # Version 2026-03-10 has no `merge_commit_sha`.


class GitHubUser(Struct):
    login: str


class GitHubRepository(Struct):
    default_branch: str = ""


class GitHubBranch(Struct):
    sha: str = ""
    ref: str = ""
    repo: GitHubRepository | None = None


class PullRequest(Struct):
    user: GitHubUser
    head: GitHubBranch
    base: GitHubBranch
    number: int = 0
    merged_at: datetime | None = None
    merge_commit_sha: str | None = None

    @property
    def is_in_main(self) -> bool:
        """Whether it was merged into the default branch. A merge into another branch does not time a submission."""
        return bool(self.merged_at and self.base.repo and self.base.ref == self.base.repo.default_branch)


class WorkflowRun(Struct):
    """A workflow run. `created_at` is set by the push, and neither an approval nor a second attempt moves it."""

    created_at: datetime
    head_sha: str = ""
    actor: GitHubUser | None = None


class _WorkflowRunList(Struct):
    workflow_runs: list[WorkflowRun]


class GitHubClient:
    """Queries the running workflow's repository. Responses are cached, since the limit is 1,000 requests an hour."""

    def __init__(self, directory: Path) -> None:
        if missing := [name for name in _REQUIRED_VARIABLES if not os.environ.get(name)]:
            raise InputError(t"{Parameter('github', True)} is for GitHub Actions, and needs the variable {missing[0]}")
        self._directory = directory
        self._responses: dict[str, object] = {}

    @staticmethod
    def is_configured() -> bool:
        return all(os.environ.get(name) for name in _REQUIRED_VARIABLES)

    def find_pull_request(self, commit: str) -> PullRequest | None:
        """Return the pull request that merged `commit`. GitHub can return none for a while after the merge."""
        return next(
            (pull for pull in self._request(f"commits/{commit}/pulls", list[PullRequest]) if pull.is_in_main), None
        )

    @cached_property
    def latest_merges(self) -> dict[str | None, PullRequest]:
        """The latest merged pull requests, by merge commit."""
        pulls = self._request("pulls?state=closed&sort=updated&direction=desc&per_page=100", list[PullRequest])
        return {pull.merge_commit_sha: pull for pull in pulls if pull.is_in_main}

    def find_first_run(self, commit: str, event: str) -> WorkflowRun | None:
        return min(self._list_runs(head_sha=commit, event=event), key=lambda run: run.created_at, default=None)

    def find_push_time(
        self, head: str, paths: list[str], author: str, branch: str, merged_as: str = ""
    ) -> datetime | None:
        """Return when a pull request first had `paths` as they are at its `head`.

        Later pushes that do not change them, such as "Update branch", do not move that time. `merged_as`
        is the commit that put the files on the main branch, from where later pull requests have them too.
        """
        runs = [self.find_first_run(commit, "pull_request") for commit in self._list_unchanged_commits(head, paths)]
        if branch and paths:
            # After a rebase, the earlier pushes are no longer among the head's ancestors.
            earlier_runs = self._list_runs(event="pull_request", branch=branch, actor=author)[:_MAX_EARLIER_PUSHES]
            matching_runs = [run for run in earlier_runs if self._has_same_files(run.head_sha, head, paths)]
            runs += [run for run in matching_runs if not (merged_as and self._is_descendant(run.head_sha, merged_as))]
        return min((run.created_at for run in runs if run), default=None)

    def _list_unchanged_commits(self, head: str, paths: list[str]) -> list[str]:
        """Return `head`, and its first-parent ancestors for as long as they have the same `paths`."""
        commits = [head]
        if paths and self._fetch_commit(head):
            parents = try_git(
                self._directory, "rev-list", "--first-parent", f"-{_MAX_EARLIER_PUSHES}", f"{head}~", "--"
            )
            for parent in (parents or "").split():
                if not self._has_same_files(parent, head, paths):
                    break
                commits.append(parent)
        return commits

    def _has_same_files(self, commit: str, head: str, paths: list[str]) -> bool:
        return (
            self._fetch_commit(commit)
            and try_git(self._directory, "diff", "--quiet", commit, head, "--", *paths) is not None
        )

    def _is_descendant(self, commit: str, ancestor: str) -> bool:
        return try_git(self._directory, "merge-base", "--is-ancestor", ancestor, commit) is not None

    def _fetch_commit(self, commit: str) -> bool:
        """Return whether `commit` exists locally or could be fetched. A squash or a rebase does not merge it."""
        if not re.fullmatch(r"[0-9a-f]{40,64}", commit):
            return False
        return try_git(self._directory, "cat-file", "-e", commit) is not None or fetch_refspec(self._directory, commit)

    def _list_runs(self, **filters: str) -> list[WorkflowRun]:
        return self._request(f"actions/runs?{urlencode(filters)}&per_page=100", _WorkflowRunList).workflow_runs

    def _request[Response](self, path: str, response_type: type[Response]) -> Response:
        url = f"{os.environ['GITHUB_API_URL']}/repos/{os.environ['GITHUB_REPOSITORY']}/{path}"
        headers = {"Authorization": f"Bearer {os.environ['GITHUB_TOKEN']}", "X-GitHub-Api-Version": _API_VERSION}
        if path not in self._responses:
            self._responses[path] = request_json(url, headers)
        try:
            return msgspec.convert(self._responses[path], response_type)
        except msgspec.ValidationError as error:
            raise InputError(f"{url} returned an unexpected response: {error}") from error


def get_repository_owner(directory: Path) -> str:
    """Return the owner's login, from the workflow or else from the URL of `origin`, or "" if it is unknown."""
    if owner := os.environ.get("GITHUB_REPOSITORY_OWNER"):
        return owner
    match = re.search(r"github\.com[:/]([\w-]+)/", try_git(directory, "remote", "get-url", "origin") or "")
    return match[1] if match else ""
