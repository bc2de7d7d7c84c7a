"""Exact Gamma and binomial draws, arranged so that a CPU makes many side by side.

JAX's own Gamma sampler splits a key and runs two nested loops for each element, and its binomial
sampler draws afresh for every success. Those two would be most of a Beta-mixture decision.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from thompsonlab.models.elementwise import by_itself, in_one_loop, largest_in_batch, only_if

SMALL_MEAN = 10  # below this a binomial is drawn by inversion, and above it by rejection
SMALL_TERMS = 40  # a binomial of mean 10 passes this with probability below 1e-12


def log_gamma(key: Array, shape: Array) -> Array:
    """The log of a Gamma(shape, 1) draw, by Marsaglia and Tsang (2000). Finite for tiny shapes."""
    return _first_accepted(key, _propose_log_gamma, 3, shape)


def _propose_log_gamma(shape: Array, *uniforms: Array) -> tuple[Array, Array]:
    centre = shape + 2 / 3  # drawn at shape + 1, where 95% or more of proposals are accepted
    normal = jnp.sqrt(2) * jax.lax.erf_inv(2 * uniforms[0] - 1)
    step = normal / jnp.sqrt(9 * centre)
    log_ratio = 3 * jnp.log1p(step)
    bound = normal**2 / 2 + centre * (log_ratio - step * (3 + step * (3 + step)))
    lowered = log_ratio + jnp.log(uniforms[2]) / shape  # from shape + 1 back to shape
    return jnp.log(centre) + lowered, (step <= -1) | (jnp.log(uniforms[1]) > bound)


def polar_student(key: Array, freedom: Array, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """Normal draws, and the factors that make them Student's t (Bailey 1994). Single precision."""
    first, second = jax.random.uniform(key, (2, *shape), jnp.float32, minval=2.0**-24)
    squared = -2 * jnp.log(first)  # the radius of Box and Muller's point
    share = jnp.maximum(squared / freedom.astype(jnp.float32), 1e-12)
    return jnp.sqrt(squared) * jnp.cos(2 * jnp.pi * second), jnp.sqrt(jnp.expm1(share) / share)


def binomial(key: Array, trials: Array, probability: Array) -> Array:
    """Successes in a whole number of trials: by inversion, or Hörmann's (1993) rejection."""
    trials, probability = jnp.broadcast_arrays(jnp.asarray(trials, probability.dtype), probability)
    rarer = jnp.minimum(probability, 1 - probability)
    drawn, small = _first_accepted(key, _propose_count, 2, trials, rarer), _is_small(trials, rarer)

    def inverted(drawn: Array) -> Array:
        return jnp.where(small, in_one_loop(_invert, drawn, small * trials, rarer), drawn)

    count = only_if(small.any(), inverted, drawn)
    return jnp.where(probability <= 0.5, count, trials - count)


def _is_small(trials: Array, probability: Array) -> Array:
    return trials * probability < SMALL_MEAN


def _propose_count(trials: Array, rarer: Array, first: Array, second: Array) -> tuple[Array, Array]:
    """A count, or where the mean is small the uniform number that inversion needs."""
    spread = jnp.sqrt(trials * rarer * (1 - rarer))
    width = 1.15 + 2.53 * spread
    tail = -0.0873 + 0.0248 * width + 0.01 * rarer
    mode = jnp.floor((trials + 1) * rarer)
    slope = jnp.log((trials - mode + 1) * rarer / ((mode + 1) * (1 - rarer)))
    edge = 0.5 - jnp.abs(first - 0.5)
    count = jnp.floor((2 * tail / edge + width) * (first - 0.5) + trials * rarer + 0.5)
    height = second * (2.83 + 5.1 / width) * spread / (tail / edge**2 + width)
    gap = count - mode
    log_ratio = gap * slope - _bend(mode + 1, gap) - _bend(trials - mode + 1, -gap)
    rejected = (count < 0) | (count > trials) | (jnp.log(height) > log_ratio)
    small = _is_small(trials, rarer)
    return jnp.where(small, first, count), rejected & ~small


def _invert(uniform: Array, trials: Array, probability: Array) -> Array:
    """The quantile of a binomial whose mean is small."""
    odds = probability / (1 - probability)

    def take_term(carried: tuple[Array, ...]) -> tuple[Array, ...]:
        count, left, term, successes = carried
        # Rounding can leave a sliver beyond the last term; it stays with the last real one.
        following = term * odds * (trials - count) / (count + 1)
        beyond = (left > term) & (following > 1e-9)
        return count + 1, left - term, following, successes + beyond

    def unfinished(carried: tuple[Array, ...]) -> Array:
        count, *_, successes = carried
        return (count < SMALL_TERMS) & (successes == count).any()

    none, first = jnp.zeros_like(uniform), jnp.exp(trials * jnp.log1p(-probability))
    start: tuple[Array, ...] = jnp.zeros((), uniform.dtype), uniform, first, none
    return jax.lax.while_loop(unfinished, take_term, start)[3]


def _bend(start: Array, gap: Array) -> Array:
    """log Γ(start + gap) − log Γ(start) − gap·log(start), by Stirling's series."""

    def remainder(at: Array) -> Array:
        return jnp.where(at < 1.5, 0.0810615, (1 / 12 - (1 / 360 - 1 / 1260 / at**2) / at**2) / at)

    end = start + gap
    return (end - 0.5) * jnp.log1p(gap / start) - gap + remainder(end) - remainder(start)


def _first_accepted(
    key: Array, propose: Callable[..., tuple[Array, Array]], needed: int, *parameters: Array
) -> Array:
    """Each element's first proposal that is not rejected.

    `propose` takes its parameters and then `needed` uniform numbers. NaN is never rejected, so this
    always ends.
    """
    like = parameters[0]
    flat = [parameter.ravel() for parameter in parameters]
    unsettled = jnp.finfo(like.dtype).min  # a mask beside the draws would have them made twice

    def draw(key: Array) -> list[Array]:
        uniforms = jax.random.uniform(key, (needed * like.size,), like.dtype, minval=2.0**-24)
        return [uniforms[row * like.size : (row + 1) * like.size] for row in range(needed)]

    def settle(kept: Array, *given: Array) -> Array:
        proposal, rejected = propose(*given)
        return jnp.where((kept == unsettled) & ~rejected, proposal, kept)

    def attempt(carried: tuple[Array, Array]) -> tuple[Array, Array]:
        number, kept = carried
        uniforms = by_itself(draw)(jax.random.fold_in(key, number))
        return number + 1, in_one_loop(settle, kept, *flat, *uniforms)

    def unfinished(carried: tuple[Array, Array]) -> Array:
        return largest_in_batch((carried[1] == unsettled).any())

    start = jnp.zeros((), int), jnp.full(like.size, unsettled, like.dtype)
    return jax.lax.while_loop(unfinished, attempt, start)[1].reshape(like.shape)
