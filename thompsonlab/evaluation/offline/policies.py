"""Fixed policies, as the probability that each gives to every arm at every event."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from thompsonlab.data.events import Events
from thompsonlab.data.table import Source
from thompsonlab.errors import InputError, look_up

ALWAYS, COLUMN = "always:", "column:"


def is_policy(given: Any) -> bool:
    """Whether a line-up's entry is a fixed policy, and not an agent from the catalogue."""
    named = isinstance(given, str) and given.startswith((ALWAYS, COLUMN))
    return named or isinstance(given, pd.Series | pd.DataFrame)


def columns_of(policies: Mapping[str, Any]) -> Sequence[str]:
    """The log's columns that these policies take their picks from."""
    names = (given for given in policies.values() if isinstance(given, str))
    return [name.removeprefix(COLUMN) for name in names if name.startswith(COLUMN)]


def aligned(policy: Any, log: Source) -> Any:
    """A policy with a row for each event, in the log's order where its index tells that."""
    if not isinstance(policy, pd.DataFrame) or len(policy) == 1:
        return policy
    own = policy.index
    rows = log.index if isinstance(log, pd.DataFrame) else pd.RangeIndex(len(own))
    if len(own) != len(rows) or own.equals(rows):  # the former is refused with the log's length
        return policy
    if own.is_unique and rows.is_unique and own.isin(rows).all():
        return policy.loc[rows]
    if own.equals(pd.RangeIndex(len(own))):  # it has no labels
        return policy
    raise InputError("Its index is not the log's, so its rows cannot be matched; give it that one.")


def probabilities_of(policy: str | pd.Series | pd.DataFrame, events: Events) -> np.ndarray:
    """(events, arms) Ineligible arms' shares go to the rest, evenly if those have none."""
    places = {arm: place for place, arm in enumerate(events.arms)}
    shares = np.zeros((len(events.played), len(places)))
    if isinstance(policy, str) and policy.startswith(ALWAYS):
        shares[:, look_up("arm", policy.removeprefix(ALWAYS), places)] = 1
    elif isinstance(policy, str):
        shares[np.arange(len(shares)), events.picks[policy.removeprefix(COLUMN)]] = 1
    else:
        frame = policy.to_frame().T if isinstance(policy, pd.Series) else policy
        if len(frame) not in (1, len(shares)):
            raise InputError(f"It has {len(frame):,} rows; give one for each of the log's events.")
        values = frame.apply(pd.to_numeric, errors="coerce").to_numpy(float)
        if not ((values >= 0).all() and np.allclose(values.sum(1), 1, atol=1e-3)):
            raise InputError("Its probabilities must be numbers from 0 to 1 that add up to 1.")
        shares[:, [look_up("arm", str(arm).strip(), places) for arm in frame.columns]] = values
    available = events.available
    shares *= available
    shares += available * ~shares.any(1, keepdims=True)
    return shares / shares.sum(1, keepdims=True)
