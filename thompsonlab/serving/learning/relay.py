"""Any other agent behind the observation model, which hands it adjusted feedback."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from thompsonlab.errors import InputError
from thompsonlab.samplers.mixed.adjusted import (
    Adjusted,
    adjusted_rows,
    adjusted_totals,
    is_plain,
    with_order_values,
)
from thompsonlab.samplers.mixed.state import Refit
from thompsonlab.serving.learning.feedback_rows import FeedbackRows
from thompsonlab.serving.learning.shapes import outline
from thompsonlab.serving.learning.state import LiveState


class Relay(NamedTuple):
    """Until there is something to adjust for, the agent gets its feedback as it comes.

    Attributes:
        inner: The agent that chooses.
        base: The agent with only the rows that the model no longer holds one by one.
        by_row: The agent takes single visits, and not one total for each arm.
        adjusted: At each fit, `inner` is made from `base` and the model's other rows.
    """

    inner: LiveState
    base: LiveState
    by_row: bool
    adjusted: bool = False

    @classmethod
    def start(cls, inner: LiveState, has_features: bool) -> Self:
        """Before any data."""
        try:
            outline(inner.agent, dataclasses.replace(inner.learner.spec, single=False))
        except InputError:
            return cls(inner, inner, by_row=True)
        return cls(inner, inner, has_features)

    def both(self, change: Callable[[LiveState], LiveState]) -> Self:
        """With a change of arms, clock or settings."""
        return self._replace(inner=change(self.inner), base=change(self.base))

    def passing(self, change: Callable[[LiveState], LiveState], plain: bool) -> Self:
        """With feedback, which is `plain` if the agent could take it as it is."""
        if self.adjusted or not plain:
            return self._replace(adjusted=True)
        return self._replace(inner=change(self.inner))

    def following(self, refit: Refit, slots: np.ndarray, rng: np.random.Generator) -> Self:
        """After a fit. `slots` has each block's, or -1."""
        (fit, leaving, values), inner, base = refit, self.inner, self.base
        adjusted = self.adjusted or not is_plain(fit) or not (values is None or is_plain(values))
        if adjusted:
            rows = adjusted_rows(fit, rng, None) if self.by_row else adjusted_totals(fit)
            rows = rows if values is None else with_order_values(rows, values)
            learned, own = _taught(base, rows, slots), inner.learner
            turn = max(own.turn, learned.learner.turn)
            learner = learned.learner._replace(turn=turn, fitted=())
            inner = inner._replace(learner=learner, seen=learned.seen)
        if self.by_row and leaving is not None:
            base = _taught(base, adjusted_rows(fit, rng, leaving), slots)
        return self._replace(inner=inner, base=base, adjusted=adjusted)


def _taught(state: LiveState, rows: Adjusted, slots: np.ndarray) -> LiveState:
    rows = Adjusted._make(part[slots[rows.arm] >= 0] for part in rows)
    if not len(rows.arm):
        return state
    if (held := state.learner.feedback) is not None:  # whose buffer a longer version would share
        own = FeedbackRows(held.rows.copy(), held.size)
        state = state._replace(learner=state.learner._replace(feedback=own))
    places, names = slots[rows.arm], len(state.options.context.names)
    items, contexts = state.items[places], np.zeros((len(places), names))
    if rows.features.shape[1]:
        split = items.shape[1] - 1
        items[:, :-1], contexts = rows.features[:, :split], rows.features[:, split : split + names]
    times = rows.times if state.clock.now is not None else np.full(len(places), np.nan)
    totals = rows.rewards, rows.trials, rows.scatter, rows.orders
    return state.learning(places, totals, items, contexts, times)
