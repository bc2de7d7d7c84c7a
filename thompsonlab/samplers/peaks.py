"""A search for separate peaks of a posterior, by gradients alone."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from thompsonlab.models.base import Model
from thompsonlab.samplers.history import History, log_posterior

STARTS, CLIMBS = 8, 80
NEGLIGIBLE, DIP = 3.0, 1.0  # nats: below the highest peak, and between two that are separate
ON_TOP = 0.01  # nats: the most that a climb may gain in its last quarter, to count as finished
BETWEEN = 0.25, 0.5, 0.75


def has_several_peaks(model: Model, history: History, starts: Array) -> Array:
    """Whether climbs from these points end on peaks of like height, with a valley between."""
    height = jax.vmap(jax.value_and_grad(lambda at: log_posterior(model, history, at)))

    def climb(carried: Any, number: Array) -> tuple[Any, Array]:
        """A step of Rprop. After the last, the same evaluation probes the way to the summit."""
        at, lengths, before, top = carried
        share = jnp.array((0, *BETWEEN), at.dtype)[jnp.clip(number - CLIMBS, 0, len(BETWEEN))]
        values, slope = height(at + share * (at[top.argmax()] - at))
        values = jnp.nan_to_num(values, nan=-jnp.inf)
        way = (number < CLIMBS) * jnp.sign(jnp.nan_to_num(slope))
        lengths *= jnp.where(way * before > 0, 1.2, jnp.where(way * before < 0, 0.5, 1))
        return (at + way * lengths, lengths, way, jnp.where(number > CLIMBS, top, values)), values

    lengths = jnp.broadcast_to(0.1 * starts.std(0), starts.shape)  # in the model's own units
    first = starts, lengths, 0 * starts, jnp.zeros(len(starts), starts.dtype)
    (*_, top), values = jax.lax.scan(climb, first, jnp.arange(CLIMBS + 1 + len(BETWEEN)))
    finished = jnp.abs(top - values[3 * CLIMBS // 4]) < ON_TOP
    apart = values[CLIMBS + 1 :].min(0) < top - DIP
    return (finished & apart & (top > top.max() - NEGLIGIBLE)).any()
