"""What must not change a default agent's beliefs, for every kind of reward and of features."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import thompsonlab as tl

ARMS, ROWS = ["a", "b", "c"], 900
PAY = {
    "binary": lambda rng, effect: rng.random(ROWS) < expit(effect - 2),
    "unit": lambda rng, effect: expit(effect + rng.normal(size=ROWS)),
    "count": lambda rng, effect: rng.poisson(rng.gamma(4, 20 * np.exp(effect / 2))),
    "real": lambda rng, effect: effect + rng.normal(size=ROWS),
    "category": lambda rng, effect: rng.binomial(2, expit(effect)) / 2,
}
QUICK = ("binary", "none"), ("binary", "users"), ("real", "users")
CASES = [
    pytest.param((o, f), id=f"{o}-{f}", marks=[pytest.mark.thorough] * ((o, f) not in QUICK))
    for o in PAY
    for f in ("none", "users", "arms")
]


class Log(NamedTuple):
    outcome: str
    features: str
    rows: pd.DataFrame
    items: pd.DataFrame
    user: dict

    def agent(self, arms=ARMS):
        kind = {"values": [0, 0.5, 1]} if self.outcome == "category" else {"outcome": self.outcome}
        context = {"age": float, "device": ["phone", "desktop"]} if self.features == "users" else 0
        return tl.live(
            self.items.loc[arms] if self.features == "arms" else arms,
            **kind,
            context=context,
            seed=0,
        )

    def fed(self, agent, rows=None, batch=ROWS):
        rows = self.rows if rows is None else rows
        for first in range(0, len(rows), batch):
            part = rows.iloc[first : first + batch]
            agent.record(
                part["arm"], part["reward"], context=part if self.features == "users" else None
            )
        return agent

    def beliefs(self, agent):
        """(2, arms) The middles and widths of the 80% intervals."""
        found = agent.beliefs(
            self.user if self.features == "users" else None, level=0.8, draws=20_000
        )
        low, high = found.loc[ARMS, ["low", "high"]].to_numpy().T
        return np.array([(low + high) / 2, high - low])


@pytest.fixture(scope="module", params=CASES)
def log(request):
    (outcome, features), rng = request.param, np.random.default_rng(0)
    arm, age, phone = rng.integers(3, size=ROWS), rng.normal(size=ROWS), rng.random(ROWS) < 0.6
    reward = PAY[outcome](rng, arm / 3 + (arm - 1) * age / 2 + phone / 2)
    rows = {"arm": np.array(ARMS)[arm], "reward": reward.astype(float)}
    rows |= {"age": np.where(rng.random(ROWS) < 0.1, np.nan, age)}
    rows |= {"device": np.where(phone, "phone", "desktop")}
    items = pd.DataFrame({"price": [1.0, 2.0, 3.5]}, index=ARMS)
    return Log(outcome, features, pd.DataFrame(rows), items, {"age": 0.7, "device": "phone"})


@pytest.fixture(scope="module")
def usual(log):
    return log.beliefs(log.fed(log.agent()))


def assert_alike(found, usual):
    """Means within a quarter of an sd, and sds within 15%."""
    assert (np.abs(found[0] - usual[0]) < 0.25 * usual[1] / 2.563).all()
    np.testing.assert_allclose(found[1], usual[1], rtol=0.15)


pytestmark = pytest.mark.filterwarnings("ignore:A context had a missing number")


@pytest.mark.parametrize(("unit", "level"), [(1e-6, 0), (1e9, 3e10), (-1, 1e6)])
def test_units(log, usual, unit, level):
    rows = log.rows.assign(age=level + unit * log.rows["age"])
    scale, shift = (abs(unit), level) if log.outcome == "real" else (1, 0)
    rows["reward"] = shift + scale * rows["reward"]
    user = log.user | {"age": level + unit * log.user["age"]}
    other = log._replace(rows=rows, items=level + unit * log.items, user=user)
    assert_alike((other.beliefs(other.fed(other.agent())) - [[shift], [0]]) / scale, usual)


@pytest.mark.parametrize("by", ["reward", "arm", "age"])
@pytest.mark.filterwarnings("ignore:Recent rewards stray")
def test_row_order(log, usual, by):
    assert_alike(log.beliefs(log.fed(log.agent(), log.rows.sort_values(by))), usual)


@pytest.mark.filterwarnings("ignore:Recent rewards stray")
def test_rewards_that_come_sorted_over_many_calls_do_no_harm_or_are_told(log, usual):
    agent = log.fed(log.agent(), log.rows.sort_values("reward"), 30)
    found = log.beliefs(agent)
    if "fit" not in agent._monitor.warned:
        assert_alike(found, usual)


def test_batching(log, usual):
    assert_alike(log.beliefs(log.fed(log.agent(), batch=1)), usual)


def test_arm_order(log, usual):
    assert_alike(log.beliefs(log.fed(log.agent(["c", "a", "b"]))), usual)


def test_a_save_in_mid_run(log, tmp_path):
    agent = log.fed(log.agent(), log.rows[:400], 100)
    agent.save(tmp_path / "agent")
    both = [
        log.fed(each, log.rows[400:], 100)
        for each in (agent, tl.LiveAgent.load(tmp_path / "agent"))
    ]
    np.testing.assert_array_equal(*map(log.beliefs, both))


def test_other_data_would_be_noticed(log, usual):
    shuffled = log.rows.assign(arm=log.rows["arm"].map({"a": "c", "b": "b", "c": "a"}))
    with pytest.raises(AssertionError):
        assert_alike(log.beliefs(log.fed(log.agent(), shuffled)), usual)
