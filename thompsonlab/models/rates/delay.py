"""How late conversions come: an exponential delay, learned from those seen (Chapelle 2014)."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.models.elementwise import ratio
from thompsonlab.models.rates.periods import Periods

GRID = np.linspace(-0.5, 2.5, 61)  # the mean delay's log, over that of the delays seen so far


class Delays(NamedTuple):
    """The clock, its latest step, and the sum of all conversions' delays."""

    now: Array
    step: Array
    total: Array

    @classmethod
    def none(cls) -> Self:
        """Before any time has been given."""
        return cls(jnp.full((), -jnp.inf), jnp.zeros(()), jnp.zeros(()))

    def at(self, now: Array) -> Self:
        """With the clock moved on, if this is later."""
        moved = (now > self.now) & jnp.isfinite(self.now)
        step = jnp.where(moved, now - self.now, self.step)
        return self._replace(now=jnp.maximum(self.now, now), step=step)

    def maturity(self, periods: Periods) -> tuple[Array, Array]:
        """The share of each period's conversions that have come, and the variance of its log.

        A delay is seen only if it is shorter than its visit's age. Times are taken to be rounded
        down to the clock's step, as dates are.
        """
        count = periods.conversions.sum()
        seen = jnp.where(self.total > 0, ratio(self.total, count) + self.step / 2, 1)
        ages = self.now + self.step - (periods.first + periods.last) / 2
        ages = jnp.where(periods.first < jnp.inf, jnp.nan_to_num(ages / seen, nan=1), 1)
        shares = -jnp.expm1(-jnp.clip(ages, 1e-3, 1e3) * np.exp(-GRID)[:, None])
        likelihood = -count * (GRID + np.exp(-GRID)) - jnp.log(shares) @ periods.conversions
        weights = jax.nn.softmax(likelihood - GRID**2 / 2)
        overall = jnp.log((shares @ periods.trials.sum(1)) + 1e-9)
        variance = weights @ (overall - weights @ overall) ** 2
        return jnp.where(self.total > 0, weights @ shares, 1), (self.total > 0) * variance
