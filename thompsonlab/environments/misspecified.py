"""Three arms and a user's context, in ways that break a textbook model's assumptions."""

from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.environments.base import Environment, Round, all_available
from thompsonlab.errors import look_up
from thompsonlab.models.base import Spec
from thompsonlab.models.outcomes import Outcome

ARMS, USER_FEATURES = 3, 2

# From a key and each arm's effect, which is about standard normal, to mean rewards and rewards.
Pay = Callable[[Array, Array, int], tuple[Array, Array]]
# From a key and the user's features to those that drive rewards, and those that an agent sees.
Show = Callable[[Array, Array], tuple[Array, Array]]


def _normal(level: float = 0, unit: float = 1) -> Pay:
    def pay(key: Array, effects: Array, _: int) -> tuple[Array, Array]:
        means = level + unit * effects / 2
        return means, means + unit * jax.random.normal(key, means.shape)

    return pay


def _heavy_tails(key: Array, effects: Array, _: int) -> tuple[Array, Array]:
    return 10 + 2 * effects, 10 + 2 * effects + 3 * jax.random.t(key, 2.5, effects.shape)


def _mostly_zeros(key: Array, effects: Array, _: int) -> tuple[Array, Array]:
    rates, (buy_key, size_key) = 0.04 * jnp.exp(effects / 2), jax.random.split(key)
    sizes = 60 * jax.random.exponential(size_key, rates.shape)
    return 60 * rates, jax.random.bernoulli(buy_key, rates) * sizes


def _rare_clicks(key: Array, effects: Array, trials: int) -> tuple[Array, Array]:
    rates = jax.nn.sigmoid(effects / 2 - 7.6)
    return rates, jax.random.bernoulli(key, rates, (trials, ARMS)).sum(0, dtype=rates.dtype)


def _overdispersed(key: Array, effects: Array, _: int) -> tuple[Array, Array]:
    means = 500 * jnp.exp(effects / 4)
    return means, jnp.round(means * jax.random.exponential(key, (2, ARMS)).mean(0))


def _as_is(_: Array, user: Array) -> tuple[Array, Array]:
    return user, user


def _no_features(_: Array, user: Array) -> tuple[Array, Array]:
    return 0 * user, user[:0]


def _unscaled(_: Array, user: Array) -> tuple[Array, Array]:
    return user, user * np.array([1e-4, 5e4]) + np.array([0, 2e5])


def _collinear(key: Array, user: Array) -> tuple[Array, Array]:
    nearly = user[1] + 0.01 * jax.random.normal(key)
    return user, jnp.hstack([user, 1000 * user[0], nearly, user.sum()])


def _missing(key: Array, user: Array) -> tuple[Array, Array]:
    """A user who withholds the first number behaves as if it were 1. It is shown as its mean."""
    missing = jax.random.bernoulli(key, 0.3)
    shown = jnp.stack([jnp.where(missing, 0, user[0]), user[1], missing])
    return user.at[0].set(jnp.where(missing, 1, user[0])), shown


class Scenario(NamedTuple):
    """One way for a model to be wrong. A round serves `trials` visitors."""

    about: str
    outcome: Outcome
    pay: Pay
    show: Show = _as_is
    trials: int = 1


SCENARIOS = {
    "textbook": Scenario("Normal rewards and features, all near 1 in size.", "real", _normal()),
    "large-rewards": Scenario("Rewards near 5 million.", "real", _normal(5e6, 1e6)),
    "tiny-rewards": Scenario("Rewards of a few millionths.", "real", _normal(5e-6, 1e-6)),
    "raw-features": Scenario(
        "One feature near 0.0001, and one near 200,000.", "real", _normal(), _unscaled
    ),
    "heavy-tails": Scenario(
        "Student's t noise, with 2.5 degrees of freedom.", "real", _heavy_tails
    ),
    "mostly-zeros": Scenario(
        "About 4% of visitors pay an exponential amount, with a mean of 60.",
        "real",
        _mostly_zeros,
        _no_features,
    ),
    "rare-clicks": Scenario(
        "About 0.05% click, and a round serves 50 like visitors.", "binary", _rare_clicks, trials=50
    ),
    "overdispersed": Scenario(
        "Counts near 500, whose sd is 70% of their mean.", "count", _overdispersed
    ),
    "collinear": Scenario(
        "Five features that hold two numbers between them.", "real", _normal(), _collinear
    ),
    "missing": Scenario(
        "A feature is missing for 30% of users, who differ from the rest.",
        "real",
        _normal(),
        _missing,
    ),
}


class Misspecified(Environment):
    """Each run draws every arm's level, and its weights for a user's two standard normal features.

    An agent sees the scenario's features and then a 1.
    """

    scenario: str = eqx.field(static=True)

    @classmethod
    def named(cls, scenario: str) -> "Misspecified":
        """The environment of one of `SCENARIOS`."""
        return cls(scenario, trials=look_up("scenario", scenario, SCENARIOS).trials)

    def init(self, key: Array) -> Array:
        return jax.random.normal(key, (ARMS, USER_FEATURES + 1)) * np.array([0.5, 0.5, 0.7])

    def spec(self, task: Array, horizon: int) -> Spec:
        features = jax.eval_shape(self.round, jax.random.key(0), task).arms.features.shape[1]
        outcome = SCENARIOS[self.scenario].outcome
        return self.spec_of(horizon, ARMS, features, outcome=outcome, context=features)

    def round(self, key: Array, task: Array) -> Round:
        scenario, (user_key, show_key, pay_key) = SCENARIOS[self.scenario], jax.random.split(key, 3)
        user, shown = scenario.show(show_key, jax.random.normal(user_key, (USER_FEATURES,)))
        means, rewards = scenario.pay(pay_key, task @ jnp.append(user, 1), self.trials)
        return Round(all_available(jnp.tile(jnp.append(shown, 1), (ARMS, 1))), means, rewards)
