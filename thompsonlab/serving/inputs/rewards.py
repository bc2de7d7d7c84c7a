"""Checks of the rewards that a live agent is given."""

from typing import Any

import numpy as np

from thompsonlab.data.features import LARGEST
from thompsonlab.errors import InputError
from thompsonlab.models.outcomes import OUTCOMES, Outcome
from thompsonlab.serving.inputs.features import numbers

ROUNDING = 1e-4  # of a total or a sum of squares in an export
NOT_LATE = (
    "This agent cannot add a reward to a visit that it has learned from; period-ts, revenue-ts and "
    "the default for arms with no features can."
)


def checked_rewards(rewards: Any, trials: np.ndarray, outcome: Outcome) -> np.ndarray:
    """A total reward for each row, which so many trials could have given."""
    totals = numbers("rewards", rewards).ravel()
    if len(totals) != len(trials):
        raise InputError(f"There are {len(totals)} rewards for {len(trials)} rows; give one each.")
    bounded, whole = outcome in ("binary", "unit"), outcome in ("binary", "count")
    for total, count in zip(totals.tolist(), trials.tolist(), strict=True):
        impossible = (bounded and total > count) or (whole and total % 1) or (total and not count)
        if impossible or (total < 0 and (bounded or whole)):
            raise InputError(
                f"A reward of {total:g} in {count:g} trial(s) is impossible, as this agent's "
                f"rewards are {OUTCOMES[outcome][0]}; correct it, or make an agent for other "
                "rewards with outcome='real'."
            )
    return totals


def checked_scatter(sum_of_squares: Any, totals: np.ndarray, trials: np.ndarray) -> np.ndarray:
    """Each row's squared distances from its own mean, summed, as `Feedback.scatter` has them."""
    squares = numbers("sum_of_squares", sum_of_squares, LARGEST**2).ravel()
    if len(squares) != len(totals):
        raise InputError(f"sum_of_squares has {len(squares)} values for {len(totals)} rows.")
    least = totals**2 / np.maximum(trials, 1)
    wrong = (trials > 0) & (squares < (1 - ROUNDING) * least) | (trials <= 1) & (
        squares > (1 + ROUNDING) * least
    )
    for row in np.flatnonzero(wrong)[:1]:
        raise InputError(
            f"A sum_of_squares of {squares[row]:g} is impossible for a total of {totals[row]:g} in "
            f"{trials[row]:g} trial(s); square each trial's reward, and then add them up."
        )
    return np.maximum(squares - least, 0)


def checked_orders(orders: Any, totals: np.ndarray, trials: np.ndarray) -> np.ndarray:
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
