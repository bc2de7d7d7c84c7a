"""Rejection replay for agents that learn (Li, Chu, Langford and Wang 2011; Dudík and others 2012).

An event whose arm the agent picks too is kept with probability (smallest propensity) / (its own).
The kept events then follow the distribution that the agent would have met live.
"""

import copy
import dataclasses
import math
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from thompsonlab.agents.base import Agent, AgentFactory, AnyAgent, shares_of
from thompsonlab.data.event_log import Events
from thompsonlab.data.features import with_ones
from thompsonlab.errors import InputError
from thompsonlab.models.base import Arms, Feedback, Spec, crossed, with_sized_models
from thompsonlab.models.outcomes import OUTCOMES, Outcome
from thompsonlab.runtime.executables import Optimisation
from thompsonlab.runtime.programs import light_program, program
from thompsonlab.samplers.base import State

MOST_CROSSED = 256  # features of items times features of users
CELLS_AT_ONCE = 2**14  # events times arms
MOST_BYTES = 2**30
FEW_EVENTS = 1000  # below this, faster code would not repay its compiling


class Stream(NamedTuple):
    """The log in the order of time, as the agent meets it."""

    played: Array
    rewards: Array
    keep: Array
    context: Array
    offered: Array
    items: Array
    offers: Array

    def arms(self, event: Array | int) -> Arms:
        """What an event offered."""
        items = self.items[event] if self.items.ndim == 3 else self.items
        return Arms(crossed(items, self.context[event]), self.offers[self.offered[event]])


def crosses(events: Events) -> bool:
    """Whether agents see the user's context. With items' features too, it must stay narrow."""
    items, context = events.items.shape[-1], events.users.shape[1] + 1
    return items == 1 or items * context <= MOST_CROSSED


def problem_spec(events: Events, outcome: Outcome | None = None) -> Spec:
    """A run as long as the number of events that can be kept."""
    users = events.users if crosses(events) else events.users[:, :0]
    horizon = max(1, round(len(users) * events.propensities.min()))
    distinct = len(events.arms) * (len(pd.DataFrame(users).drop_duplicates()) if users.size else 1)
    outcome, context = _outcome(events, outcome), users.shape[1] + 1
    repeats = outcome == "binary" and 4 * distinct < horizon and events.items.ndim == 2
    shape = len(events.arms), events.items.shape[-1] * context, horizon
    capacity = distinct if repeats else horizon
    return Spec(*shape, capacity, outcome=outcome, single=True, repeats=repeats, context=context)


def as_served(agent: AnyAgent, events: Events, spec: Spec) -> tuple[AnyAgent, Stream, Spec]:
    """The agent, the stream and the problem, with the data in the form that a live one sees."""
    users, items, rewards = events.users, events.items, events.rewards
    if spec.context == 1:
        users = users[:, :0]
    elif getattr(agent, "takes_missing", False):
        users = events.pipeline.flagged(users)
    else:
        users = events.pipeline.complete(users)[:, : users.shape[1]]
    context = with_ones(users)
    keep = events.propensities.min() / events.propensities
    in_order = [
        part[events.order] for part in (events.played, rewards, keep, context, events.offered)
    ]
    parts = *in_order, items if items.ndim == 2 else items[events.order], events.offers
    sizes = {"features": items.shape[-1] * context.shape[1], "context": context.shape[1]}
    spec = dataclasses.replace(spec, **sizes)  # type: ignore[arg-type]
    return with_sized_models(agent, spec), Stream(*map(jnp.asarray, parts)), spec


def check(agent: Agent, spec: Spec, key: Array) -> bool:
    """Refuse an agent that does not fit the log or the memory. Gives whether it learns."""
    leaves = jax.tree.leaves(eqx.filter_eval_shape(with_sized_models(agent, spec).init, key, spec))
    if sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in leaves) > MOST_BYTES:
        raise InputError("It would hold over 1 GiB of state; name fewer columns with --features.")
    return bool(leaves)


def matches(agent: Agent, stream: Stream, spec: Spec, key: Array) -> np.ndarray:
    """(events,) Whether the agent picked the logged arm, in one pass through the stream."""
    level: Optimisation = "light" if len(stream.played) < FEW_EVENTS else "full"
    given = agent, stream, spec, key
    chosen = np.asarray(_choices.compiled(*given, level=level)(*given))
    if (chosen < 0).any():
        raise FloatingPointError("it had a score of NaN")
    return chosen == np.asarray(stream.played)


def probabilities(
    agent: Agent, stream: Stream, spec: Spec, key: Array, events: np.ndarray
) -> np.ndarray:
    """(events, arms) The choices of an agent that has no state, and so is a fixed policy."""
    size = max(1, min(len(stream.played), CELLS_AT_ONCE // spec.arms))
    parts = np.resize(events, (-(-len(events) // size), size))
    found = [np.asarray(_shares(agent, stream, spec, key, part), float) for part in parts]
    return np.concatenate(found)[: len(events)]


@light_program
def _shares(agent: Agent, stream: Stream, spec: Spec, key: Array, events: Array) -> Array:
    state = agent.init(key, spec)

    def at(event: Array) -> Array:
        return shares_of(agent, jax.random.fold_in(key, event), state, stream.arms(event), 32)[0]

    return jax.lax.map(at, events)


@program
def _choices(agent: Agent, stream: Stream, spec: Spec, key: Array) -> Array:
    init_key, keep_key, act_key = jax.random.split(key, 3)
    count = len(stream.played)
    keepable = jax.random.uniform(keep_key, (count,)) < stream.keep

    def learn_once(carry: tuple[Array, Array, State, Array]) -> tuple[Array, Array, State, Array]:
        """Pass events by until one is kept, and learn from it."""
        first, learned, state, chosen = carry

        def offer(search: tuple[Array, Array, State, Array]) -> tuple[Array, Array, State, Array]:
            event, _, _, chosen = search
            # A rejected event never happened to the agent, so every try starts from the same state.
            arm, after = agent.act(jax.random.fold_in(act_key, event), state, stream.arms(event))
            kept = (arm == stream.played[event]) & keepable[event] & (learned < spec.horizon)
            return event + 1, kept, after, chosen.at[event].set(arm)

        event, kept, after, chosen = jax.lax.while_loop(
            lambda search: (search[0] < count) & ~search[1],
            offer,
            (first, jnp.zeros((), bool), state, chosen),
        )
        arm, trials = stream.played[event - 1], kept.astype(stream.rewards.dtype)
        row = arm, stream.arms(event - 1).features[arm], trials * stream.rewards[event - 1], trials
        feedback = Feedback(*(part[None] for part in row), single=True)  # type: ignore[arg-type,misc]
        return event, learned + 1, agent.update(after, feedback), chosen

    with jax.default_matmul_precision("highest"):
        state, chosen = agent.init(init_key, spec), jnp.zeros_like(stream.played)
        start = jnp.int32(0), jnp.int32(0), state, chosen
        return jax.lax.while_loop(lambda carry: carry[0] < count, learn_once, start)[3]


def _outcome(events: Events, stated: Outcome | None) -> Outcome:
    """The stated kind of reward if the log fits it, or else the narrowest that does."""
    rewards = events.rewards
    fits: dict[Outcome, bool] = {
        "category": bool(events.values),
        "binary": events.binary,
        "unit": rewards.min() >= 0 and rewards.max() <= 1,
        "count": rewards.min() >= 0 and not (rewards % 1).any(),
        "real": True,
    }
    if stated is not None and not fits[stated]:
        raise InputError(f"The rewards are not all {OUTCOMES[stated][0]}; change --outcome.")
    return stated or next(kind for kind, fit in fits.items() if fit)


def plain_matches(factory: AgentFactory, stream: Stream, spec: Spec, key: Array) -> np.ndarray:
    """(events,) Whether a plain agent picked the logged arm, in one pass through the stream."""
    stream = jax.device_get(stream)
    rng = np.random.default_rng(np.asarray(jax.random.bits(key, (4,))))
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
