"""A mock of GitHub: a real bare repository, the three ways to merge, and the parts of the API that we use."""

import os
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import yaml

from tests.support import run_git

OWNER = "boss"
GITHUB_COMMITTER = {"GIT_COMMITTER_EMAIL": "noreply@github.com"}


def commit_all():
    run_git("add", "-A")
    run_git("commit", "-qm", "Change", "--allow-empty")
    return run_git("rev-parse", "HEAD")


def run_git_with_environment(*arguments, **environment):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    subprocess.run(["git", *identity, *arguments], env=os.environ | environment, check=True, capture_output=True)


class MockGitHub:
    """The current directory is the organiser's clone. Each branch here stands for a branch of a participant's fork."""

    def __init__(self, server):
        run_git("init", "-q", "-b", "main")
        commit_all()
        run_git("clone", "-q", "--bare", ".", "../origin")
        run_git("-C", "../origin", "config", "uploadpack.allowAnySHA1InWant", "true")
        run_git("remote", "add", "origin", str(Path("../origin").resolve()))
        self.server, server.answer = server, self.answer
        self.runs, self.merged, self.pulls_by_commit = [], [], defaultdict(list)
        self.is_lagging = self.lists_merges_late = False
        self.remaining_requests = 1000
        self.environment = {
            "GITHUB_API_URL": server.url,
            "GITHUB_REPOSITORY": f"{OWNER}/contest",
            "GITHUB_REPOSITORY_OWNER": OWNER,
            "GITHUB_TOKEN": "token",
            "GITHUB_ACTOR": OWNER,
        }

    def push(self, login, change, time, actor=None):
        """Push to the branch of a login's open pull request. The run is created now, even if it waits for approval."""
        run_git("checkout", "-q", *([login] if run_git("branch", "--list", login) else ["-b", login, "main"]))
        change()
        head = commit_all() if run_git("status", "--porcelain") else run_git("rev-parse", "HEAD")
        run_git("push", "-qf", "origin", "HEAD:refs/pull/1/head", f"HEAD:refs/keep/{head}")
        run_git("checkout", "-q", "main")
        self._start_run(head, "pull_request", login, actor or login, time)
        return head

    def merge(self, login, how="merge", time="2020-06-01T00:00:00Z", keep_branch=False):
        head, before = run_git("rev-parse", login), run_git("rev-parse", "main")
        if how == "merge":
            run_git_with_environment("merge", "--no-ff", "-m", "Merge", head, **GITHUB_COMMITTER)
        elif how == "squash":
            run_git_with_environment("merge", "--squash", head)
            run_git_with_environment("commit", "-m", "Squash", **GITHUB_COMMITTER)
        else:
            commits = run_git("rev-list", "--reverse", "--no-merges", f"main..{head}").split()
            run_git_with_environment("cherry-pick", *commits, GIT_COMMITTER_EMAIL=f"{OWNER}@example.org")
        pull = {
            "number": len(self.merged) + 1,
            "user": {"login": login},
            "head": {"sha": head, "ref": login},
            "base": {"ref": "main", "repo": {"default_branch": "main"}},
            "merged_at": time,
            "merge_commit_sha": run_git("rev-parse", "main"),
        }
        self.merged.append(pull)
        for sha in run_git("rev-list", f"{before}..main").split():
            self.pulls_by_commit[sha].append(pull)
        if not keep_branch:
            run_git("branch", "-qD", login)
        self.push_main(time)

    def push_and_merge(self, login, change, time, how="merge"):
        self.push(login, change, time)
        self.merge(login, how)

    def push_main(self, time, login=OWNER):
        """Only the last commit of a push starts a workflow."""
        run_git("push", "-q", "origin", "main")
        self._start_run(run_git("rev-parse", "main"), "push", "main", login, time)

    def _start_run(self, sha, event, branch, login, time):
        run = {"head_sha": sha, "event": event, "head_branch": branch, "actor": {"login": login}, "created_at": time}
        self.runs.insert(0, run)

    def answer(self, address, body):
        self.remaining_requests -= 1
        if self.remaining_requests < 0:
            return 403, {"message": "API rate limit exceeded"}
        parts = urlsplit(address)
        path, filters = parts.path.split("/")[4:], dict(parse_qsl(parts.query))
        if path[0] == "commits":
            return 200, [] if self.is_lagging else self.pulls_by_commit[path[1]]
        if path == ["pulls"]:
            return 200, [] if self.lists_merges_late else self.merged[::-1]

        def matches_filters(run):
            facts = run | {"branch": run["head_branch"], "actor": run["actor"]["login"], "per_page": "100"}
            return all(facts[name] == value for name, value in filters.items())

        return 200, {"workflow_runs": list(filter(matches_filters, self.runs))}

    def create_runner(self, name="runner"):
        """A fresh clone, which like any has no notes."""
        directory = Path(f"../{name}-{len(list(Path('..').iterdir()))}").resolve()
        run_git("clone", "-q", "--no-local", "--branch", "main", "../origin", str(directory))
        return directory

    def run_workflow(self, name, **environment):
        """Run the step of a generated workflow that calls the scorer, on a fresh runner."""
        directory = self.create_runner()
        (job,) = yaml.safe_load((directory / ".github/workflows" / name).read_text())["jobs"].values()
        (step,) = [step for step in job["steps"] if "-m scorer" in step.get("run", "")]
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        machine = {"GITHUB_ACTIONS": "true", "PATH": path, "XDG_CONFIG_HOME": str(directory.with_name("nowhere"))}
        environment = os.environ | step["env"] | self.environment | machine | environment
        process = subprocess.run(
            ["bash", "-e", "-c", step["run"]], cwd=directory, env=environment, capture_output=True, text=True
        )
        return process, directory
