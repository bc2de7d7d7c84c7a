"""Small tables of users by items."""

import numpy as np
import pandas as pd


def wide(users=120, items=24, blank=0.2, seed=0):
    """Stars from 1 to 5, whose level rises with the item's number."""
    rng = np.random.default_rng(seed)
    stars = 1.0 + rng.binomial(4, np.linspace(0.15, 0.85, items), (users, items))
    stars[rng.random(stars.shape) < blank] = np.nan
    frame = pd.DataFrame(stars, columns=[f"i{item:02}" for item in range(items)])
    return frame.assign(user_id=[f"u{user:04}" for user in range(users)])


def long(frame, *others):
    """The same cells, a row for each that is filled, in a random order."""
    rows = frame.melt(["user_id", *others], var_name="item", value_name="rating")
    return rows.dropna(subset="rating").sample(frac=1, random_state=0).reset_index(drop=True)
