"""A table of outcomes, split into the users and items to learn from and those to play."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from thompsonlab.data.features import Features, with_ones
from thompsonlab.data.outcomes import LONG, UsersByItems
from thompsonlab.errors import InputError

FEWEST_PAST_ITEMS = 10
NEW_ITEMS, VALIDATION_ITEMS, NEW_USERS = 1 / 3, 1 / 5, 2 / 5  # validation is a share of the past
OFTEN_MISSING = 0.01  # a rarer gap gets no indicator, which would cost every arm a weight


@dataclass(frozen=True, eq=False)
class OutcomeSplit:
    """Rewards and contexts as agents see them, and the positions of each part.

    Attributes:
        rewards: (users, items) From 0 to 1, with NaN for no outcome.
        scale: The table's values that became 0 and 1.
        contexts: (users, features) Numbers standardised on the past users, indicators, and a 1.
    """

    rewards: np.ndarray
    scale: tuple[float, float]
    contexts: np.ndarray
    past_users: np.ndarray
    new_users: np.ndarray
    training_items: np.ndarray
    validation_items: np.ndarray
    new_items: np.ndarray

    @property
    def clicks(self) -> bool:
        """Whether every reward is 0 or 1."""
        return not ((self.rewards > 0) & (self.rewards < 1)).any()


def split_outcomes(table: UsersByItems, arms: int, seed: int) -> OutcomeSplit:
    """A random split with at least `arms` new items.

    The ends of the rewards' scale are all that the past part is told of the new one: a new reward
    beyond the past ones' range would otherwise have to be clipped, and regret would be wrong.
    """
    users, items = table.rewards.shape
    _require_items(table, arms)
    generator, new = np.random.default_rng(seed), max(arms, round(NEW_ITEMS * items))
    new_users, past_users = np.split(generator.permutation(users), [round(NEW_USERS * users)])
    ends = new, new + round(VALIDATION_ITEMS * (items - new))
    new_items, validation, training = np.split(generator.permutation(items), ends)
    cells = table.rewards.to_numpy(float)
    low, high = float(np.nanmin(cells)), float(np.nanmax(cells))
    low, high = (0.0, 1.0) if low >= 0 and high <= 1 else (low, high)
    rewards = ((cells - low) / (high - low)).astype(np.float32)
    contexts = _standardised(table.context, past_users)
    return OutcomeSplit(
        rewards, (low, high), contexts, past_users, new_users, training, validation, new_items
    )


def _require_items(table: UsersByItems, arms: int) -> None:
    items = table.rewards.shape[1]
    ignored = ", ".join(map(repr, table.ignored[:10])) + ", ..." * (len(table.ignored) > 10)
    reading = " ".join([*table.notes, *[f"Ignored columns: {ignored}."] * bool(ignored)])
    if items < arms + FEWEST_PAST_ITEMS:
        raise InputError(
            f"The table has too few items to split: {items} usable "
            f"items, where {FEWEST_PAST_ITEMS} are needed to learn from and {arms} to play. Add "
            f"some, or lower --arms; or {LONG}. {reading}"
        )


def _standardised(context: pd.DataFrame, past: np.ndarray) -> np.ndarray:
    """Categories, the means that fill gaps, and the scales all come from the past users."""
    context = context.copy()
    for name, column in context.items():
        known, numeric = column.iloc[past], column.dtype.kind == "f"
        if known.nunique(dropna=numeric) < 2:
            raise InputError(
                f"The feature {name!r} is constant among the users to learn from; leave it out "
                "of --features."
            )
        if numeric:
            context[name] = (column - known.mean()) / known.std(ddof=0)
    sample = context.iloc[past].copy()
    for name in sample.select_dtypes("category"):
        sample[name] = sample[name].cat.remove_unused_categories()
    features = Features.of(sample)
    flags = [flag for flag in features.flags if sample[flag[0]].isna().mean() >= OFTEN_MISSING]
    features = replace(features, flags=flags)
    return with_ones(features.complete(features.encoded(context)[0])).astype(np.float32)
