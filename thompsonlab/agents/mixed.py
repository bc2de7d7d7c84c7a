"""Thompson sampling on the mixed-effects model, which runs on NumPy and needs no compiling."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from thompsonlab.models.base import Arms, Feedback, Spec
from thompsonlab.models.observation.rows import (
    ARM,
    FEATURES,
    ID,
    POSITION,
    RECORDED,
    TIME,
    TOTAL,
)
from thompsonlab.samplers.mixed.ledger import Structure
from thompsonlab.samplers.mixed.state import MixedState


@dataclass(frozen=True)
class MixedEffects:
    """Thompson sampling on a regression with shared weights, and further weights for each arm.

    How far arms differ, the noise and the features' scales are learned. In a live agent it also
    allows for periods, positions, delays and returning users, as far as it is told of them. For
    clicks with none of these and no features, it is exact Thompson sampling from a uniform prior.
    Otherwise it is a Laplace approximation, made again whenever the trials have grown by 4%.

    Examples:
        >>> agent = tl.LiveAgent(tl.MixedEffects(), ["a", "b"], outcome="binary")
        >>> agent.record(["a", "b"], [90, 10], trials=[9000, 1000], time=1)
        >>> agent.record(["a", "b"], [50, 450], trials=[1000, 9000], time=2)
        >>> agent.beliefs()["mean"].round(2).tolist()
        [0.03, 0.03]
    """

    # As `Agent` describes them.
    uses_features, takes_missing, uses_attributes, needs_horizon = True, True, False, False

    def __call__(self, spec: Spec, rng: np.random.Generator) -> "MixedPlayer":
        """The `PlainAgent` that plays one simulated or replayed run."""
        return MixedPlayer(spec, rng)


class MixedPlayer:
    """One run. Each update is a moment of time, so arms are compared within periods."""

    def __init__(self, spec: Spec, rng: np.random.Generator) -> None:
        self._spec, self._rng = spec, rng
        self._users = spec.context or 1
        items = spec.features // spec.context if spec.context else spec.features + 1
        self._arms = np.arange(spec.arms) * spec.fixed_arms
        structure = Structure.of(spec.outcome, (self._arms[-1] + 1, items, self._users))
        unknown = np.tile(np.append(np.full(items - 1, np.nan), 1), (self._arms[-1] + 1, 1))
        self._state, self._fresh, self._updates = MixedState.start(structure, unknown), 0.0, 0
        self._waiting: list[np.ndarray] = []

    def act(self, arms: Arms) -> int:
        """The available arm with the largest draw."""
        state, raw = self._state, self._raw(arms.features)
        centres, widths = state.posterior.units
        standard = np.nan_to_num((raw - centres) / np.where(widths > 0, widths, 1))
        ones, split = np.ones((len(raw), 1)), state.ledger.structure.items - 1
        items, user = np.hstack([standard[:, :split], ones]), np.append(standard[0, split:], 1)
        belief = state.posterior.belief.of_arms(self._arms)
        (drawn,), _ = belief.draws(self._rng, items, user, 1)
        scores = np.where(arms.available, drawn, -np.inf)
        return int(self._rng.choice(np.flatnonzero(scores == scores.max())))

    def update(self, feedback: Feedback) -> None:
        """Learn from rows of feedback."""
        raw, self._updates = self._raw(feedback.features), self._updates + 1
        rows = np.zeros((len(raw), FEATURES.start + raw.shape[1]))
        rows[:, ID], rows[:, ARM], rows[:, POSITION] = np.nan, self._arms[feedback.arm], 1
        rows[:, TIME], rows[:, FEATURES] = self._updates, raw
        rows[:, TOTAL], rows[:, RECORDED] = feedback.rewards, feedback.trials
        self._waiting.append(rows[rows[:, RECORDED] > 0])
        self._fresh += rows[:, RECORDED].sum()
        if self._fresh >= self._state.posterior.due:
            rows, self._waiting, self._fresh = np.vstack(self._waiting), [], 0.0
            state = self._state.at(self._updates, timed=True)
            self._state = state.recording(rows, np.full(len(rows), -1.0)).refitted()

    def _raw(self, features: Any) -> np.ndarray:
        """As `uncrossed`, in NumPy."""
        if not self._spec.context:
            return np.asarray(features, float)
        products = np.reshape(features, (len(features), -1, self._users))
        return np.hstack([products[:, :-1, -1], products[:, -1, :-1]])
