"""Imports are acyclic, including those inside functions and those by name."""

import ast
import re
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter

import pytest

from tests.support import ROOT

PACKAGES = ("scorer", "baselines")
# A string that names a module or "module:attribute", as the registry and `import_module` take them.
IMPORT_NAME = re.compile(r"((?:scorer|baselines)(?:\.\w+)+)(?::\w+)?")
MODULES = {
    path.relative_to(ROOT).with_suffix("").parts: path
    for package in PACKAGES
    for path in (ROOT / package).rglob("*.py")
}


def iter_imported_names(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Constant) and (match := IMPORT_NAME.fullmatch(str(node.value))):
            yield match[1]


def find_module(name):
    """Return the project module that a dotted name is, or is in. None for a library's name."""
    parts = tuple(name.split("."))
    candidates = [parts, (*parts, "__init__"), parts[:-1], (*parts[:-1], "__init__")]
    return next((candidate for candidate in candidates if candidate in MODULES), None)


def find_sibling_ancestors(importer, imported):
    """Return the two modules or packages, with a common parent, that contain these two modules."""
    depth = next(depth for depth, (left, right) in enumerate(zip(importer, imported, strict=False)) if left != right)
    return ".".join(importer[: depth + 1]), ".".join(imported[: depth + 1])


def build_sibling_graph():
    graph = defaultdict(set)
    for importer, path in MODULES.items():
        for imported in set(map(find_module, iter_imported_names(path))) - {None, importer}:
            left, right = find_sibling_ancestors(importer, imported)
            graph[left].add(right)
    return graph


def test_no_two_packages_or_modules_import_each_other():
    try:
        TopologicalSorter(build_sibling_graph()).prepare()
    except CycleError as error:
        pytest.fail(" is imported by ".join(error.args[1]))


def test_scorer_does_not_import_baselines():
    graph = build_sibling_graph()
    assert (graph["baselines"], graph["scorer"]) == ({"scorer"}, set())


def test_imports_by_name_are_in_the_graph():
    assert "baselines.ensembles" in build_sibling_graph()["baselines.kinds"]
