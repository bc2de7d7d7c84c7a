"""Counts and history, checked and learned from."""

from typing import Any

import numpy as np

from thompsonlab.data.features import several
from thompsonlab.errors import InputError
from thompsonlab.serving.inputs.contexts import context_rows
from thompsonlab.serving.inputs.features import numbers
from thompsonlab.serving.inputs.rewards import (
    NOT_LATE,
    checked_orders,
    checked_rewards,
    checked_scatter,
)
from thompsonlab.serving.inputs.tables import aligned, for_each_row
from thompsonlab.serving.learning.feedback_rows import UNKNOWN_SCATTER
from thompsonlab.serving.learning.state import LiveState
from thompsonlab.serving.monitoring.assumptions import TOTALS_ALONE
from thompsonlab.serving.monitoring.monitor import Monitor


def recorded(state: LiveState, monitor: Monitor, **given: Any) -> LiveState:
    """The state after the arguments of `LiveAgent.record`, of which the monitor takes note."""
    arm, rewards, trials, sum_of_squares, orders, context, time = aligned(**given)
    arms, counts = several(arm), numbers("trials", trials).ravel()
    times, latest = state.clock.reaching(for_each_row("time", time, len(arms) or 1))
    state = state.at(latest)[1]
    contexts, unknown = context_rows(state.options.context, context)
    if {len(counts), len(contexts)} - {1, len(arms)} or ((counts < 0) | (counts % 1 > 0)).any():
        raise InputError("Give one context and one whole number of trials, or one for each row.")
    counts, learner = np.broadcast_to(counts, len(arms)), state.learner
    totals = checked_rewards(rewards, np.where(counts > 0, counts, np.inf), learner.spec.outcome)
    if ((counts == 0) & (totals != 0)).any() and not state.takes_late:
        raise InputError(f"A reward in 0 trials is impossible. {NOT_LATE}")
    scatter: Any = UNKNOWN_SCATTER
    if sum_of_squares is not None:
        if not learner.learns_noise:
            raise InputError("This agent does not learn its noise; leave out sum_of_squares.")
        scatter = checked_scatter(sum_of_squares, totals, counts)
    if counts_orders := getattr(learner.agent.belief, "counts_orders", False):
        orders = checked_orders(orders, totals, counts)
    elif orders is not None:
        raise InputError("This agent does not count orders; leave them out, or use revenue-ts.")
    state = state.recorded(
        arms, (totals, counts, scatter, orders if counts_orders else 1), contexts, times
    )
    monitor.count(unknown, contexts, state.seen is None)
    if sum_of_squares is None and learner.learns_noise and (counts > 1).any() and not counts_orders:
        monitor.warn("totals", TOTALS_ALONE)
    if arms:
        monitor.watch(state.learner)
    return state
