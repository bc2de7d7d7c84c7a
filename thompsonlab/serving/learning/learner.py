"""An agent with its state. Every change gives a new learner, so a refusal leaves the old whole."""

import contextlib
import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from thompsonlab.agents.base import Agent
from thompsonlab.errors import InputError
from thompsonlab.models.base import Spec, with_sized_models
from thompsonlab.runtime.keys import PHILOX, root_key
from thompsonlab.runtime.programs import forget_users_code
from thompsonlab.serving.learning import shapes
from thompsonlab.serving.learning.compiled import CompiledAgent, Leaves, compile_agent, request
from thompsonlab.serving.learning.feedback_rows import FEATURES, SLOT, TRIALS, FeedbackRows, thinned

FIRST_CAPACITY, GROWTH = 1024, 4
BATCHES = 1, 32, 1024  # the only sizes of update that are compiled
LARGE_TRIALS, LARGE_SHARE = 10, 0.1  # after an update past both, a chain takes extra steps
SHUFFLED = 256  # an update of more rows is shuffled, for a sampler that needs it


def precision(double: bool) -> contextlib.AbstractContextManager[Any]:
    """Double precision within the block, or else the user's own setting."""
    return jax.enable_x64(True) if double else contextlib.nullcontext()


class Learner(NamedTuple):
    """All that is needed to act and to learn.

    Attributes:
        agent, spec, seed: What makes the state before any data.
        double: It runs in double precision.
        compiled, settings, leaves: The agent's methods, and the arrays that they take.
        key: The root of the decisions' randomness.
        keeps_rows: The state's size follows the spec's capacity.
        forgets: It has a half-life.
        feedback: Its rows, if it keeps them anyway, or forgets them.
        turn: How many keys have been used.
        trials: How many trials the state has learned from.
        failures: The sum of the agent's diagnostics at its last update.
        fitted: Some batches of its last update, with the mean reward fitted to each row.
    """

    agent: Agent
    spec: Spec
    seed: int
    double: bool
    compiled: CompiledAgent
    settings: Leaves
    leaves: Leaves
    key: np.ndarray
    keeps_rows: bool
    forgets: bool
    feedback: FeedbackRows | None
    turn: int = 0
    trials: float = 0.0
    failures: float = 0.0
    fitted: Sequence[tuple[np.ndarray, np.ndarray]] = ()

    @classmethod
    def start(cls, agent: Agent, spec: Spec, seed: int, double: bool, forgets: bool) -> Self:
        """Before any data."""
        forget_users_code()
        keeps_rows = shapes.keeps_rows(agent, spec)
        rows = np.zeros((0, FEATURES.start + spec.features))
        feedback = FeedbackRows(rows, 0) if keeps_rows or forgets else None
        key, blank = _key(seed), _blank(agent, spec, seed, double)
        return cls(agent, spec, seed, double, *blank, key, keeps_rows, forgets, feedback)

    @property
    def state(self) -> Any:
        """The agent's own pytree."""
        return self.compiled.structure.unflatten(self.compiled.leaves_of(self.leaves))

    @property
    def learns_noise(self) -> bool:
        """Whether it has a use for the spread within a row of totals."""
        return self.spec.outcome != "binary" and self.agent.learns_noise

    @property
    def takes_times(self) -> bool:
        """Whether it reads the rows' times, and takes late rewards."""
        return (sampler := self.agent.belief) is not None and sampler.takes_times

    def diagnostics(self) -> dict[str, int]:
        """The agent's own."""
        with precision(self.double):
            counts = with_sized_models(self.agent, self.spec).diagnostics(self.state)
            return {name: int(np.sum(np.asarray(count))) for name, count in counts.items()}

    def deciding(self, *asked: Any, draws: int) -> tuple[np.ndarray, float, Self]:
        """Each slot's probability, given items, context and available slots; a uniform number."""
        output, leaves = self._asking(self.compiled.decide, *asked, draws=draws)
        return output[:-1], float(output[-1]), self._replace(leaves=leaves, turn=self.turn + 1)

    def drawn(self, *asked: Any, draws: int) -> np.ndarray:
        """(draws, slots) Plausible mean rewards."""
        return self._asking(self.compiled.draw, *asked, draws=draws)[0]

    def learning(self, rows: np.ndarray, keep: np.ndarray | None = None) -> Self:
        """After these rows, of whose trials only the share `keep` is still remembered."""
        if keep is not None and (keep < 1).any():
            return self._next_turn().learning(self._thinned(rows, keep))
        learner, added = self, sum(rows[:, TRIALS].tolist())
        if self.spec.single and added > len(rows):
            spec = dataclasses.replace(self.spec, single=False)
            learner = self.reshaped(spec, np.ones(spec.arms, bool))
        if learner.feedback is None:
            return learner._fed(rows)
        feedback = learner.feedback.adding(rows)
        if learner.keeps_rows and feedback.size > learner.spec.capacity:
            return learner.rebuilt(learner.spec, feedback.rows)
        return learner._replace(feedback=feedback)._fed(rows)

    def reseeded(self, seed: int) -> Self:
        """With other randomness from here on."""
        return self._replace(key=_key(seed), seed=int(seed))

    def forgetting(self, keep: float) -> Self:
        """With only this share of the trials so far."""
        assert self.feedback is not None
        rows = self._thinned(self.feedback.rows, keep)
        return self._next_turn().rebuilt(self.spec, rows) if self.feedback.size else self

    def reshaped(self, spec: Spec, kept: np.ndarray) -> Self:
        """For another spec, in which new and retired arms start from the prior."""
        same_arms = spec.arms == self.spec.arms and kept.all()  # some agents allow no other number
        axes = None if same_arms else shapes.arm_axes(self.agent, spec)
        if self.feedback is not None:
            rows = self.feedback.rows
            # Where all weights are shared, a retired arm's rows still inform them.
            return self.rebuilt(spec, rows[kept[rows[:, SLOT].astype(int)] | (not any(axes or ()))])
        compiled, settings, fresh = _blank(self.agent, spec, self.seed, self.double)
        old, blank = self.compiled.leaves_of(self.leaves), compiled.leaves_of(fresh)
        with precision(self.double):
            leaves = compiled.arrays_of(
                old if axes is None else shapes.carried(old, blank, axes, kept)
            )
        return self._replace(spec=spec, compiled=compiled, settings=settings, leaves=leaves)

    def rebuilt(self, spec: Spec, rows: np.ndarray) -> Self:
        """Made afresh from these rows alone, with room for them."""
        while self.keeps_rows and spec.capacity < len(rows):
            spec = dataclasses.replace(spec, capacity=GROWTH * spec.capacity)
        compiled, settings, leaves = _blank(self.agent, spec, self.seed, self.double)
        blank = self._replace(spec=spec, compiled=compiled, settings=settings, leaves=leaves)
        return blank._replace(trials=0.0, feedback=FeedbackRows(rows.copy(), len(rows)))._fed(rows)

    def _asking(
        self, method: Any, items: Any, context: np.ndarray, available: np.ndarray, *, draws: int
    ) -> tuple[np.ndarray, Leaves]:
        with precision(self.double):
            words = request(self.key, self.turn, context.tolist(), available)
            output, leaves = method(self.settings, self.leaves, items, words, draws=draws)
        return output.astype(float, copy=False), leaves

    def _fed(self, rows: np.ndarray) -> Self:
        leaves, turn, failures, fitted = self.leaves, self.turn, self.failures, list[Any]()
        added, arms = sum(rows[:, TRIALS].tolist()), self.spec.arms
        with precision(self.double):
            for batch in self._batches(rows):
                padded = _padded(batch)
                output, leaves = self.compiled.learn(self.settings, leaves, padded, arms=arms)
                if not output[0]:
                    raise InputError(
                        "This feedback would leave the agent with numbers that are not finite; "
                        "check that its model allows these rewards, and rescale large features."
                    )
                failures, means = output[1], output[2 : 2 + len(batch)]
                fitted = [*fitted[-1:], (batch[: len(means)], means)]
            large = added >= max(LARGE_TRIALS, LARGE_SHARE * self.trials)
            # A chain steps at each decision. A store's learner makes none, so it must step here.
            doubled = int(self.trials + added).bit_length() > int(self.trials).bit_length()
            idle = doubled and turn < LARGE_SHARE * self.trials - 1
            if (sampler := self.agent.belief) is not None:
                if sampler.takes_steps and (large or idle):
                    leaves = self.compiled.settle(self.settings, leaves, request(self.key, turn))[1]
                    for place, (batch, _) in enumerate(fitted):  # the chain had yet to see them
                        found = self.compiled.fit(self.settings, leaves, _padded(batch), arms=arms)
                        fitted[place] = batch, found[0][: len(batch)]
                turn += large
        learner = self._replace(leaves=leaves, turn=turn, trials=self.trials + added)
        return learner._replace(failures=failures, fitted=fitted)

    def _batches(self, rows: np.ndarray) -> list[np.ndarray]:
        """If the rows are shuffled, the latest still come last, for the checks of drift."""
        parts = [rows]
        if len(rows) > SHUFFLED and (sampler := self.agent.belief) and sampler.needs_shuffling:
            early = len(rows) - min(len(rows) // 16, SHUFFLED)
            parts = [np.random.default_rng(0).permutation(rows[:early]), rows[early:]]
        size = BATCHES[-1]
        return [part[first : first + size] for part in parts for first in range(0, len(part), size)]

    def _thinned(self, rows: np.ndarray, keep: np.ndarray | float) -> np.ndarray:
        return thinned(rows, keep, self.spec.outcome, np.random.default_rng([self.seed, self.turn]))

    def _next_turn(self) -> Self:
        return self._replace(turn=self.turn + 1)


def _padded(rows: np.ndarray) -> np.ndarray:
    padded = np.zeros((next(size for size in BATCHES if size >= len(rows)), rows.shape[1]))
    padded[: len(rows)] = rows
    return padded


def _key(seed: int) -> np.ndarray:
    """A saved agent goes on with the stream that it began, so its generator never changes."""
    return np.asarray(jax.random.key_data(root_key(seed, "live", PHILOX)))


def _blank(
    agent: Agent, spec: Spec, seed: int, double: bool
) -> tuple[CompiledAgent, Leaves, Leaves]:
    key = root_key(seed, "live start", PHILOX)
    with precision(double):
        shapes.outline(agent, spec)
        return compile_agent(agent, key, spec)
