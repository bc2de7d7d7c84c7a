"""The default agent's change to period-ts, once it is given a time or a late reward."""

import dataclasses
from typing import Any

import jax
import numpy as np

from thompsonlab.agents.base import Agent
from thompsonlab.agents.thompson import Thompson
from thompsonlab.errors import InputError
from thompsonlab.models.base import Spec
from thompsonlab.models.rates.beta_bernoulli import BetaBernoulli
from thompsonlab.samplers.conjugate.beta import ConjugateBeta
from thompsonlab.samplers.streaming.autoscaled import Autoscaled, AutoscaledState
from thompsonlab.samplers.streaming.period_effects import PeriodEffects
from thompsonlab.serving.learning import feedback_rows as columns
from thompsonlab.serving.learning.learner import Learner


def require_plain(agent: Agent, spec: Spec) -> None:
    """Refuse an agent that would lose its features or its prior in the change."""
    sampler: Any = agent.sampler if type(agent) is Thompson else None
    beta = type(sampler) is ConjugateBeta and type(sampler.model) is BetaBernoulli
    uniform = beta and all((np.asarray(part) == 1).all() for part in sampler.model.prior[1:])
    if spec.features > 1 or not (uniform or (type(sampler) is Autoscaled and sampler.per_arm)):
        raise InputError("period_effect is for the default agent with no features; leave it out.")


def with_periods(learner: Learner) -> Learner:
    """A learner of period-ts, for which all that this one has seen is one period."""
    assert isinstance(learner.agent, Thompson)
    agent = Thompson(PeriodEffects(), learner.agent.scale)
    spec = dataclasses.replace(learner.spec, single=False, attributes=None)
    changed = Learner.start(agent, spec, learner.seed, True, learner.forgets)
    rows = (
        _totals(jax.device_get(learner.state))
        if learner.feedback is None
        else learner.feedback.rows
    )
    return changed._replace(turn=learner.turn).learning(rows)


def _totals(state: Any) -> np.ndarray:
    """A row for each arm that has been tried."""
    if isinstance(state, AutoscaledState):
        trials, mean, squares, *_ = state.rewards
        rewards = trials * (mean + np.nan_to_num(state.zero))
        scatter = np.where(state.looks == trials, squares, columns.UNKNOWN_SCATTER)
    else:
        (rewards, trials), scatter = state.counts, np.array(columns.UNKNOWN_SCATTER)
    rows = np.ones((len(trials), columns.FEATURES.start + 1))
    rows[:, columns.SLOT], rows[:, columns.SCATTER] = range(len(trials)), scatter
    rows[:, columns.REWARDS], rows[:, columns.TRIALS] = rewards, trials
    rows[:, [columns.VISITED, columns.KNOWN]] = np.nan
    return rows[trials > 0]
