"""Choosing from exported beliefs, with true propensities."""

import bisect
import itertools
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import numpy as np

from thompsonlab.errors import InputError, require_range, warn
from thompsonlab.models.exported import Betas, DrawnAhead
from thompsonlab.serving.decision import Decision, first_id
from thompsonlab.serving.files.archive import read_archive, write_archive
from thompsonlab.serving.inputs.contexts import unknown_category
from thompsonlab.serving.inputs.features import ArmId
from thompsonlab.serving.inputs.schema import InputSchema, Offer
from thompsonlab.serving.policy.frozen import Frozen

SHARED_DRAWS, SHARED_CELLS = 4096, 2**18  # with no context, one set of draws serves as many choices
MOST_DRAWS = 100_000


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
        self._frozen, self._chooser = frozen, Chooser(frozen, explore, seed)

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
        self, context: Any = None, *, eligible: Any = None, features: Any = None, user: None = None
    ) -> Decision:
        """As `LiveAgent.choose`, but a `user` is refused."""
        if user is not None:
            raise InputError("A policy remembers no users; leave out user, or serve from a store.")
        return self._decision(*self._visit(context, eligible, features))

    def choose_top(
        self, k: int, context: Any = None, *, eligible: Any = None, features: Any = None
    ) -> list[Decision]:
        """As `LiveAgent.choose_top`."""
        (offer, row), slate = self._visit(context, eligible, features), list[Decision]()
        for _ in range(offer.places(k)):
            left = offer.without([each.arm for each in slate])
            slate.append(self._decision(left, row, len(slate) + 1))
        return slate

    def probabilities(
        self, context: Any = None, *, eligible: Any = None, features: Any = None, draws: int = 2000
    ) -> dict[ArmId, float]:
        """Each eligible arm's share of traffic."""
        require_range("draws", draws, 1, MOST_DRAWS)
        schema = self._chooser.schema
        offer, row = schema.offer(eligible, features), schema.user(context)[0][0]
        return dict(zip(offer.ids, self._chooser.shares(offer, row, int(draws)), strict=True))

    def _visit(self, context: Any, eligible: Any, features: Any) -> tuple[Offer, np.ndarray]:
        rows, unknown = self._chooser.schema.user(context)
        self._chooser.warn_of(unknown)
        return self._chooser.schema.offer(eligible, features), rows[0]

    def _decision(self, offer: Offer, context: np.ndarray, position: int = 1) -> Decision:
        arm, propensity = self._chooser.choose(offer, context)
        return Decision(next(self._chooser.ids), arm, propensity, position)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy starts afresh, as a loaded policy does."""
        return type(self), (self._frozen, self._chooser.explore, self._chooser.seed)

    def __repr__(self) -> str:
        return f"<Policy: {len(self._frozen.arms):,} arms>"


class Chooser:
    """Choosing from exported beliefs, on checked input, for a policy or a worker."""

    def __init__(self, frozen: Frozen, explore: float | None, seed: int | None = None) -> None:
        self.explore = frozen.explore if explore is None else explore
        require_range("explore", self.explore, 0, 1)
        require_range("seed", seed or 0, 0, 2**63 - 1)
        self.frozen, self.seed, self.warned = frozen, seed, set[str]()
        self.schema = InputSchema.from_json(frozen.context, frozen.arms, frozen.items, frozen.about)
        self._ignores_features = isinstance(frozen.belief, Betas | DrawnAhead)
        self._start(forked=False)

    def warn_of(self, unknown: Iterable[str]) -> None:
        """Warn of unknown categories, once for each column."""
        for message in map(unknown_category, unknown):
            if message not in self.warned:
                self.warned.add(message)
                warn(message)

    def choose(self, offer: Offer, context: np.ndarray) -> tuple[ArmId, float]:
        """An arm, and its propensity."""
        if os.getpid() != self._process:
            self._start(forked=True)
        if self._ignores_features or (offer.items is self.frozen.items and not context.size):
            shares, cumulative = self._shared(offer, context)
        else:
            shares = self._wins(self._scores(offer, context, self.frozen.draws), offer)
            cumulative = list(itertools.accumulate(shares))
        place = bisect.bisect_right(cumulative, self._rng.random() * cumulative[-1])
        return offer.ids[place], min(shares[place], 1.0)

    def shares(self, offer: Offer, context: np.ndarray, draws: int) -> list[float]:
        """Each eligible arm's share of traffic."""
        return self._wins(self._scores(offer, context, self._affordable(draws)), offer)

    def drawn(self, offer: Offer, context: np.ndarray, draws: int) -> np.ndarray:
        """(draws, arms) Mean rewards. The same beliefs always give the same draws."""
        drawn = self.frozen.mean_rewards(offer.items, context, self._affordable(draws))
        return drawn[:, offer.slots]

    def _start(self, forked: bool) -> None:
        self._process = os.getpid()
        seed = [self.seed, self._process] if forked and self.seed is not None else self.seed
        self._rng = np.random.default_rng(seed)
        self.ids, self._uses_left = itertools.count(first_id()), 0

    def _affordable(self, draws: int) -> int:
        return max(1, min(draws, 20 * SHARED_CELLS // len(self.frozen.items)))

    def _shared(self, offer: Offer, context: np.ndarray) -> tuple[list[float], list[float]]:
        """The shares and their cumulative sums, from one set of draws that many choices reuse."""
        if self._uses_left <= 0:
            count = max(1, min(SHARED_DRAWS, SHARED_CELLS // len(offer.items)))
            self._held: tuple[np.ndarray, dict[Any, Any]] = self._scores(offer, context, count), {}
            self._uses_left = count
        self._uses_left -= 1
        scores, known = self._held
        if (found := known.get(offer.ids)) is None:
            shares = self._wins(scores, offer)
            found = known[offer.ids] = shares, list(itertools.accumulate(shares))
        return found

    def _scores(self, offer: Offer, context: np.ndarray, count: int) -> np.ndarray:
        return self.frozen.scored(self._rng, offer.items, context, count)

    def _wins(self, scores: np.ndarray, offer: Offer) -> list[float]:
        """Each arm's share of the draws in which it is best, mixed with even exploration."""
        scores = scores if offer is self.schema.everyone else scores[:, offer.slots]
        tied = scores == scores.max(1, keepdims=True)
        shares = (1 - self.explore) / len(tied) / tied.sum(1) @ tied
        return (shares + self.explore / len(shares)).tolist()
