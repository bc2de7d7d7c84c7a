"""Rows of feedback on the host, from which an agent's state can be made again."""

import dataclasses
from typing import Any, NamedTuple, Self

import numpy as np
from jax import Array

from thompsonlab.agents.base import Agent
from thompsonlab.models.base import Feedback, Timing
from thompsonlab.models.outcomes import Outcome

# The columns of a matrix of rows, as `Feedback` and `Timing` describe them. Times may be NaN.
SLOT, REWARDS, TRIALS, SCATTER, ORDERS, VISITED, KNOWN = range(7)
FEATURES = slice(7, None)
UNKNOWN_SCATTER = -1.0


class FeedbackRows(NamedTuple):
    """The first `size` rows of a buffer, which longer versions share, so appending is cheap."""

    buffer: np.ndarray
    size: int

    @property
    def rows(self) -> np.ndarray:
        """The rows in use."""
        return self.buffer[: self.size]

    def adding(self, rows: np.ndarray) -> Self:
        """A longer view of the same buffer, so that this one's rows stay as they are."""
        buffer, size = self.buffer, self.size + len(rows)
        if size > len(buffer):
            buffer = np.pad(self.rows, [(0, 2 * size - self.size), (0, 0)])
        buffer[self.size : size] = rows
        return type(self)(buffer, size)


def rows_of(
    slots: Any, features: np.ndarray, totals: Any, visited: Any = np.nan, known: Any = np.nan
) -> np.ndarray:
    """A matrix of rows. `totals` are their rewards, trials, scatter and orders."""
    rows = np.empty((len(slots), FEATURES.start + features.shape[1]))
    rows[:, REWARDS], rows[:, TRIALS], rows[:, SCATTER], rows[:, ORDERS] = totals
    rows[:, SLOT], rows[:, FEATURES] = slots, features
    rows[:, VISITED], rows[:, KNOWN] = visited, known
    return rows


def is_late(rows: Any) -> Any:
    """Which rows hold a reward for a trial that was learned from earlier."""
    return (rows[:, TRIALS] == 0) & (rows[:, REWARDS] != 0)


def as_feedback(agent: Agent, single: bool, rows: Array) -> Feedback:
    """The rows with the parts that this agent reads."""
    columns = rows[:, SLOT].astype(int), rows[:, FEATURES], rows[:, REWARDS], rows[:, TRIALS]
    scatter = rows[:, SCATTER] if agent.learns_noise else None
    feedback = Feedback(*columns, single=single, scatter=scatter)
    if agent.belief is None or not agent.belief.takes_times:
        return feedback
    timing = Timing(rows[:, VISITED], rows[:, KNOWN], is_late(rows))
    return dataclasses.replace(feedback, orders=rows[:, ORDERS], timing=timing)


def thinned(
    rows: np.ndarray, keep: np.ndarray | float, outcome: Outcome, rng: np.random.Generator
) -> np.ndarray:
    """The rows with each trial kept with probability `keep`. Counts stay whole numbers.

    Sampling is systematic, so an arm's successes and its failures each end within one of their
    expected number. A late reward is kept or dropped whole.
    """
    keep, late = np.broadcast_to(keep, len(rows)), is_late(rows)
    kept_late = rows[late & (rng.random(len(rows)) < keep)] if late.any() else rows[:0]
    rows, keep = rows[~late], keep[~late]
    if outcome == "binary":
        successes, failures = rows.copy(), rows.copy()
        successes[:, TRIALS] = rows[:, REWARDS]
        failures[:, REWARDS], failures[:, TRIALS] = 0, rows[:, TRIALS] - rows[:, REWARDS]
        rows, keep = np.hstack([successes, failures]).reshape(-1, rows.shape[1]), keep.repeat(2)
    mean = rows[:, REWARDS] / np.maximum(rows[:, TRIALS], 1)
    order = np.lexsort((mean, rows[:, SLOT]))
    cumulative = np.floor(np.cumsum((keep * rows[:, TRIALS])[order]) + rng.random())
    kept = rows.copy()
    kept[order, TRIALS] = np.diff(cumulative, prepend=0)
    kept[:, TRIALS] = np.minimum(kept[:, TRIALS], rows[:, TRIALS])  # against rounding in the sum
    kept[:, REWARDS] = mean * kept[:, TRIALS]
    kept[:, ORDERS] *= kept[:, TRIALS] / np.maximum(rows[:, TRIALS], 1)
    share = np.maximum(kept[:, TRIALS] - 1, 0) / np.maximum(rows[:, TRIALS] - 1, 1)
    kept[:, SCATTER] *= np.where(rows[:, SCATTER] < 0, 1, share)
    return np.vstack([kept[kept[:, TRIALS] > 0], kept_late])
