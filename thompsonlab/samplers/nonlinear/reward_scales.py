"""The location and scale of real rewards, with all arms weighted alike, however often played."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from thompsonlab.models.elementwise import ratio
from thompsonlab.models.regression.autoscaling import UNKNOWN_SPREAD
from thompsonlab.samplers.nonlinear.first_rows import SURPRISE, FirstRows

LONGEST_TAIL = 8  # in multiples of `outlier_size`


class RewardScales(NamedTuple):
    """A reward is `zero` + `unit` times the predictor. Each arm that was tried counts alike.

    Attributes:
        outlier_size: A scalar in that unit: the third absolute moment over the second. It is 1.6
            for normal rewards. If most are zero, it is about the size of the others.
    """

    zero: Array
    unit: Array
    outlier_size: Array

    @classmethod
    def none(cls, clicks: bool) -> Self:
        """Before any rows. Clicks keep these."""
        zero = jnp.zeros(())
        return cls(zero, zero + (1 if clicks else UNKNOWN_SPREAD), zero)

    @classmethod
    def of(cls, rows: FirstRows) -> Self:
        """The unit is a single trial's sd. It is unknown until two rewards have differed."""
        real = rows.trials > 0
        counts = jax.ops.segment_sum(1.0 * real, rows.block, len(rows.counts))
        weights = ratio(1.0 * real, counts[rows.block] * (counts > 0).sum())
        first = ratio(rows.rewards[0], rows.trials[0])
        gaps = jnp.where(real, ratio(rows.rewards, rows.trials) - first, 0)
        mean, largest = weights @ gaps, jnp.abs(gaps).max()
        sizes = jnp.abs(ratio(gaps - mean, largest)) * jnp.sqrt(rows.trials)
        sd = jnp.sqrt(weights @ sizes**2)
        unit = jnp.where(sd > 0, largest * sd, UNKNOWN_SPREAD)
        return cls(first + mean, unit, ratio(weights @ sizes**3, sd**3))

    def standard(self, rewards: Array, trials: Array) -> Array:
        """Rows' mean rewards, in the predictor's unit. They are 0 until there is one."""
        known = (trials > 0) & (self.unit != UNKNOWN_SPREAD)
        return jnp.where(known, (ratio(rewards, trials) - self.zero) / self.unit, 0)

    def outgrown(self, rewards: Array, trials: Array) -> Array:
        """Whether a row lies so far out that the scales must be learned again at once."""
        far = jnp.abs(self.standard(rewards, trials)) > jnp.maximum(SURPRISE, 2 * self.outlier_size)
        return far | (self.unit == UNKNOWN_SPREAD) & (rewards != trials * self.zero)

    def unseen(self, key: Array, trials: Array, count: int) -> Array:
        """(count, blocks) Draws of what a rare reward, not seen so far, adds to a block's mean.

        Such a reward has a chance of about 1 in (trials + 1), and its size is Cauchy. So no arm is
        dropped for good. Draws come in mirrored pairs, which leave their mean where it was.
        """
        tails = jax.random.cauchy(key, (-(-count // 2), len(trials))) / (trials + 1)
        return self.outlier_size * jnp.vstack([tails, -tails])[:count].clip(
            -LONGEST_TAIL, LONGEST_TAIL
        )
