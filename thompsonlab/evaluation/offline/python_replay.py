"""Rejection replay for agents that JAX cannot trace."""

import copy

import jax
import numpy as np
from jax import Array

from thompsonlab.agents.base import AgentFactory
from thompsonlab.errors import InputError
from thompsonlab.evaluation.offline.rejection import Stream
from thompsonlab.models.base import Feedback, Spec


def plain_matches(factory: AgentFactory, stream: Stream, spec: Spec, key: Array) -> np.ndarray:
    """(events,) Whether a plain agent picked the logged arm, in one pass through the stream."""
    stream, rng = (
        jax.device_get(stream),
        np.random.default_rng(np.asarray(jax.random.bits(key, (4,)))),
    )
    keepable = rng.random(len(stream.keep)) < stream.keep
    agent, learned, matched = factory(jax.device_get(spec), rng), 0, np.zeros_like(keepable)
    for event, played in enumerate(stream.played):
        # A rejected event never happened to the agent, so a copy tries each, on the one generator.
        try:
            trying = copy.deepcopy(agent, {id(rng): rng})
        except TypeError as error:
            raise InputError(f"Replay must copy it ({error}); give it a __deepcopy__.") from error
        arms = stream.arms(event)
        arm = trying.act(arms)
        if not (0 <= arm < spec.arms and arms.available[arm]):
            raise FloatingPointError(f"it chose arm {arm}, which was not on offer")
        matched[event] = arm == played
        if matched[event] and keepable[event] and learned < spec.horizon:
            row = played, arms.features[played], stream.rewards[event], 1.0
            trying.update(Feedback(*(np.array([part]) for part in row), single=True))  # type: ignore[arg-type,misc]
            agent, learned = trying, learned + 1
    return matched
