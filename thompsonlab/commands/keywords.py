"""Checking the keyword arguments that several commands share."""

import dataclasses
import math
from collections.abc import Collection, Mapping
from typing import Any

from thompsonlab.data.click_log import Columns
from thompsonlab.errors import InputError, look_up


def column_arguments(given: Mapping[str, Any], known: Collection[str]) -> dict[str, Any]:
    """The arguments that are not None. Refuses one that the command does not have."""
    for name in given:
        look_up("argument", name, dict.fromkeys(known))
    return {name: value for name, value in given.items() if value is not None}


def shares_by_name(argument: str, given: Any, default: float | None = None) -> dict[str, float]:
    """Parse a dict, "a=0.1,b=5%" or a list of such parts. A bare name gets `default`."""
    if given is None or isinstance(given, Mapping):
        pairs = list((given or {}).items())
    else:
        parts = given.split(",") if isinstance(given, str) else given
        pairs = [str(p).rsplit("=", 1) if "=" in str(p) else (p, default) for p in parts]  # type: ignore[misc]
    return {str(name).strip(): as_share(f"{argument}: {name!r}", value) for name, value in pairs}


def as_share(argument: str, value: Any) -> float:
    """A finite number, which may be written as text or as a percentage."""
    text = str(value).strip()
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        share = math.nan
    if not math.isfinite(share):
        raise InputError(f"{argument} is {value!r}; give a number, such as 0.05 or 5%.")
    return share


def log_columns(given: Mapping[str, Any]) -> Columns:
    """A click log's `Columns`, from a command's keywords."""
    roles = [field.name for field in dataclasses.fields(Columns)]
    return Columns(**column_arguments(given, roles))
