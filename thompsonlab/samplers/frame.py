"""Coordinates in which a posterior is close to a standard normal, from its Laplace fit."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular

from thompsonlab.models.base import Model, Spec
from thompsonlab.models.programs.density import Density
from thompsonlab.models.regression.glm import GLM
from thompsonlab.samplers.gaussian import factorise
from thompsonlab.samplers.history import History, log_posterior
from thompsonlab.samplers.newton import fit_posterior

PROBES = 16


class Frame(NamedTuple):
    """parameters = origin + axes · white. A poor frame slows an exact sampler, but cannot bias it.

    Attributes:
        origin: (blocks, size) The posterior's mode.
        axes: (blocks, size, size) A square root of the covariance. A Laplace fit's is triangular.
    """

    origin: Array
    axes: Array

    @classmethod
    def of_prior(cls, model: Model, spec: Spec) -> Self:
        """The frame before any data, with unit axes where the prior is not concave."""
        centre = model.prior_centre(spec)
        if isinstance(model, Density) and model.fit is not None:
            return cls.round(centre).refit(model, History.empty(spec))
        _, precision = model.prior_curvature(centre)
        return cls.round(centre)._moved(centre, factorise(precision))

    @classmethod
    def round(cls, origin: Array, sd: float = 1.0) -> Self:
        """The frame of independent parameters with one sd."""
        return cls(origin, jnp.tile(sd * jnp.eye(origin.shape[1]), (len(origin), 1, 1)))

    def refit(self, model: Model, history: History) -> Self:
        """The frame for these data, or this one if Newton's method finds no curvature to use."""
        fit = fit_posterior(model, history, self.origin)
        if isinstance(model, GLM):
            return self._moved(fit.mode, fit.factor)
        # A hierarchy that was not recentred has no mode: Newton's method drives a scale to zero.
        collapsed = ~fit.converged & (fit.factor.max() ** 2 > 1 / jnp.finfo(fit.factor.dtype).eps)
        return self._moved(jnp.where(collapsed, jnp.nan, fit.mode), fit.factor)

    def parameters(self, white: Array) -> Array:
        """The parameters at these coordinates."""
        return self.origin + jnp.einsum("bij,...bj->...bi", self.axes, white)

    def start(self, key: Array, model: Model, spec: Spec) -> Array:
        """The coordinates of a prior draw. One that lies far outside the frame is drawn again."""
        prior_key, normal_key = jax.random.split(key)
        offset = model.sample_prior(prior_key, spec) - self.origin
        white = solve_triangular(self.axes, offset[..., None])[..., 0]
        return jnp.where(jnp.abs(white) < 8, white, jax.random.normal(normal_key, white.shape))

    def gradient(self, model: Model, history: History, white: Array) -> Array:
        """The log posterior's gradient in these coordinates."""
        at = self.parameters(white)
        if isinstance(model, GLM):  # its gradient has a closed form; the compiler drops the Hessian
            likelihood = history.total(lambda _, rows: model.curvature(at, rows)[0])
            slope = likelihood + model.prior_curvature(at)[0]
        else:
            slope = jax.grad(log_posterior, argnums=2)(model, history, at)
        return jnp.einsum("bij,bi->bj", self.axes, slope)

    def white(self, parameters: Array) -> Array:
        """The coordinates of these parameters."""
        return jnp.linalg.solve(self.axes, (parameters - self.origin)[..., None])[..., 0]

    def or_closer(self, other: Self, key: Array, model: Model, history: History) -> Self:
        """Of two frames, the one whose standard normal has the higher evidence lower bound.

        The mode of a funnel lies deep in its neck, where a Laplace fit is worse than none.
        """
        noise = jax.random.normal(key, (PROBES, *self.origin.shape))
        points = jnp.concatenate([each.parameters(noise) for each in (self, other)])
        values = jax.lax.map(lambda at: log_posterior(model, history, at), points).reshape(2, -1)
        volumes = jnp.linalg.slogdet(jnp.stack([self.axes, other.axes]))[1].sum(1)
        mine, theirs = jnp.nan_to_num(values.mean(1) + volumes, nan=-jnp.inf)
        return jax.tree.map(lambda *pair: jnp.where(mine > theirs, *pair), self, other)

    def _moved(self, origin: Array, factor: Array) -> Self:
        unit = jnp.broadcast_to(jnp.eye(origin.shape[1]), factor.shape)
        axes = solve_triangular(factor, unit, lower=True, trans=1)
        usable = jnp.isfinite(axes).all() & jnp.isfinite(origin).all()
        moved = type(self)(origin, axes)
        return jax.tree.map(lambda new, old: jnp.where(usable, new, old), moved, self)


def tamed(push: Array) -> Array:
    """A gradient step in whitened coordinates, clipped in norm so that it cannot leave the bulk.

    With separable data the log posterior can be far steeper than the Laplace fit implies.
    """
    longest = 3 + jnp.sqrt(push.size)
    return push * longest / jnp.maximum(jnp.linalg.norm(push), longest)
