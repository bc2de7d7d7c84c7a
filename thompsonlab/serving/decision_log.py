"""Decisions that wait for their reward, the log of those that have had it, and users' arms."""

import math
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

import numpy as np

from thompsonlab.errors import InputError, warn
from thompsonlab.models.observation.returning import KEPT_USERS
from thompsonlab.serving.decision import (
    LISTED_TWICE,
    LoggedDecision,
    closed_decision,
    first_id,
    no_decision,
    user_and_position,
    waiting_decision,
)
from thompsonlab.serving.inputs.features import ArmId


class DecisionLog:
    """Every record is bounded: past its limit it drops its oldest.

    Ids run from `first` up to `made`, and start anew in each log that is made or loaded. `count` is
    the number of decisions in the agent's life. `expired` holds those that may get a late reward.
    """

    def __init__(self, keep_waiting: int, keep_log: int) -> None:
        self.keep_waiting, self.keep_log, self.count = keep_waiting, keep_log, 0
        self.first = self.made = first_id()
        self.waiting: OrderedDict[int, LoggedDecision] = OrderedDict()
        self.expired: OrderedDict[int, LoggedDecision] = OrderedDict()
        self.rewarded: OrderedDict[int, LoggedDecision] = OrderedDict()
        self.users: OrderedDict[str, ArmId] = OrderedDict()
        self._said: set[str] = set()

    def numbered(
        self, entries: Sequence[LoggedDecision], now: float | None
    ) -> list[LoggedDecision]:
        """One call's decisions, with their `serial`, `order` and `latest`."""
        order, latest, make = self.count, math.nan if now is None else now, LoggedDecision._make
        return [make((*e[:-3], serial, order, latest)) for serial, e in enumerate(entries, order)]

    def open(self, entries: Sequence[LoggedDecision]) -> None:
        """Start waiting for the rewards of these numbered decisions."""
        for entry in entries:
            self.waiting[entry.id] = entry
        self.count += len(entries)
        if len(self.waiting) > self.keep_waiting and _trimmed(self.waiting, self.keep_waiting):
            self._say(
                f"Over {self.keep_waiting:,} decisions have had no reward, so the oldest no longer "
                "can; call expire(), or raise keep_waiting."
            )
        if len(self.users) > KEPT_USERS and _trimmed(self.users, KEPT_USERS):
            self._say(f"The oldest of over {KEPT_USERS:,} users may now change arm; use a store.")

    def find(self, ids: Sequence[int], takes_late: bool) -> list[LoggedDecision]:
        """The entries with these ids, each of which must be able to take a reward."""
        found: dict[int, LoggedDecision] = {}
        for number in ids:
            entry = self.waiting.get(number) or self.expired.get(number)
            if entry is None and not (self.first <= number < self.made or number in self.rewarded):
                raise no_decision(number)
            if entry is None or number in found or (entry.expired and not takes_late):
                raise closed_decision(number, bool(entry and entry.expired and not takes_late))
            found[number] = entry
        return list(found.values())

    def close(
        self,
        entries: Sequence[LoggedDecision],
        rewards: Sequence[float],
        now: float | None,
        expiring: bool,
    ) -> None:
        """Move these decisions to the log, or correct it for those that had expired."""
        for entry, reward in zip(entries, rewards, strict=True):
            if entry.expired:
                del self.expired[entry.id]
                late = {"expired": False, "converted": math.nan if now is None else now}
                if entry.id in self.rewarded:
                    self.rewarded[entry.id] = entry._replace(reward=reward, **late)  # type: ignore[arg-type]
                continue
            del self.waiting[entry.id]
            self.rewarded[entry.id] = closed = entry.paying(reward)
            if expiring and not reward:
                self.rewarded[entry.id] = self.expired[entry.id] = closed._replace(expired=True)
        if expiring:
            _trimmed(self.expired, self.keep_waiting)
        if _trimmed(self.rewarded, self.keep_log) and self.keep_log:
            self._say(
                f"The log holds its last {self.keep_log:,} decisions, and now drops older ones; "
                "store it with log(clear=True) more often, or raise keep_log."
            )

    def logged(self, ids: Sequence[int]) -> list[LoggedDecision]:
        """The entries with these ids, each of which must have had a reward."""
        if len(set(ids)) < len(ids):
            raise InputError(LISTED_TWICE)
        entries = [self.rewarded.get(number) or self.expired.get(number) for number in ids]
        for number, entry in zip(ids, entries, strict=True):
            if number in self.waiting:
                raise waiting_decision(number)
            if entry is None:
                raise InputError(
                    f"Decision {number} is not in the log; if it has left, record the change in "
                    "its reward, with trials=0 and its time."
                )
        return [entry for entry in entries if entry]

    def correct(self, entries: Sequence[LoggedDecision], rewards: np.ndarray) -> None:
        """Give these logged decisions other rewards. With NaN, one waits again."""
        for entry, reward in zip(entries, rewards.tolist(), strict=True):
            self.expired.pop(entry.id, None)
            changed = entry._replace(reward=reward, expired=False)
            if math.isnan(reward):
                self.rewarded.pop(entry.id, None)
                self.waiting[entry.id] = changed._replace(converted=math.nan)
            elif entry.id in self.rewarded:
                self.rewarded[entry.id] = changed

    def forget(self, user: str) -> int:
        """Drop a user's arm and decisions, and count those."""
        names = [key for key in self.users if user_and_position(key)[0] == user]
        for key in names:
            del self.users[key]
        records = self.waiting, self.expired, self.rewarded
        theirs = {entry.id for record in records for entry in record.values() if entry.user == user}
        for record in records:
            for number in theirs & record.keys():
                del record[number]
        return len(theirs)

    def _say(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            warn(message)


def _trimmed(record: OrderedDict[Any, Any], most: int) -> bool:
    """Drop the oldest past so many, and tell whether there were any."""
    over = len(record) - most
    for _ in range(over):
        record.popitem(last=False)
    return over > 0
