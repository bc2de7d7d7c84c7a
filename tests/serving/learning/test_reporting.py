"""However conversions are reported, the rate is that which the visits bring in the end."""

import numpy as np
import pytest

import thompsonlab as tl

pytestmark = pytest.mark.filterwarnings("error")


def played(reports, days=12, delay=2.0, own_times=False, visits=500, **options):
    """Four batches a day. Gives the agent, and the share of the visits that convert at all."""
    agent, rng = tl.live(["a"], seed=0, keep_log=10**6, **options), np.random.default_rng(0)
    pending, paid = [], 0
    for step in range(4 * days):
        made, now = agent.choose_many(visits, time=step / 4), step / 4 + 0.25
        converting = np.flatnonzero(rng.random(visits) < 0.1)
        pending += [(step / 4 + rng.exponential(delay), made[at].id) for at in converting]
        paid += len(converting)
        if reports(now):
            due, pending = (
                [p for p in sorted(pending) if (p[0] <= now) is k] for k in (True, False)
            )
            for time, number in due if own_times else ():
                agent.reward(number, 1, time=time)
            if not own_times:
                agent.reward([number for _, number in due], [1] * len(due), time=now)
    return agent, paid / (4 * days * visits)


def mean(agent):
    return agent.beliefs()["mean"]["a"]


def test_a_backlog_after_an_outage():
    agent, rate = played(lambda now: not 9 < now < 12)
    assert mean(agent) == pytest.approx(rate, rel=0.06)


def test_nightly_batches_that_give_each_conversions_own_time():
    agent, rate = played(lambda now: now % 1 == 0, own_times=True)
    assert mean(agent) == pytest.approx(rate, rel=0.06)


def test_expiring_every_decision_leaves_the_young_ones_young():
    agent, _ = played(lambda now: True)
    before = mean(agent)
    agent.expire()
    assert mean(agent) == pytest.approx(before, rel=0.005)


def test_an_agent_that_forgets_sooner_than_conversions_come():
    recipe = {"agent": "discounted-ts", "half_life": 1000.0}
    agent, rate = played(lambda now: True, days=8, visits=150, agent=recipe, draws=1)
    assert mean(agent) == pytest.approx(rate, rel=0.25)


@pytest.mark.parametrize("start", [0, 1.7e9])
def test_clocks_that_jitter_leave_prompt_clicks_prompt(start):
    agent, rng = tl.live(["a"], seed=0), np.random.default_rng(0)
    for hour in range(8):
        made = agent.choose_many(500, time=start + 3600 * hour + rng.random())
        agent.reward(made[:50], [1] * 50, time=start + 3600 * (hour + 1) + 1 + rng.random())
        if hour > 2:
            assert mean(agent) == pytest.approx(0.1, rel=0.02)


def test_refunds_leave_no_warning_once_all_are_booked():
    agent = tl.live(["a", "b"], seed=0)
    for day in range(14):
        agent.record(["a", "b"], [200, 250], 5000, time=day)
    with pytest.warns(UserWarning, match="rank has changed"):  # as it has, in what is known so far
        agent.record(["b"] * 7, [-100] * 7, 0, time=range(7))
    agent.record(["b"] * 7, [-100] * 7, 0, time=range(7, 14))
    assert not agent.beliefs().attrs["warnings"]
    with pytest.warns(UserWarning, match="refunds go beyond"):
        agent.record("a", -1000, 0, time=3)
    assert agent.beliefs()["mean"].tolist() == pytest.approx([2600 / 70_000, 0.03], rel=0.005)
