"""The tables that a live agent takes and gives."""

import html
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from thompsonlab.data.features import as_pandas, several
from thompsonlab.errors import InputError
from thompsonlab.serving.inputs.features import arm_id

LABELLED = pd.Series, pd.DataFrame


class WarnedTable(pd.DataFrame):
    """A table that prints `attrs["warnings"]` below itself."""

    def __repr__(self) -> str:
        return "\n".join([super().__repr__(), *(f"Warning: {w}" for w in self.attrs["warnings"])])

    def _repr_html_(self) -> str:
        notes = [f"<p><b>Warning:</b> {html.escape(w)}</p>" for w in self.attrs["warnings"]]
        return "".join([super()._repr_html_() or "", *notes])


def with_warnings(table: pd.DataFrame, warnings: Sequence[str]) -> pd.DataFrame:
    """The table, which lists and prints them."""
    table = WarnedTable(table) if warnings else table
    table.attrs["warnings"] = list(warnings)
    return table


def win_shares(drawn: np.ndarray) -> np.ndarray:
    """From (draws, arms): each arm's share of the draws in which it is best. Ties are split."""
    tied = drawn == drawn.max(1, keepdims=True)
    return (tied / tied.sum(1, keepdims=True)).mean(0)


def beliefs_table(drawn: np.ndarray, ids: Sequence[Any], level: float) -> pd.DataFrame:
    """From (draws, arms): each arm's mean, credible interval and probability of being best."""
    low, high = np.quantile(drawn, [(1 - level) / 2, (1 + level) / 2], axis=0)
    best = win_shares(drawn)
    columns = {"mean": drawn.mean(0), "low": low, "high": high, "probability_best": best}
    return pd.DataFrame(columns, pd.Index(ids, name="arm"))


def arm_table(arms: Any) -> pd.DataFrame:
    """Arms in any accepted form, as a table with their ids as its index."""
    if isinstance(arms := as_pandas(arms), Mapping):
        rows = list(arms.values())
        if len({np.shape(row) for row in rows}) > 1:
            raise InputError("The arms' features differ in length; give each the same number.")
        if len(rows) == 1 and isinstance(rows[0], tuple | range) and len(rows[0]) == 2:
            raise InputError(
                f"{dict(arms)} looks like a range, and arms are a finite set; list the values to "
                "try, as {10: [10], 20: [20]}. For one arm with two features, give them as a list."
            )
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


def for_each_row(name: str, given: Any, count: int) -> list[Any]:
    """From one value for all rows, or one for each."""
    if len(values := several(given)) not in (1, count):
        raise InputError(
            f"{name} has {len(values)} values for {count} rows; give one, or one each."
        )
    return values if len(values) == count else values * count
