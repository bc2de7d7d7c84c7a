"""Arithmetic written so that a CPU does it for many numbers side by side.

XLA vectorises only its innermost loop, over an array's last axis. With ten arms or three components
there, most numbers are taken one at a time.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array
from jax.experimental.scheduling_groups import xla_metadata_call

T = TypeVar("T")

LANES = 8  # single-precision numbers in a vector register


def by_itself(function: Callable[..., T]) -> Callable[..., T]:
    """The function in loops of its own, which XLA would otherwise give the shape of their users."""
    return xla_metadata_call(function, inlineable="false")


def inner(left: Array, right: Array) -> Array:
    """Σ left · right over a short last axis of a whole number of `LANES`. The others broadcast."""

    def by_lane(left: Array, right: Array) -> Array:
        starts = range(0, left.shape[-1], LANES)
        terms = [left[..., at : at + LANES] * right[..., at : at + LANES] for at in starts]
        return sum(terms[2::2], terms[0]) + sum(terms[1::2])  # neither sum waits for the other

    return by_itself(by_lane)(left, right).sum(-1)


@jax.custom_jvp
def softplus(value: Array) -> Array:
    """log(1 + exp(value)) to rounding, by the series of artanh. XLA's `log1p` is far slower."""
    small = jnp.exp(-jnp.abs(value))
    point = small / (2 + small)  # at most 1/3, so each term adds a decimal digit
    series: Array | float = 0.0
    for power in reversed(range(jnp.finfo(small.dtype).precision + 1)):
        series = series * point**2 + 2 / (2 * power + 1)
    return jnp.maximum(value, 0) + point * series


softplus.defjvps(lambda change, _, value: change * jax.nn.sigmoid(value))


def in_one_loop(function: Callable[..., T], *arrays: Any) -> T:
    """An elementwise function of arrays, run over all their axes and any of `vmap`'s as one.

    The function must take all its arrays as arguments.
    """

    @jax.custom_batching.custom_vmap
    def whole(*parts: Array) -> Any:
        flat = by_itself(function)(*(part.ravel() for part in parts))
        return jax.tree.map(lambda result: result.reshape(parts[0].shape), flat)

    @whole.def_vmap
    def _(_size: int, _batched: list[bool], *parts: Array) -> tuple[Any, Any]:
        results = whole(*jnp.broadcast_arrays(*parts))
        return results, jax.tree.map(lambda _: True, results)

    # JAX cannot differentiate a custom rule for `vmap` backwards, so derivatives go the plain way.
    smooth = jax.custom_jvp(whole)
    smooth.defjvp(lambda parts, changes: jax.jvp(function, parts, changes))
    return smooth(*jnp.broadcast_arrays(*arrays))


@jax.custom_batching.custom_vmap
def largest_in_batch(value: Array) -> Array:
    """`value`, or under `vmap` its largest. A loop that ends by it needs no mask for each lane."""
    return value


@largest_in_batch.def_vmap
def _(_size: int, _batched: list[bool], value: Array) -> tuple[Array, bool]:
    return largest_in_batch(value.max(0)), False


def only_if(needed: Array, change: Callable[[T], T], value: T) -> T:
    """The value, changed if needed. Under `vmap` the work is skipped when no lane needs it."""

    def changed() -> T:
        return jax.tree.map(lambda new, old: jnp.where(needed, new, old), change(value), value)

    return jax.lax.cond(largest_in_batch(needed), changed, lambda: value)


def lane_by_lane(function: Callable[..., T], *arguments: Any) -> T:
    """A call that `vmap` makes for one lane after another. It must take all its arrays."""
    arrays, rest = eqx.partition(arguments, eqx.is_array)
    call = jax.custom_batching.sequential_vmap(lambda own: function(*eqx.combine(own, rest)))
    return call(arrays)


def put(
    array: Array, place: Array, value: Array, wanted: Array | bool = True, axis: int = 0
) -> Array:
    """The array with one entry replaced, if wanted. XLA does it in place, unlike a scatter."""
    if wanted is not True:
        value = jnp.where(wanted, value, jax.lax.dynamic_index_in_dim(array, place, axis, False))
    return jax.lax.dynamic_update_index_in_dim(array, jnp.asarray(value, array.dtype), place, axis)


def ratio(above: Array | float, below: Array) -> Array:
    """A quotient that is 0 where the divisor is."""
    return jnp.where(below > 0, above / jnp.where(below > 0, below, 1), 0)
