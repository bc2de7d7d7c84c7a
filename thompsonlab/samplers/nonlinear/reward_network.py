"""A small network of rewards with a head for each arm, and the rows that it is trained on."""

import dataclasses
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from thompsonlab.models.base import Arms, Feedback, Spec, uncrossed, uncrossed_size
from thompsonlab.models.elementwise import ratio
from thompsonlab.models.regression.autoscaling import UNKNOWN_SPREAD
from thompsonlab.models.regression.quantiles import Quantiles
from thompsonlab.samplers.nonlinear.first_rows import FirstRows
from thompsonlab.samplers.nonlinear.reward_scales import RewardScales

Weights = tuple[Array, Array, Array]  # of two hidden layers and the heads; biases come last


class RewardNetwork(eqx.Module):
    """It sees features' quantiles, and a reward is `zero` + `unit` times its output.

    Attributes:
        moments: Whatever its optimiser keeps.
        context: As in `Spec`.
    """

    rows: FirstRows
    quantiles: Quantiles
    weights: Weights
    moments: Any
    zero: Array
    unit: Array
    context: int = eqx.field(static=True)
    per_arm: bool = eqx.field(static=True)

    @classmethod
    def start(cls, key: Array, spec: Spec, per_arm: bool, width: int, room: int) -> Self:
        """With random weights, and no optimiser yet."""
        if per_arm:
            spec.require_fixed_arms("A network with a head for each arm")
        features, heads = uncrossed_size(spec), spec.arms if per_arm else 1
        shapes = (width, features + 1), (width, width + 1), (heads, width + 1)
        first, second, last = (
            jax.random.normal(jax.random.fold_in(key, layer), shape) * (2 / shape[1]) ** 0.5
            for layer, shape in enumerate(shapes)
        )
        rows, quantiles = FirstRows.empty(room, features, heads), Quantiles.none(features)
        weights, zero, unit = (first, second, last / 4), jnp.zeros(()), jnp.ones(())
        return cls(rows, quantiles, weights, None, zero, unit, spec.context, per_arm)

    def own(self, feedback: Feedback) -> Feedback:
        """The rows with raw features, and with heads for arms."""
        rows = feedback.cleaned()
        head = rows.arm.astype(jnp.int32) * self.per_arm
        return Feedback(head, uncrossed(rows.features, self.context), rows.rewards, rows.trials)

    def rescaled(self) -> Self:
        """With the scales of its rows, after which the next refit is not yet due."""
        (zero, unit, _), rows = RewardScales.of(self.rows), self.rows.refitted()
        quantiles = Quantiles.of(rows.features, rows.size)
        unit = jnp.where(unit == UNKNOWN_SPREAD, 1, unit)
        return dataclasses.replace(self, rows=rows, quantiles=quantiles, zero=zero, unit=unit)

    def hidden(self, weights: Weights, features: Array) -> Array:
        """(..., width + 1) The last hidden layer at raw features, and a 1."""
        layer = 3 * (self.quantiles(features) - 0.5)
        for matrix in weights[:2]:
            layer = jax.nn.relu(layer @ matrix[:, :-1].T + matrix[:, -1])
        return jnp.concatenate([layer, jnp.ones((*layer.shape[:-1], 1))], -1)

    def on_offer(self, weights: Weights, arms: Arms) -> Array:
        """(arms, width + 1) `hidden` for a round's arms."""
        return self.hidden(weights, uncrossed(arms.features, self.context))

    def standard(self, rewards: Array, trials: Array) -> Array:
        """Rows' mean rewards, in the output's unit."""
        return (ratio(rewards, trials) - self.zero) / self.unit

    def loss(self, weights: Weights, key: Array, batch: int) -> Array:
        """Half the mean squared error of a row, estimated on a random batch."""
        rows, at = self.rows, jax.random.randint(key, (batch,), 0, jnp.maximum(self.rows.size, 1))
        outputs = (self.hidden(weights, rows.features[at]) * weights[2][rows.block[at]]).sum(1)
        errors = outputs - self.standard(rows.rewards[at], rows.trials[at])
        return jnp.mean(rows.trials[at] * errors**2) / 2
