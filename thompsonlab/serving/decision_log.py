"""Decisions that wait for their reward, the log of those that have had it, and users' arms."""

import math
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

import numpy as np

from thompsonlab.errors import InputError, warn
from thompsonlab.serving.decision import Decision, LoggedDecision, first_id
from thompsonlab.serving.inputs.features import ArmId
from thompsonlab.serving.inputs.rewards import NOT_LATE

KEPT_USERS = 1_000_000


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

    def open(self, entries: Sequence[LoggedDecision], users: dict[str, ArmId]) -> None:
        """Start waiting for these decisions' rewards, and keep these users on their arms."""
        self.made, self.count = self.made + len(entries), self.count + len(entries)
        self.waiting.update((entry.id, entry) for entry in entries)
        if _trimmed(self.waiting, self.keep_waiting):
            self._say(
                f"Over {self.keep_waiting:,} decisions have had no reward, so the oldest no longer "
                "can; call expire(), or raise keep_waiting."
            )
        self.users.update(users)
        if _trimmed(self.users, KEPT_USERS):
            self._say(f"The oldest of over {KEPT_USERS:,} users may now change arm; use a store.")

    def find(self, decisions: Sequence[Any], takes_late: bool) -> list[LoggedDecision]:
        """The entries of these decisions or ids, each of which must be able to take a reward."""
        found: dict[int, LoggedDecision] = {}
        for given in decisions:
            number = given.id if isinstance(given, Decision) else given
            whole = isinstance(number, int | np.integer) and not isinstance(number, bool)
            entry = self.waiting.get(number) or self.expired.get(number) if whole else None
            if entry is None and not (
                whole and (self.first <= number < self.made or number in self.rewarded)
            ):
                raise InputError(f"This agent made no decision {number!r}; give one, or its id.")
            if entry is None or number in found or (entry.expired and not takes_late):
                raise InputError(
                    f"Decision {number} has had its reward already, or has expired; a reward "
                    f"counts once, so leave it out.{f' {NOT_LATE}' * bool(entry and entry.expired)}"
                )
            if isinstance(given, Decision) and given != Decision(*entry[:3]):
                raise InputError(f"Decision {number} is another agent's; give it to that one.")
            found[entry.id] = entry
        return list(found.values())

    def close(
        self,
        entries: Sequence[LoggedDecision],
        rewards: np.ndarray,
        now: float | None,
        expiring: bool,
    ) -> None:
        """Move these decisions to the log, or correct it for those that had expired."""
        for entry, reward in zip(entries, rewards.tolist(), strict=True):
            if entry.expired:
                del self.expired[entry.id]
                late = {"expired": False, "converted": math.nan if now is None else now}
                if entry.id in self.rewarded:
                    self.rewarded[entry.id] = entry._replace(reward=reward, **late)  # type: ignore[arg-type]
                continue
            del self.waiting[entry.id]
            self.rewarded[entry.id] = entry._replace(reward=reward, expired=expiring and not reward)
            if expiring and not reward:
                self.expired[entry.id] = self.rewarded[entry.id]
        _trimmed(self.expired, self.keep_waiting)
        if _trimmed(self.rewarded, self.keep_log) and self.keep_log:
            self._say(
                f"The log holds its last {self.keep_log:,} decisions, and now drops older ones; "
                "store it with log(clear=True) more often, or raise keep_log."
            )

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
