"""Decisions that wait for their reward, and the log of those that have had it."""

import json
import warnings
from collections import OrderedDict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from thompsonlab.errors import InputError
from thompsonlab.serving.features import ArmId


@dataclass(frozen=True)
class Decision:
    """One choice.

    Attributes:
        id: What `reward` needs to know it by, as a number that fits a URL or a database.
        arm: The arm to show.
        propensity: The very probability with which that arm was drawn.
    """

    id: int
    arm: ArmId
    propensity: float


class LoggedDecision(NamedTuple):
    """All that is kept of a decision.

    `above` holds the arms before it in a top list, and `features` a row for each eligible arm if
    the decision had features of its own.
    """

    id: int
    arm: ArmId
    propensity: float
    time: float
    eligible: tuple[ArmId, ...]
    above: tuple[ArmId, ...]
    context: np.ndarray
    item: np.ndarray
    reward: float = np.nan
    features: np.ndarray | None = None


class DecisionLog:
    """Both records are bounded: past its limit each drops its oldest, and says so once."""

    def __init__(self, keep_waiting: int, keep_log: int) -> None:
        self.keep_waiting, self.keep_log, self.made = keep_waiting, keep_log, 0
        self.waiting: OrderedDict[int, LoggedDecision] = OrderedDict()
        self.rewarded: deque[LoggedDecision] = deque(maxlen=keep_log)
        self._said: set[str] = set()

    def open(self, entries: Sequence[LoggedDecision]) -> None:
        """Start waiting for these decisions' rewards."""
        self.made += len(entries)
        self.waiting.update((entry.id, entry) for entry in entries)
        if len(self.waiting) > self.keep_waiting:
            while len(self.waiting) > self.keep_waiting:
                self.waiting.popitem(last=False)
            self._say(
                f"Over {self.keep_waiting:,} decisions have had no reward, so the oldest no longer "
                "can; call expire(), or raise keep_waiting."
            )

    def find(self, decisions: Sequence[Any]) -> list[LoggedDecision]:
        """The entries of these decisions or ids, each of which must be waiting."""
        found: dict[int, LoggedDecision] = {}
        for given in decisions:
            number = given.id if isinstance(given, Decision) else given
            whole = isinstance(number, int | np.integer) and not isinstance(number, bool)
            if not (whole and 0 <= number < self.made):
                raise InputError(f"This agent made no decision {number!r}; give one, or its id.")
            if (entry := self.waiting.get(int(number))) is None or number in found:
                raise InputError(
                    f"Decision {number} has had its reward already, or has expired; a reward "
                    "counts once, so leave it out."
                )
            if isinstance(given, Decision) and given != Decision(*entry[:3]):
                raise InputError(f"Decision {number} is another agent's; give it to that one.")
            found[entry.id] = entry
        return list(found.values())

    def close(self, entries: Sequence[LoggedDecision], rewards: np.ndarray) -> None:
        """Move these decisions to the log."""
        overflows = 0 < self.keep_log < len(self.rewarded) + len(entries)
        for entry, reward in zip(entries, rewards.tolist(), strict=True):
            self.rewarded.append(self.waiting.pop(entry.id)._replace(reward=reward))
        if overflows:
            self._say(
                f"The log holds its last {self.keep_log:,} decisions, and now drops older ones; "
                "store it with log(clear=True) more often, or raise keep_log."
            )

    def table(self, context: Sequence[str], dates: bool) -> pd.DataFrame:
        """The rewarded decisions, in the order in which they were made."""
        entries = sorted(self.rewarded, key=lambda entry: entry.id)
        lists: dict[Any, str] = {}

        def offered(entry: LoggedDecision) -> str:
            key = id(entry.eligible), entry.above
            if key not in lists:
                ids = [each for each in entry.eligible if each not in entry.above]
                lists[key] = json.dumps(ids, ensure_ascii=False)
            return lists[key]

        table = pd.DataFrame(
            [(e.id, e.time, e.arm, e.reward, e.propensity, len(e.above) + 1) for e in entries],
            columns=["decision", "time", "arm", "reward", "propensity", "position"],
        ).assign(eligible=pd.Series(map(offered, entries), dtype=object))
        if any(entry.features is not None for entry in entries):
            table["features"] = pd.Series(map(_own_features, entries), dtype=object)
        if table["time"].isna().any():
            del table["time"]
        elif dates:
            table["time"] = pd.to_datetime(table["time"], unit="s", utc=True).dt.round("us")
        users = np.reshape([entry.context for entry in entries], (len(entries), len(context)))
        return table.join(pd.DataFrame(users, columns=[f"context_{name}" for name in context]))

    def _say(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            warnings.warn(message, stacklevel=2)


def _own_features(entry: LoggedDecision) -> str | None:
    """As JSON: each eligible arm's id, with its numbers."""
    if entry.features is None:
        return None
    rows = zip(map(str, entry.eligible), entry.features.tolist(), strict=True)
    return json.dumps(dict(rows), ensure_ascii=False)
