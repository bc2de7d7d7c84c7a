"""Decisions and arguments as a store's rows hold them."""

import datetime
import decimal
import json
import math
import time
from typing import Any

import numpy as np
import pandas as pd

from thompsonlab.errors import InputError
from thompsonlab.serving.decision import LoggedDecision


def to_text(value: Any) -> str:
    """JSON, with a mark on dates. A table becomes its columns, and a series its values."""
    return _ENCODER.encode(value)


def from_text(text: str) -> Any:
    """What `to_text` was given, as Python's own values."""
    return json.loads(text, object_hook=lambda d: pd.Timestamp(d[_DATE]) if _DATE in d else d)


def _plain(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        return {str(name): list(column) for name, column in value.items()}
    if pd.isna(value) is True:
        return None
    if isinstance(value, datetime.date | np.datetime64):
        return {_DATE: pd.Timestamp(value).isoformat()}
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return pd.Timedelta(value).total_seconds()
    if isinstance(value, np.generic | np.ndarray) and not value.ndim:
        return value.item()
    if isinstance(value, decimal.Decimal):
        return float(value)
    try:
        return list(value)
    except TypeError:
        raise InputError(
            f"A store cannot keep a {type(value).__name__}; give plain values."
        ) from None


_DATE, _ENCODER = "\0date", json.JSONEncoder(default=_plain, separators=(",", ":"))


def decision_row(agent: int, entry: LoggedDecision, dates: bool | None) -> dict[str, Any]:
    """For the table of decisions."""
    details = {
        "eligible": entry.eligible,
        "context": entry.context.tolist(),
        "item": entry.item.tolist(),
    }
    rarer: dict[str, Any] = {"above": entry.above, "user": entry.user, "repeat": entry.repeat}
    rarer["dates"] = dates and not math.isnan(entry.time)
    rarer["features"] = None if entry.features is None else entry.features.tolist()
    return {
        "agent": agent,
        "id": entry.id,
        "made": time.time(),
        "time": None if math.isnan(entry.time) else entry.time,
        "arm": to_text(entry.arm),
        "propensity": entry.propensity,
        "details": to_text(details | {name: part for name, part in rarer.items() if part}),
    }


def logged_decision(row: Any) -> tuple[LoggedDecision, bool]:
    """From that table; and whether its time is a date."""
    details = json.loads(row.details)
    return LoggedDecision(
        id=row.id,
        arm=json.loads(row.arm),
        propensity=row.propensity,
        time=math.nan if row.time is None else row.time,
        eligible=tuple(details["eligible"]),
        above=tuple(details.get("above", ())),
        context=np.array(details["context"], float),
        item=np.array(details["item"], float),
        features=np.array(details["features"], float) if "features" in details else None,
        user=details.get("user"),
        repeat=details.get("repeat", False),
    ), details.get("dates", False)
