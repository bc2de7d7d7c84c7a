"""Markov chains that tune their own step size, and tune it again as data arrive."""

from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from thompsonlab.errors import InputError, require_range
from thompsonlab.models.base import Feedback
from thompsonlab.samplers.base import Info
from thompsonlab.samplers.history import History
from thompsonlab.samplers.markov import CENTRE_MEMORY, Chain, MarkovSampler

DIVERGED = "transitions that diverged"
HIGH = 0.901  # an acceptance above which tuning takes more care
PRIOR_TRIALS = 20  # the prior counts as this many trials when judging how much data is new


class Tuning(NamedTuple):
    """The kernel of a self-tuning chain.

    Attributes:
        age: How many transitions' worth of tuning still apply to the present data.
        log_step: The logarithm of the step size.
        divergences: Transitions that diverged, outside warm-ups.
        own: Whatever else the sampler keeps.
    """

    age: Array
    log_step: Array
    divergences: Array
    own: Any

    @classmethod
    def start(cls, step_size: float, own: Any) -> Self:
        """Before any tuning."""
        return cls(jnp.zeros(()), jnp.log(jnp.ones(()) * step_size), jnp.int32(0), own)


class SelfTuningSampler(MarkovSampler):
    """A chain that adapts for `tuning` transitions and is then fixed, and so exact, on fixed data.

    New data undo the tuning in proportion to their share of all data. The budget of a round is
    `steps` transitions, except when more than half of the tuning is missing, as at the start and
    after a large batch: then the round first warms up, for at most `tuning` transitions.
    """

    tuning: int = eqx.field(static=True)
    acceptance: float = 0.8

    def __check_init__(self) -> None:
        require_range("tuning", self.tuning, 10, 1_000_000)
        if not 0 < self.acceptance < 1:
            raise InputError(f"acceptance is {self.acceptance}; it must lie between 0 and 1.")

    def observe(self, state: Chain, feedback: Feedback) -> Chain:
        history: History = state.history.append(feedback)
        share = feedback.trials.sum() / (history.trials.sum() + PRIOR_TRIALS)
        age = state.kernel.age * (1 - share)
        return state._replace(history=history, kernel=state.kernel._replace(age=age))

    def step(self, key: Array, state: Chain) -> tuple[Chain, Info]:
        age = state.kernel.age
        warm_up = jnp.where(self._warming(state.kernel), jnp.ceil(self.tuning - age), 0).astype(int)

        def move(index: Array, moving: tuple[Any, ...]) -> tuple[Any, ...]:
            position, kernel, centre, totals = moving
            chain = state._replace(position=position, kernel=kernel)
            chain, info = self.transition(jax.random.fold_in(key, index), chain)
            centre += (chain.position - centre) / (CENTRE_MEMORY + 1)
            totals = {name: totals[name] + (index >= warm_up) * info[name] for name in totals}
            totals["energy"] = info["energy"]  # the last, and not a sum
            return chain.position, chain.kernel, centre, totals

        totals = dict.fromkeys(("diverged", "gradients", "energy"), jnp.zeros(()))
        start = state.position, state.kernel, state.centre, totals
        position, kernel, centre, totals = jax.lax.fori_loop(0, warm_up + self.steps, move, start)
        divergences = kernel.divergences + totals["diverged"].astype(jnp.int32)
        kernel = kernel._replace(divergences=divergences)
        return Chain(state.history, position, centre, kernel), totals

    def diagnostics(self, state: Chain) -> Info:
        return {DIVERGED: state.kernel.divergences}

    def _warming(self, kernel: Tuning) -> Array:
        """Whether more than half of the tuning is missing."""
        return kernel.age < self.tuning / 2

    def _tuned(self, kernel: Tuning, acceptance: Array, eagerness: float) -> Tuning:
        """One Robbins-Monro move of the step size towards the wanted acceptance, if still due."""
        due = kernel.age < self.tuning
        gain = due * eagerness * (kernel.age + 4) ** -0.6
        # Near 1 the acceptance can exceed its target only slightly, so such a target is met last,
        # once the chain has settled, and with a gain to match.
        wanted = jnp.where(
            self._warming(kernel), jnp.minimum(self.acceptance, HIGH), self.acceptance
        )
        change = gain * (jnp.nan_to_num(acceptance) - wanted)
        change = jnp.where(
            wanted > HIGH, jnp.maximum(change * (1 - HIGH) / (1 - wanted), -0.3), change
        )
        log_step = kernel.log_step + change
        return kernel._replace(age=kernel.age + due, log_step=log_step)
