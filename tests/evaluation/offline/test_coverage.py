"""How often intervals hold the truth, and equal arms get a winner, on each kind of log."""

import numpy as np
import pytest
from scipy import stats

from tests.evaluation.offline import logs
from thompsonlab.evaluation.offline import rejection
from thompsonlab.evaluation.offline.valuing import value_learner
from thompsonlab.evaluation.offline.verdict import judge

ALARM = 1e-4
SINGLE = [(), *((kind,) for kind in logs.TRAFFIC + logs.LEVELS + logs.SIZES + logs.USERS)]


def generator(seed, kinds):
    """Each kind's own. Thompson logs of seeds 1 and 2 served in tuning, so they take others."""
    return np.random.default_rng([seed + 10 * ("thompson" in kinds), *"+".join(kinds).encode()])


def assert_honest(kinds, found):
    print(f"\n{'+'.join(kinds) or 'clean'}: {found}")
    assert found["given"] > found["logs"] / 2  # each log has two policies
    assert stats.binom.cdf(found["covering"], found["given"], 0.94) > ALARM
    assert stats.binom.sf(found["a"] + found["b"] - 1, found["logs"], 0.05) > ALARM


@pytest.mark.thorough
@pytest.mark.parametrize("kinds", [("ramp", "halving"), ("heavier",), ("jackpot", "sticky")])
def test_equal_arms_are_covered_and_level(kinds):
    # A log that no jackpot came in looks like one of clicks: 22% do at 1,500 events, 1% at 4,500.
    length = 4500 if "jackpot" in kinds else 1500
    assert_honest(kinds, logs.measure(kinds, 150, length, np.random.default_rng(0)))


def test_students_interval_fails_on_those_rewards():
    made, truth = logs.simulate(["heavier"], 300, 1500, np.random.default_rng(0))
    ends = [
        stats.ttest_1samp(log.rewards[log.played == 0], 0).confidence_interval() for log in made
    ]
    assert stats.binom.cdf(sum(low <= truth[0] <= high for low, high in ends), 300, 0.94) < ALARM


@pytest.mark.parametrize("kinds", [("ramp", "halving", "sticky"), ("noon", "jump", "lognormal")])
def test_a_large_lift_is_found_and_measured(kinds):
    (log,), truth = logs.simulate(kinds, 1, 200_000, np.random.default_rng(0), lift=1.0)
    verdict = logs.judged(log)
    assert verdict.winner == "a"
    value, low, high = verdict.agents["a"].estimate
    assert abs(value - truth[0]) < high - low < truth[0] / 2


@pytest.mark.slow
@pytest.mark.parametrize("kinds", SINGLE + logs.pairs(), ids="+".join)
def test_published_coverage(kinds):
    rng = generator(1, kinds)
    assert_honest(kinds, logs.measure(kinds, 100 if kinds[1:] else 400, 3000, rng))


@pytest.mark.slow
@pytest.mark.parametrize("kinds", [*SINGLE, ("ramp", "halving")], ids="+".join)
def test_published_power(kinds):
    rng = generator(2, kinds)
    found = logs.measure(kinds, 50, 40_000, rng, lift=0.2)
    print(f"\n{'+'.join(kinds) or 'clean'}: {found}")
    assert stats.binom.sf(found["b"] - 1, found["logs"], 0.025) > ALARM


@pytest.mark.slow
@pytest.mark.parametrize("kinds", [("ramp", "halving"), ("lognormal", "sticky")], ids="+".join)
def test_published_agents_that_learn(kinds):
    import jax

    from thompsonlab.registry.real_traffic import named_agent, traffic_problem

    made, truth = logs.simulate(kinds, 200, 2000, np.random.default_rng(3))
    spec, found = rejection.problem_spec(made[0]), []
    names = ["linear-ts", "epsilon-greedy"]
    agents = {name: named_agent(name, name, traffic_problem(spec))[0] for name in names}
    for number, log in enumerate(made):
        keys, valued = jax.random.split(jax.random.key(number), 3), {}
        for name, agent in agents.items():
            served = rejection.as_served(agent, log, spec)
            passes = np.array([rejection.matches(*served, key) for key in keys])
            valued[name] = value_learner(log, passes, False)
        found.append(judge(log, valued))
    _, low, high = np.transpose([each.estimate for v in found for each in v.agents.values()])
    counts = {"logs": len(made), "given": int(np.isfinite(low).sum())}
    counts["covering"] = int(((low <= truth[0]) & (truth[0] <= high)).sum())
    wins = {
        key: [v.winner for v in found].count(name) for key, name in zip("ab", names, strict=True)
    }
    assert_honest(kinds, counts | wins)
