"""Decisions and arguments as a store's rows hold them."""

import base64
import binascii
import datetime
import decimal
import functools
import gzip
import hashlib
import hmac
import json
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from thompsonlab.errors import InputError
from thompsonlab.serving.decision import LoggedDecision
from thompsonlab.serving.inputs.features import ArmId

FEW_ARMS = 8  # so many eligible arms are written out in a decision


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
_arms_text = functools.lru_cache(1024)(to_text)  # of an arm, or of a few


def hashed_user(key: str, user: str) -> str:
    """How the table of users, and the learner's state, know an id."""
    return hmac.digest(key.encode(), user.encode(errors="surrogatepass"), "sha256")[:16].hex()


def compressed(state: bytes) -> bytes:
    """An agent's file, much of which is often room for rows to come."""
    return gzip.compress(state, 1, mtime=0)


def decompressed(data: bytes) -> bytes:
    """Schema 1 stored the file as it is."""
    return gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data


class ArmList(NamedTuple):
    """A list of arms: its row in the table of those, and each arm's place in it."""

    row: dict[str, str]
    places: dict[ArmId, int]


@functools.lru_cache(16)
def arm_list(arms: tuple[ArmId, ...]) -> ArmList:
    """Of these arms."""
    digest = hashlib.sha256((text := to_text(arms)).encode()).hexdigest()[:24]
    return ArmList({"digest": digest, "arms": text}, {arm: at for at, arm in enumerate(arms)})


def decision_row(
    agent: int, entry: LoggedDecision, dates: bool | None, arms: tuple[ArmId, ...], made: float
) -> dict[str, Any]:
    """For the table of decisions. Many eligible arms become a mask on the `arm_list` of `arms`."""
    # `choose` waits for this, so the JSON of the usual fields is put together by hand.
    usual = f'"context":"{_packed(entry.context)}","item":"{_packed(entry.item)}"'
    features = entry.features
    details: dict[str, Any] = {}
    if len(entry.eligible) <= FEW_ARMS + len(arms) // 100:
        usual += f',"eligible":{_arms_text(entry.eligible)}'
    else:
        listed = arm_list(arms)
        details["arms"] = listed.row["digest"]
        if entry.eligible != arms:
            places, mask = [listed.places[arm] for arm in entry.eligible], np.zeros(len(arms), bool)
            mask[places] = True
            details["mask"] = base64.b64encode(np.packbits(mask).tobytes()).decode()
            features = None if features is None else features[np.argsort(places)]
    timed = not math.isnan(entry.time)
    for name, part in (
        ("above", entry.above),
        ("user", entry.user),
        ("repeat", entry.repeat),
        ("dates", dates and timed),
    ):
        if part:
            details[name] = part
    if not timed and not math.isnan(entry.latest):
        details["latest"] = entry.latest
    if features is not None:
        details["features"] = _packed(features)
    return {
        "agent": agent,
        "id": entry.id,
        "made": made,
        "time": entry.time if timed else None,
        "arm": _arms_text(entry.arm),
        "propensity": entry.propensity,
        "details": "{" + usual + ("," + to_text(details)[1:] if details else "}"),
    }


def logged_decision(
    row: Any, listed: Callable[[str, str | None], tuple[ArmId, ...]] | None = None
) -> tuple[LoggedDecision, bool]:
    """From that table; and whether its time is a date.

    `listed` gives the arms for a digest and a mask. Without it, long lists are left out.
    """
    details = json.loads(row.details)
    eligible, features = tuple(details.get("eligible", ())), None
    if listed and "arms" in details:
        eligible = listed(details["arms"], details.get("mask"))
    if eligible and "features" in details:
        features = _unpacked(details["features"]).reshape(len(eligible), -1)
    return LoggedDecision(
        id=row.id,
        arm=json.loads(row.arm),
        propensity=row.propensity,
        time=math.nan if row.time is None else row.time,
        eligible=eligible,
        above=tuple(details.get("above", ())),
        context=_unpacked(details["context"]),
        item=_unpacked(details["item"]),
        features=features,
        user=details.get("user"),
        repeat=details.get("repeat", False),
        latest=details.get("latest", math.nan),
    ), details.get("dates", False)


def masked(arms: list[ArmId], mask: str | None) -> tuple[ArmId, ...]:
    """The eligible ones of a list of arms."""
    if mask is None or not arms:
        return tuple(arms)
    bits = np.unpackbits(np.frombuffer(base64.b64decode(mask), np.uint8))
    return tuple(arms[place] for place in np.flatnonzero(bits))


def _packed(numbers: np.ndarray) -> str:
    """Doubles in base64, which takes half the room of their digits."""
    return binascii.b2a_base64(np.asarray(numbers, "<f8").tobytes(), newline=False).decode()


def _unpacked(numbers: str | list[Any]) -> np.ndarray:
    """Schema 1 wrote lists."""
    packed = isinstance(numbers, str)
    return np.array(
        np.frombuffer(base64.b64decode(str(numbers)), "<f8") if packed else numbers, float
    )
