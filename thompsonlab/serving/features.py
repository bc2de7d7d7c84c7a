"""From a user's descriptions of arms to the numbers that an agent sees."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from thompsonlab.data.features import LARGEST, as_pandas, several
from thompsonlab.errors import InputError

ArmId: TypeAlias = str | int

MOST_FEATURES = 2000
LABELLED = pd.Series, pd.DataFrame


def with_ones(matrix: np.ndarray) -> np.ndarray:
    """The same rows, each with a 1 at its end."""
    padded = np.empty((len(matrix), matrix.shape[1] + 1))
    padded[:, :-1], padded[:, -1] = matrix, 1
    return padded


def numbers(name: str, given: Any, largest: float = LARGEST) -> np.ndarray:
    """Finite numbers of a sane size, as a new array."""
    try:
        values = np.array(given, float)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"The {name} must be numbers ({error}).") from error
    if np.count_nonzero(np.abs(values) <= largest) < values.size:
        raise InputError(f"The {name} must be finite and within ±{largest:g}, with none missing.")
    return values


def arm_id(given: Any) -> ArmId:
    """A string or a whole number, as Python's own type."""
    if isinstance(given, str) and given.strip():
        return str(given)
    if isinstance(given, int | np.integer):
        return int(given)
    raise InputError(f"An arm's id must be a whole number or a string with text in it: {given!r}.")


def arm_table(arms: Any) -> pd.DataFrame:
    """Arms in any accepted form, as a table with their ids as its index."""
    if isinstance(arms := as_pandas(arms), Mapping):
        rows = list(arms.values())
        if len({np.shape(row) for row in rows}) > 1:
            raise InputError("The arms' features differ in length; give each the same number.")
        table = pd.DataFrame(rows, index=pd.Index(list(arms), dtype=object, tupleize_cols=False))
    elif isinstance(arms, pd.DataFrame | pd.Series) or getattr(arms, "ndim", 1) == 2:
        table = pd.DataFrame(arms)
    else:
        table = pd.DataFrame(index=pd.Index(several(arms), dtype=object, tupleize_cols=False))
    ids = pd.Index([arm_id(each) for each in table.index], dtype=object)
    return table.set_axis(ids).rename(columns=str)


def aligned(**columns: Any) -> list[Any]:
    """These arguments, with any Series and DataFrames in the order of the first one's labels."""
    labelled = {n: c for n, c in columns.items() if isinstance(c, LABELLED)}
    if isinstance(labelled.get("context"), pd.Series):  # one user, labelled by feature
        del labelled["context"]
    first = next(iter(labelled), "")
    for name, column in labelled.items():
        index = labelled[first].index
        if len(column) != len(index) or len(index) == 1 or column.index.equals(index):
            continue
        if not (index.is_unique and column.index.is_unique and index.isin(column.index).all()):
            raise InputError(
                f"{first} and {name} have different row labels; give them the same index, or pass "
                "plain lists to match them by position."
            )
        columns[name] = column.loc[index]
    return list(columns.values())
