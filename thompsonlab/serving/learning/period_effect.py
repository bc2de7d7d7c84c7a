"""The default agent's change to period-ts, once it is given a time or a late reward."""

import dataclasses

import numpy as np

from thompsonlab.agents.base import Agent
from thompsonlab.agents.thompson import Thompson
from thompsonlab.errors import InputError
from thompsonlab.models.base import Spec
from thompsonlab.samplers.streaming.period_effects import PeriodEffects
from thompsonlab.serving.learning.feedback_rows import rows_of
from thompsonlab.serving.learning.learner import Learner


def require_plain(agent: Agent, spec: Spec) -> None:
    """Refuse an agent that would lose its features or its prior in the change."""
    if spec.features > 1 or not (type(agent) is Thompson and agent.sampler.keeps_totals):
        raise InputError("period_effect is for the default agent with no features; leave it out.")


def with_periods(learner: Learner) -> Learner:
    """A learner of period-ts, for which all that this one has seen is one period."""
    assert isinstance(learner.agent, Thompson)
    agent = Thompson(PeriodEffects(), learner.agent.scale)
    spec = dataclasses.replace(learner.spec, single=False, attributes=None)
    changed = Learner.start(agent, spec, learner.seed, True, learner.forgets)
    if learner.feedback is None:
        rewards, trials, scatter = learner.agent.sampler.totals(learner.state)
        rows = rows_of(range(len(trials)), np.ones((1, 1)), (rewards, trials, scatter, 1))
        rows = rows[trials > 0]
    else:
        rows = learner.feedback.rows
    return changed._replace(turn=learner.turn).learning(rows)
