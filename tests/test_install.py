"""A archive wheel contains every file, and works with only the libraries that it declares."""

import ast
import configparser
import os
import shutil
import subprocess
import sys
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support import ROOT, SAMPLE

PACKAGES = ("scorer", "baselines")


def read_requirements(*extras):
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    lists = [setup["options"]["install_requires"], *(setup["options.extras_require"][extra] for extra in extras)]
    return [Requirement(line) for lines in lists for line in lines.strip().splitlines()]


def resolve_distributions(requirements):
    """Return the installed distributions that pip would install for these requirements."""
    distributions, pending = {}, list(requirements)
    while pending:
        requirement = pending.pop()
        key = canonicalize_name(requirement.name), frozenset(requirement.extras)
        if key in distributions:
            continue
        distributions[key] = metadata.distribution(requirement.name)
        extras = [{"extra": extra} for extra in ("", *requirement.extras)]
        dependencies = map(Requirement, distributions[key].requires or [])
        pending += [
            dependency
            for dependency in dependencies
            if not dependency.marker or any(map(dependency.marker.evaluate, extras))
        ]
    return distributions.values()


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    source = tmp_path_factory.mktemp("source")
    for name in PACKAGES:
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    source_files = {path.relative_to(source).as_posix() for path in source.rglob("*") if path.is_file()}
    for name in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    subprocess.run([sys.executable, "-m", "build", "--wheel", source], check=True, capture_output=True)
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as archive:
        yield archive, source_files


@pytest.fixture(scope="module")
def run_plain_install(wheel, tmp_path_factory):
    """Run Python where only the wheel and its declared libraries can be imported: no torch, and no test tool."""
    libraries = tmp_path_factory.mktemp("libraries")
    wheel[0].extractall(libraries)
    for distribution in resolve_distributions(read_requirements()):
        for name in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            if not (libraries / name).exists():
                (libraries / name).symlink_to(distribution.locate_file(name))

    def run(*arguments, status=0):
        environment = os.environ | {"PYTHONPATH": str(libraries)}
        process = subprocess.run([sys.executable, "-S", *arguments], env=environment, capture_output=True, text=True)
        assert process.returncode == status, process.stderr
        return process

    return run


def test_the_wheel_contains_every_file(wheel):
    archive, source_files = wheel
    assert source_files - set(archive.namelist()) == set()


def test_the_plain_install_runs_the_main_commands(run_plain_install):
    for command in (
        "scorer data sample data",
        "baselines run ngram --subtask a-mono --data data",
        "baselines run nela-lr --subtask b --data data",
        "scorer leaderboard --gold data --out site",
        "scorer init competition --gold data",
    ):
        run_plain_install("-m", *command.split())
    assert "nela-lr" in Path("site/index.html").read_text("utf-8")


def test_the_plain_install_names_the_neural_extra(run_plain_install):
    command = "-m", "baselines", "run", "roberta", "--subtask", "b", "--data", SAMPLE
    message = run_plain_install(*command, status=1).stderr
    assert "[neural]" in message and "Traceback" not in message


def test_every_module_of_the_scorer_imports_in_the_plain_install(run_plain_install):
    modules = [".".join(path.relative_to(ROOT).with_suffix("").parts) for path in ROOT.glob("scorer/**/[a-z]*.py")]
    run_plain_install("-c", f"import {', '.join(modules)}")


def find_imported_libraries(path):
    nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
    names = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    names += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    return {name.partition(".")[0] for name in names} - {*PACKAGES, *sys.stdlib_module_names}


def test_every_library_that_is_imported_is_declared():
    pytest.importorskip("torch")  # Only an installed library says which modules it provides.
    declared_names = {canonicalize_name(requirement.name) for requirement in read_requirements("neural")}
    provided = {
        module
        for module, distributions in metadata.packages_distributions().items()
        if declared_names & set(map(canonicalize_name, distributions))
    }
    paths = [path for package in PACKAGES for path in (ROOT / package).rglob("*.py")]
    assert {library: path.name for path in paths for library in find_imported_libraries(path) - provided} == {}
