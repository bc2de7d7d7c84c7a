"""How noisy each arm's rewards are, learned from its own residuals and from those of all arms."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from thompsonlab.models.elementwise import ratio
from thompsonlab.models.regression.autoscaling import UNKNOWN_SPREAD, QuasiFamily
from thompsonlab.models.regression.moments import RunningMoments

POOLED_ROWS = 3  # the pooled variance's weight, in rows, in the estimate of an arm with few
FADING_ROWS = 30  # that weight is halved once the arm has this many rows
QUIET_ROWS = 300  # its weight for an arm whose own variance is lower
MOST_RAISE = 2  # the largest factor by which it can raise that arm's variance


class Dispersion(NamedTuple):
    """The noise, as a multiple of the family's own variance.

    Attributes:
        values: (blocks,) Each block's.
        freedom: (blocks,) The degrees of freedom behind it.
        outlier_size: A scalar in the rewards' unit: the residuals' third moment over their second.
            If rewards are mostly zero, this is about the size of the others.
    """

    values: Array
    freedom: Array
    outlier_size: Array

    @classmethod
    def of(
        cls,
        quasi: QuasiFamily,
        rewards: RunningMoments,
        observed: Array,
        residuals: Array,
        fitted: Array,
    ) -> Self:
        """From each block's rewards, its observations of noise, and its `BlockFit.residuals`.

        `fitted` counts the observations behind those residuals, which lack the newest rows.
        """
        whole, (squares, cubes, fixed) = rewards.pooled(), residuals.T
        total = ratio(whole.squares, observed.sum() - 1) / quasi.variance(whole.mean)
        unknown = UNKNOWN_SPREAD**2 if quasi.linear else 1
        free = jnp.maximum(fitted - fixed, 0)
        # A run of equal rewards says nothing of how large the next different one will be.
        own, squares, cubes = (
            jnp.where(rewards.varied, part, 0) for part in (free, jnp.maximum(squares, 0), cubes)
        )
        pooled = _blended(squares.sum(), own.sum(), total, (1 + own.sum()) ** -2)
        values = _blended(squares, own, pooled, POOLED_ROWS / (1 + own / FADING_ROWS))
        # An arm that has yet to pay a rare large reward has too low a variance, and is dropped.
        values = jnp.clip(_blended(squares, own, pooled, QUIET_ROWS), values, MOST_RAISE * values)
        values = jnp.maximum(values, 100 * jnp.finfo(values.dtype).eps * total)
        freedom = jnp.minimum(free + POOLED_ROWS, free.sum() + 1)
        outlier_size = jnp.nan_to_num(ratio(cubes.sum(), squares.sum()), posinf=0, neginf=0)
        return cls(jnp.where(whole.varied & (total > 0), values, unknown), freedom, outlier_size)


def _blended(squares: Array, observed: Array, guess: Array, worth: Array | float) -> Array:
    return (squares + worth * guess) / (observed + worth)
