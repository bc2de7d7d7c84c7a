"""Which of the user's arms sits in which of the agent's slots."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from thompsonlab.data.features import several
from thompsonlab.errors import InputError, require_range
from thompsonlab.serving.inputs.features import ArmId, listed_arms, no_arm

MOST_ARMS = 1_000_000


@dataclass(frozen=True, eq=False)
class ArmSlots:
    """An arm keeps its slot for life, so that a state may refer to it.

    Attributes:
        slots: Each present arm's slot.
        retired: The slots of retired arms that have not been cleared yet.
        descriptions: (slots, any) Each arm's numbers.
    """

    slots: dict[ArmId, int]
    retired: dict[ArmId, int]
    descriptions: np.ndarray

    @functools.cached_property
    def everyone(self) -> tuple[tuple[ArmId, ...], np.ndarray]:
        """The present arms' ids and slots."""
        return tuple(self.slots), np.fromiter(self.slots.values(), int, len(self.slots))

    def find(self, given: Any, retired: bool = False) -> tuple[tuple[ArmId, ...], np.ndarray]:
        """The ids and slots of these arms, or with None of all."""
        if given is None:
            return self.everyone
        ids = listed_arms(given)
        known = self.retired | self.slots if retired else self.slots
        for each in ids:
            if each not in known:
                raise no_arm(each)
        return ids, np.array([known[each] for each in ids], int)

    def adding(self, ids: Sequence[ArmId], descriptions: np.ndarray) -> tuple[Self, np.ndarray]:
        """The slots with these arms placed, and whether what each slot held still stands."""
        spelled = {str(each).strip() for each in self.slots}  # as a decision log shows them
        for each in ids:
            if str(each).strip() in spelled:
                raise InputError(f"There is already an arm {each!r}; give each its own id.")
            spelled.add(str(each).strip())
        require_range("The number of arms", len(spelled), 1, MOST_ARMS)
        size, retired = len(self.descriptions), self.retired
        stands = np.ones(size, bool)
        if len(spelled) + len(retired) > size or retired.keys() & ids:
            stands[list(retired.values())], retired = False, {}
            if 4 * len(spelled) > 3 * size:  # spare slots make recompiling and clearing rare
                size = max(len(spelled), min(2 * size, 3 * len(spelled) // 2 + 1))
        size = max(size, len(stands))
        stands = np.pad(stands, (0, size - len(stands)))
        free = np.setdiff1d(np.arange(size), [*self.slots.values(), *retired.values()])[: len(ids)]
        table = np.pad(self.descriptions, [(0, size - len(self.descriptions)), (0, 0)])
        table[free] = descriptions
        slots = self.slots | dict(zip(ids, free.tolist(), strict=True))
        return replace(self, slots=slots, retired=retired, descriptions=table), stands

    def retiring(self, given: Any) -> Self:
        """Take these arms off offer. Their slots stay theirs until room is needed."""
        leaving = {each: self.slots[each] for each in self.find(several(given))[0]}
        slots = {each: slot for each, slot in self.slots.items() if each not in leaving}
        return replace(self, slots=slots, retired=self.retired | leaving)
