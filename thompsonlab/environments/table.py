"""Bandits made from a labelled table."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.environments.base import OneTask, Round, all_available
from thompsonlab.models.base import Spec


class RandomRows(OneTask):
    """Each round offers random rows of a table, and the chosen row pays its label.

    Attributes:
        features: (rows, features)
        rates: (rows,) The label, or the share of successes where it counts several trials.
        fitted: (rows,) The rate that the model fits to the whole table. A label has no
            probability behind it that we know, so intervals are checked against this instead.
        arms: The number of rows offered in a round.
    """

    features: Array | np.ndarray
    rates: Array | np.ndarray
    fitted: Array | np.ndarray
    arms: int = eqx.field(static=True, default=20)

    @property
    def knows_means(self) -> bool:
        return False

    def spec(self, task: tuple[()], horizon: int) -> Spec:
        return self.spec_of(horizon, self.arms, self.features.shape[1], fixed_arms=False)

    def round(self, key: Array, task: tuple[()]) -> Round:
        row_key, click_key = jax.random.split(key)
        rows = jax.random.randint(row_key, (self.arms,), 0, len(self.rates))
        features, rates, fitted = (
            jnp.asarray(column)[rows] for column in (self.features, self.rates, self.fitted)
        )
        return self.clicks(click_key, all_available(features), rates)._replace(truth=fitted)


class FixedRows(OneTask):
    """The same arms in every round and run, each paying 1 at its own rate.

    Attributes:
        features: (arms, features)
        rates: (arms,)
    """

    features: Array | np.ndarray
    rates: Array | np.ndarray

    def spec(self, task: tuple[()], horizon: int) -> Spec:
        arms, features = self.features.shape
        return self.spec_of(horizon, arms, features, distinct=arms)

    def round(self, key: Array, task: tuple[()]) -> Round:
        features, rates = jnp.asarray(self.features), jnp.asarray(self.rates)
        return self.clicks(key, all_available(features), rates)
