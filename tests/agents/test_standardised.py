"""One way to scale: a name is one algorithm in `compare`, `live` and `replay`."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import thompsonlab as tl
from thompsonlab.agents.standardised import KEPT_ROWS


class Shop(tl.Environment):
    """Arm 0 pays more for young users and arm 1 for old ones, in any units."""

    unit: float = 1.0
    age_unit: float = 1.0

    def init(self, key):
        return jnp.zeros(())

    def spec(self, task, horizon):
        return self.spec_of(horizon, arms=2, features=1, outcome="real")

    def round(self, key, task):
        age, noise = jax.random.normal(key, (2,))
        means = self.unit * (10 + jnp.array([-age, age]))
        arms = tl.Arms(jnp.full((2, 1), self.age_unit * (4 + age)), jnp.ones(2, bool))
        return tl.Round(arms, means, means + self.unit * noise)


def history(rows, seed=0):
    rng = np.random.default_rng(seed)
    log = pd.DataFrame({"arm": rng.choice(["young", "old"], rows), "propensity": 0.5})
    log["context_age"] = 40 + 10 * (age := rng.normal(size=rows))
    return log.assign(reward=10 + np.where(log["arm"] == "old", age, -age) + rng.normal(size=rows))


def linear_agent(log=None, **options):
    agent = tl.live(["young", "old"], "linear-ts", context=["age"], outcome="real", **options)
    if log is not None:
        agent.record(log["arm"], log["reward"], context=log[["context_age"]].to_numpy())
    return agent


def test_compare_does_not_depend_on_units():
    def regret(unit, age_unit):
        study = tl.Study(name="shop", environment=Shop(unit, age_unit), agents=["linear-ts"])
        return tl.compare(study, runs=8, horizon=200).agents["linear-ts"].regret / unit

    plain = regret(1.0, 1.0)
    assert plain.mean() < 0.15 * 200 * np.sqrt(2 / np.pi)  # of what random play loses
    np.testing.assert_allclose(regret(2.0**20, 2.0**-15), plain, rtol=1e-3)


def test_all_commands_build_the_same_agent():
    study = tl.Study(name="shop", environment=Shop(), agents=["linear-ts"])
    winner = tl.compare(study, runs=8, horizon=200).agents["linear-ts"].agent
    log, options = history(50), {"context": ["age"], "outcome": "real", "seed": 1}
    own = tl.live(["young", "old"], winner, **options)
    own.record(log["arm"], log["reward"], context=log[["context_age"]].to_numpy())
    pd.testing.assert_frame_equal(own.beliefs([55]), linear_agent(log, seed=1).beliefs([55]))


def test_replay_does_not_depend_on_units_or_on_later_rows():
    from thompsonlab.evaluation.offline import rejection

    def choices(log):
        seen = []
        with pytest.MonkeyPatch.context() as patch:
            real = rejection.matches
            patch.setattr(
                rejection, "matches", lambda *given: seen.append(real(*given)) or seen[-1]
            )
            tl.replay(log, agents=["linear-ts"], runs=2)
        return seen[0]

    log = history(400)
    plain, early = choices(log), log.index < 200
    moved = log.assign(reward=1e6 * log["reward"] - 3, context_age=log["context_age"] / 1e3 + 7)
    assert (choices(moved) == plain).all()
    wild = choices(log.assign(reward=log["reward"].where(early, 1e6 * log["reward"])))
    assert (wild == plain)[early].all()
    assert (wild != plain).any()


@pytest.mark.parametrize("rows", [300, KEPT_ROWS + 2000])
def test_the_posterior_is_that_of_least_squares(rows):
    """The noise is taken to be the rewards' whole sd. A sorted history must not bias the units."""
    log = history(rows).sort_values("context_age")
    own, at = log[log["arm"] == "old"], np.array([55, 1])
    design = np.column_stack([own["context_age"], np.ones(len(own))])
    mean = at @ np.linalg.lstsq(design, own["reward"])[0]
    sd = log["reward"].std() * np.sqrt(at @ np.linalg.solve(design.T @ design, at))
    found = linear_agent(log).beliefs([55]).loc["old"]
    assert found["mean"] == pytest.approx(mean, abs=0.3 * sd)
    assert (found["high"] - found["low"]) / (2 * 1.645) == pytest.approx(sd, rel=0.15)


def test_the_unit_is_learned_though_the_first_rewards_are_all_zero():
    log = history(KEPT_ROWS + 100).assign(reward=0.0)
    agent = linear_agent(log)
    assert "No two rewards" in agent.beliefs([40]).attrs["warnings"][0]
    agent.record("old", 50.0, context=[40])
    beliefs = agent.beliefs([40])
    assert not any("No two rewards" in each for each in beliefs.attrs["warnings"])
    assert 0.01 < (beliefs["high"] - beliefs["low"]).max() < 0.2  # 3.3 sd of 50 / √(4197 · 2098)


def test_a_new_arm_does_not_inherit_the_rows_of_a_retired_one():
    agent = linear_agent(history(40).assign(reward=lambda log: 100.0 * (log["arm"] == "old")))
    agent.retire("old")
    agent.add(["old"])
    agent.record(["young"] * 100, [0.0, 1.0] * 50, context=[[40]] * 100)  # which restarts the agent
    new = agent.beliefs([40]).loc["old"]
    assert new["low"] < 0 < new["high"] < 50


def test_arms_with_no_features_get_an_intercept_each():
    class Coins(tl.Environment):
        def init(self, key):
            return jnp.array([0.2, 0.8])

        def spec(self, task, horizon):
            return self.spec_of(horizon, arms=2, features=0)

        def round(self, key, task):
            return self.clicks(key, tl.Arms(jnp.zeros((2, 0)), task >= 0), task)

    study = tl.Study(name="coins", environment=Coins(), agents=["laplace-ts"])
    assert tl.compare(study, runs=8, horizon=200).agents["laplace-ts"].regret.mean() < 15  # of 60
    with pytest.raises(tl.InputError, match="adds no intercept"):
        tl.compare(study, model=tl.GLM(per_arm=True), runs=8, horizon=200)


def test_equal_rows_are_still_merged_after_a_restart():
    """The history has room for only the 12 distinct rows, and overflows if rounding parts them."""
    world = tl.PriorPredictive(tl.GLM(per_arm=True), arms=3, context=np.eye(4))
    study = tl.Study(name="segments", environment=world, agents=["laplace-ts", "random"])
    assert list(tl.compare(study, runs=16, horizon=300).agents) == ["laplace-ts", "random"]
