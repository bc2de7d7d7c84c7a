"""Every command runs again from its `settings.json`, and takes the common names of columns."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from typer.testing import CliRunner

import thompsonlab as tl
from tests.click_logs import SAVED_PRIOR, made_up_log
from thompsonlab.cli.main import app

TESTS = Path(__file__).parents[1]
LOG = "--reward won --trials seen --arm name"
COMMANDS = {
    "compare": "table --data log.csv --reward won --trials seen --features length --agents random "
    "--runs 2 --horizon 20",
    "audit": "log.csv --reward won --trials seen --features length --samplers laplace --length 500",
    "pretrain": f"log.csv {LOG} --encoder none --no-drift",
    "backtest": f"log.csv {LOG} --encoder none --agents ab-test --runs 2 --horizon 40 --slate 3",
    "allocate": f"log.csv {LOG} --prior {SAVED_PRIOR} --level 0.5 --agent uniform-ts",
    "replay": "events.csv --features age --agents always:a,uniform-ts --runs 2",
}


@pytest.fixture
def tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log = made_up_log(60).rename(columns={"clicks": "won", "impressions": "seen"})
    log = log.assign(name=log.index, length=log.index % 7, section="amazing")
    log.drop(columns="story").to_csv("log.csv", index=False)
    events = pd.DataFrame({"arm": ["a", "b"] * 50, "age": np.arange(100), "propensity": 0.5})
    events.assign(reward=events["age"] % 3 == 0).to_csv("events.csv", index=False)


def run(words):
    outcome = CliRunner().invoke(app, words.split(), catch_exceptions=False)
    assert outcome.exit_code == 0, outcome.output


def untimed(path):
    def drop(pairs):
        return {key: value for key, value in pairs if "second" not in key}

    return json.loads(Path(path).read_text(), object_pairs_hook=drop)


@pytest.mark.everything
@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_repeats_itself_and_gives_its_figures(command, tables):
    run(f"{command} {COMMANDS[command]} --seed 3 --out first")
    run(f"{command} first/settings.json --out again")
    for name in ("summary.json", "settings.json"):
        assert untimed(f"again/{name}") == untimed(f"first/{name}")
    other = getattr(tl, command)("first/settings.json", seed=4)
    assert other.settings["seed"] == 4

    plots = other.plots()
    assert len(plots) == Path("first/report.html").read_text().count("data:image/svg") > 0
    assert all(isinstance(figure, Figure) and figure.axes for figure in plots.values())
    assert "<svg" in other.plot(next(iter(plots)))._repr_svg_()


@pytest.mark.everything
@pytest.mark.parametrize("command", ["audit", "pretrain", "backtest", "allocate", "replay"])
@pytest.mark.parametrize("folder", ["format_1_settings", "format_2/settings", "format_3/settings"])
def test_stored_settings_repeat_their_run(command, folder, tables):
    text = (TESTS / folder / f"{command}.json").read_text().replace("PRIOR", SAVED_PRIOR.as_posix())
    Path("settings.json").write_text(text)
    getattr(tl, command)("settings.json", out="again")
    before, now = json.loads(text), untimed("again/settings.json")
    old = {"label": "reward", "clicks": "reward", "impressions": "trials", "item": "arm"}
    old |= {"columns": "features", "context": "features"}
    for key in before.keys() - {
        "format",
        "versions",
        "agents",
        "problem",
        "log",
        "today",
        "events",
    }:
        assert now[old.get(key, key)] == before[key], key
    assert list(now.get("agents", ())) == list(before.get("agents", ()))


@pytest.mark.everything
@pytest.mark.parametrize(
    "words",
    [
        "compare table --data bare.data --agents random --runs 2 --horizon 20",
        "audit bare.data --samplers laplace --length 200",
    ],
)
def test_names_for_a_file_without_a_header_are_repeated(words, tables):
    Path("bare.data").write_text("".join(f"{n % 7 or '?'} {n % 3 % 2}\n" for n in range(40)))
    run(f"{words} --names pulse,lived --reward lived --out first")
    run(f"{words.split()[0]} first/settings.json --out again")
    for name in ("summary.json", "settings.json"):
        assert untimed(f"again/{name}") == untimed(f"first/{name}")
    assert "pulse" in Path("again/settings.json").read_text()


def test_what_was_not_stored_is_asked_for(tables):
    tl.replay(pd.read_csv("events.csv"), agents=["always:a"], out="frame")
    with pytest.raises(tl.InputError, match="took its events from memory"):
        tl.replay("frame/settings.json")
    tl.replay("events.csv", agents={"mine": pd.Series({"a": 1.0})}, out="policy")
    with pytest.raises(tl.InputError, match="took its agents from memory; give it again"):
        tl.replay("policy/settings.json")
    assert list(tl.replay("policy/settings.json", agents=["always:b"]).agents) == ["always:b"]
    for command in (tl.audit, tl.compare):
        with pytest.raises(tl.InputError, match="holds the settings of replay"):
            command("policy/settings.json")


@pytest.mark.parametrize(
    ("command", "name"),
    [("pretrain", "clicks"), ("backtest", "item"), ("replay", "context"), ("analyze", "variant")],
)
def test_an_unknown_argument_is_named(command, name, tables):
    with pytest.raises(tl.InputError, match=f"no argument called '{name}'"):
        getattr(tl, command)("log.csv", **{name: "won"})


def test_a_misspelt_argument_gets_the_nearest_name(tables):
    with pytest.raises(tl.InputError, match="did you mean reward"):
        tl.replay("events.csv", rewards="won")
