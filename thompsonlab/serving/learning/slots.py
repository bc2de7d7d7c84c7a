"""Which of the user's arms sits in which of the agent's slots."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from thompsonlab.errors import InputError, require_range
from thompsonlab.serving.inputs.features import ArmId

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

    def of(self, ids: Sequence[ArmId]) -> list[int]:
        """The slots of these arms, which are present or retired."""
        return [self.slots[arm] if arm in self.slots else self.retired[arm] for arm in ids]

    def adding(self, ids: Sequence[ArmId], descriptions: np.ndarray) -> tuple[Self, np.ndarray]:
        """The slots with these new arms placed, and for each slot whether it keeps its state."""
        if descriptions.shape != (len(ids), self.descriptions.shape[1]):
            raise InputError("These arms are described otherwise than the first; do so alike.")
        count = len(self.slots) + len(ids)
        require_range("The number of arms", count, 1, MOST_ARMS)
        size, retired = len(self.descriptions), self.retired
        kept = np.ones(size, bool)
        if count + len(retired) > size or retired.keys() & ids:
            kept[list(retired.values())], retired = False, {}
            if 4 * count > 3 * size:  # spare slots make recompiling and clearing rare
                size = max(count, min(2 * size, 3 * count // 2 + 1))
        size = max(size, len(kept))
        kept = np.pad(kept, (0, size - len(kept)))
        free = np.setdiff1d(np.arange(size), [*self.slots.values(), *retired.values()])[: len(ids)]
        table = np.pad(self.descriptions, [(0, size - len(self.descriptions)), (0, 0)])
        table[free] = descriptions
        slots = self.slots | dict(zip(ids, free.tolist(), strict=True))
        return replace(self, slots=slots, retired=retired, descriptions=table), kept

    def retiring(self, ids: Sequence[ArmId]) -> Self:
        """Take these arms off offer. Their slots stay theirs until room is needed."""
        leaving = {each: self.slots[each] for each in ids}
        slots = {each: slot for each, slot in self.slots.items() if each not in leaving}
        return replace(self, slots=slots, retired=self.retired | leaving)
