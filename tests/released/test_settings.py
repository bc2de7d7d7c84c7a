"""The `settings.json` of each of a release's commands repeats its run.

Between them they hold the second names `label`, `columns`, `clicks`, `impressions`, `item`,
`context` and `leaps`, for columns that would not be found without them. Paths were made relative.
"""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import thompsonlab as tl
from tests.released.pinned import SAMPLES, cases, copied_store

# For each folder of `results/`: figures of its summary, each with how far it may move. Where there
# is no 0, that is about 4 errors of the difference of two runs, or the slack of a fit.
FIGURES = {
    "compare-table": {"agents/random/regret": 0, "agents/random/reward": 0, "runs": 0},
    "compare-late": {"agents/fading/regret": 3.3, "agents/fading/settings/half_life": 0},
    "compare-leaps": {"horizon": 0, "agents/short/settings/steps": 0},
    "audit": {"parameters": 0, "samplers/laplace/mean/0": 0.032, "samplers/laplace/sd/0": 0.023},
    "pretrain": {"items": 0, "rate": 0, "held_out/priors/learned/loss": 0.5},
    "backtest": {
        "recommended": 0,
        "agents/ab-test/settings/share": 0,
        "held_out/priors/uniform/loss": 0.01,
    },
    "allocate": {"items/3/item": 0, "items/3/expected_rate": 1e-4, "items/3/share": 1e-4},
    "allocate-beta": {"items/1/item": 0, "items/1/expected_rate": 0, "items/1/low": 1e-4},
    # Without the context, the doubly robust estimate is 0.004 lower.
    "replay": {"logged/value": 0, "agents/always:a/estimates/doubly_robust/value": 0.002},
    "analyze": {
        "control": 0,
        "stop": 0,
        "arms/new/lift/low": 0,
        "arms/new/guardrails/refunds/status": 0,
    },
    "plan": {"runs": 0, "days": 0, "methods/even/reward_lost": 25},
    "status": {"agents/prices/waiting": 0, "agents/prices/arms/b/reward": 0},
}
USUAL = "compare-table", "allocate-beta", "replay", "analyze", "plan", "status"
THOROUGH = "compare-leaps", "audit", "pretrain"


@pytest.fixture(autouse=True)
def in_the_users_folder(tmp_path, monkeypatch):
    shutil.copytree(SAMPLES / "results", tmp_path, dirs_exist_ok=True)
    shutil.copytree(SAMPLES / "prior", tmp_path / "prior")
    copied_store("linear-ts", tmp_path)
    monkeypatch.chdir(tmp_path)


def read(folder, name):
    return json.loads(Path(folder, f"{name}.json").read_text("utf-8"))


def at(summary, path):
    for key in path.split("/"):
        summary = summary[int(key) if isinstance(summary, list) else key]
    return summary


def keys(part, above=()):
    """Those of a summary, bar an agent's settings, which are under the names of their day."""
    if isinstance(part, dict) and above[-1:] != ("settings",):
        for key, value in part.items():
            yield (*above, key)
            yield from keys(value, (*above, key))
    elif isinstance(part, list) and part:
        yield from keys(part[0], above)


def assert_repeats(name, summary):
    released = read(name, "summary")
    assert set(keys(released)) <= set(keys(summary))
    for path, allowed in FIGURES[name].items():
        then = at(released, path)
        near = pytest.approx(then, rel=1e-4, abs=allowed) if isinstance(then, float) else then
        assert at(summary, path) == near, path


@pytest.mark.parametrize("name", cases(FIGURES, USUAL, THOROUGH))
def test_released_settings_repeat_their_run(name):
    getattr(tl, read(name, "settings")["command"])(f"{name}/settings.json", out="again")
    assert_repeats(name, summary := read("again", "summary"))
    if name == "compare-leaps":  # its `leaps` of 3 overrode the `leapfrog_steps` of 12 beside it
        played = summary["agents"]["short"]["settings"]
        assert (played.get("leaps") or played["leapfrog_steps"]) == 3


def test_a_released_study_file_runs_as_it_did():
    tl.compare("study.toml", out="again")
    assert_repeats("compare-table", read("again", "summary"))


@pytest.mark.thorough
def test_the_prior_of_a_backtest_keeps_its_choice_and_its_rates():
    assert tl.ItemPrior.load("backtest/prior").recommended == "ab-test"
    today = tl.allocate(pd.DataFrame({"words": ["amazing w1", "boring w2"]}), "backtest/prior")
    assert today.items["expected_rate"].iloc[0] == pytest.approx(0.033786, rel=1e-3)
