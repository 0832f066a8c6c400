"""Maintains a competition's .gitignore, so that `git add -A` commits no label."""

from collections.abc import Callable
from pathlib import Path

from scorer.competition.audit.leak_audit import LeakAudit
from scorer.competition.dataset import Competition
from scorer.competition.encryption import ENCRYPTED_SUFFIX
from scorer.competition.events import EVENT_LOG_FILE
from scorer.competition.release.rows import ReleaseReport
from scorer.competition.service import LOCAL_DIRECTORY
from scorer.errors import escape_unprintable
from scorer.git import run_git
from scorer.io.atomic import write_file
from scorer.io.gitignore import MAX_COMMITTED_BYTES, append_missing_lines, format_ignore_pattern, would_be_committed
from scorer.text.near_duplicates import NearDuplicateIndex

_TABLE_SUFFIXES = ("jsonl", "ndjson", "csv", "tsv", "xlsx", "xls", "ods", "parquet", "zip", "gz")
_DEFAULT_PATTERNS = [
    "# Any table may hold labels, so git takes only those that are named below with a `!`.",
    *(f"*.{suffix}" for suffix in _TABLE_SUFFIXES),
    *("*.key", "/site/", "/codabench/", "/runs/", "/report.html", f"/{LOCAL_DIRECTORY}/", "__pycache__/"),
    *(f"!/{EVENT_LOG_FILE}", "!/submissions/**", "/submissions/*/**/.*"),
]


def build_git_settings(competition: Competition, gold: Path | None) -> dict[Path, bytes]:
    """Return the content of .gitignore and .gitattributes, with the competition's lines appended to existing ones."""
    root, config = competition.root, competition.config
    gold_pattern, ids_pattern = format_ignore_pattern(config.gold), format_ignore_pattern(config.ids)
    patterns = [*_DEFAULT_PATTERNS, f"{gold_pattern}/*", f"!{gold_pattern}/*{ENCRYPTED_SUFFIX}"]
    patterns.append(f"!{ids_pattern}/*.jsonl")
    if gold and gold.resolve().is_relative_to(root.resolve()):
        # Any file beside the labelled files may have labels too.
        relative_path = gold.resolve().relative_to(root.resolve()).as_posix()
        patterns += [] if relative_path in (".", config.gold) else [format_ignore_pattern(relative_path)]
    lines_by_path = {root / ".gitignore": patterns, root / ".gitattributes": [f"/{EVENT_LOG_FILE} merge=union"]}
    return {path: append_missing_lines(path, lines) for path, lines in lines_by_path.items()}


def allow_data_files(competition: Competition, report: ReleaseReport) -> None:
    """Un-ignore the participants' files, except those that are too large for GitHub."""
    patterns = []
    for file in competition.list_public_files(all_phases=True):
        is_too_large = file.size > MAX_COMMITTED_BYTES
        patterns.append(("" if is_too_large else "!") + format_ignore_pattern(file.path))
        if is_too_large:
            report.messages.append(f"{file.path} is too large for GitHub, so git ignores it; attach it to a release.")
    _add_patterns(competition.root, patterns)


def ignore_leaking_files(
    competition: Competition,
    inputs: list[Path],
    report: ReleaseReport,
    get_gold_index: Callable[[], NearDuplicateIndex] | None = None,
) -> None:
    """Ignore and unstage the other files that would leak labels, and report what remains. No file is deleted.

    `inputs` are the labelled files that were just released. If there are any, the data files are not audited again.
    """
    root, audit = competition.root, LeakAudit(competition, get_gold_index)
    findings = audit.find_leaks(include_data_files=not inputs)
    public_paths = {file.path for file in competition.list_public_files(all_phases=True)}
    for finding in findings:
        if finding.location not in ("working tree", "index") or finding.is_submission or finding.path in public_paths:
            continue
        _add_patterns(root, [format_ignore_pattern(finding.path)])
        if finding.location == "index":
            run_git(root, "rm", "--cached", "--force", "--quiet", "--", finding.path)
        report.messages.append(f"Git now ignores {escape_unprintable(finding.path)}, which {finding.problem}.")
    report.leaks += map(str, audit.find_leaks(include_data_files=not inputs) if findings else ())

    is_in_parent_repository = not (root / ".git").exists() and not competition.config.public_gold
    for path in inputs if is_in_parent_repository else ():
        if not path.resolve().is_relative_to(root.resolve()) and would_be_committed(path):
            report.warnings.append(f"{path} is in a git repository that does not ignore it; do not publish that one")
            break


def _add_patterns(root: Path, patterns: list[str]) -> None:
    write_file(root / ".gitignore", append_missing_lines(root / ".gitignore", patterns))
