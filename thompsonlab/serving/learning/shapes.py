"""What an agent's state depends on, found from its shapes alone, so that any agent can grow."""

import dataclasses
import math
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from thompsonlab.agents.base import Agent
from thompsonlab.errors import InputError
from thompsonlab.models.base import Spec, with_sized_models
from thompsonlab.models.rates.counts import Counts
from thompsonlab.runtime.keys import root_key
from thompsonlab.serving.learning.compiled import initial_state

MOST_BYTES = 2**31

Leaves = list[np.ndarray]


def outline(agent: Agent, spec: Spec) -> Any:
    """The state with shapes in place of arrays. Refuses what the agent or the memory would."""
    agent = with_sized_models(agent, spec)
    state = eqx.filter_eval_shape(initial_state, agent, root_key(0, "shapes"), spec)
    size = sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in jax.tree.leaves(state))
    if size > MOST_BYTES:
        raise InputError(
            f"The agent's state would take {size / 2**30:.1f} GiB, over the limit of 2; use fewer "
            "arms or features, a half_life, or an agent that keeps no data (autoscaled-ts)."
        )
    return state


def keeps_rows(agent: Agent, spec: Spec) -> bool:
    """Whether the state needs room for every row of feedback."""
    larger = dataclasses.replace(spec, capacity=2 * spec.capacity)
    return _shapes(agent, spec) != _shapes(agent, larger)


def keeps_counts(agent: Agent, spec: Spec) -> bool:
    """Whether the state counts trials, which single precision stops doing at 16 million."""
    parts = jax.tree.leaves(outline(agent, spec), lambda part: isinstance(part, Counts))
    return any(isinstance(part, Counts) for part in parts)


def arm_axes(agent: Agent, spec: Spec) -> list[dict[int, int]]:
    """For each array of the state, the axes that grow with the arms, and their present lengths."""
    attributes = spec.attributes
    if attributes is not None:
        attributes = jnp.concatenate([attributes, attributes[:1]])
    larger = dataclasses.replace(spec, arms=spec.arms + 1, attributes=attributes)
    return [
        {axis: length for axis, length in enumerate(shape) if length != grown[axis]}
        for shape, grown in zip(_shapes(agent, spec), _shapes(agent, larger), strict=True)
    ]


def carried(old: Leaves, fresh: Leaves, axes: list[dict[int, int]], kept: np.ndarray) -> Leaves:
    """A fresh state with the old one's knowledge of the kept arms, and of all that they share."""
    slots, leaves = np.flatnonzero(kept), []
    for before, blank, lengths in zip(old, fresh, axes, strict=True):
        if any(length != len(kept) for length in lengths.values()):
            raise InputError(
                "This agent's state has no axis for each arm, so its arms cannot change; give all "
                "of them at the start, and pass those on offer as eligible."
            )
        if lengths:
            ranges = [slots if a in lengths else np.arange(n) for a, n in enumerate(blank.shape)]
            merged, at = np.array(blank), np.ix_(*ranges)
            merged[at] = np.asarray(before)[at]
            before = merged
        leaves.append(before)
    return leaves


def _shapes(agent: Agent, spec: Spec) -> list[tuple[int, ...]]:
    return [leaf.shape for leaf in jax.tree.leaves(outline(agent, spec))]
