"""A posterior known only by its log density, such as one written in NumPyro or PyMC."""

from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.errors import InputError
from thompsonlab.models.base import Arms, Feedback, Model, Spec
from thompsonlab.runtime.programs import light_program
from thompsonlab.runtime.traced import Traced


class Density(Model):
    """The whole posterior stands in the prior's place, and rows of feedback add nothing to it.

    Attributes:
        log_density: Of a vector of unconstrained parameters, up to a constant.
        starts: (any, parameters) Scattered points where it is finite, for chains to start from.
        peak: (parameters,) A point at or near a mode.
    """

    log_density: Callable[[Array], Array] = eqx.field(static=True)
    starts: Array
    peak: Array

    @classmethod
    def around(cls, log_density: Callable[[Array], Array], centre: Array | np.ndarray) -> "Density":
        """Scatter starts within 2 of `centre`, as Stan does, and climb from the best of them."""
        from scipy import optimize

        traced = Traced(log_density, np.asarray(centre), twice_differentiated=True)
        compiled = _cost.compiled(traced, np.asarray(centre))

        def cost(at: np.ndarray) -> tuple[float, np.ndarray]:
            value, slope = compiled(at)
            return float(value), np.asarray(slope)

        tried = np.asarray(centre) + np.random.default_rng(0).uniform(-2, 2, (64, len(centre)))
        costs = np.array([value + 0 * slope.sum() for value, slope in map(cost, tried)])
        if not np.isfinite(costs).any():
            raise InputError(
                "The model's log density or its gradient is not finite anywhere near its starting "
                "point; check that the observed values are possible under it."
            )
        starts, best = tried[np.isfinite(costs)], tried[np.nanargmin(costs)]
        climbed = optimize.minimize(cost, best, jac=True, method="L-BFGS-B")
        peak = climbed.x if np.isfinite(climbed.fun) else best
        return cls(traced, *jax.device_put((starts, peak)))

    def prior_centre(self, spec: Spec) -> Array:
        return self.peak[None]

    def sample_prior(self, key: Array, spec: Spec) -> Array:
        return jax.random.choice(key, self.starts)[None]

    def log_prior(self, parameters: Array) -> Array:
        return self.log_density(parameters[0])

    def log_likelihood(self, parameters: Array, rows: Feedback) -> Array:
        return jnp.zeros_like(rows.trials)

    def mean_reward(self, parameters: Array, arms: Arms) -> Array:
        raise InputError("A bare log density has no arms; an agent needs a Model, such as a GLM.")

    def sample_reward(self, key: Array, parameters: Array, rows: Feedback) -> Array:
        raise InputError("A bare log density cannot simulate data; leave out calibrate.")


@light_program
def _cost(log_density: Traced, at: Array) -> tuple[Array, Array]:
    return jax.value_and_grad(lambda at: -log_density(at))(at)
