import jax.numpy as jnp
import pytest

import thompsonlab as tl
from thompsonlab.agents.greedy import Random
from thompsonlab.testing import assert_agent_contract, assert_no_worse


class IgnoresAvailability(Random):
    def act(self, key, state, arms):
        return jnp.zeros((), int), state


class Growing(Random):
    def update(self, state, feedback):
        return feedback.rewards


class TrustsPadding(Random):
    def init(self, key, spec):
        return jnp.zeros(())

    def update(self, state, feedback):
        return state + feedback.rewards @ feedback.trials

    def act(self, key, state, arms):
        return jnp.where(jnp.isnan(state), -1, arms.available.argmax()), state


class ClaimsToBeEven(Random):
    def act(self, key, state, arms):
        return arms.available.argmax(), state

    def probabilities(self, key, state, arms, draws):
        return arms.available / arms.available.sum(), state


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (IgnoresAvailability, "ignores Arms.available"),
        (Growing, "structure, shapes and types"),
        (TrustsPadding, "After no data.*NaN"),
        (ClaimsToBeEven, "arm 0 in 100% of 400 choices.*33%"),
    ],
)
def test_a_broken_contract_is_named(kind, message):
    with pytest.raises(AssertionError, match=message):
        assert_agent_contract(kind())


def test_a_sound_agent_keeps_it():
    assert_agent_contract(tl.Thompson(tl.ConjugateBeta()), false_alarm=1e-6)


def test_a_clear_loser_fails_unless_the_margin_allows_it():
    shape = {"runs": 8, "horizon": 150, "false_alarm": 0.01}
    with pytest.raises(AssertionError, match=r"The agent lost .* over 8 runs"):
        assert_no_worse("random", "linear-ts", "logistic", **shape)
    assert_no_worse("random", "linear-ts", "logistic", margin=3, **shape)
