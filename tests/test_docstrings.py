"""The public names, as an editor and a reader of their docstrings meet them."""

import ast
import doctest
import inspect
import subprocess
import sys
import textwrap

import jax
import numpy as np
import pandas as pd
import pytest

import thompsonlab as tl
from thompsonlab import testing

COMMANDS = [name for name in tl.__all__ if ".commands." in getattr(tl, name).__module__]
DOCSTRINGS = {name: getattr(part, name).__doc__ for part in (tl, testing) for name in part.__all__}
WITH_EXAMPLES = [name for name, text in DOCSTRINGS.items() if ">>>" in (text or "")]


def test_every_public_name_has_a_docstring_in_its_source():
    """A dataclass makes itself a `__doc__`, so only the source can tell."""
    nodes = {n: ast.parse(textwrap.dedent(inspect.getsource(getattr(tl, n)))) for n in tl.__all__}
    assert [name for name, node in nodes.items() if not ast.get_docstring(node.body[0])] == []


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_says_what_it_returns_and_raises_and_has_an_example(name):
    command = getattr(tl, name)
    wanted = ["Returns:", "Examples:"] + ["Raises:"] * bool(inspect.signature(command).parameters)
    assert [heading for heading in wanted if heading not in command.__doc__] == []


@pytest.mark.everything
@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.always] * (n == "demo")) for n in WITH_EXAMPLES]
)
def test_the_example_gives_what_it_shows(name, tmp_path, monkeypatch, own_names, request):
    if name == "demo":
        request.getfixturevalue("optimised")
    monkeypatch.chdir(tmp_path)
    scope = {"tl": tl, "np": np, "pd": pd, "jax": jax, "__name__": __name__}
    example = doctest.DocTestParser().get_doctest(DOCSTRINGS[name], scope, name, None, 0)
    said = []
    failed, attempted = doctest.DocTestRunner(verbose=False).run(example, out=said.append)
    assert attempted
    assert not failed, "".join(said)


@pytest.mark.everything
def test_a_type_checker_sees_the_real_signatures(tmp_path):
    program = tmp_path / "program.py"
    program.write_text(
        'import thompsonlab as tl\ntl.compare("logistic", runs="8")\ntl.replay("a").nothing'
    )
    checked = subprocess.run(
        [sys.executable, "-m", "mypy", program], capture_output=True, text=True
    )
    assert 'Argument "runs" to "compare" has incompatible type' in checked.stdout
    assert '"Replayed" has no attribute "nothing"' in checked.stdout
