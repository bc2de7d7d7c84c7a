"""Calls that look innocent, and once gave a wrong answer or lost data in silence."""

import copy
import pickle
import stat

import pytest
from scipy import stats

import thompsonlab as tl


@pytest.mark.parametrize("scale", [0.1, 0.3, 0.7])
def test_scaled_draws_share_traffic_evenly_before_any_data(scale):
    agent = tl.live(list("abc"), {"agent": "uniform-ts", "scale": scale})
    limit = stats.norm.isf(1e-6) * (2 / 9 / 2000) ** 0.5
    assert agent.probabilities().tolist() == pytest.approx([1 / 3] * 3, abs=limit)


def test_an_ab_tests_winner_is_chosen_among_all_its_arms():
    agent = tl.live(["a", "b"], "ab-test", horizon=1000)
    agent.record(["a", "b"], [50, 10], trials=[100, 100])
    assert agent.choose(eligible=["b"]).arm == "b"
    assert agent.choose().arm == "a"


def test_linear_ts_takes_the_stated_noise():
    agent = tl.live(["a"], "linear-ts", model=tl.GLM(tl.Gaussian(5.0)), outcome="real")
    agent.record("a", 50, trials=25)  # as much as the prior is worth, so the mean halves
    limit = stats.norm.isf(1e-6) * (0.5 / 2000) ** 0.5
    assert agent.beliefs()["mean"]["a"] == pytest.approx(1, abs=limit)


def test_a_time_in_the_wrong_unit_is_refused_and_a_long_jump_must_be_asked_for():
    agent, now = tl.live(["a", "b"], half_life=7 * 86_400), 1_700_000_000
    agent.record(["a", "b"], [900, 100], trials=1000, time=now)
    for time, message in [(1000 * now, "after.*advance"), (now / 1000, "before")]:
        with pytest.raises(tl.InputError, match=message):
            agent.record("b", 1, time=time)
    assert agent.choose(time=now).propensity == 1
    agent.advance(1000 * now)
    assert agent.choose(time=1000 * now).propensity < 1


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda agent: setattr(agent, "explore", 0.02), "explore is fixed"),
        (lambda agent: agent.reward(True, 1), "no decision True"),
        (lambda agent: agent.choose_top("2"), "k is '2'; it must be a number"),
        (lambda agent: tl.live(["a"], explore="0.1"), "explore is '0.1'"),
    ],
)
def test_a_setting_is_neither_ignored_nor_misread(mistake, message):
    agent = tl.live(["a", "b"])
    agent.choose_many(2)
    with pytest.raises(tl.InputError, match=message):
        mistake(agent)


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda agent: pickle.loads(pickle.dumps(agent))])
def test_a_copy_goes_on_as_the_original_would(copied):
    agent = tl.live(["a", "b"])
    waiting = agent.choose()
    twin = copied(agent)
    for each in (agent, twin):
        each.reward(waiting, 1)
    assert twin.choose_many(20) == agent.choose_many(20)


def test_saving_keeps_a_files_permissions_and_the_link_to_it(tmp_path):
    agent, real, link = tl.live(["a", "b"]), tmp_path / "real", tmp_path / "link"
    agent.save(real)
    real.chmod(0o600)
    link.symlink_to(real)
    agent.add(["c"])
    agent.save(link)
    assert link.is_symlink()
    assert stat.S_IMODE(real.stat().st_mode) == 0o600
    assert tl.LiveAgent.load(real).arms == ["a", "b", "c"]
