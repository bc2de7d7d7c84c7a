"""Ids of arms and users, and the numbers that describe an arm."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias
from uuid import UUID

import numpy as np

from thompsonlab.data.features import Features, numbers, several
from thompsonlab.errors import InputError

if TYPE_CHECKING:  # an exported policy uses this file, and must start without pandas
    import pandas as pd

ArmId: TypeAlias = str | int

MOST_FEATURES = 2000
TEXTS = "These arms' features must be numbers; for texts, give a prior folder."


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


def require_new(ids: Iterable[ArmId], present: Iterable[ArmId] = ()) -> None:
    """Refuse an id that is taken, or that a decision log would show as one that is."""
    spelled = {str(arm).strip() for arm in present}
    for arm in ids:
        if str(arm).strip() in spelled:
            raise InputError(f"There is already an arm {arm!r}; give each its own id.")
        spelled.add(str(arm).strip())


def user_id(given: Any) -> str:
    """A user's id as text, so that 7 and "7" are one user."""
    given = str(given) if isinstance(given, UUID) else given
    if not isinstance(given, str | int | np.integer) or not 0 < len(str(given).strip()) <= 200:
        raise InputError("user must be a whole number, a UUID, or a text of 1 to 200 characters.")
    return str(given).strip()


def arm_numbers(table: "pd.DataFrame", columns: list[str], pipeline: Features | None) -> np.ndarray:
    """(arms, any) From a table with these columns, or with as many unnamed ones."""
    if set(table.columns) == set(columns):
        table = table[columns]
    elif list(table.columns) != [str(place) for place in range(len(columns))]:
        wanted = ", ".join(columns) or "no features"
        raise InputError(f"The first arms had {wanted}; describe these in the same way.")
    if pipeline is not None:
        return pipeline.complete(pipeline.encoded(table.set_axis(columns, axis=1))[0])
    if any(isinstance(cell, str) for cell in table.to_numpy()[:1].ravel()):
        raise InputError(TEXTS)
    return numbers("arms' features", table)


def rows_by_label(given: Any, ids: Sequence[ArmId]) -> "pd.DataFrame":
    """These arms' rows of a frame, a dict by id, or a list of labelled rows.

    Rows with no names, or with a default index that names none of the arms, are read by position.
    """
    import pandas as pd

    try:
        if isinstance(given, Mapping):
            table = pd.DataFrame(list(given.values()), pd.Index(list(given), dtype=object))
        else:
            table = pd.DataFrame(given)
    except (TypeError, ValueError, AttributeError) as error:
        raise InputError("features must have one row for each eligible arm.") from error
    table, labels = table.rename(columns=str), table.index.tolist()
    absent = [arm for arm in ids if arm not in table.index]
    nameless = isinstance(given, list | tuple) and getattr(given[0], "name", None) is None
    if nameless or (len(absent) == len(ids) and labels == list(range(len(labels)))):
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
