import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import thompsonlab as tl


class Known(tl.Environment):
    """Three arms that pay 0.2, 0.5 and 0.8 units on average: clicks, unless the unit is not 1."""

    unit: float = eqx.field(static=True, default=1.0)

    def init(self, key):
        return self.unit * jnp.array([0.2, 0.5, 0.8])

    def spec(self, task, horizon):
        return self.spec_of(horizon, 3, 0, outcome="binary" if self.unit == 1 else "real")

    def round(self, key, task):
        arms = tl.Arms(jnp.zeros((3, 0)), task > 0)
        if self.unit == 1:
            return self.clicks(key, arms, task)
        return tl.Round(arms, task, task + 0.1 * self.unit * jax.random.normal(key, (3,)))


def study(unit=1.0, trials=1):
    return tl.Study(name="known", environment=Known(unit, trials=trials), runs=16, horizon=400)


def test_regret_and_reward_are_net_of_costs_and_coverage_is_not(tmp_path):
    agents = ["always:0", "always:1", "always:2", "uniform-ts"]
    result = tl.compare(study(trials=4), agents=agents, costs=[0, 0.1, 0.7])
    figures = {name: result.figures(name) for name in agents}
    for name, net in zip(agents, [0.2, 0.4, 0.1], strict=False):
        assert figures[name]["regret"] == pytest.approx(400 * (0.4 - net), abs=1e-3)
        assert figures[name]["reward"] == pytest.approx(400 * net, abs=5 * np.sqrt(100 / 16))
    assert figures["uniform-ts"]["regret"] < 40  # it would lose 120 on the arm that pays most
    assert figures["uniform-ts"]["coverage"]["0.9"] > 0.6


def test_costs_are_in_the_rewards_own_unit_for_an_agent_in_standard_units():
    agents = ["linear-ts", "always:2"]
    result = tl.compare(study(1000.0), agents=agents, costs=[0, 100, 700])
    assert isinstance(result.agents["linear-ts"].agent, tl.Standardised)
    assert result.figures("always:2")["regret"] == pytest.approx(400 * 300, rel=1e-4)
    assert result.figures("linear-ts")["regret"] < 400 * 100  # the second best arm loses 200


def test_costs_and_a_fixed_policy_repeat_from_the_settings(tmp_path):
    first = tl.compare(
        "news", agents=["always:1"], costs=np.r_[0, 2, 0], runs=2, horizon=9, out=tmp_path
    )
    again = tl.compare(tmp_path / "settings.json")
    assert again.figures("always:1")["regret"] == first.figures("always:1")["regret"] > 9


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"agents": ["ucb"], "costs": [0, 0, 1]}, "ucb: It does not choose by draws"),
        ({"agents": {"own": lambda *_: None}, "costs": [0, 0, 1]}, "own: It runs outside JAX"),
        ({"costs": [0, 1]}, "each of the 3 arms"),
        ({"costs": [0, 1, np.nan]}, "each of the 3 arms"),
        ({"costs": {"a": 1}}, "each of the 3 arms"),
        ({"study": "logistic", "costs": [0] * 20}, "new arms in every round"),
        ({"study": "logistic", "agents": ["always:0"]}, "new arms in every round"),
        ({"agents": ["always:3"]}, "from 0 to 2"),
        ({"agents": ["always:b"]}, "numbered from 0"),
    ],
)
def test_mistakes_are_refused(arguments, message):
    with pytest.raises(tl.InputError, match=message):
        tl.compare(**{"study": study(), "agents": ["random"]} | arguments)
