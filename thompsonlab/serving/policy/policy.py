"""Choosing from exported beliefs, with true propensities."""

import bisect
import itertools
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from thompsonlab.errors import InputError, require_range, warn
from thompsonlab.serving.decision import Decision, first_id
from thompsonlab.serving.files.archive import read_archive, write_archive
from thompsonlab.serving.inputs.contexts import one_user, unknown_category
from thompsonlab.serving.inputs.features import (
    ArmId,
    listed_arms,
    no_arm,
    require_offer,
    with_features,
)
from thompsonlab.serving.policy.beliefs import Betas, DrawnAhead
from thompsonlab.serving.policy.frozen import Frozen

SHARED_DRAWS, SHARED_CELLS = 4096, 2**18  # with no context, one set of draws serves as many choices
MOST_DRAWS = 100_000


class Question(NamedTuple):
    """The eligible arms' ids and places, every arm's features, and the user's row."""

    ids: tuple[ArmId, ...]
    places: Any
    items: np.ndarray
    row: np.ndarray


class Policy:
    """A live agent's beliefs at one moment. It chooses with NumPy alone, and does not learn.

    `LiveAgent.export` makes one. Threads may share it, and each forked process has randomness and
    ids of its own. Give what its decisions paid to the agent's `record`.

    Raises:
        InputError: If a context or an arm is not as the agent was told.

    Examples:
        >>> agent = tl.live(["red", "green"])
        >>> agent.record(["red", "green"], [10, 90], trials=1000)
        >>> decision = agent.export().choose()
        >>> decision.arm, decision.propensity
        ('green', 1.0)
    """

    def __init__(
        self, frozen: Frozen, explore: float | None = None, seed: int | None = None
    ) -> None:
        self._explore = frozen.explore if explore is None else explore
        require_range("explore", self._explore, 0, 1)
        require_range("seed", seed or 0, 0, 2**63 - 1)
        self._seed, self._said = seed, set[str]()
        self._frozen, self._places = frozen, {arm: place for place, arm in enumerate(frozen.arms)}
        self._plain = Question(tuple(frozen.arms), slice(None), frozen.items, np.zeros(0))
        self._blind = isinstance(frozen.belief, Betas | DrawnAhead)
        self._start(forked=False)

    @classmethod
    def load(
        cls, path: str | Path, *, explore: float | None = None, seed: int | None = None
    ) -> Self:
        """From a file. Without a seed, no two loads choose alike."""
        path = Path(path).expanduser()
        return cls(Frozen.from_bytes(read_archive("policy", path), path), explore, seed)

    def save(self, path: str | Path) -> None:
        """Write one safetensors file. An interruption leaves the earlier one whole."""
        write_archive(Path(path).expanduser(), self._frozen.to_bytes())

    @property
    def arms(self) -> list[ArmId]:
        """The ids of the arms."""
        return list(self._frozen.arms)

    def choose(
        self, context: Any = None, *, eligible: Any = None, features: Any = None
    ) -> Decision:
        """As `LiveAgent.choose`. `features` must be rows of numbers."""
        arm, propensity = self._choose(self._asked(context, eligible, features))
        return Decision(next(self._ids), arm, propensity)

    def probabilities(
        self, context: Any = None, *, eligible: Any = None, features: Any = None, draws: int = 2000
    ) -> dict[ArmId, float]:
        """Each eligible arm's share of traffic."""
        question = self._asked(context, eligible, features)
        shares = self._shares(self._scores(question, self._affordable(draws)), question.places)
        return dict(zip(question.ids, shares, strict=True))

    def _start(self, forked: bool) -> None:
        self._process, seed = os.getpid(), self._seed
        self._rng = np.random.default_rng(
            [seed, self._process] if forked and seed is not None else seed
        )
        self._ids = itertools.count(first_id())
        self._left = 0

    def _affordable(self, draws: int) -> int:
        require_range("draws", draws, 1, MOST_DRAWS)
        return max(1, min(int(draws), 20 * SHARED_CELLS // len(self._frozen.items)))

    def _asked(self, context: Any, eligible: Any, features: Any) -> Question:
        if context is None and not self._frozen.context.columns:
            return self._offered(self._plain.row, eligible, features)
        rows, unknown = one_user(self._frozen.context, context)
        self._tell_of(unknown)
        return self._offered(rows[0], eligible, features)

    def _tell_of(self, unknown: Iterable[str]) -> None:
        for name in unknown:
            if name not in self._said:
                self._said.add(name)
                warn(f"{unknown_category(name)}.")

    def _offered(self, row: np.ndarray, eligible: Any, features: Any) -> Question:
        question, frozen = self._plain._replace(row=row) if row.size else self._plain, self._frozen
        if eligible is not None or not question.ids:
            require_offer(ids := listed_arms(() if eligible is None else eligible))
            for each in ids:
                if each not in self._places:
                    raise no_arm(each)
            question = question._replace(ids=ids, places=[self._places[each] for each in ids])
        if features is not None:
            if self._blind or hasattr(features, "columns"):
                raise InputError(
                    "A policy takes features as rows of numbers, if its model has any."
                )
            places = np.arange(len(frozen.arms))[question.places]
            question = question._replace(items=with_features(frozen.items, places, features))
        return question

    def _choose(self, question: Question) -> tuple[ArmId, float]:
        if os.getpid() != self._process:
            self._start(forked=True)
        if self._blind or (question.items is self._frozen.items and not question.row.size):
            shares, passed = self._shared(question)
        else:
            shares = self._shares(self._scores(question, self._frozen.draws), question.places)
            passed = list(itertools.accumulate(shares))
        pick = bisect.bisect_right(passed, self._rng.random() * passed[-1])
        return question.ids[pick], min(shares[pick], 1.0)

    def _shared(self, question: Question) -> tuple[list[float], list[float]]:
        """The shares and their running sums, from draws that many choices have in common."""
        if self._left <= 0:
            count = max(1, min(SHARED_DRAWS, SHARED_CELLS // len(question.items)))
            self._drawn: tuple[np.ndarray, dict[Any, Any]] = self._scores(question, count), {}
            self._left = count
        self._left -= 1
        scores, known = self._drawn
        if (found := known.get(question.ids)) is None:
            shares = self._shares(scores, question.places)
            found = known[question.ids] = shares, list(itertools.accumulate(shares))
        return found

    def _scores(self, question: Question, count: int) -> np.ndarray:
        drawn, centres = self._frozen.drawn(self._rng, question.items, question.row, count)
        scale = self._frozen.scale
        return drawn if scale == 1 else scale * drawn + (1 - scale) * centres

    def _shares(self, scores: np.ndarray, places: Any) -> list[float]:
        scores = scores[:, places]
        tied = scores == scores.max(1, keepdims=True)
        shares = (1 - self._explore) / len(tied) / tied.sum(1) @ tied
        return (shares + self._explore / len(shares)).tolist()

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy starts afresh, as a loaded policy does."""
        return type(self), (self._frozen, self._explore, self._seed)

    def __repr__(self) -> str:
        return f"<Policy: {len(self._frozen.arms):,} arms>"
