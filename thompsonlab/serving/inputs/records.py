"""The arguments of `record`: counts and history, checked."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from thompsonlab.data.features import LARGEST, numbers, several
from thompsonlab.errors import InputError
from thompsonlab.serving.decision import NO_EXPOSURE, NOT_LATE
from thompsonlab.serving.inputs.clock import Clock
from thompsonlab.serving.inputs.contexts import context_rows
from thompsonlab.serving.inputs.features import ArmId
from thompsonlab.serving.inputs.schema import InputSchema
from thompsonlab.serving.inputs.tables import for_each_row

ROUNDING = 1e-4  # of a total or a sum of squares in an export
MOST_POSITIONS = 1000  # as in a log; importing its reader here would load DuckDB in every worker


class Records(NamedTuple):
    """A value for each row, except that one context may hold for all.

    Attributes:
        times, clock: NaN where none was given; and the clock at the latest of them.
        unknown: The count of unknown categories, by column.
    """

    arms: tuple[ArmId, ...]
    rewards: np.ndarray
    trials: np.ndarray
    sum_of_squares: np.ndarray | None
    orders: np.ndarray | None
    contexts: np.ndarray
    unknown: Mapping[str, int]
    times: np.ndarray
    clock: Clock
    positions: np.ndarray

    @property
    def scatter(self) -> np.ndarray:
        """Each row's squared distances from its mean, or -1 if they are not known."""
        if self.sum_of_squares is None:
            return np.full(len(self.arms), -1.0)
        return np.maximum(self.sum_of_squares - self.rewards**2 / np.maximum(self.trials, 1), 0)


def checked_records(schema: InputSchema, clock: Clock, *given: Any) -> Records:
    """From the arguments of `record`, in their order."""
    arm, rewards, trials, squares, orders, context, time, position = given
    arms, counts = schema.arms(several(arm), retired=True), numbers("trials", trials).ravel()
    times, clock = clock.read_all(for_each_row("time", time, len(arms) or 1))
    contexts, unknown = context_rows(schema.context, context)
    if {len(counts), len(contexts)} - {1, len(arms)} or ((counts < 0) | (counts % 1 > 0)).any():
        raise InputError("Give one context and one whole number of trials, or one for each row.")
    counts = np.broadcast_to(counts, len(arms))
    totals = schema.rewards(rewards, np.where(counts > 0, counts, np.inf).tolist())
    if ((counts == 0) & (totals != 0)).any() and not schema.takes_late:
        raise InputError(f"A reward in 0 trials is impossible. {NOT_LATE}")
    if squares is not None:
        if schema.learns_noise is False:
            raise InputError("This agent does not learn its noise; leave out sum_of_squares.")
        squares = _checked_squares(squares, totals, counts)
    if orders is not None and schema.counts_orders is False:
        raise InputError("This agent does not count orders; leave them out, or use revenue-ts.")
    if orders is not None or schema.counts_orders:
        orders = _checked_orders(orders, totals, counts)
    positions = _checked_positions(position, len(arms), schema.exposure)
    rows = arms, totals, counts, squares, orders, contexts
    return Records(*rows, unknown, times, clock, positions)


def _checked_positions(position: Any, rows: int, allowed: bool) -> np.ndarray:
    if position is None:
        return np.ones(rows)
    positions = numbers("positions", for_each_row("position", position, rows))
    if ((positions < 1) | (positions % 1 > 0) | (positions > MOST_POSITIONS)).any():
        raise InputError(f"A position is a whole number, from 1 at the top to {MOST_POSITIONS}.")
    if not allowed and (positions > 1).any():
        raise InputError(NO_EXPOSURE.format("allow for positions"))
    return positions


def _checked_squares(sum_of_squares: Any, totals: np.ndarray, trials: np.ndarray) -> np.ndarray:
    squares = numbers("sum_of_squares", sum_of_squares, LARGEST**2).ravel()
    if len(squares) != len(totals):
        raise InputError(f"sum_of_squares has {len(squares)} values for {len(totals)} rows.")
    least = totals**2 / np.maximum(trials, 1)
    too_small = (trials > 0) & (squares < (1 - ROUNDING) * least)
    too_large = (trials <= 1) & (squares > (1 + ROUNDING) * least)
    for row in np.flatnonzero(too_small | too_large)[:1]:
        raise InputError(
            f"A sum_of_squares of {squares[row]:g} is impossible for a total of {totals[row]:g} in "
            f"{trials[row]:g} trial(s); square each trial's reward, and then add them up."
        )
    return squares


def _checked_orders(orders: Any, totals: np.ndarray, trials: np.ndarray) -> np.ndarray:
    """How many of each row's trials paid. A row of one trial, or a late one, needs no count."""
    if orders is None:
        if ((trials > 1) & (totals != 0)).any():
            raise InputError("This agent needs the number of orders behind a total; give orders.")
        return 1.0 * (totals != 0)
    counts = numbers("orders", orders).ravel()
    if len(counts) != len(totals):
        raise InputError(f"orders has {len(counts)} values for {len(totals)} rows.")
    wrong = (counts < 0) | (counts % 1 > 0) | (counts > trials) & (trials > 0)
    for row in np.flatnonzero(wrong | (counts == 0) & (totals != 0))[:1]:
        raise InputError(
            f"{counts[row]:g} orders are impossible for a total of {totals[row]:g} in "
            f"{trials[row]:g} trial(s); count the visitors who paid."
        )
    return counts
