"""All that a policy holds, and its file."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from thompsonlab.data.features import Features
from thompsonlab.errors import InputError
from thompsonlab.models.exported import BELIEFS, Belief, upper_bounds
from thompsonlab.serving.files.archive import archived, opened
from thompsonlab.serving.inputs.features import ArmId


@dataclass(frozen=True, eq=False)
class Frozen:
    """An agent at one moment.

    Attributes:
        arms, items: The ids, and the arms' side of the features.
        context, means: How a context is read, and the values that replace missing numbers, if any.
        units: (steps, 2, any) The centres and widths that the arm's and then the user's numbers go
            through in turn.
        zero, unit: A reward is `zero + unit * ` the belief's draw.
        scale, explore, draws: As for `Thompson` and `LiveAgent`.
        bonus, scores: As for `Export`.
        about: What a store's workers need to know of the agent, as JSON.
    """

    arms: list[ArmId]
    items: np.ndarray
    context: Features
    means: np.ndarray
    units: np.ndarray
    belief: Belief
    zero: float
    unit: float
    scale: float
    explore: float
    draws: int
    about: dict[str, Any]
    bonus: float | None = None
    scores: np.ndarray | None = None

    def mean_rewards(self, items: np.ndarray, row: np.ndarray, count: int) -> np.ndarray:
        """(count, arms) Repeatable posterior draws, for a row that `Features.encoded` gave."""
        drawn, _ = self.belief.draws(np.random.default_rng(0), *self._standard(items, row), count)
        return self.zero + self.unit * drawn

    def scored(
        self, rng: np.random.Generator, items: np.ndarray, row: np.ndarray, count: int
    ) -> np.ndarray:
        """(count, arms) Scores, of which the highest is played. One row if they are not random."""
        if self.scores is not None:
            return self.scores[None]
        if self.bonus is not None:
            return upper_bounds(self.belief, *self._standard(items, row), self.bonus)[None]
        drawn, centres = self.belief.draws(rng, *self._standard(items, row), count)
        return drawn if self.scale == 1 else self.scale * drawn + (1 - self.scale) * centres

    def _standard(self, items: np.ndarray, row: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        user = np.append(self.context.flagged(row, self.means if self.means.size else None), 1)
        split = items.shape[1] - 1
        for centres, widths in self.units:
            user = _standard(user, centres[split:], widths[split:])
            items = _standard(items, centres[:split], widths[:split]) if split else items
        return items, user

    def to_bytes(self) -> bytes:
        """A safetensors file."""
        belief = {f"belief.{name}": part for name, part in self.belief._asdict().items()}
        parts = vars(self) | belief
        parts |= {"belief": type(self.belief).__name__, "context": dataclasses.asdict(self.context)}
        # Options that are off are left out, so that workers of an older version can read the rest.
        parts = {name: p for name, p in parts.items() if p is not None and p is not False}
        arrays = {name: part for name, part in parts.items() if isinstance(part, np.ndarray)}
        return archived("policy", {n: part for n, part in parts.items() if n not in arrays}, arrays)

    @classmethod
    def from_bytes(cls, data: bytes, name: object) -> Self:
        """`name` is for messages."""
        written, body, arrays = opened("policy", data, name)
        parts = body | arrays
        try:
            if written < 3:
                _from_format_2(parts)
            kind: Any = BELIEFS[parts["belief"]]
            own = [name for name in parts if name.startswith("belief.")]
            belief = kind(**{name.removeprefix("belief."): parts.pop(name) for name in own})
            return cls(**parts | {"belief": belief, "context": Features(**parts["context"])})
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{name} is damaged ({error!r}); export it again.") from error


def _from_format_2(parts: dict[str, Any]) -> None:
    """It stored pairs of quantities under one name."""
    parts["zero"], parts["unit"] = parts.pop("line")
    pairs = {"jumps": ("outlier_size", "noise_variance"), "doubts": ("spread", "trials")}
    for old, (first, second) in pairs.items():
        if (both := parts.pop(f"belief.{old}", None)) is not None:
            parts[f"belief.{first}"], parts[f"belief.{second}"] = both.reshape(2, -1)


def _standard(values: np.ndarray, centres: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """`Units.design` in NumPy, for one side of the features, which ends in a 1."""
    gaps = np.nan_to_num(values[..., :-1] - centres)
    scaled = np.divide(gaps, widths, out=np.sign(gaps), where=widths > 0)
    return np.concatenate([scaled, values[..., -1:]], axis=-1)
