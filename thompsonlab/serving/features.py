"""From a user's descriptions of arms and of users to the numbers that an agent sees."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias, TypeVar

import numpy as np
import pandas as pd
from jax import Array

from thompsonlab.errors import InputError, require_range

ArmId: TypeAlias = str | int
Matrix = TypeVar("Matrix", np.ndarray, Array)

LARGEST = 1e15  # the square of a larger number would overflow single precision in sums
MOST_FEATURES = 2000


def crossed(items: Matrix, context: Matrix) -> Matrix:
    """(arms, any) Every product of an arm's feature and a user's.

    Both end in a 1, so the products hold each by itself too, and an intercept last.
    """
    return (items[:, :, None] * context[..., None, :]).reshape(len(items), -1)


def with_ones(matrix: np.ndarray) -> np.ndarray:
    """The same rows, each with a 1 at its end."""
    padded = np.ones((len(matrix), matrix.shape[1] + 1))
    padded[:, :-1] = matrix
    return padded


def numbers(name: str, given: Any) -> np.ndarray:
    """Finite numbers of a sane size, as a new array."""
    try:
        values = np.array(given, float)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"The {name} must be numbers ({error}).") from error
    if not (np.abs(values) <= LARGEST).all():
        raise InputError(f"The {name} must be finite and within ±10^15, with none missing.")
    return values


def arm_id(given: Any) -> ArmId:
    """A string or a whole number, as Python's own type."""
    if isinstance(given, str) and given.strip():
        return str(given)
    if isinstance(given, int | np.integer):
        return int(given)
    raise InputError(f"An arm's id must be a whole number or a string with text in it: {given!r}.")


def several(given: Any) -> list[Any]:
    """The things in a collection, or the one thing that is not."""
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def arm_table(arms: Any) -> pd.DataFrame:
    """Arms in any accepted form, as a table with their ids as its index."""
    if isinstance(arms, Mapping):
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


@dataclass(frozen=True)
class Context:
    """What is known of a user: each name, with its categories or with None for a number."""

    columns: Mapping[str, Sequence[Any] | None]

    @classmethod
    def declared(cls, given: int | Sequence[str] | Mapping[str, Any]) -> Self:
        """From a count of numbers, their names, or a dict from names to categories or `float`."""
        if isinstance(given, int | np.integer):
            require_range("context", int(given), 0, MOST_FEATURES)
            given = [str(place) for place in range(given)]
        kinds = given if isinstance(given, Mapping) else dict.fromkeys(several(given))
        if not all(isinstance(name, str) for name in kinds):
            raise InputError("context declares what each call will give: a count, or the names.")
        numeric = (None, float, int, bool)
        return cls(
            {
                name: None if any(kind is n for n in numeric) else [*map(arm_id, several(kind))]
                for name, kind in kinds.items()
            }
        )

    @property
    def names(self) -> list[str]:
        """A name for each number that `rows` gives."""
        return [
            name if levels is None else f"{name}={level}"
            for name, levels in self.columns.items()
            for level in levels or [None]
        ]

    def rows(self, given: Any) -> np.ndarray:
        """(users, numbers) From a list or dict for one user, or a table with a row for each."""
        if (given is None) != (not self.columns):
            raise InputError(
                f"This agent needs a context of {', '.join(self.columns)}; pass it as context."
                if self.columns
                else "This agent was made without a context; declare one with context=[names]."
            )
        if given is None:
            return np.zeros((1, 0))
        if isinstance(given, list) and given and isinstance(given[0], Mapping):
            given = pd.DataFrame(given)
        unnamed = next(iter(self.columns)) == "0"
        if isinstance(given, Mapping | pd.DataFrame | pd.Series) and not unnamed:
            return np.column_stack([self._column(name, given) for name in self.columns])
        if any(self.columns.values()):
            raise InputError("A context with categories must come as a dict or a DataFrame.")
        values = np.atleast_2d(numbers("context", given))
        if values.shape[1:] != (len(self.columns),):
            raise InputError(
                f"The context has the shape {np.shape(given)}; give {len(self.columns)} numbers "
                "for each user."
            )
        return values

    def _column(self, name: str, given: Any) -> np.ndarray:
        if name not in given:
            raise InputError(f"The context has no {name!r}; it needs {', '.join(self.columns)}.")
        if (levels := self.columns[name]) is None:
            return np.atleast_1d(numbers(f"context's {name!r}", given[name]))
        values = several(given[name])
        for value in set(values).difference(levels):
            raise InputError(f"The context's {name!r} is {value!r}; it must be one of {levels}.")
        return np.eye(len(levels))[[levels.index(value) for value in values]]
