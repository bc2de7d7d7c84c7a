"""Finding a posterior's mode by Newton's method with step halving."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from thompsonlab.models.base import Feedback, Model
from thompsonlab.models.programs.density import Density
from thompsonlab.models.programs.recentred import Recentred
from thompsonlab.models.regression.glm import GLM
from thompsonlab.samplers.gaussian import colour, factorise, positive_definite, whiten
from thompsonlab.samplers.history import History

Expansion = tuple[Array, Array, Array]  # a log density, its gradient and its negative Hessian

MOST_EVALUATIONS = 300
TOLERANCE = 1e-4  # on the squared distance left to the mode, in posterior standard deviations


class NewtonFit(NamedTuple):
    """A mode (blocks, size), the Cholesky factor of the precision there, and whether it was met."""

    mode: Array
    factor: Array
    converged: Array


class _Search(NamedTuple):
    point: Array
    value: Array
    factor: Array
    direction: Array
    distance: Array
    length: Array
    evaluations: Array


def newton(
    expand: Callable[[Array], Expansion], start: Array, tolerance: float = TOLERANCE
) -> NewtonFit:
    """Maximise a concave log density from `start`, halving any step that lowers it."""

    def unfinished(search: _Search) -> Array:
        return (search.distance > tolerance) & (search.evaluations < MOST_EVALUATIONS)

    def attempt(search: _Search) -> _Search:
        point = search.point + search.length * search.direction
        value, gradient, precision = expand(point)
        factor = factorise(precision)
        white = whiten(factor, gradient)
        count = search.evaluations + 1
        direction, distance = colour(factor, white), jnp.vdot(white, white)
        taken = _Search(point, value, factor, direction, distance, jnp.ones(()), count)
        halved = search._replace(length=search.length / 2, evaluations=count)
        rounding = 8 * jnp.finfo(value.dtype).eps * jnp.abs(search.value)
        better = (value >= search.value - rounding) & jnp.isfinite(distance)
        return jax.tree.map(lambda new, old: jnp.where(better, new, old), taken, halved)

    far, unknown = jnp.full((), jnp.inf, start.dtype), jnp.full_like(start, jnp.nan)
    factor = unknown[..., None] * unknown[:, None]
    first = _Search(start, -far, factor, jnp.zeros_like(start), far, jnp.ones(()), jnp.int32(0))
    found = jax.lax.while_loop(unfinished, attempt, first)
    converged = found.distance <= tolerance
    return NewtonFit(found.point + converged * found.direction, found.factor, converged)


def expand_likelihood(model: Model, parameters: Array, rows: Feedback) -> Expansion:
    """The rows' log likelihood to second order."""
    return model.log_likelihood(parameters, rows).sum(), *model.curvature(parameters, rows)


def concave(model: Model, precision: Array) -> Array:
    """A negative Hessian that Newton's method can climb by. A GLM's always is one."""
    return precision if isinstance(model, GLM) else positive_definite(precision)


def fit_posterior(model: Model, history: History, start: Array) -> NewtonFit:
    """The mode and precision of the posterior given all of the history."""
    if isinstance(model, Density) and model.fit is not None:
        return model.fit

    def expand(at: Array) -> Expansion:
        likelihood = history.total(lambda _, rows: expand_likelihood(model, at, rows))
        prior = model.log_prior(at), *model.prior_curvature(at)
        value, gradient, precision = jax.tree.map(jnp.add, likelihood, prior)
        return value, gradient, concave(model, precision)

    def through_map(at: Array) -> Expansion:
        """The same for a recentred model, whose map is then compiled once and not six times."""
        assert isinstance(model, Recentred)
        own = model.model

        def slope(at: Array) -> tuple[Array, tuple[Array, Array]]:
            (placed, log_jacobian), back = jax.vjp(model.placed, at)
            of_rows = jax.value_and_grad(lambda at, rows: own.log_likelihood(at, rows).sum())
            likelihood = history.total(lambda _, rows: of_rows(placed, rows))
            prior = jax.value_and_grad(own.log_prior)(placed)
            value, gradient = jax.tree.map(jnp.add, likelihood, prior)
            (gradient,) = back((gradient, jnp.ones_like(log_jacobian)))
            return gradient[0], (value + log_jacobian, gradient)

        hessian, (value, gradient) = jax.jacfwd(slope, has_aux=True)(at)
        return value, gradient, positive_definite(-hessian.swapaxes(0, 1))

    return newton(through_map if isinstance(model, Recentred) else expand, start)
