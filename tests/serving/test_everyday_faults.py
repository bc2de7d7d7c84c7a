"""Calls that look innocent, and once gave a wrong answer or lost data in silence."""

import copy
import pickle
import stat

import pandas as pd
import pytest
from scipy import stats

import thompsonlab as tl
from tests.serving.decisions import choices
from thompsonlab.data.events import read_events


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
    assert choices(twin.choose_many(20)) == choices(agent.choose_many(20))


def test_default_agents_and_their_policies_choose_independently(tmp_path):
    one, other = tl.live(["a", "b"]), tl.live(["a", "b"], seed=None)
    one.save(tmp_path / "agent")
    arms = [each.arm for each in one.choose_many(200)]
    policy = one.export()
    rivals = other, tl.LiveAgent(tl.Thompson(tl.ConjugateBeta()), ["a", "b"])
    pairs = [(arms, [each.arm for each in rival.choose_many(200)]) for rival in rivals]
    pairs += [[[p.choose().arm for _ in arms] for p in (copy.deepcopy(policy), policy)]]
    for first, second in pairs:
        assert stats.binomtest(sum(map(str.__eq__, first, second)), 200).pvalue > 1e-6
    assert [each.arm for each in tl.LiveAgent.load(tmp_path / "agent").choose_many(200)] == arms


def test_an_id_is_never_issued_twice(tmp_path):
    agent, path, made = tl.live(["a", "b"], seed=0), tmp_path / "agent", []
    for _ in range(8):
        made += agent.choose_many(2)
        agent.save(path)
        lost = agent.choose()
        for agent in (tl.live(["a", "b"], seed=0), tl.LiveAgent.load(path)):
            made.append(agent.choose())
            with pytest.raises(tl.InputError, match="made no decision"):
                agent.reward(lost.id, 1)
        del made[-2]  # the decision of the agent that was made again
    agent.reward(made[::-1], [1] * len(made))
    assert agent.log()["decision"].tolist() == [each.id for each in made]
    assert max(each.id for each in made) < 2**53


def test_replay_reads_the_log_however_names_are_spaced():
    arms = pd.DataFrame({"size": [1.0, 2.0]}, [" a", "b\u3000"])
    context = {"town": ["New York", "New York ", 1, "1"], "age": float, "age ": float}
    agent = tl.live(arms, "linear-ts", context=context)
    for town in ("New York ", "New York", "1"):
        user = {"town": town, "age": 1, "age ": 2}
        agent.reward(agent.choose_top(2, user, features=arms, time=20240230), [0, 1])
    assert agent.log()["context_town=New York"].tolist() == [1, 1, 1, 1, 0, 0]
    events = read_events(agent.log())
    assert (events.arms, events.users.shape) == (("a", "b"), (3, 4))  # of the first position


@pytest.mark.parametrize("visits", [1, 3])
def test_late_rewards_may_replace_every_zero_with_one_value(visits):
    late, prompt = (tl.live(["a", "b"], outcome="real", seed=0) for _ in "12")
    made = [agent.choose_many(visits, eligible="a", time=0) for agent in (late, prompt)]
    late.expire()
    late.reward(made[0], [19.99] * visits, time=0)
    prompt.reward(made[1], [19.99] * visits)
    pd.testing.assert_frame_equal(late.beliefs(), prompt.beliefs(), rtol=0.05)
    assert late.beliefs()["mean"]["a"] == pytest.approx(19.99)
    agent = tl.live(["a", "b"], outcome="real")
    made = agent.choose_many(visits, time=0)
    agent.expire()
    agent.reward(made, [80.0] * visits, time=1)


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
