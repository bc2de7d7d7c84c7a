"""Thompson sampling on the mixed-effects model, which runs on NumPy and needs no compiling."""

import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from thompsonlab.models.base import Arms, Feedback, Spec
from thompsonlab.models.mixed_belief import standard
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
    clicks on up to 10 arms with none of these and no features, its posterior is exact, from a
    uniform prior. Otherwise it is a Laplace approximation. Either way choices come from the last
    fit, which is made again as the trials grow by 4%.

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

    takes_times = True
    _state: MixedState
    _fresh: float  # trials since the last fit

    def __init__(self, spec: Spec, rng: np.random.Generator) -> None:
        self._spec, self._rng = spec, rng
        self._users = spec.context or 1
        items = spec.features // spec.context if spec.context else spec.features + 1
        self._arms = np.arange(spec.arms) * spec.fixed_arms
        structure = Structure.of(spec.outcome, (self._arms[-1] + 1, items, self._users))
        unknown = np.tile(np.append(np.full(items - 1, np.nan), 1), (self._arms[-1] + 1, 1))
        self._adopt(MixedState.start(structure, unknown))
        self._updates = 0

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Its parts are replaced and never changed, so only the generator may need copying."""
        twin = copy.copy(self)
        twin._rng = copy.deepcopy(self._rng, memo)
        return twin

    def act(self, arms: Arms) -> int:
        """The available arm with the largest draw."""
        state, raw = self._state, self._raw(arms.features)
        rows, split = standard(raw, state.posterior.units), state.ledger.structure.items - 1
        items = np.concatenate([rows[:, :split], rows[:, -1:]], axis=1)
        (drawn,), _ = self._belief.draws(self._rng, items, rows[0, split:], 1)
        scores = np.where(arms.available, drawn, -np.inf)
        (best,) = (scores == scores.max()).nonzero()
        return int(best[0] if len(best) == 1 else self._rng.choice(best))

    def update(self, feedback: Feedback) -> None:
        """Learn from rows of feedback."""
        raw, timing, now = self._raw(feedback.features), feedback.timing, self._updates
        rows = np.zeros((len(raw), FEATURES.start + raw.shape[1]))
        rows[:, ID], rows[:, ARM], rows[:, POSITION] = np.nan, self._arms[feedback.arm], 1
        rows[:, TIME], rows[:, FEATURES] = now if timing is None else timing.visited, raw
        rows[:, TOTAL], rows[:, RECORDED] = feedback.rewards, feedback.trials
        scatter = np.full(len(rows), -1.0) if feedback.scatter is None else feedback.scatter
        real = np.asarray((rows[:, RECORDED] > 0) | (timing is not None and timing.late))
        state = self._state.at(now if timing is None else float(timing.known.max()), timed=True)
        self._state = state.recording(rows[real], np.asarray(scatter)[real])
        self._fresh, self._updates = self._fresh + rows[:, RECORDED].sum(), now + 1
        if self._fresh >= state.posterior.due:
            self._adopt(self._state.refitted()[0])

    def _adopt(self, fitted: MixedState) -> None:
        self._state, self._fresh = fitted, 0.0
        self._belief = fitted.posterior.belief.of_arms(self._arms)

    def _raw(self, features: Any) -> np.ndarray:
        """As `uncrossed`, in NumPy."""
        if not self._spec.context:
            return np.asarray(features, float)
        products = np.reshape(features, (len(features), -1, self._users))
        return np.hstack([products[:, :-1, -1], products[:, -1, :-1]])
