"""One row's effect on a Gaussian belief about its predictor, by matching the mean and variance."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.models.base import Feedback
from thompsonlab.models.elementwise import ratio
from thompsonlab.models.regression.families import Family, Gaussian

LONGEST_STEPS = 8, 4, 4, 2, 2, 2, 1, 1, 1, 1  # of Newton's method
NODES = np.linspace(-3.6, 3.6, 25)  # quadrature nodes, sinh(node) sds from the mode, for long tails


class Match(NamedTuple):
    """The slope and minus the curvature of the row's log evidence, in the predictor's mean."""

    slope: Array
    curvature: Array

    def site(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """The precision, and that times the mean, of a Gaussian that acts as the row does."""
        left = jnp.maximum(1 - self.curvature * variance, 1e-6)
        return self.curvature / left, (self.slope + self.curvature * mean) / left


def matched(family: Family, mean: Array, variance: Array, rewards: Array, trials: Array) -> Match:
    """For rows whose predictors have these means and variances. Padding has no effect."""
    if isinstance(family, Gaussian):
        spread = family.noise_sd**2 + trials * variance
        return Match((rewards - trials * mean) / spread, trials / spread)
    rows = Feedback(jnp.zeros_like(trials, int), jnp.zeros((len(trials), 0)), rewards, trials)
    variance = jnp.maximum(variance, 1e-12)

    def newton(shift: Array, longest: Array) -> tuple[Array, Array]:
        first, second = family.slopes(mean + shift, rows)
        step = (variance * first - shift) / (1 + variance * second)
        return shift + jnp.clip(step, -longest, longest), variance / (1 + variance * second)

    mode, widths = jax.lax.scan(newton, jnp.zeros_like(mean), jnp.array(LONGEST_STEPS))
    shifts = mode + jnp.sqrt(widths[-1]) * np.sinh(NODES)[:, None]
    likelihood = jax.vmap(family.log_likelihood, (0, None))(mean + shifts, rows)
    likelihood = jnp.nan_to_num(likelihood, nan=-jnp.inf, neginf=-jnp.inf)
    log_weights = likelihood - shifts**2 / (2 * variance) + np.log(np.cosh(NODES))[:, None]
    weights = jax.nn.softmax(log_weights, 0)
    moved = (weights * shifts).sum(0)
    narrowed = 1 - (weights * (shifts - moved) ** 2).sum(0) / variance
    # Where the row changes little, rounding would swamp those differences.
    first, second = family.slopes(mean + moved, rows)
    slight = (variance * second < 1e-2) & (variance < 0.1)
    slope = jnp.where(slight, first, moved / variance)
    curvature = jnp.where(
        slight, second / (1 + variance * second), ratio(narrowed.clip(0, 1), variance)
    )
    return Match(*(jnp.where(trials > 0, part, 0) for part in (slope, curvature)))


def mean_click_logit(mean: Any, variance: Any, xp: Any = jnp) -> Any:
    """The logit of a click's probability, when the logit of its rate is normal.

    An approximation in closed form. It has MacKay's slope at a mean of 0, and tends to the exact
    `mean + variance / 2` for rare clicks, where his formula is too high. `xp` may be NumPy.
    """
    widening = xp.sqrt(1 + np.pi / 8 * variance)
    return mean - variance / 2 * xp.tanh(np.pi / 4 * mean / (widening * (widening + 1)))


def matched_click(mean: Array, variance: Array, click: Array) -> Match:
    """As `matched` for one trial of a logistic regression, from `mean_click_logit`."""

    def with_slope(at: Array) -> tuple[Array, Array]:
        return jax.jvp(lambda at: mean_click_logit(at, variance), (at,), (jnp.ones_like(at),))

    (logit, first), (_, second) = jax.jvp(with_slope, (mean,), (jnp.ones_like(mean),))
    rate = jax.nn.sigmoid(logit)
    curvature = first**2 * rate * (1 - rate) - second * (click - rate)
    return Match(first * (click - rate), jnp.maximum(curvature, 0))


def conditioned(mean: Array, root: Array, loading: Array, match: Match) -> tuple[Array, Array]:
    """The weights' mean and root after the row, whose `loading` is root @ its features.

    The weights are `mean + noise @ root`. Potter's square-root form keeps their covariance positive
    definite in any precision.
    """
    direction = loading @ root
    left = jnp.sqrt(jnp.maximum(1 - match.curvature * (loading @ loading), 0))
    shrunk = root - jnp.outer(match.curvature / (1 + left) * loading, direction)
    return mean + match.slope * direction, shrunk
