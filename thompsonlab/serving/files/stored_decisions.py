"""A decision log as a live agent's file holds it: JSON, and arrays for the numbers."""

import math
from typing import Any

import numpy as np

from thompsonlab.runtime.tensor_file import Arrays
from thompsonlab.serving.decision import LoggedDecision
from thompsonlab.serving.decision_log import DecisionLog

NUMBERS = "propensity", "time", "reward", "order", "latest"  # formats 1 and 2 lack the last two
MARKS = "user", "repeat", "expired", "converted"  # fields that most decisions leave at the default


def stored_decisions(decisions: DecisionLog, arrays: Arrays) -> dict[str, Any]:
    """The JSON. The numbers are added to `arrays`."""
    unlogged = [entry for entry in decisions.expired.values() if entry.id not in decisions.rewarded]
    entries = [*unlogged, *decisions.rewarded.values(), *decisions.waiting.values()]
    marked = [e for e in entries if e.user or e.expired or not math.isnan(e.converted)]
    offers: dict[Any, int] = {}
    distinct = {id(entry.eligible): entry.eligible for entry in entries}
    places = {key: offers.setdefault(ids, len(offers)) for key, ids in distinct.items()}
    for field in (*NUMBERS, "context", "item"):
        arrays[f"journal.{field}"] = np.array([getattr(entry, field) for entry in entries], float)
    return {
        "keep": [decisions.keep_waiting, decisions.keep_log],
        "count": decisions.count,
        "serials": [entry.serial for entry in entries],
        "unlogged": len(unlogged),
        "users": list(decisions.users.items()),
        "marks": [(e.id, [getattr(e, name) for name in MARKS]) for e in marked],
        "offers": list(offers),
        "features": [(e.id, e.features.tolist()) for e in entries if e.features is not None],
        "entries": [(e.id, e.arm, places[id(e.eligible)], e.above) for e in entries],
    }


def restored_decisions(stored: Any, arrays: Arrays) -> DecisionLog:
    """The log again. Its new decisions get new ids, as the saved agent may have gone on."""
    decisions, offers = DecisionLog(*stored["keep"]), list(map(tuple, stored["offers"]))
    own, marks = {n: np.array(rows) for n, rows in stored["features"]}, dict(stored["marks"])
    if "count" not in stored:  # an older file, whose ids ran in order from "first"
        serials = [number - stored["first"] for number, *_ in stored["entries"]]
        stored = stored | {"count": stored["made"] - stored["first"], "serials": serials}
    numbers = [field for field in NUMBERS if f"journal.{field}" in arrays]
    decisions.count = stored["count"]
    decisions.users.update(stored["users"])
    for row, (number, arm, offer, above) in enumerate(stored["entries"]):
        fields: Any = {"features": own.get(number), "serial": stored["serials"][row]}
        fields |= {f: float(arrays[f"journal.{f}"][row]) for f in numbers}
        fields |= {f: arrays[f"journal.{f}"][row] for f in ("context", "item")}
        fields |= dict(zip(MARKS, marks.get(number, ()), strict=False))
        entry = LoggedDecision(number, arm, eligible=offers[offer], above=tuple(above), **fields)
        if math.isnan(entry.reward):
            decisions.waiting[number] = entry
        elif row >= stored["unlogged"]:
            decisions.rewarded[number] = entry
        if entry.expired:
            decisions.expired[number] = entry
    return decisions
