"""An agent with its state. Every change gives a new learner, so a refusal leaves the old whole."""

import dataclasses
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from thompsonlab.agents.base import Agent
from thompsonlab.errors import InputError
from thompsonlab.models.base import Spec
from thompsonlab.runtime.keys import PHILOX, root_key
from thompsonlab.runtime.programs import forget_users_code
from thompsonlab.serving import shapes
from thompsonlab.serving.compiled import (
    CompiledAgent,
    Leaves,
    compile_agent,
    request,
    sampler_of,
)
from thompsonlab.serving.feedback_rows import SLOT, TRIALS, FeedbackRows, thinned

FIRST_CAPACITY, GROWTH = 1024, 4
BATCHES = 1, 32, 1024  # the only sizes of update that are compiled
LARGE_TRIALS, LARGE_SHARE = 10, 0.1  # an update past both is followed by settling


class Learner(NamedTuple):
    """All that is needed to act and to learn.

    Attributes:
        agent, spec, seed: What makes the state before any data.
        compiled, settings, leaves: The agent's methods, and the arrays that they take.
        key: The root of the decisions' randomness.
        turn: How many keys have been used.
        trials: How many trials the state has learned from.
        keeps_rows: The state's size follows the spec's capacity.
        feedback: Its rows, if the agent keeps it anyway or has to forget it.
    """

    agent: Agent
    spec: Spec
    seed: int
    compiled: CompiledAgent
    settings: Leaves
    leaves: Leaves
    key: np.ndarray
    turn: int
    trials: float
    keeps_rows: bool
    feedback: FeedbackRows | None

    @classmethod
    def start(cls, agent: Agent, spec: Spec, seed: int, forgets: bool) -> Self:
        """Before any data."""
        forget_users_code()
        keeps_rows = shapes.keeps_rows(agent, spec)
        feedback = (
            FeedbackRows(np.zeros((0, 3 + spec.features)), 0) if keeps_rows or forgets else None
        )
        # A saved agent goes on with the stream that it began, so its generator never changes.
        key = np.asarray(jax.random.key_data(root_key(seed, "live", PHILOX)))
        blank = _blank(agent, spec, seed)
        return cls(agent, spec, seed, *blank, key, 0, 0.0, keeps_rows, feedback)

    @property
    def state(self) -> Any:
        """The agent's own pytree."""
        return self.compiled.structure.unflatten(self.leaves)

    def deciding(self, items: Any, *asked: Any, draws: int) -> tuple[np.ndarray, float, Self]:
        """Each slot's probability, given the context and which are available; a uniform number."""
        words = request(self.key, self.turn, *asked)
        output, leaves = self.compiled.decide(self.settings, self.leaves, items, words, draws=draws)
        after = self._replace(leaves=leaves, turn=self.turn + 1)
        return output[:-1].astype(float), float(output[-1]), after

    def drawn(self, items: Any, *asked: Any, draws: int) -> np.ndarray:
        """(draws, slots) Plausible mean rewards."""
        words = request(self.key, self.turn, *asked)
        return self.compiled.draw(self.settings, self.leaves, items, words, draws=draws)[0].astype(
            float
        )

    def learning(self, rows: np.ndarray, keep: np.ndarray | None = None) -> Self:
        """After these rows, of whose trials only the share `keep` is still remembered."""
        if keep is not None and (keep < 1).any():
            return self._next().learning(self._thinned(rows, keep))
        learner = self
        if self.spec.single and rows[:, TRIALS].sum() > len(rows):
            spec = dataclasses.replace(self.spec, single=False)
            learner = self.reshaped(spec, np.ones(spec.arms, bool))
        if learner.feedback is not None:
            feedback = learner.feedback.adding(rows)
            if learner.keeps_rows and feedback.size > learner.spec.capacity:
                return learner.rebuilt(learner.spec, feedback.rows)
            learner = learner._replace(feedback=feedback)
        return learner._fed(rows)

    def forgetting(self, keep: float) -> Self:
        """With only this share of the trials so far."""
        assert self.feedback is not None
        rows = self._thinned(self.feedback.rows, keep)
        return self._next().rebuilt(self.spec, rows) if self.feedback.size else self

    def reshaped(self, spec: Spec, stands: np.ndarray) -> Self:
        """For another spec, in which the slots that do not stand start from the prior."""
        axes = shapes.arm_axes(self.agent, spec)
        if self.feedback is not None:
            rows = self.feedback.rows
            # Where all weights are shared, a retired arm's rows still inform them.
            return self.rebuilt(spec, rows[stands[rows[:, SLOT].astype(int)] | (not any(axes))])
        compiled, settings, fresh = _blank(self.agent, spec, self.seed)
        leaves = shapes.carried(self.leaves, fresh, axes, stands)
        return self._replace(spec=spec, compiled=compiled, settings=settings, leaves=leaves)

    def rebuilt(self, spec: Spec, rows: np.ndarray) -> Self:
        """Made afresh from these rows alone, with room for them."""
        while self.keeps_rows and spec.capacity < len(rows):
            spec = dataclasses.replace(spec, capacity=GROWTH * spec.capacity)
        compiled, settings, leaves = _blank(self.agent, spec, self.seed)
        learner = self._replace(spec=spec, compiled=compiled, settings=settings, leaves=leaves)
        return learner._replace(trials=0.0, feedback=FeedbackRows(rows.copy(), len(rows)))._fed(
            rows
        )

    def _fed(self, rows: np.ndarray) -> Self:
        leaves, turn = self.leaves, self.turn
        for first in range(0, len(rows), BATCHES[-1]):
            batch = rows[first : first + BATCHES[-1]]
            padded = np.zeros((next(n for n in BATCHES if n >= len(batch)), rows.shape[1]))
            padded[: len(batch)] = batch
            sound, leaves = self.compiled.learn(self.settings, leaves, padded)
            if not sound:
                raise InputError(
                    "This feedback would leave the agent with numbers that are not finite; check "
                    "that its model allows these rewards, and rescale large features."
                )
        added = float(rows[:, TRIALS].sum())
        if added >= max(LARGE_TRIALS, LARGE_SHARE * self.trials) and sampler_of(self.agent):
            _, leaves = self.compiled.settle(self.settings, leaves, request(self.key, turn))
            turn += 1
        return self._replace(leaves=leaves, turn=turn, trials=self.trials + added)

    def _thinned(self, rows: np.ndarray, keep: np.ndarray | float) -> np.ndarray:
        return thinned(rows, keep, self.spec.outcome, np.random.default_rng([self.seed, self.turn]))

    def _next(self) -> Self:
        return self._replace(turn=self.turn + 1)


def _blank(agent: Agent, spec: Spec, seed: int) -> tuple[CompiledAgent, Leaves, Leaves]:
    shapes.outline(agent, spec)
    return compile_agent(agent, root_key(seed, "live start", PHILOX), spec)
