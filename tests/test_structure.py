"""What import-linter cannot hold: no cycle among files, and one class for each name."""

import ast
import collections
import graphlib
from pathlib import Path

import grimp
import pytest

import thompsonlab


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
