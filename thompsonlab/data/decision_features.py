"""Arm features that vary by decision, from the `features` column of a live agent's log."""

import json

import numpy as np
import pandas as pd

from thompsonlab.data.features import LARGEST
from thompsonlab.data.table import Table
from thompsonlab.errors import InputError

COLUMN = "features"
MOST_NUMBERS = 100_000_000


def with_decision_features(
    table: Table, arms: pd.Index, available: np.ndarray, items: np.ndarray
) -> np.ndarray:
    """(events, arms, any) `items` for each event, replaced where the row logged its features."""
    cells = table.values(COLUMN, "text")
    given, features = np.array([cell.startswith("{") for cell in cells]), items
    for row in np.flatnonzero(given):
        try:
            logged = json.loads(cells[row])
            values = np.array([logged[arm] for arm in arms[available[row]]], float)
            if features is items:
                features = _per_event_items(table, items, values.shape[1] + 1, given)
            features[row, available[row], :-1] = values.reshape(len(values), features.shape[2] - 1)
            if not (np.abs(values) <= LARGEST).all():
                raise ValueError(values)
        except InputError:
            raise
        except (ValueError, TypeError, KeyError, IndexError, RecursionError):
            problem = 'must give each eligible arm as many finite numbers, as in {"a": [1, 2]}'
            table.refuse_where(COLUMN, np.arange(table.rows) == row, problem)
    return features


def _per_event_items(table: Table, items: np.ndarray, width: int, given: np.ndarray) -> np.ndarray:
    if table.rows * len(items) * width > MOST_NUMBERS:
        raise InputError(f"The logged features are over the limit of {MOST_NUMBERS:,} numbers.")
    if items.shape[1] == width:
        return np.tile(items, (table.rows, 1, 1))
    if not given.all() or items.shape[1] > 1:
        raise InputError(
            f"Some decisions logged {width - 1} features for each arm; give a table with as many "
            "as --items, for the decisions that logged none."
        )
    return np.ones((table.rows, len(items), width))
