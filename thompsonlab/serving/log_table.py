"""Decisions as the table that `replay` and `analyze` read."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from thompsonlab.serving.decision import LoggedDecision
from thompsonlab.serving.inputs.features import ArmId

LACKS_ZEROS = (
    "The log lacks {:,} decisions that wait, though most will never pay; call expire() first, or "
    "its rates are too high."
)


def log_table(
    entries: Sequence[LoggedDecision], context: Sequence[str], dates: bool
) -> pd.DataFrame:
    """A row for each, with only the columns that some of them have a use for."""
    lists: dict[Any, str] = {}

    def offered(entry: LoggedDecision) -> str:
        key = id(entry.eligible), entry.above
        if key not in lists:
            ids = [each for each in entry.eligible if each not in entry.above]
            lists[key] = json.dumps(ids, ensure_ascii=False)
        return lists[key]

    table = pd.DataFrame(
        [(e.id, e.time, _shown(e.arm), e.reward, e.propensity, len(e.above) + 1) for e in entries],
        columns=["decision", "time", "arm", "reward", "propensity", "position"],
    ).assign(eligible=pd.Series(map(offered, entries), dtype=object))
    if any(entry.features is not None for entry in entries):
        table["features"] = pd.Series(map(_own_features, entries), dtype=object)
    if any(entry.user is not None for entry in entries):
        table["user"] = pd.Series([entry.user for entry in entries], dtype=object)
        table["repeat"] = [entry.repeat for entry in entries]
    if (converted := pd.Series([entry.converted for entry in entries])).notna().any():
        table["converted_at"] = np.fmax(converted, table["time"]).where(table["reward"] != 0)
    times = [name for name in ("time", "converted_at") if name in table]
    if table["time"].isna().any():
        table = table.drop(columns=times)
    elif dates:
        for name in times:
            table[name] = pd.to_datetime(table[name], unit="s", utc=True).dt.round("us")
    users = np.reshape([entry.context for entry in entries], (len(entries), len(context)))
    return table.join(pd.DataFrame(users, columns=_headers(context)))


def _shown(arm: ArmId) -> ArmId:
    """The id without rare outer spaces, which a reader trims in lists but not in cells."""
    rare = isinstance(arm, str) and arm.strip() != arm.strip(" \t\r\n")
    return str(arm).strip() if rare else arm


def _headers(context: Sequence[str]) -> list[str]:
    """The context's columns. A reader trims names, so those that would then clash are numbered."""
    headers: dict[str, None] = {}
    for place, name in enumerate(context):
        header = f"context_{name}".strip()
        while header in headers:
            header += f" ({place + 1})"
        headers[header] = None
    return list(headers)


def _own_features(entry: LoggedDecision) -> str | None:
    """As JSON: each eligible arm's id, with its numbers."""
    if entry.features is None:
        return None
    rows = zip((str(arm).strip() for arm in entry.eligible), entry.features.tolist(), strict=True)
    return json.dumps(dict(rows), ensure_ascii=False)
