"""Real users, each shown once, who pay what a table says that they paid."""

from typing import NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.environments.base import Environment, Round
from thompsonlab.errors import InputError
from thompsonlab.models.base import Arms, Spec
from thompsonlab.models.outcomes import Outcome

SLATES = 5000


class Audience(NamedTuple):
    """A run's items, and its users in the order of their visits."""

    items: Array
    users: Array


class UserOutcomes(Environment):
    """A run plays one slate of items, for the users who have an outcome for any of them.

    An item without one is unavailable to that user. Make it with `of`.

    Attributes:
        rewards: (users, items) From 0 to 1, with NaN for no outcome.
        contexts: (users, features) The last is a 1.
        attributes: (items, any) What agents know of each item.
        slates: (slates, arms) The items in each.
        longest: The longest horizon, which is the fewest users that any slate has.
    """

    rewards: Array | np.ndarray
    contexts: Array | np.ndarray
    attributes: Array | np.ndarray
    slates: Array | np.ndarray
    longest: int = eqx.field(static=True)
    outcome: Outcome = eqx.field(static=True)

    @classmethod
    def of(
        cls,
        rewards: np.ndarray,
        contexts: np.ndarray,
        attributes: np.ndarray,
        arms: int,
        outcome: Outcome,
    ) -> Self:
        """With random slates of so many different items."""
        known = np.ascontiguousarray(~np.isnan(rewards.T))
        orders = np.tile(np.arange(len(known), dtype=np.int32), (SLATES, 1))
        slates = np.random.default_rng(0).permuted(orders, axis=1)[:, :arms].copy()
        longest = min(np.count_nonzero(known[slate].any(0)) for slate in slates)
        return cls(rewards, contexts, attributes, slates, int(longest), outcome)

    @property
    def knows_means(self) -> bool:
        return False

    def init(self, key: Array) -> Audience:
        slate_key, order_key = jax.random.split(key)
        items = jnp.asarray(self.slates)[jax.random.randint(slate_key, (), 0, len(self.slates))]
        absent = jnp.isnan(jnp.asarray(self.rewards)[:, items]).all(1)
        order = jnp.argsort(jax.random.uniform(order_key, absent.shape) + 2 * absent)
        return Audience(items, order[: self.longest])

    def spec(self, task: Audience, horizon: int) -> Spec:
        if horizon > self.longest:
            raise InputError(
                f"The horizon is {horizon:,}, but a user is shown only once, and some tasks have "
                f"only {self.longest:,} new users; lower it."
            )
        size, attributes = self.contexts.shape[1], jnp.asarray(self.attributes)[task.items]
        return self.spec_of(
            horizon,
            len(task.items),
            size,
            attributes=attributes,
            outcome=self.outcome,
            context=size,
        )

    def round_at(self, key: Array, task: Audience, number: Array) -> Round:
        user = task.users[number % self.longest]  # a last batch is padded beyond the horizon
        cells = jnp.asarray(self.rewards, float)[user, task.items]
        features = jnp.tile(jnp.asarray(self.contexts, float)[user], (len(cells), 1))
        rewards = jnp.nan_to_num(cells)
        return Round(Arms(features, ~jnp.isnan(cells)), rewards, rewards)
