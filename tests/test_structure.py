"""What import-linter cannot hold: no cycle among files, and one class for each name."""

import ast
import collections
import graphlib
import inspect
from pathlib import Path

import grimp
import pytest

import thompsonlab
from thompsonlab.registry.components import COMPONENTS


def imports():
    """Each module's imports, those in functions and under TYPE_CHECKING included."""
    graph = grimp.build_graph("thompsonlab", cache_dir=None)
    return {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}


def test_no_files_import_each_other_in_a_cycle():
    graph = imports()
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) > 200
    graph["thompsonlab.errors"] = {"thompsonlab.studies.study_file"}
    with pytest.raises(graphlib.CycleError):
        graphlib.TopologicalSorter(graph).prepare()


def test_one_name_means_one_class():
    names = collections.Counter(
        node.name
        for path in Path(thompsonlab.__file__).parent.rglob("*.py")
        for node in ast.parse(path.read_text(encoding="utf-8")).body
        if isinstance(node, ast.ClassDef) and not node.name.startswith("_")
    )
    assert [name for name, count in names.items() if count > 1] == []
    assert names["Thompson"] == 1


def classes_asked_about(source):
    """The names in calls of `isinstance` and `issubclass`, and in comparisons with a `type`."""

    def calls(node, *names):
        return isinstance(node, ast.Call) and getattr(node.func, "id", None) in names

    return {
        getattr(part, "id", None) or getattr(part, "attr", None)
        for node in ast.walk(ast.parse(source))
        if calls(node, "isinstance", "issubclass")
        or (isinstance(node, ast.Compare) and calls(node.left, "type"))
        for part in ast.walk(node)
    }


def test_no_layer_asks_which_class_a_sampler_is():
    samplers = {
        name
        for name, kind in COMPONENTS.items()
        if issubclass(kind, thompsonlab.Sampler) and not inspect.isabstract(kind)
    }
    for wrong in ("isinstance(x, A | Laplace)", "type(x) in (A, tl.Laplace)"):
        assert classes_asked_about(wrong) & samplers == {"Laplace"}
    root = Path(thompsonlab.__file__).parent
    asking = {
        path.relative_to(root).as_posix()
        for path in root.rglob("*.py")
        if path.relative_to(root).parts[0] not in ("samplers", "registry")
        and classes_asked_about(path.read_text(encoding="utf-8")) & samplers
    }
    assert not asking
