"""The examples in the manual of release 3abdfc7 run unchanged. Never edit those in `examples/`."""

import re
import shlex
import shutil
from importlib.metadata import entry_points
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer

import thompsonlab as tl

EXAMPLES, ROOT = Path(__file__).with_name("examples"), Path(__file__).parents[2]
PAGES = sorted(path.stem for path in EXAMPLES.glob("*.txt") if path.stem != "command-lines")
FRAGMENTS = "replay", "rewards"  # which need the reader's own data, so test_docs.py runs neither


def code_of(page):
    return "\n".join(re.findall("```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))


def runs_in_test_docs(page):
    """Whether today's page begins with the same code, and is one of those that are run."""
    today = "README.md" if page == "README" else f"docs/guide/{page}.md"
    listed = f'"{today}"' in (ROOT / "tests" / "test_docs.py").read_text("utf-8")
    if page in FRAGMENTS or not listed or not (ROOT / today).exists():
        return False
    return code_of(ROOT / today).startswith(code_of(EXAMPLES / f"{page}.txt"))


def readers_data():
    rng, agent = np.random.default_rng(0), tl.live(["red", "blue"])
    agent.reward(agent.choose_many(100), rng.integers(2, size=100))
    return {
        "tl": tl,
        "pd": pd,
        "agent": agent,
        "attributes": rng.random((20, 2)),
        "rewards_of_each_arm": list(rng.random((20, 5))),
        "clicks_of_each_arm": list(rng.integers(2, size=(20, 5))),
        "users_of_each_arm": list(rng.normal(size=(20, 5, 1))),
    }


@pytest.mark.everything
@pytest.mark.parametrize("page", [page for page in PAGES if not runs_in_test_docs(page)])
@pytest.mark.usefixtures("own_names")
def test_the_released_examples_run(page, tmp_path, monkeypatch):
    code = code_of(EXAMPLES / f"{page}.txt")
    assert code
    monkeypatch.chdir(tmp_path)
    exec(code, {"__name__": __name__} | (readers_data() if page in FRAGMENTS else {}))


@pytest.mark.everything
def test_the_released_study_file_runs(tmp_path):
    shutil.copy(EXAMPLES / "study.toml", tmp_path)
    table = pd.DataFrame({"price": np.arange(40), "rival": np.arange(40) % 3 == 0})
    table.assign(bought=np.arange(40) % 2).to_csv(tmp_path / "orders.csv", index=False)
    result = tl.compare(tmp_path / "study.toml", agents=["random"], runs=2, horizon=50)
    assert (result.study.batch, result.study.seed, result.study.environment.arms) == (10, 1, 5)


def parsed(line):
    """The command's arguments. Nothing is run."""
    (script,) = entry_points(group="console_scripts", name="thompsonlab")
    group = typer.main.get_command(script.load().__globals__["app"])
    words = shlex.split(line)[1:]
    start = next(place for place, word in enumerate(words) if word in group.commands)
    context = group.make_context("thompsonlab", list(words))
    return (
        group.commands[words[start]].make_context(words[start], words[start + 1 :], context).params
    )


def test_the_released_command_lines_parse(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").touch()
    for line in (EXAMPLES / "command-lines.txt").read_text().splitlines():
        values = str(parsed(line))
        for file in re.findall(r"\S+\.(?:csv|db|json|nc|toml)\b", line):
            assert file in values, line
    with pytest.raises(typer.TyperException, match="No such option"):
        parsed("thompsonlab compare logistic --no-such-flag 1")
