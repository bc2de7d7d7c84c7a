"""Coordinates that are as centred as the data call for, at every value of the scales.

Take θ ~ N(m, s²), and a likelihood that is roughly N(y, 1/p). Given m and s, the posterior of θ has
the precision q = 1/s² + p and the mean (m/s² + py)/q, so z = (θ − that mean)·√q is nearly standard
normal whatever s is. With no data (p = 0) this is the non-centred form, and with much data the
centred one. A fixed blend of the two (Gorinova, Moore and Hoffman 2020) suits only one s, and
leaves a funnel at the others. Shared coordinates are treated likewise, with the local ones
integrated out. The map is invertible for any p and y, so a poor fit slows an exact sampler but
cannot bias it.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import solve_triangular

from thompsonlab.models.programs.hierarchy import Hierarchy, split_up

FIT_STEPS = 60  # from the prior's centre to a posterior's
PROBES = 4  # random signs for each group, which find a Hessian's diagonal
FIRST_STEP, LONGEST_STEP, SHORTENINGS = 0.5, 2.0, 12
MOST_UNROLLED = 4  # shared coordinates, for which calls of LAPACK would cost more than the rest
LEAST_INFORMATION = 1e-10  # keeps a flat prior's precision above zero


class Centring(NamedTuple):
    """The likelihood to second order, around a point within the posterior.

    Attributes:
        point: (size,) That point, in the program's own unconstrained coordinates.
        slope: (size,) The log likelihood's gradient.
        information: (size,) The diagonal of its negative Hessian, for local coordinates.
        coupling: (size, shared) The shared coordinates' columns of that Hessian.
    """

    point: Array
    slope: Array
    information: Array
    coupling: Array

    @classmethod
    def of_prior(cls, hierarchy: Hierarchy, point: Array) -> Self:
        """With no data: the non-centred form."""
        coupling = np.zeros((len(point), len(hierarchy.shared)))
        coupling[hierarchy.shared] = LEAST_INFORMATION * np.eye(len(hierarchy.shared))
        zero = jnp.zeros_like(point)
        return cls(point, zero, zero + LEAST_INFORMATION, jnp.asarray(coupling, point.dtype))

    def placed(self, hierarchy: Hierarchy, white: Array) -> tuple[Array, Array]:
        """The program's own coordinates at these, and the log of the map's Jacobian."""
        return self._mapped(hierarchy, white, backwards=False)

    def white(self, hierarchy: Hierarchy, own: Array) -> Array:
        """The coordinates that are `placed` at these of the program's own."""
        return self._mapped(hierarchy, own, backwards=True)[0]

    def _mapped(self, hierarchy: Hierarchy, given: Array, backwards: bool) -> tuple[Array, Array]:
        # Each variable is kept apart. Masks over one long vector compile to far more code.
        given_of, point, slope, information, coupling = map(
            hierarchy.apart, (given, self.point, self.slope, self.information, self.coupling.T)
        )
        at, white = given_of | {name: point[name] for name in hierarchy.names}, dict(given_of)
        residual, inverse_scale = hierarchy.standardised(at)
        precision = {n: inverse_scale[n] ** 2 + information[n] for n in hierarchy.depths}
        log_jacobian = -sum(jnp.log(part).sum() for part in precision.values()) / 2
        if len(shared := hierarchy.shared):

            def shifted(shift: Array) -> dict[str, Array]:
                parts = split_up(shift, hierarchy.shared_shapes)
                return at | {name: at[name] + part for name, part in parts.items()}

            def along(unit: Array | np.ndarray) -> dict[str, Array]:
                residuals = jax.jvp(
                    lambda shift: hierarchy.standardised(shifted(shift))[0], (zero,), (unit,)
                )
                return residuals[1]

            # A row for each shared coordinate, so that every loop runs along the long axis.
            zero, units = np.zeros(len(shared), given.dtype), np.eye(len(shared), dtype=given.dtype)
            joint, gradient = self.coupling[shared], self.slope[shared]
            for name, pull in jax.vmap(along)(units).items():
                products, pushes = pull[:, None] * pull, residual[name] * pull
                if name in precision:
                    # The Schur complement, arranged so that nothing cancels when a scale is tiny.
                    inverse, column = inverse_scale[name], coupling[name]
                    kept = (pull * information[name] - inverse * column) / precision[name]
                    followed = (inverse * pull + column) / precision[name]
                    products = pull[:, None] * kept - column[:, None] * followed
                    pushes = residual[name] * kept + slope[name] * followed
                joint, gradient = joint + products.sum(-1), gradient - pushes.sum(-1)
            own = jnp.concatenate([given_of[name] for name in hierarchy.shared_shapes])
            if backwards:
                gap = joint @ (own - self.point[shared]) - gradient
                own = solve_triangular(jnp.linalg.cholesky(joint), gap, lower=True)
                white |= split_up(own, hierarchy.shared_shapes)
            shift, log_volume = _gaussian(joint, gradient, own)
            at, log_jacobian = shifted(shift), log_jacobian + log_volume
            slope = {n: slope[n] - (coupling[n] * shift[:, None]).sum(0) for n in precision}
        for level in map(hierarchy.apart, hierarchy.levels):
            residual = hierarchy.standardised(at)[0]
            for name in (name for name in precision if level[name].any()):
                mean = (slope[name] - inverse_scale[name] * residual[name]) / precision[name]
                if backwards:
                    found = (given_of[name] - at[name] - mean) * jnp.sqrt(precision[name])
                    white[name] = jnp.where(level[name], found, white[name])
                step = mean + white[name] * jax.lax.rsqrt(precision[name])
                at[name] += step if level[name].all() else jnp.where(level[name], step, 0)
        return jnp.concatenate([*(white if backwards else at).values()]), jnp.asarray(log_jacobian)

    def fitted(
        self,
        hierarchy: Hierarchy,
        log_density: Callable[[Array], Array],
        rows_gradient: Callable[[Array], Array],
        share: Array | float = 1.0,
    ) -> Self:
        """The centring once this share of the data is new.

        Each step moves the scales up the evidence lower bound, by the signs of its gradient alone
        (Rprop), and the rest towards their mean given those. The joint density is never climbed in
        a scale, as its mode lies at zero.

        Args:
            hierarchy: The program's.
            log_density: Of the posterior, in the program's own coordinates.
            rows_gradient: Of the log likelihood of a bandit's rows, which `hierarchy` leaves out.
            share: The fit takes steps, and long ones, in proportion.
        """
        signs = np.random.default_rng(0).choice([-1.0, 1.0], len(self.point))

        def step(_: Array, fit: tuple[Self, Array, Array]) -> tuple[Self, Array, Array]:
            old, lengths, before = fit

            def bound(others: Array, side: Array) -> Array:
                white = jnp.where(hierarchy.moved, side * signs.astype(others.dtype), others)
                at, log_jacobian = old.placed(hierarchy, white)
                return log_density(at) + log_jacobian

            sides = jnp.array([-1, 1], old.point.dtype)
            slope = jax.vmap(jax.grad(bound), (None, 0))(old.point, sides).sum(0)
            way = jnp.where(hierarchy.moved, 0, jnp.sign(jnp.nan_to_num(slope)))
            lengths *= jnp.where(way * before > 0, 1.2, jnp.where(way * before < 0, 0.5, 1))
            lengths = jnp.minimum(lengths, jnp.maximum(LONGEST_STEP, jnp.abs(old.point) / 4))
            start = old.point + way * lengths
            target, _ = old.placed(hierarchy, jnp.where(hierarchy.moved, 0, start))
            new = _expanded(hierarchy, rows_gradient, _towards(log_density, start, target))
            finite = jnp.array([jnp.isfinite(part).all() for part in new]).all()
            kept = jax.tree.map(lambda *pair: jnp.where(finite, *pair), new, old)
            return kept, jnp.where(finite, lengths, lengths / 2), way

        zero, count = jnp.zeros_like(self.point), jnp.ceil(FIT_STEPS * share).astype(int)
        first = self, zero + FIRST_STEP * jnp.asarray(share, zero.dtype), zero
        return jax.lax.fori_loop(0, count, step, first)[0]


def _gaussian(precision: Array, gradient: Array, white: Array) -> tuple[Array, Array]:
    """The step to a Gaussian's point with these standard coordinates, and its log Jacobian."""
    slack = 16 * jnp.finfo(precision.dtype).eps * jnp.eye(len(white), dtype=precision.dtype)
    if len(white) <= MOST_UNROLLED:
        return _unrolled(precision * (1 + slack), gradient, white)
    factor = jnp.linalg.cholesky(precision * (1 + slack))
    white += solve_triangular(factor, gradient, lower=True)
    return solve_triangular(factor, white, lower=True, trans=1), -jnp.log(jnp.diag(factor)).sum()


def _unrolled(precision: Array, gradient: Array, white: Array) -> tuple[Array, Array]:
    """The same, by Cholesky's method written out: the first coordinate is placed given the rest."""
    inverse = jax.lax.rsqrt(precision[0, 0])
    column, pull = precision[1:, 0] * inverse, gradient[0] * inverse
    rest, log_volume = column, jnp.log(inverse)
    if len(column):
        left = precision[1:, 1:] - column[:, None] * column, gradient[1:] - column * pull
        rest, others = _unrolled(*left, white[1:])
        log_volume += others
    return jnp.hstack([(white[0] + pull - (column * rest).sum()) * inverse, rest]), log_volume


def _towards(log_density: Callable[[Array], Array], start: Array, target: Array) -> Array:
    """The target, or a point nearer to the start if the target's density is lower than that."""

    def attempt(search: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        number, first, _ = search
        value = log_density(point(number))
        return number + 1, jnp.where(number == 0, value, first), (number > 0) & (value > first - 1)

    def point(number: Array) -> Array:
        length = (4.0 ** (1 - number)).astype(start.dtype)
        return jnp.where(number == 0, start, start + length * (target - start))

    first = jnp.int32(0), jnp.zeros((), start.dtype), jnp.zeros((), bool)
    tried, _, found = jax.lax.while_loop(lambda s: ~s[2] & (s[0] <= SHORTENINGS), attempt, first)
    return point(found * (tried - 1))


def _expanded(hierarchy: Hierarchy, rows_gradient: Callable[[Array], Array], at: Array) -> Centring:
    """The likelihood around this point, from a few products with its Hessian."""
    shared, local, size = hierarchy.shared, hierarchy.local, len(at)
    signs = np.random.default_rng(1).choice([-1.0, 1.0], (PROBES, size))
    probes = np.reshape(hierarchy.groups, (-1, 1, size)) * signs
    directions = np.vstack([shared[:, None] == np.arange(size), probes.reshape(-1, size)])
    # Left as constants, they would be multiplied out by the compiler, which is far slower at it.
    tangents = jax.lax.optimization_barrier(jnp.asarray(directions, at.dtype))
    slope, hessian = jax.linearize(lambda x: jax.grad(hierarchy.others)(x) + rows_gradient(x), at)
    products = -jax.vmap(hessian)(tangents)
    coupling = products[: len(shared)].T
    diagonals = (products[len(shared) :].reshape(probes.shape) * probes.astype(at.dtype)).sum(0)
    noise = diagonals.std(0) / PROBES**0.5  # zero unless a group's coordinates share rows
    information = jnp.maximum(jnp.abs(diagonals.mean(0)), noise) + LEAST_INFORMATION
    if len(shared):
        values, vectors = jnp.linalg.eigh(coupling[shared])
        rounding = 100 * jnp.finfo(at.dtype).eps
        values = jnp.abs(values) + rounding * jnp.abs(values).max() + LEAST_INFORMATION
        coupling = coupling.at[shared].set((vectors * values) @ vectors.T)
        # Crossed effects each explain the same rows, so together they would explain more of a
        # shared coordinate than there is. Raising their information shares it among them.
        explained = (local / jnp.sqrt(information))[:, None] * coupling @ vectors / jnp.sqrt(values)
        information *= jnp.maximum(1, jnp.linalg.eigvalsh(explained.T @ explained)[-1] + rounding)
    return _with_children(hierarchy, Centring(at, slope, information, coupling))


def _with_children(hierarchy: Hierarchy, centring: Centring) -> Centring:
    """Add what a local coordinate learns through the local ones whose location it sets."""
    at, slope, information, _ = centring
    for number in range(len(hierarchy.levels) - 1, 0, -1):
        level, parents = hierarchy.levels[number], np.any(hierarchy.levels[:number], axis=0)
        residual, forward, inverse_scale = jax.linearize(hierarchy.residuals, at, has_aux=True)
        backward = jax.linear_transpose(forward, at)
        weight = level / (inverse_scale**2 + information)
        (pull,) = backward(weight * (information * residual + inverse_scale * slope))
        (gained,) = backward(weight * information * forward(parents.astype(at.dtype)))
        slope, information = slope - parents * pull, information + parents * jnp.abs(gained)
    return centring._replace(slope=slope, information=information)
