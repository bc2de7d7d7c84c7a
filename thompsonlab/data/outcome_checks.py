"""Refusing what a table of outcomes cannot mean: a constant, an age as an item, 99 as a rating."""

import numpy as np
import pandas as pd

from thompsonlab.errors import InputError

FEWEST_OUTCOMES = 20  # of an item
FEWEST_GRADES = 5  # distinct rewards that show what the scale is
FAR, FAR_FOR_ZERO = 2, 4  # widths of that scale. A 0 may well be an outcome


def check_context(context: pd.DataFrame) -> None:
    """Refuse a feature that is constant, or that names its user."""
    for name, column in context.items():
        numeric = column.dtype.kind == "f"
        distinct = column.nunique(dropna=numeric)
        if distinct < 2 and len(column) >= FEWEST_OUTCOMES:
            raise InputError(f"The feature {name!r} is constant; leave it out of --features.")
        if not numeric and distinct > max(10, len(column) // 2):
            raise InputError(
                f"The feature {name!r} has {distinct:,} values for {len(column):,} users, like an "
                "identifier or free text; leave it out of --features."
            )


def check_item_columns(rewards: pd.DataFrame) -> None:
    """Refuse a wide table's column that is constant, or is not on the scale of the others."""
    if rewards.empty:
        return
    lows, highs = rewards.min(), rewards.max()
    constant = (lows == highs) & (rewards.count() >= FEWEST_OUTCOMES)
    if (rewards.isin([0, 1]) | rewards.isna()).all(axis=None):
        constant &= highs > 0  # an item that nobody clicked is still an item
    if constant.any():
        name = constant.idxmax()
        raise InputError(f"Column {name!r} is constant, at {lows[name]:g}; remove it.")
    # Quantiles, so that a few such columns cannot hide each other.
    low, high, middles = lows.quantile(0.2), highs.quantile(0.8), rewards.median()
    apart = ~middles.between(2 * low - high, 2 * high - low) & ~middles.between(0, 1)
    if apart.any():
        name = apart.idxmax()
        raise InputError(
            f"Column {name!r} runs from {lows[name]:g} to {highs[name]:g}, and most items from "
            f"{low:g} to {high:g}; if it is no item, name it with --features or --user, or "
            "remove it."
        )


def check_rewards(rewards: pd.DataFrame) -> None:
    """Refuse rewards that are all equal, or a few values that would squeeze the others together."""
    cells = rewards.to_numpy(float)
    values = np.unique(cells[~np.isnan(cells)])
    if len(values) == 1:
        raise InputError(
            f"The rewards are constant, at {values[0]:g}; the table must also hold what the other "
            "items paid, such as 0 for no click."
        )
    if len(values) <= FEWEST_GRADES:
        return
    below, above = np.split(values, [np.diff(values).argmax() + 1])
    odd, others = (above, below) if len(below) > len(above) else (below, above)
    widths = FAR if odd.any() else FAR_FOR_ZERO
    if len(others) >= FEWEST_GRADES and above[0] - below[-1] > widths * np.ptp(others):
        item = rewards.columns[(cells == odd[0]).any(0).argmax()]
        raise InputError(
            f"The item {item!r} has a reward of {odd[0]:g}, far from the usual values, which are "
            f"from {others[0]:g} to {others[-1]:g}; leave it blank if it means no outcome, or else "
            "correct or cap it."
        )
