"""Tables whose rows are shuffled and shown once, with arms that pay by the row's class."""

import dataclasses

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.environments.base import Environment, Round, all_available
from thompsonlab.errors import InputError
from thompsonlab.models.base import Spec

EDIBLE, POISONED = 5.0, -35.0


class Classes(Environment):
    """An arm for each class, which pays 1 on that class's rows.

    Attributes:
        features: (rows, features) The last is a 1.
        labels: (rows,) Each row's class.
    """

    features: Array | np.ndarray
    labels: Array | np.ndarray
    arms: int = eqx.field(static=True)

    @property
    def knows_means(self) -> bool:
        return False

    def init(self, key: Array) -> Array:
        return jax.random.permutation(key, len(self.labels))

    def spec(self, task: Array, horizon: int) -> Spec:
        if horizon > len(self.labels):
            raise InputError(
                f"The horizon is {horizon:,}, but each of the {len(self.labels):,} rows is shown "
                "only once; lower it."
            )
        size = self.features.shape[1]
        return self.spec_of(horizon, self.arms, size, context=size)

    def round_at(self, key: Array, task: Array, number: Array) -> Round:
        features, label = (jnp.asarray(part)[task[number]] for part in (self.features, self.labels))
        return Round(all_available(jnp.tile(features, (self.arms, 1))), *self._pay(key, label))

    def _pay(self, key: Array, label: Array) -> tuple[Array, Array]:
        return (jax.nn.one_hot(label, self.arms),) * 2


class Mushrooms(Classes):
    """Leave it for 0, or eat it for 5. Half of the poisonous ones, of class 1, cost 35 instead."""

    def spec(self, task: Array, horizon: int) -> Spec:
        return dataclasses.replace(super().spec(task, horizon), outcome="real")

    def _pay(self, key: Array, label: Array) -> tuple[Array, Array]:
        harm = (POISONED - EDIBLE) * label * jnp.array([0.5, 1.0 * jax.random.bernoulli(key)])
        mean, paid = EDIBLE + harm
        return jnp.array([0, mean]), jnp.array([0, paid])
