"""The rules of docs/architecture.md, read from the source."""

import ast
import functools
import graphlib
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import shapleyvic as sv

ROOT = Path(sv.__file__).parent
# Each may import only those before it.
LAYERS = [
    "errors", "notes", "compiled", "vector_math", "progress", "monitoring", "parcels", "parallel",
    "evolution", "data", "files", "labels", "metrics",
    "plots", "families", "models", "ensembles", "findings", "report", "importance", "analysis",
    "selection", "validation", "storage", "fairness", "simulation", "counterfactuals",
    "classifiers", "app", "cli", "__main__",
]  # fmt: skip


class Import(NamedTuple):
    source: str
    target: str


def imports_of(node, source):
    if isinstance(node, ast.Import):
        yield from (Import(source, alias.name) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        assert not node.level, f"{source} has a relative import"
        yield from (Import(source, f"{node.module}.{alias.name}") for alias in node.names)
    for child in ast.iter_child_nodes(node):
        yield from imports_of(child, source)


def name_of(path):
    return ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__")


def layer(name):
    return [*name.split("."), ""][1]


TREES = {name_of(path): ast.parse(path.read_text("utf-8")) for path in ROOT.rglob("*.py")}
IMPORTS = [each for name, tree in TREES.items() for each in imports_of(tree, name)]
OURS = [each for each in IMPORTS if re.match(r"shapleyvic\.(?!__version__)", each.target)]


def importers(pattern):
    return {each.source for each in IMPORTS if re.match(pattern, each.target)}


def test_every_module_has_a_layer():
    assert {layer(name) for name in TREES} - {""} == set(LAYERS)


def test_imports_run_one_way():
    """Imports for typing and imports inside functions count as well."""
    against = [
        each for each in OURS if LAYERS.index(layer(each.target)) > LAYERS.index(layer(each.source))
    ]
    assert against == []


def test_further_studies_stand_apart():
    studies = {"fairness", "simulation", "counterfactuals", "classifiers"}
    assert [e for e in OURS if len(studies & {layer(e.source), layer(e.target)}) > 1] == []


def test_no_imports_form_a_circle():
    needs = {name: set() for name in TREES}
    for source, target in OURS:
        needs[source].add(target if target in TREES else target.rpartition(".")[0])
    assert len(list(graphlib.TopologicalSorter(needs).static_order())) == len(TREES)


def test_no_import_hides_behind_a_name():
    """Only optional extras, commands and the classes that `load` builds are imported by name."""
    by_name = {
        name
        for name, tree in TREES.items()
        if re.search(r"import_module\(|__import__|resolve_name\(", ast.unparse(tree))
    }
    assert by_name <= {"shapleyvic.errors", "shapleyvic.cli", "shapleyvic.storage.loading"}
    through_the_top = {layer(each.source) for each in IMPORTS if each.target == "shapleyvic"}
    assert through_the_top <= {"app", "cli"}


def test_matplotlib_loads_on_first_use():
    code = "import sys, shapleyvic as sv; sv.analyze, sv.select, sv.simulation, sv.fairness; "
    subprocess.run(
        [sys.executable, "-c", code + "assert 'matplotlib' not in sys.modules"], check=True
    )


def test_private_names_stay_in_their_module():
    assert [each for each in OURS if "._" in each.target] == []


def test_one_module_talks_to_dask():
    assert importers(r"(dask|distributed)\b") == {"shapleyvic.parallel"}


def test_one_module_configures_numba():
    """An intrinsic is a few instructions for a compiled function, and has no settings."""
    assert importers(r"numba\b(?!\.(types|core\.cgutils|extending\.intrinsic)$)") == {
        "shapleyvic.compiled"
    }


def test_the_app_uses_public_names_only():
    """It shares with the rest nothing but the wording of errors and notes."""
    imported = {layer(each.target) for each in OURS if layer(each.source) == "app"}
    assert imported == {"app", "errors", "notes"}
    used = {
        text
        for name, tree in TREES.items()
        for node in ast.walk(tree)
        if layer(name) == "app" and isinstance(node, ast.Attribute)
        if re.fullmatch(r"sv(\.[A-Za-z]\w*)+", text := ast.unparse(node))
    }
    assert "sv.analyze" in used
    for text in used:
        *path, last = text.split(".")[1:]
        owner = functools.reduce(getattr, path, sv)
        assert last in getattr(owner, "__all__", dir(owner)), text


def test_only_the_families_know_each_other_by_name():
    names = {"binary", "continuous", "ordinal", "cox"}
    comparisons = [
        f"{name}: {ast.unparse(node)}"
        for name, tree in TREES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Compare) and "family" in ast.unparse(node)
        if names & {each.value for each in ast.walk(node) if isinstance(each, ast.Constant)}
    ]
    assert comparisons == []


def test_no_study_reads_coefficients():
    """They see a `Predictor` or a `ModelSet`, so that they work for any kind of model."""
    studies = r"shapleyvic\.(fairness|counterfactuals|importance\.local|selection\.(compar|other))"
    trees = {name: tree for name, tree in TREES.items() if re.match(studies, name)}
    readers = [
        f"{name}: {ast.unparse(node)}"
        for name, tree in trees.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute) and node.attr == "params"
    ]
    assert {"shapleyvic.importance.local", "shapleyvic.selection.comparison"} <= trees.keys()
    assert readers == []
