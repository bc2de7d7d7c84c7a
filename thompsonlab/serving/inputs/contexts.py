"""What is known of a user: how it is declared, and the forms in which a call may give it."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from thompsonlab.data.features import (
    BUCKETS,
    LARGEST,
    MISSING,
    Features,
    as_pandas,
    is_blank,
    numbers_or_nan,
    several,
)
from thompsonlab.errors import InputError, require_range
from thompsonlab.serving.inputs.features import MOST_FEATURES

if TYPE_CHECKING:
    import pandas as pd

Declaration: TypeAlias = "int | Sequence[str] | Mapping[str, Any] | pd.DataFrame"


class Encoded(NamedTuple):
    """Contexts as `context_rows` gave them, in which form a store hands them to its learner."""

    rows: Any
    unknown: Mapping[str, int]


def declared(given: Declaration) -> Features:
    """From a count of numbers, their names, a dict from names to kinds, or a sample of users."""
    if hasattr(sample := as_pandas(given), "columns"):
        require_range("The number of rows in a sample context", len(sample), 1)
        return Features.of(sample)
    if isinstance(given, int | np.integer):
        require_range("context", int(given), 0, MOST_FEATURES)
        given = [str(place) for place in range(given)]
    if not all(isinstance(name, str) for name in several(given)):
        raise InputError(
            "context declares what each call will give: a count, the names, or a sample DataFrame."
        )
    kinds = given if isinstance(given, Mapping) else dict.fromkeys(several(given))
    columns = {name: _categories(name, kind) for name, kind in kinds.items()}
    return Features(columns, {name: BUCKETS for name, kind in kinds.items() if kind is str})


def _categories(name: str, kind: Any) -> list[Any] | None:
    if any(kind is numeric for numeric in (None, float, int, bool)):
        return None
    if kind is str:
        return []
    given = [each.item() if isinstance(each, np.generic) else each for each in several(kind)]
    levels = [MISSING if is_blank(each) else each for each in given]
    if not levels or not all(isinstance(e, str | int | float) and str(e).strip() for e in levels):
        raise InputError(
            f"The context's {name!r} is declared as {kind!r}; give float, str, or a list of "
            "categories, none of them blank."
        )
    distinct: dict[str, Any] = {}  # outer spaces do not tell categories apart, nor does 1 from "1"
    for each in dict.fromkeys(int(each) if isinstance(each, bool) else each for each in levels):
        distinct.setdefault(str(each).strip(), each)
    return list(distinct.values())


def plain_numbers(features: Features, given: Any) -> np.ndarray | None:
    """(1, any) The usual context quickly: an array or list of the declared numbers. Else None."""
    if type(given) not in (np.ndarray, list) or not features.only_numbers:
        return None
    values = given.tolist() if isinstance(given, np.ndarray) and given.ndim else given
    if type(values) is not list or len(values) != len(features.columns):
        return None
    plain = {*map(type, values)} <= {float} and math.hypot(*values) <= LARGEST
    return np.array([values]) if plain and values else None


def context_rows(features: Features, given: Any) -> tuple[np.ndarray, Counter[str]]:
    """As `Features.encoded`, from a list or dict for one user, or a table with a row for each."""
    if isinstance(given, Encoded):
        return np.array(given.rows, float), Counter(given.unknown)
    names, given = list(features.columns), as_pandas(given)
    if (given is None) != (not names):
        raise InputError(
            f"This agent needs a context of {', '.join(names)}; pass it as context."
            if names
            else "This agent was made without a context; declare one with context=[names]."
        )
    if given is None:
        return np.zeros((1, 0)), Counter()
    if isinstance(given, list | tuple) and any(hasattr(user, "keys") for user in given):
        if not all(hasattr(user, "keys") for user in given):
            raise InputError("Some contexts are dicts and others are not; give a dict for each.")
        labels = dict.fromkeys(label for user in given for label in user.keys())  # noqa: SIM118
        given = {label: [user.get(label) for user in given] for label in labels}
    if hasattr(given, "keys"):
        spelled = {str(label): label for label in given.keys()}  # noqa: SIM118 (a Series has values)
        if all(name in spelled for name in names):
            try:
                return features.encoded({name: given[spelled[name]] for name in names})
            except InputError as error:
                raise InputError(f"In the context: {error}") from error
        if names[0] != "0":
            absent = next(name for name in names if name not in spelled)
            raise InputError(f"The context has no {absent!r}; it needs {', '.join(names)}.")
    if any(levels is not None for levels in features.columns.values()):
        raise InputError("A context with categories must come as a dict or a DataFrame.")
    values = np.atleast_2d(numbers_or_nan("context", given))
    if values.shape[1:] != (len(names),):
        raise InputError(
            f"The context has the shape {np.shape(given)}; give {len(names)} numbers for each user."
        )
    return values, Counter()


def unknown_category(name: str) -> str:
    """The warning about one."""
    return f"A context's {name!r} was not one of its declared categories, so it counts as none."
