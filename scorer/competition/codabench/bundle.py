"""Export a competition as Codabench v2 bundles: one for each track, since Codabench shows one leaderboard."""

import io
import json
import subprocess
import sys
import tempfile
import zipfile
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

import jinja2

from scorer.checks.overwrite import OutputKind, check_output
from scorer.competition.codabench.manifest import build_manifest, list_warnings
from scorer.competition.dataset import Competition
from scorer.competition.evaluation.reference import EvaluationSet
from scorer.competition.service import CompetitionService
from scorer.competition.vendoring import PYTHON_VERSION, pin_requirements, read_package_files
from scorer.errors import InputError, Parameter
from scorer.io.atomic import write_file
from scorer.io.gitignore import ignore_files
from scorer.io.records import encode_rows

Files = dict[str, str | bytes]

_TEMPLATES = Path(__file__).with_name("templates")
_TERMS = "Submit only your own team's predictions, made without the labels of the scored rows.\n"


def _is_bundle(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return {"competition.yaml", "scoring_program.zip", "terms.md"} <= set(archive.namelist())


_BUNDLE = OutputKind("an earlier bundle", _is_bundle)


def export_bundles(
    root: Path, gold: Path | None, subtask: str | None, out: Path, *, force: bool = False
) -> tuple[list[Path], list[str]]:
    """Write a git-ignored bundle for each track to the directory `out`. Return their paths, and any warnings."""
    service = CompetitionService(root / "submissions", gold)
    competition = service.competition
    competition.require_config()
    selected_track = competition.get_track(subtask) if subtask else None
    sets_by_path: dict[Path, list[EvaluationSet]] = defaultdict(list)
    for evaluation_set in service.get_snapshot().evaluator.evaluation_sets.values():
        if selected_track in (None, evaluation_set.track):
            sets_by_path[out / f"{evaluation_set.track.name}.zip"].append(evaluation_set)
    if not sets_by_path:
        raise InputError(f"no gold files in {competition.gold_directory}; {competition.gold_names_hint}")
    for path, (evaluation_set, *_) in sets_by_path.items():
        if (track := evaluation_set.track).custom_metric:
            raise InputError(
                t"track {track.name} is ranked by {track.custom_metric}, and a bundle can use only built-in metrics; "
                t"select another track with {Parameter('subtask')}"
            )
        check_output(path, _BUNDLE, force=force)

    files_by_path = {path: _build_bundle_files(competition, sets) for path, sets in sets_by_path.items()}
    program = _build_zip(build_scoring_program())
    ignore_files(out, [path.name for path in sets_by_path])
    for path, files in files_by_path.items():
        write_file(path, _build_zip(files | {"scoring_program.zip": program}))
    warnings = (warning for sets in sets_by_path.values() for warning in list_warnings(competition.config, sets))
    return list(sets_by_path), list(dict.fromkeys(warnings))


def _build_bundle_files(competition: Competition, evaluation_sets: list[EvaluationSet]) -> Files:
    overview = jinja2.Template((_TEMPLATES / "overview.md").read_text("utf-8"), keep_trailing_newline=True)
    track, metric = evaluation_sets[0].track, evaluation_sets[0].metric
    manifest = build_manifest(competition.config, evaluation_sets)
    files: Files = {
        "competition.yaml": json.dumps(manifest, indent=2, ensure_ascii=False),  # JSON is YAML with quoted strings.
        "overview.md": overview.render(track=track, metric=metric, overview=competition.overview),
        "terms.md": _TERMS,
        "logo.png": (_TEMPLATES / "logo.png").read_bytes(),
    }
    for evaluation_set in evaluation_sets:
        reference_data = _build_reference_data(competition, evaluation_set)
        files[f"reference_{evaluation_set.phase.name}.zip"] = _build_zip(reference_data)
    return files


def _build_reference_data(competition: Competition, evaluation_set: EvaluationSet) -> Files:
    """Return every id, with a label only where the competition's own leaderboard scores the row now."""
    track, split = evaluation_set.track, evaluation_set.phase.split
    gold, ids = competition.get_gold(track, split), competition.get_ids(track, split)
    assert gold
    if ids and ids.index_by_id.keys() != gold.index_by_id.keys():
        raise InputError(t"{gold.table.name} does not have the published ids; omit {Parameter('gold')}")
    scored_mask = evaluation_set.ranking_mask & (not evaluation_set.is_hidden)
    rows = (
        {"id": row_id, "label": label} if is_scored else {"id": row_id}
        for row_id, label, is_scored in zip(gold.ids, gold.table["label"], scored_mask, strict=True)
    )
    return {"gold.jsonl": encode_rows(rows), "track.json": json.dumps(asdict(track))}


def build_scoring_program() -> Files:
    """Return the scorer with msgspec, its one dependency here, since Codabench's workers may have no network."""
    files: Files = {"metadata.yaml": "command: python -m scorer.competition.codabench.program\n"}
    platform = ["--platform=manylinux2014_x86_64", "--platform=manylinux_2_28_x86_64"]
    options = ["--only-binary=:all:", "--no-compile", "--no-deps", f"--python-version={PYTHON_VERSION}", *platform]
    with tempfile.TemporaryDirectory() as target:
        command = [sys.executable, "-m", "pip", "install", *options, "--target", target, *pin_requirements("msgspec")]
        process = subprocess.run(command, capture_output=True, text=True, check=False)
        if process.returncode:
            raise InputError(f"pip could not get msgspec for the bundle: {process.stderr.strip().splitlines()[-1]}")
        for path in filter(Path.is_file, sorted(Path(target).rglob("*"))):
            files[path.relative_to(target).as_posix()] = path.read_bytes()
    return {**files, **read_package_files()}


def _build_zip(files: Mapping[str, str | bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()
