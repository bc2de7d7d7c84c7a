"""What an agent accepts, and the checks of arms, contexts and rewards against it.

It needs NumPy alone, so that a live agent, a store's worker and a policy all use it.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from thompsonlab.data.features import Features, as_pandas, numbers
from thompsonlab.errors import InputError, require_range
from thompsonlab.models.outcomes import OUTCOMES, Outcome
from thompsonlab.serving.inputs.contexts import context_rows, plain_numbers
from thompsonlab.serving.inputs.features import ArmId, arm_numbers, listed_arms, rows_by_label

PLAIN_NUMBERS = {int, float, bool, np.bool_, np.int64, np.float64}
NO_CONTEXT = np.zeros((1, 0))
PLAIN_FIELDS: tuple[str, ...] = (
    "columns",
    "outcome",
    "values",
    "takes_late",
    "learns_noise",
    "counts_orders",
)
PLAIN_FIELDS += ("exposure",)


class Offer(NamedTuple):
    """The eligible arms' ids and slots, and the features of every slot."""

    ids: tuple[ArmId, ...]
    slots: np.ndarray
    items: np.ndarray

    def places(self, k: int) -> int:
        """The length of a top list, which these arms must be able to fill."""
        require_range("k", k, 1, len(self.ids))
        if k % 1:
            raise InputError(f"k is {k}; it must be a whole number.")
        return int(k)

    def without(self, arms: Collection[ArmId]) -> Self:
        """What is left for the next place in a top list."""
        left = [place for place, arm in enumerate(self.ids) if arm not in arms]
        return type(self)(tuple(self.ids[place] for place in left), self.slots[left], self.items)


@dataclass(frozen=True, eq=False)
class InputSchema:
    """A field that is None is not known, as in an older policy, and then checks nothing.

    Attributes:
        context: How a context is read.
        slots: Each present arm's row of `items`.
        items: (slots, any) The arms' side of the features, with a last column of ones.
        retired: The retired arms that still take feedback.
        columns, arm_features: The columns that give an arm's features, and how they are read.
        outcome, values: The kind of reward, and what each category pays if there are categories.
        takes_late: A reward may follow its visit's expiry.
        learns_noise, counts_orders: `record` has a use for `sum_of_squares`, or for `orders`.
        exposure: It has the observation model, and so takes positions and corrections.
    """

    context: Features
    slots: Mapping[ArmId, int]
    items: np.ndarray
    retired: Collection[ArmId] | None = None
    columns: list[str] | None = None
    arm_features: Features | None = None
    outcome: Outcome = "real"
    values: Sequence[float] | None = None
    takes_late: bool = False
    learns_noise: bool | None = None
    counts_orders: bool | None = None
    exposure: bool = False

    def to_json(self) -> dict[str, Any]:
        """What a policy holds of it, besides its own context, arms and features."""
        return {name: getattr(self, name) for name in PLAIN_FIELDS} | {
            "retired": list(self.retired or ()),
            "arm_features": self.arm_features and dataclasses.asdict(self.arm_features),
        }

    @classmethod
    def from_json(
        cls, context: Features, arms: Sequence[ArmId], items: np.ndarray, stored: Mapping[str, Any]
    ) -> Self:
        """From a policy's parts, and what `to_json` gave."""
        fields = {name: stored[name] for name in (*PLAIN_FIELDS, "retired") if name in stored}
        if stored.get("arm_features"):
            fields["arm_features"] = Features(**stored["arm_features"])
        return cls(context, {arm: slot for slot, arm in enumerate(arms)}, items, **fields)

    @functools.cached_property
    def everyone(self) -> Offer:
        """All present arms, with their own features."""
        return Offer(tuple(self.slots), np.fromiter(self.slots.values(), int), self.items)

    @functools.cached_property
    def item(self) -> Callable[[int], np.ndarray]:
        """A slot's row of `items`, as a copy that all of its decisions share."""
        items = self.items
        return functools.cache(lambda slot: items[slot].copy())

    def user(self, context: Any) -> tuple[np.ndarray, Mapping[str, int]]:
        """(1, any) One user's numbers; and the count of unknown categories, by column."""
        if context is None and not self.context.columns:
            return NO_CONTEXT, {}
        if (row := plain_numbers(self.context, context)) is not None:
            return row, {}
        rows, unknown = context_rows(self.context, context)
        if len(rows) != 1:
            raise InputError(f"The context has {len(rows)} users; give one, or use choose_many.")
        return rows, unknown

    def arms(self, given: Any, retired: bool = False) -> tuple[ArmId, ...]:
        """The ids of these arms, which must be present, or if so allowed retired."""
        ids, others = listed_arms(given), self.retired if retired else ()
        for arm in ids:
            if arm not in self.slots and others is not None and arm not in others:
                raise InputError(f"There is no arm {arm!r}, or it was retired; add it first.")
        return ids

    def offer(self, eligible: Any, features: Any) -> Offer:
        """The eligible arms, by default all, with these features in place of their own."""
        ids, slots, items = offer = self.everyone
        if eligible is not None:
            ids = self.arms(eligible)
            offer = Offer(ids, slots := np.array([self.slots[arm] for arm in ids], int), items)
        if not ids or (eligible is not None and len(set(ids)) < len(ids)):
            raise InputError("At least one arm must be eligible, and none may be listed twice.")
        if features is None:
            return offer
        values, items = self._features(ids, as_pandas(features)), items.copy()
        if values.shape != (shape := (len(ids), items.shape[1] - 1)):
            raise InputError(f"features has the shape {values.shape}; these arms take {shape}.")
        items[slots, :-1] = values
        return Offer(ids, slots, items)

    def reward(self, given: Any) -> list[float]:
        """As `rewards` for one trial. A click needs no array."""
        if type(given) in PLAIN_NUMBERS and given in (0, 1) and not self.values:
            return [float(given)]
        return self.rewards(given, [1]).tolist()

    def rewards(self, given: Any, trials: Sequence[float]) -> np.ndarray:
        """A total reward for each row, which so many trials could have given.

        Infinite trials stand for a change to the reward of earlier ones.
        """
        totals = numbers("rewards", given).ravel()
        if len(totals) != len(trials):
            raise InputError(
                f"There are {len(totals)} rewards for {len(trials)} rows; give one each."
            )
        bounded, whole = self.outcome in ("binary", "unit"), self.outcome in ("binary", "count")
        for row, (total, count) in enumerate(zip(totals.tolist(), trials, strict=True)):
            refund = self.exposure and count == math.inf
            negative = total < 0 and (bounded or whole) and not refund
            if negative or (bounded and total > count) or (whole and total % 1):
                raise InputError(
                    f"A reward of {total:g} in {count:g} trial(s) is impossible, as this agent's "
                    f"rewards are {OUTCOMES[self.outcome][0]}; correct it, or make an agent for "
                    "other rewards with outcome='real'."
                )
            if self.values and count == 1 and total not in self.values:
                totals[row] = _category_value(total, self.values)
        return totals

    def _features(self, ids: Sequence[ArmId], given: Any) -> np.ndarray:
        """Labels, of rows or of columns, are matched wherever the features have any."""
        by_arm = isinstance(given, Mapping) or hasattr(given, "columns")
        named_rows = isinstance(given, list | tuple) and given and hasattr(given[0], "keys")
        if not (by_arm or named_rows):
            return numbers("features", given)
        if self.columns is None:
            raise InputError("This agent has no named features of arms; give rows of numbers.")
        return arm_numbers(rows_by_label(given, ids), self.columns, self.arm_features)


def _category_value(reward: float, values: Sequence[float]) -> float:
    """The value that a reward stands for. It may have come through single precision."""
    for value in values:
        if np.float32(value) == np.float32(reward):
            return value
    raise InputError(f"No category pays {reward:g}; give one of {list(values)}.")
