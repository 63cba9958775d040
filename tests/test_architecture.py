"""These tests keep the source tree in the shape that docs/architecture.md describes."""

import ast
import re
import sys
import tomllib
from collections import Counter
from importlib.metadata import packages_distributions

import grimp
import networkx as nx

from causal_tasks.methods.registry import BUILTIN_METHODS
from tests.processes import ROOT

PACKAGES = ("sweeps", "cluster", "dashboards", "causal_tasks")
SOURCES = sorted(path for package in PACKAGES for path in (ROOT / package).rglob("*.py"))


def test_no_modules_import_each_other_in_a_circle_even_lazily():
    imports = grimp.build_graph(*PACKAGES, cache_dir=None)
    edges = [
        (module, other) for module in imports.modules for other in imports.find_modules_directly_imported_by(module)
    ]
    assert len(edges) > 1000
    assert [circle for circle in nx.strongly_connected_components(nx.DiGraph(edges)) if len(circle) > 1] == []


def test_no_folder_has_more_than_a_dozen_modules():
    modules = Counter(path.parent.relative_to(ROOT) for path in SOURCES if not path.name.startswith("__"))
    assert {folder: count for folder, count in modules.items() if count > 12} == {}


def test_no_code_compares_with_the_name_of_a_method():
    # These names are also ordinary words, which other settings use.
    names = BUILTIN_METHODS.keys() - {"random", "empty", "score"}
    found = []
    # A migration records what earlier releases did, and those went by names.
    for path in (path for path in SOURCES if "migrations" not in path.parts):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Compare):
                found += [
                    (path, part.value)
                    for part in ast.walk(node)
                    if isinstance(part, ast.Constant) and part.value in names
                ]
    assert found == []


def test_every_imported_library_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    requirements = [*project["dependencies"], *project["optional-dependencies"]["embeddings"]]
    declared = {re.match(r"[\w-]+", requirement)[0].lower() for requirement in requirements}
    distributions = packages_distributions()
    imports = grimp.build_graph(*PACKAGES, include_external_packages=True, cache_dir=None)
    libraries = {module.partition(".")[0] for module in imports.modules} - {*PACKAGES, *sys.stdlib_module_names}
    assert "numpy" in libraries
    for library in libraries:
        names = {name.lower().replace("_", "-") for name in distributions.get(library, [library])}
        assert names & declared, library


def test_no_line_packs_several_assignments():
    packed = []
    for path in SOURCES:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Assign) and all(
                isinstance(side, ast.Tuple) for side in (node.targets[0], node.value)
            ):
                is_swap = sorted(map(ast.unparse, node.targets[0].elts)) == sorted(map(ast.unparse, node.value.elts))
                if not is_swap:
                    packed.append(f"{path}:{node.lineno}")
    assert packed == []
