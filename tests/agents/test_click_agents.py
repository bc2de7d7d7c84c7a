import equinox as eqx
import jax.numpy as jnp
import numpy as np
import pytest

from thompsonlab.agents.ab_test import ABTest
from thompsonlab.agents.horizon_aware import HorizonAware
from thompsonlab.environments.base import all_available
from thompsonlab.models.base import Feedback, Spec
from thompsonlab.runtime.keys import root_key
from thompsonlab.samplers.generative.shared_effect import SharedEffect

KEY = root_key(0, "test")


def row(arm, clicks, shown):
    return Feedback(jnp.array([arm]), jnp.zeros((1, 0)), *jnp.array([[clicks], [shown]], float))


@eqx.filter_jit
def turn(agent, state, clicks):
    arm, state = agent.act(KEY, state, all_available(jnp.zeros((3, 0))))
    return arm, agent.update(state, row(arm, clicks[arm], 10))


@pytest.mark.parametrize(("share", "played"), [(0.5, [2, 8, 2]), (1.0, [4, 4, 4])])
def test_an_ab_test_splits_evenly_and_then_never_looks_again(share, played):
    agent, arms = ABTest(share), []
    state = agent.init(KEY, Spec(3, 0, 120, 3))
    for number in range(12):
        arm, state = turn(agent, state, jnp.array([1, 2 if number < 6 else 0, 1]))
        arms.append(arm)
    assert np.bincount(arms).tolist() == played


@pytest.mark.parametrize(("left", "chosen"), [(-50, 0), (0, 0), (1, 0), (1000, 1)])
def test_the_horizon_aware_agent_tries_an_unknown_arm_only_with_time_to_gain(left, chosen):
    agent = HorizonAware(SharedEffect(points=1))
    state = agent.update(agent.init(KEY, Spec(2, 0, 100 + left, 2)), row(0, 70, 100))
    assert agent.act(KEY, state, all_available(jnp.zeros((2, 0))))[0] == chosen
