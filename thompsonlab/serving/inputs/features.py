"""From a user's descriptions of arms to the numbers that an agent sees."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from thompsonlab.data.features import LARGEST, several
from thompsonlab.errors import InputError

if TYPE_CHECKING:  # an exported policy uses this file, and must not load pandas
    import pandas as pd

ArmId: TypeAlias = str | int

MOST_FEATURES = 2000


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


def listed_arms(given: Any) -> tuple[ArmId, ...]:
    """The ids in a list of them, or the one id."""
    given = several(given)
    if any(isinstance(each, list | tuple) for each in given):
        raise InputError("Arms, such as those eligible, come as one list of ids, not of lists.")
    return tuple(map(arm_id, given))


def require_offer(ids: Sequence[ArmId]) -> None:
    """Refuse an empty list of eligible arms, or one with a repeat."""
    if not ids or len(set(ids)) < len(ids):
        raise InputError("At least one arm must be eligible, and none may be listed twice.")


def no_arm(given: ArmId) -> InputError:
    """The error for an id that is not on offer."""
    return InputError(f"There is no arm {given!r}, or it was retired; add it first.")


def rows_by_label(table: "pd.DataFrame", ids: Sequence[ArmId]) -> "pd.DataFrame":
    """These arms' rows. Only a default index that names none of them is read by position."""
    labels = table.index.tolist()
    absent = [each for each in ids if each not in table.index]
    if len(absent) == len(ids) and labels == list(range(len(labels))):
        return table
    if absent:
        others = "".join([f", but has one for {each!r}" for each in labels if each not in ids][:1])
        raise InputError(
            f"features has no row for the arm {absent[0]!r}{others}; index it by the arms' ids, or "
            "pass plain lists to match them by position."
        )
    if len(rows := table.loc[list(ids)]) > len(ids):
        raise InputError("features has several rows for one arm; give one for each.")
    return rows


def with_features(items: np.ndarray, places: Any, features: Any) -> np.ndarray:
    """A copy of the arms' side of the features, with these rows replaced."""
    values, items = numbers("features", features), items.copy()
    if values.shape != (shape := (len(places), items.shape[1] - 1)):
        raise InputError(f"features has the shape {values.shape}; these arms take {shape}.")
    items[places, :-1] = values
    return items


def user_id(given: Any) -> str:
    """A user's id as text, so that 7 and "7" are one user."""
    if not isinstance(given, str | int | np.integer) or not 0 < len(str(given).strip()) <= 200:
        raise InputError("user must be a whole number, or a text of 1 to 200 characters.")
    return str(given).strip()
