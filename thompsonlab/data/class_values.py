"""Parsing the value of each category of reward."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from thompsonlab.errors import InputError, look_up, require_range

Values = str | Mapping[Any, float]  # a dict, or text such as "click=0.1,buy=1"


def class_values(classes: Sequence[str], given: Values | None) -> np.ndarray:
    """A value for each class. One that is not named pays 0.

    With nothing given, classes that are numbers, such as ratings, pay that number.
    """
    example = ",".join(f"{name}={place}" for place, name in enumerate(classes[:4]))
    remedy = f"say what each class pays, as in --values {example!r}."
    if given is None:
        values = np.asarray(pd.to_numeric(list(classes), errors="coerce"), float)
        if np.isnan(values).any():
            raise InputError(f"The classes are not numbers; {remedy}")
    else:
        try:
            named = _pairs(given)
        except (AttributeError, TypeError, ValueError) as error:
            raise InputError(f"The values {given!r} cannot be read; {remedy}") from error
        if len(dict(named)) < len(named):
            raise InputError(f"The values {given!r} name a class twice; {remedy}")
        values = np.zeros(len(classes))
        places = {name.casefold(): place for place, name in enumerate(classes)}
        for name, value in named:
            values[look_up("class", name, places)] = value
    for name, value in zip(classes, values, strict=True):
        require_range(f"The value of {name!r}", value, -(10**12), 10**12)
    if np.ptp(values) == 0:
        raise InputError("Every class pays the same, so no choice matters; change --values.")
    return values


def _pairs(given: Values) -> list[tuple[str, float]]:
    if isinstance(given, str):
        pairs: Any = [part.rsplit("=", 1) for part in given.split(",") if part.strip()]
    else:
        pairs = given.items()
    return [(str(name).strip().casefold(), float(value)) for name, value in pairs]
