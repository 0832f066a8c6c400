"""`scorer init`: create or extend a competition in one transaction. Existing settings and gold are kept."""

import json
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import msgspec
from filelock import FileLock

from scorer.competition import encryption
from scorer.competition.audit.gitignore import allow_data_files, build_git_settings, ignore_leaking_files
from scorer.competition.audit.leak_audit import LeakAudit
from scorer.competition.config import CONFIG_FILE, load_config, parse_config
from scorer.competition.dataset import (
    DATA_DIRECTORY,
    OVERVIEW_FILE,
    PUBLISHED_FILES_DIRECTORY,
    TRAINING_SPLIT,
    Competition,
)
from scorer.competition.evaluation.reference import build_evaluation_sets
from scorer.competition.events import EVENT_LOG_FILE, EVENT_LOG_FORMAT, LogCreated, encode_events, repair_last_line
from scorer.competition.release.builder import ReleaseBuilder, read_unsplit_file, resolve_file_track
from scorer.competition.release.rows import ReleaseReport, TextSpool, open_text_spool
from scorer.competition.release.splits import CUSTOM_TRACK_NAME, DEFAULT_TRAINING_FRACTION, suggest_track
from scorer.competition.roster import PLATFORM_IDS_FILE, describe_roster, read_roster, replace_roster
from scorer.competition.service import LOCAL_DIRECTORY, CompetitionService
from scorer.competition.vendoring import (
    PYTHON_VERSION,
    TEMPLATES,
    VENDOR_DIRECTORY,
    build_github_files,
    list_vendoring_warnings,
)
from scorer.errors import InputError, Parameter, escape_unprintable
from scorer.io.atomic import write_file
from scorer.io.columns import DEFAULT_COLUMNS, ColumnMapping
from scorer.io.sources import is_hidden, make_file_source
from scorer.io.table import Table
from scorer.io.transaction import FileTransaction, open_transaction
from scorer.tracks.custom import CustomTrackConfig
from scorer.tracks.definitions import TRACKS
from scorer.tracks.resolution import TRACKS_FILE, get_track
from scorer.tracks.split_files import find_split_files, find_track_files


@dataclass
class InitOptions:
    """The options of `scorer init`. `root` is the competition's directory, which need not exist."""

    root: Path
    title: str
    gold: Path | None = None
    subtask: str | None = None
    columns: ColumnMapping = DEFAULT_COLUMNS
    roster: Path | None = None
    publish: Sequence[Path] = ()
    published_data: Path | None = None
    training_fraction: float = DEFAULT_TRAINING_FRACTION
    as_is: bool = False
    upgrade: bool = False
    force: bool = False


def init_competition(options: InitOptions) -> ReleaseReport:
    """Create a competition, or add to one. If `InputError` is raised, nothing has been written."""
    root, gold = options.root, options.gold
    if gold and not gold.exists():
        raise InputError(f"{gold} does not exist")
    if gold and gold.resolve() in ((root / DATA_DIRECTORY).resolve(), (root / "ids").resolve()):
        raise InputError(f"{gold} is for the participants' files; move the gold files to another directory")
    lock = FileLock(root / LOCAL_DIRECTORY / "lock") if (root / CONFIG_FILE).exists() else nullcontext()
    with open_text_spool() as spool:
        with lock, open_transaction(root) as transaction:
            table = read_unsplit_file(gold, spool, options.columns) if gold and not gold.is_dir() else None
            competition, new_key = _stage_config(
                options, _read_split_table(options, spool) if table is None else table, transaction
            )
            builder = ReleaseBuilder(
                competition, spool, columns=options.columns, published_data=options.published_data, force=options.force
            )
            if options.roster:
                builder.report.messages += describe_roster(competition.config, load_config(root))
            if gold and table is not None:
                track = resolve_file_track(competition, gold, options.subtask)
                builder.add_file(gold, table, track, options.training_fraction)
            elif gold:
                builder.add_directory(gold, options.subtask)
            for path, content in build_git_settings(competition, gold).items():
                transaction.write(path, content)
            builder.write(transaction)
            _stage_project_files(competition, transaction, upgrade=options.upgrade)
            _stage_published_files(options.publish, competition, builder, transaction)
            if builder.corrections:  # The service cannot open a competition whose gold was lost.
                repair_last_line(root / EVENT_LOG_FILE)
                transaction.append(root / EVENT_LOG_FILE, encode_events(builder.corrections))
            if new_key:
                encryption.save_key(new_key)
            transaction.commit()
        if options.upgrade:  # Migrate the event log now, so that it is committed with the new workflows.
            CompetitionService(root / "submissions").get_state()
        return _audit_and_report(Competition(root), builder, is_new=bool(new_key))


def list_gold_warnings(competition: Competition) -> list[str]:
    """Return a warning for each part of the gold on which the track's metric is undefined."""
    tracks, splits = competition.tracks.values(), competition.config.splits
    if not any(track.needs_scores and competition.get_gold(track, split) for track in tracks for split in splits):
        return []
    evaluation_sets = build_evaluation_sets(competition, ()).values()
    return [warning for evaluation_set in evaluation_sets for warning in evaluation_set.find_unscorable_parts()]


def _audit_and_report(competition: Competition, builder: ReleaseBuilder, *, is_new: bool) -> ReleaseReport:
    report, key_path = builder.report, encryption.get_key_path(competition.config.public_key)
    summary = [f"The competition is in {competition.root}."]
    if key_path.exists():
        summary.append(f"Its key is {key_path}: back it up, since nothing can be decrypted without it.")
    if is_new and len(competition.tracks) == 1:
        (track,) = competition.tracks.values()
        summary.append(f"Its track is {track.name}: {track.label_hint}.")
    report.messages[:0] = summary
    allow_data_files(competition, report)
    ignore_leaking_files(competition, builder.inputs, report, lambda: builder.gold_index.texts)
    report.warnings += [*list_gold_warnings(competition), *list_vendoring_warnings(competition.root)]
    if is_new:
        next_steps = TEMPLATES.get_template("next.txt")
        report.messages.append(next_steps.render(key=key_path, variable=encryption.KEY_VARIABLE))
    return report


def _read_split_table(options: InitOptions, spool: TextSpool) -> Table | None:
    """Return the file whose labels determine a new competition's track, if no file name or option does."""
    if not options.gold or options.subtask or (options.root / CONFIG_FILE).exists():
        return None
    if any(find_track_files(track, options.gold) for track in TRACKS.values()):
        return None
    paths = find_split_files(options.gold)
    path = paths.get("train") or paths.get("dev") or paths.get("test")
    return read_unsplit_file(path, spool, options.columns) if path else None


def _stage_config(
    options: InitOptions, table: Table | None, transaction: FileTransaction
) -> tuple[Competition, bytes | None]:
    """Return the competition as it will be after the commit, and its private key if that is new."""
    path = options.root / CONFIG_FILE
    text = original_text = _read_config_text(path) if path.exists() else ""
    has_key = any(line.strip().startswith("public_key") for line in text.splitlines())
    new_key = None if has_key else encryption.generate_key()
    if new_key:
        public_key = encryption.derive_public_key(new_key)
        text = f'public_key = "{public_key}"\n{text}' if path.exists() else _render_config(options, table, public_key)
    if options.roster:
        parse_config(text.encode(), str(path))  # Report an error in the file before it is edited.
        roster = read_roster(options.roster, options.columns)
        text = replace_roster(text, roster.teams)
        if roster.platform_members:
            ids_path = transaction.get_staging_path(options.root / PLATFORM_IDS_FILE)
            write_file(ids_path, msgspec.json.encode(roster.platform_members), mode=0o600)
    competition = Competition(options.root, config=parse_config(text.encode(), str(path)))
    if options.as_is and not competition.config.public_gold:
        raise InputError(
            t"{Parameter('as_is', True)} is for gold that is already public; set public_gold = true in {path}"
        )
    if new_key:
        competition.key = new_key
    elif not competition.can_score:
        raise InputError(
            f"this competition needs the organiser's key, in {encryption.KEY_VARIABLE} or in "
            f"{encryption.get_key_path(competition.config.public_key)}. Restore it from your backup. If it is lost, "
            "nothing can be decrypted: start in a new directory."
        )
    if text != original_text:
        transaction.write(path, text)
    return competition, new_key


def _read_config_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from error


def _render_config(options: InitOptions, table: Table | None, public_key: str) -> str:
    custom_labels: Sequence[str] = ()
    if options.subtask:
        tracks = [get_track(options.subtask, {}).name]
    elif table is not None:
        track = suggest_track(table)
        tracks, custom_labels = ([], track.labels) if isinstance(track, CustomTrackConfig) else ([track.name], ())
    else:
        tracks = [
            name
            for name, track in TRACKS.items()
            if options.gold and any(track.find_data_file(options.gold, split) for split in ("dev", "test"))
        ] or list(TRACKS)
    return TEMPLATES.get_template(CONFIG_FILE).render(
        title=_format_toml_value(escape_unprintable(options.title)),
        tracks=_format_toml_value(tracks),
        public_key=public_key,
        public_gold=options.as_is,
        custom_track=CUSTOM_TRACK_NAME,
        custom_labels=custom_labels and _format_toml_value(list(map(escape_unprintable, custom_labels))),
    )


def _format_toml_value(value: str | list[str]) -> str:
    return json.dumps(value, ensure_ascii=False)


def _stage_published_files(
    paths: Sequence[Path], competition: Competition, builder: ReleaseBuilder, transaction: FileTransaction
) -> None:
    """Stage a copy of each file for the Data page, or raise `InputError` if one fails the leak audit."""
    names = [path.name for path in paths]
    for path in paths:
        target = competition.root / PUBLISHED_FILES_DIRECTORY / path.name
        is_reserved = path.name == TRACKS_FILE or any(
            path.name.startswith(f"{name.removesuffix('.jsonl')}.")
            for track in competition.tracks.values()
            for split in (TRAINING_SPLIT, *competition.config.splits)
            for name in track.get_data_file_names(split)
        )
        if is_reserved or is_hidden(path.name) or names.count(path.name) > 1:
            raise InputError(f"{path} cannot be published under that name, which is hidden or in use; rename it")
        source = make_file_source(path)
        if problem := LeakAudit(competition, lambda: builder.gold_index.texts).check_public_file(source):
            raise InputError(f"{path} cannot be published: it {problem}")
        transaction.write(target, source.read())
        builder.report.messages.append(f"Published {target}.")


def _stage_project_files(competition: Competition, transaction: FileTransaction, *, upgrade: bool) -> None:
    root = competition.root
    defaults: dict[str, str | bytes] = {
        "README.md": TEMPLATES.get_template("README.md").render(title=competition.config.title, python=PYTHON_VERSION),
        OVERVIEW_FILE: TEMPLATES.get_template(OVERVIEW_FILE).render(),
        "submissions/.gitkeep": "",
    }
    if not (root / CONFIG_FILE).exists() and not competition.has_submissions:
        defaults[EVENT_LOG_FILE] = encode_events([LogCreated(EVENT_LOG_FORMAT)])
    for name, content in defaults.items():
        if not (root / name).exists():
            transaction.write(root / name, content)

    # The vendored copy is replaced as a whole, so that it never mixes two versions.
    is_vendored = (root / VENDOR_DIRECTORY).exists()
    if is_vendored and not upgrade:
        return
    github_files = build_github_files()
    for name, content in github_files.items():
        if is_vendored or not (root / name).exists():
            transaction.write(root / name, content, durable=False)
    for path in filter(Path.is_file, (root / VENDOR_DIRECTORY).rglob("*")):
        if path.relative_to(root).as_posix() not in github_files:
            transaction.delete(path)
