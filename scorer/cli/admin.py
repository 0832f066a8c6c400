"""The organiser's commands, which are run in the competition's directory."""

import io
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import click

from scorer.cli.access import ADMIN_COMMANDS
from scorer.cli.base import (
    PATH,
    CommandGroup,
    add_human_option,
    force_option,
    format_option,
    parse_column_pairs,
    print_message,
    print_warnings,
    subtask_option,
)
from scorer.errors import InputError, UsageError, render_message
from scorer.io.columns import ColumnMapping
lazy from scorer.checks.overwrite import check_output
lazy from scorer.competition.audit.leak_audit import LeakAudit
lazy from scorer.competition.commands import admin as decisions
lazy from scorer.competition.commands import teams as team_decisions
lazy from scorer.competition.commands.admin import describe_identical_runs
lazy from scorer.competition.commands.backup import write_backup
lazy from scorer.competition.commands.collect import SubmissionCollector
lazy from scorer.competition.commands.correct import correct_gold
lazy from scorer.competition.commands.export import check_not_published, export_gold, export_results
lazy from scorer.competition.commands.grades import (
    Platform,
    build_grade_table,
    build_platform_table,
    get_grades_output_kind,
    record_grades_digest,
    select_boards,
)
lazy from scorer.competition.commands.init import list_gold_warnings
lazy from scorer.competition.dataset import Competition
lazy from scorer.competition.evaluation.metrics import APPROVALS_FILE, approve_metric
lazy from scorer.competition.release.starter_kit import list_starter_kit_warnings
lazy from scorer.competition.roster import PERSON_FIELDS
lazy from scorer.competition.service import CompetitionService
lazy from scorer.competition.vendoring import list_vendoring_warnings
lazy from scorer.display.final_ranking import format_ranking_files
lazy from scorer.io.formats import delimited
lazy from scorer.io.gitignore import ignore_files, would_be_committed
lazy from scorer.io.records import write_rows


@click.group(cls=CommandGroup)
def admin() -> None:
    """Run a competition, from its directory.

    Each decision is added to history.jsonl, and is shown on the leaderboard. On GitHub, commit and push that file.
    """


def _open_service() -> CompetitionService:
    service = CompetitionService(Path("submissions"))
    service.competition.require_config()
    service.get_snapshot()  # Without the key or the gold, this is not the organiser's copy.
    print_warnings(service.warnings + list_vendoring_warnings(service.competition.root))
    return service


def _parse_people_columns(context: click.Context, option: click.Parameter, pairs: Sequence[str]) -> ColumnMapping:
    names = parse_column_pairs(pairs)
    ColumnMapping.from_arguments({field: name for field, name in names.items() if field not in PERSON_FIELDS})
    return ColumnMapping(names)


add_people_column_option = click.option(
    "--column",
    "columns",
    multiple=True,
    metavar="FIELD=NAME",
    callback=_parse_people_columns,
    help="Read a field from a column of another name, as in label=generated. A class list or a worksheet has fields "
    "such as name, first_name, last_name, team, email and time. Repeatable.",
)
published_data_option = click.option(
    "--published-data",
    type=PATH,
    metavar="DIR",
    help="The training files as they were published, if the competition has no release manifest.",
)


@admin.command()
@click.argument("path", type=PATH, metavar="ZIP_OR_DIRECTORY")
@click.option("--times", type=PATH, metavar="FILE", help="Moodle's grading worksheet, or a table of names and times.")
@click.option("--at", metavar="TIME", help="One submission time for all files. [default: now, before the deadline]")
@click.option("--phase", default="", metavar="NAME", help="The phase. [default: the one with each file's ids]")
@subtask_option
@add_people_column_option
def collect(
    path: Path, times: Path | None, at: str | None, phase: str, subtask: str | None, columns: ColumnMapping
) -> None:
    """Import submissions from Moodle, Canvas or a directory.

    It prints each file's status, and exits with 1 if any was rejected. A late file is stored, and counts if its team
    gets an extension. Nothing is stored twice, so it is safe to run again.
    """
    if times and at:
        raise UsageError("pass --times or --at, not both")
    service = _open_service()
    time = service.competition.config.parse_time(at) if at else None
    collector = SubmissionCollector(service, subtask, phase, columns, time, times)
    results = collector.collect(path)
    for result in results:
        click.echo(f"{result.path}: {result.status}: {render_message(result.detail, format_option)}")
    print_warnings(dict.fromkeys(render_message(warning, format_option) for warning in collector.warnings))
    counts = Counter(result.status for result in results)
    print_message(f"Files: {', '.join(f'{count} {status}' for status, count in counts.most_common())}.")
    if counts["rejected"]:
        raise SystemExit(1)


@admin.command()
@click.option("--gold", type=PATH, required=True, metavar="DIR|FILE", help="The corrected labelled files, or file.")
@subtask_option
@add_people_column_option
@add_human_option
@published_data_option
@click.option(
    "--force",
    is_flag=True,
    help="Allow a very large change, leave out new rows whose labels were published, or replace a file of yours.",
)
def correct(gold: Path, subtask: str | None, columns: ColumnMapping, published_data: Path | None, force: bool) -> None:
    """Fix, add or drop gold rows, and list the rank changes.

    Give the files as you gave them to `init`, or as `admin gold` wrote them, with your changes. Every text keeps its
    id, and every submission stays valid.
    """
    report, changes = correct_gold(
        _open_service(), gold, subtask=subtask, columns=columns, published_data=published_data, force=force
    )
    for message in report.messages:
        print_message(message)
    print_warnings(report.warnings)
    click.echo("\n".join(changes))


@admin.command()
@click.argument("team_name", metavar="TEAM")
@click.option("--until", required=True, metavar="TIME", help="As in 2030-01-31T17:00. A date alone is that day's end.")
@click.option("--phase", metavar="NAME", help="The phase. [default: the last to close before that time]")
def extend(team_name: str, until: str, phase: str | None) -> None:
    """Give one team a later deadline."""
    service = _open_service()
    print_message(decisions.extend_deadline(service, team_name, service.competition.config.parse_time(until), phase))


@admin.command()
@click.argument("team_name", metavar="TEAM")
@click.argument("run")
@click.option("--reason", default="", help="Shown on the leaderboard.")
@click.option("--refund", is_flag=True, help="Also stop counting the run against the team's limits.")
@click.option("--undo", is_flag=True, help="Make a withdrawn run count again.")
def withdraw(team_name: str, run: str, reason: str, refund: bool, undo: bool) -> None:
    """Remove one run from the leaderboard, and keep its files."""
    service = _open_service()
    if undo:
        print_message(decisions.restore_run(service, team_name, run))
    else:
        print_message(decisions.withdraw_run(service, team_name, run, reason=reason, refund=refund))


@admin.command()
@click.argument("old")
@click.argument("new")
def rename(old: str, new: str) -> None:
    """Rename a team, with its submissions, limits and token."""
    print_message(team_decisions.rename_team(_open_service(), old, new))


@admin.command()
@click.argument("team_name", metavar="TEAM")
@click.argument("into_team")
@click.option("--dry-run", is_flag=True, help="Describe the effect, and change nothing.")
def merge(team_name: str, into_team: str, dry_run: bool) -> None:
    """Merge one team into another, permanently.

    It is rejected if the two teams together have used more than one team's limit.
    """
    print_message(team_decisions.merge_teams(_open_service(), team_name, into_team, dry_run=dry_run))


@admin.command()
@click.argument("team_name", metavar="TEAM")
@click.option("--reason", default="", help="Shown on the leaderboard.")
@click.option("--undo", is_flag=True, help="Make a disqualified team's submissions count again.")
def disqualify(team_name: str, reason: str, undo: bool) -> None:
    """Remove a team from every board, and keep its files."""
    service = _open_service()
    if undo:
        print_message(team_decisions.reinstate_team(service, team_name))
    else:
        print_message(team_decisions.disqualify_team(service, team_name, reason))


@admin.command()
@click.argument("text")
def announce(text: str) -> None:
    """Publish an announcement on the site."""
    print_message(decisions.post_announcement(_open_service(), text))


@admin.command()
@click.argument("phase")
def reveal(phase: str) -> None:
    """Publish a phase's final results, and close it.

    To preview them without publishing, run `scorer leaderboard --reveal`.
    """
    print_message(decisions.reveal_phase(_open_service(), phase))


@admin.command("grades")
@click.option("--out", type=PATH, metavar="FILE", help="A CSV, TSV or Excel file. [default: CSV on standard output]")
@click.option("--phase", metavar="NAME", help="One phase. [default: columns for each]")
@click.option("--subtask", metavar="S", help="One track. [default: columns for each]")
@click.option(
    "--format",
    "platform",
    type=click.Choice(["moodle", "canvas"]),
    help="Write what that platform's gradebook imports. [default: a table of scores]",
)
@click.option(
    "--points",
    type=click.FloatRange(0, min_open=True),
    help="With --format: the grade for a perfect score. [default: 100]",
)
@click.option("--assignment", metavar="NAME", help="With --format: the header of the column of grades.")
@force_option
def export_grades(
    out: Path | None,
    phase: str | None,
    subtask: str | None,
    platform: Platform | None,
    points: float | None,
    assignment: str | None,
    force: bool,
) -> None:
    """Write each roster member's scores, or grades to import.

    It has the final results even before the reveal, and reveals nothing itself.
    """
    if not platform and (points or assignment):
        raise UsageError("--points and --assignment need --format")
    snapshot = _open_service().get_snapshot(reveal=True)
    root, boards = snapshot.competition.root, select_boards(snapshot, subtask, phase)
    if out:
        check_not_published(snapshot.competition, out)
        check_output(out, get_grades_output_kind(root), force=force)
    if platform:
        table = build_platform_table(snapshot, boards, platform, points or 100.0, assignment)
    else:
        table = build_grade_table(snapshot, boards)
    print_warnings(table.warnings)
    if not out:
        buffer = io.BytesIO()
        delimited.write_delimited(buffer, table.header, table.rows)
        click.echo(buffer.getvalue(), nl=False)
        return
    out.parent.mkdir(parents=True, exist_ok=True)
    if would_be_committed(out):
        ignore_files(out.parent, [out.name])
    write_rows(out, table.rows, table.header)
    record_grades_digest(root, out)
    print_message(f"Wrote the grades to {out}.")


@admin.command()
@click.option("--out", type=PATH, required=True, metavar="DIR", help="The output directory. Git ignores its files.")
@force_option
def gold(out: Path, force: bool) -> None:
    """Export the gold under the public ids, for `scorer score`."""
    for path in export_gold(_open_service().competition, out, force=force):
        click.echo(path)


@admin.command("export")
@click.option("--out", type=PATH, required=True, metavar="DIR", help="The output directory. Git ignores its files.")
@force_option
def export_for_paper(out: Path, force: bool) -> None:
    """Export the ranked submissions, the gold and the rankings.

    It writes DIR/gold/, DIR/PHASE/TRACK/TEAM.jsonl for `scorer table` and `scorer report`, and the final ranking of
    each board as CSV and LaTeX in DIR/rankings/. It works before the reveal, and reveals nothing itself.
    """
    print_warnings(export_results(_open_service().get_snapshot(reveal=True), out, format_ranking_files, force=force))
    click.echo(out)
    print_message("It has the secret labels, so do not publish it before the reveal.")


@admin.command()
@click.option("--out", type=PATH, required=True, metavar="FILE", help="A .tar file outside the competition.")
@force_option
def backup(out: Path, force: bool) -> None:
    """Archive the competition, also while the server runs.

    To restore it, unpack the archive into an empty directory.
    """
    file_count = write_backup(_open_service(), out, force=force)
    print_message(f"Wrote {file_count:,} files to {out}. The key is not among them; back it up separately.")


@admin.command()
@click.option("--files", "scope", flag_value="files", help="For CI: skip earlier commits and identical submissions.")
@click.option("--staged", "scope", flag_value="staged", help="For a hook: check only what the next commit changes.")
def check(scope: str | None) -> None:
    """Audit the published and committed files for leaks.

    It looks for labels, unencrypted predictions and the key, and exits with 1 if it finds any. With the key, it also
    lists teams whose predictions are identical.
    """
    competition = Competition(Path())
    competition.require_config()
    findings = LeakAudit(competition).find_leaks("files" if scope == "files" else "staged" if scope else "everything")
    is_log_public = "GITHUB_ACTIONS" in os.environ
    if not scope and competition.can_score and not is_log_public:
        print_warnings(list_gold_warnings(competition) + list_starter_kit_warnings(competition))
        for line in describe_identical_runs(_open_service().get_snapshot()) if competition.has_submissions else ():
            click.echo(line)
    # One team's mistake must not stop the leaderboard from being published.
    team_findings = [finding for finding in findings if finding.is_submission and scope == "files"]
    print_warnings(map(str, team_findings))
    if leaks := [finding for finding in findings if finding not in team_findings]:
        raise InputError("this must not be published:\n" + "\n".join(f"  {leak}" for leak in leaks))
    print_message("The gold is declared public." if competition.config.public_gold else "No label leak was found.")


@admin.command("metric")
@click.argument("name", metavar="MODULE:FUNCTION")
def approve_custom_metric(name: str) -> None:
    """Approve the code of a custom metric.

    A metric that competition.toml names runs only after this, and only where the key is. Run it again after each
    change to the metric's file.
    """
    competition = Competition(Path())
    competition.require_config()
    approve_metric(competition, name)
    print_message(f"Approved {name}. On GitHub, commit its file and {APPROVALS_FILE}.")


for command in ADMIN_COMMANDS:
    admin.add_command(command)
