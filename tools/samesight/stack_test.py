"""Imports go down the stack, in the harness and in each backend, and backends take only what is public."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

HARNESS = Path(__file__).parent
ROOT = HARNESS.parents[1]
BACKENDS = ["detectors", "edgetpu", "npu_ops", "trt"]
LAYERS = re.findall(r'^    \("(\w+)", \[', (HARNESS / "stack.bzl").read_text(), re.MULTILINE)
BESIDE_THE_STACK = {"__init__", "__main__", "benchmarks", "conftest", "plugin", "testing"}
FOR_DEVELOPERS = {"benchmarks", "conftest", "fixtures"}


def modules(package, with_annotations=True):
    """By name, the dotted names that each imports, wherever in its file."""
    found = {}
    for path in package.rglob("*.py"):
        names = set()
        tree = ast.parse(path.read_bytes())
        tree.body = [each for each in tree.body if with_annotations or not is_for_annotations(each)]
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, path
                names |= {f"{node.module}.{alias.name}" for alias in node.names}
        found[".".join(path.relative_to(package.parent).with_suffix("").parts)] = names
    assert len(found) > 10
    return found


def is_for_annotations(statement):
    return isinstance(statement, ast.If) and ast.unparse(statement.test) == "TYPE_CHECKING"


def shipped(found):
    return {
        name: names
        for name, names in found.items()
        if not name.endswith("_test") and not FOR_DEVELOPERS & set(name.split("."))
    }


def test_each_layer_imports_only_those_below_it_and_no_backend():
    upward = []
    for name, imported in shipped(modules(HARNESS)).items():
        layer = name.split(".")[1]
        if layer in BESIDE_THE_STACK:
            continue
        allowed = {*LAYERS[: LAYERS.index(layer) + 1], "__version__"}
        for top, _, rest in (each.partition(".") for each in imported):
            is_private = top == "samesight" and rest and rest.split(".")[0] not in allowed
            upward += [f"{name} imports {top}.{rest}"] if is_private or top in BACKENDS else []
    assert upward == []


@pytest.mark.parametrize(
    "package", [HARNESS, *(ROOT / name for name in BACKENDS)], ids=lambda path: path.name
)
def test_no_folders_or_modules_import_one_another_in_a_circle(package):
    found = shipped(modules(package, with_annotations=False))
    found = {name: names for name, names in found.items() if name != f"{package.name}.__init__"}
    edges = [
        (name, target)
        for name, names in found.items()
        for each in names
        for target in (each, each.rpartition(".")[0])
        if target in found
    ]
    # Among the children of each folder, at every depth.
    for depth in range(2, 6):
        sorter = graphlib.TopologicalSorter()
        for source, target in (tuple(tuple(end.split(".")[:depth]) for end in edge) for edge in edges):
            if source != target and source[: depth - 1] == target[: depth - 1]:
                sorter.add(source, target)
        sorter.prepare()


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_backend_imports_only_what_is_public(backend):
    import samesight

    public = {"samesight", *(f"samesight.{name}" for name in (*samesight.__all__, "__version__"))}
    everything = modules(ROOT / backend)
    for name, imported in everything.items():
        ours = {each for each in imported if each.partition(".")[0] == "samesight"}
        assert {each for each in ours - public if not each.startswith("samesight.plugin.")} == set(), name
    assert not [each for names in shipped(everything).values() for each in names if ".plugin.testing" in each]
