"""A live agent's state before any data, from its checked settings."""

from typing import NamedTuple

import numpy as np

from thompsonlab.agents.base import Agent
from thompsonlab.agents.mixed import MixedEffects
from thompsonlab.data.features import Features
from thompsonlab.errors import InputError, look_up
from thompsonlab.models.base import parts_of
from thompsonlab.models.observation.delays import Unrewarded
from thompsonlab.models.outcomes import WIDEST_FIRST, Outcome
from thompsonlab.models.regression.categorical import Categorical
from thompsonlab.samplers.mixed.ledger import LINKS, Structure
from thompsonlab.serving.inputs.clock import Clock
from thompsonlab.serving.learning.learner import Learner
from thompsonlab.serving.learning.observed import AnyState, ObservedState
from thompsonlab.serving.learning.options import Options, first_spec
from thompsonlab.serving.learning.shapes import keeps_counts
from thompsonlab.serving.learning.slots import ArmSlots
from thompsonlab.serving.learning.state import LiveState


class Observing(NamedTuple):
    """The settings of the observation model, as `LiveAgent` describes them."""

    exposure: bool | None
    period_effect: bool | None
    unrewarded: Unrewarded | None


def first_state(
    agent: Agent | MixedEffects,
    options: Options,
    arm_slots: ArmSlots,
    clock: Clock,
    observing: Observing,
    outcome: Outcome | None,
    horizon: int,
    seed: int,
) -> AnyState:
    """Refuses a combination that cannot be served."""
    exposure, periods, unrewarded = observing
    if unrewarded is not None:
        look_up("unrewarded", unrewarded, dict.fromkeys(("zero", "unknown")))
    needed = isinstance(agent, MixedEffects) or periods or unrewarded is not None
    if needed and exposure is False:
        raise InputError(
            "mixed-ts, period_effect and unrewarded all need exposure; leave it out, or name "
            "another agent."
        )
    inner, discount = None, None
    shape = (len(arm_slots.slots), *options.sides(arm_slots.descriptions))
    if isinstance(agent, Agent):
        spec = first_spec(agent, options, arm_slots.descriptions, horizon, outcome)
        forgets, outcome = clock.half_life is not None, spec.outcome
        double = agent.double_precision or keeps_counts(agent, spec)
        learner = Learner.start(agent, spec, seed, double, forgets)
        seen = None if agent.takes_missing else _sample_means(options.context)
        inner = LiveState.of(options, arm_slots, learner, clock, seen)
        sampler = agent.belief
        if not (needed or (follows_time(agent) if exposure is None else exposure)):
            return inner
        shape = shape if agent.uses_features else (shape[0], 1, 1)
        outcome = "binary" if inner.schema.counts_orders else outcome
        discount = None if sampler is None else sampler.half_life_in_trials
    look_up("outcome", outcome := outcome or WIDEST_FIRST[0], dict.fromkeys(WIDEST_FIRST))
    structure = Structure.of(outcome, shape, clock.half_life, periods is not False, unrewarded)
    structure = structure._replace(discount=None if discount is None else float(discount))
    return ObservedState.start(options, arm_slots, clock, structure, seed, inner)


def can_observe(agent: Agent, outcome: Outcome) -> bool:
    """Whether the observation model can stand before this agent."""
    return outcome in LINKS and not parts_of(agent, Categorical)


def follows_time(agent: Agent) -> bool:
    """Whether it is made for periods, delays or drift, so that it has `exposure` by default."""
    sampler = agent.belief
    return sampler is not None and (sampler.takes_times or sampler.half_life_in_trials is not None)


def _sample_means(users: Features) -> np.ndarray | None:
    """As `LiveState.seen`: a sample's mean counts as one value."""
    known = [(users.means.get(name, 0), name in users.means) for name in users.names]
    return np.array(known, float).T if users.columns else None
