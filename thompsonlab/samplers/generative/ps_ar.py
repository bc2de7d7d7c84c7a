"""Posterior sampling by autoregressive generation (PS-AR)."""

from numbers import Integral
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.errors import InputError, require_range
from thompsonlab.models.base import Arms, Feedback, Spec, same_as
from thompsonlab.models.sequence.base import Prefix, SequenceModel, attributes_of
from thompsonlab.models.sequence.mixture import MixtureModel
from thompsonlab.models.variates import binomial
from thompsonlab.samplers.base import Sampler

MOST_GENERATED = 10**9


class OutcomeTable(NamedTuple):
    """What is known of the table of outcomes: every arm's prefix, and the length of a row."""

    prefixes: Prefix
    horizon: Array


class PSAR(Sampler):
    """Draw each arm's mean reward by generating its missing outcomes from a sequence model.

    Attributes:
        model: The distribution of an arm's next outcome.
        generated: With None, fill each arm's row up to the horizon and average all of it, observed
            and generated: Algorithm 1. With a number m, average m generated outcomes alone. That
            adds binomial noise to a draw, so m times the rate should be well above 10.
        attributes: (1 or arms, any) In place of the problem's, for a model trained on a prior.

    Raises:
        InputError: If the model is not a sequence model, or `generated` is not a whole number.

    Examples:
        >>> agent = tl.live(["a"], tl.Thompson(tl.PSAR(tl.BetaBernoulli(), generated=500)))
        >>> agent.record("a", 300, trials=1000)
        >>> float(agent.beliefs()["mean"]["a"].round(1))
        0.3
    """

    model: SequenceModel
    generated: int | None = eqx.field(static=True, default=None)
    attributes: np.ndarray | None = None

    uses_features = False
    sequence_model = same_as("model")

    def __check_init__(self) -> None:
        if not isinstance(self.model, SequenceModel):
            raise InputError(
                "PSAR needs a sequence model, such as BetaMixtureNN; for contexts, RegressionPSAR."
            )
        if self.generated is not None:
            if not isinstance(self.generated, Integral):
                raise InputError(f"generated is {self.generated!r}; it must be a whole number.")
            require_range("generated", self.generated, 1, MOST_GENERATED)

    @property
    def quick_draws(self) -> int:
        return super().quick_draws if isinstance(self.model, MixtureModel) else 8

    @property
    def needs_horizon(self) -> bool:
        return self.generated is None

    @property
    def target_model(self) -> SequenceModel | None:
        return self.model if self.attributes is None else None  # the problem's would not fit it

    def init(self, key: Array, spec: Spec) -> OutcomeTable:
        self.model.check(spec)
        length = spec.horizon + (self.generated or 0)
        attributes = attributes_of(spec, self.attributes)
        prefixes = jax.vmap(lambda arm: self.model.start(arm, length))(attributes)
        if jax.tree.leaves(prefixes.memory):
            spec.require_single(type(self.model).__name__, "a model of counts (BetaMixtureNN)")
        return OutcomeTable(prefixes, jnp.asarray(float(spec.horizon)))

    def observe(self, state: OutcomeTable, feedback: Feedback) -> OutcomeTable:
        prefixes = state.prefixes
        if not jax.tree.leaves(prefixes.memory):
            return state._replace(prefixes=prefixes._replace(counts=prefixes.counts.add(feedback)))

        def read(prefixes: Prefix, row: Feedback) -> tuple[Prefix, None]:
            def write(whole: Array, new: Array) -> Array:
                kept = jnp.where(row.trials > 0, new, whole[row.arm])
                return whole.at[row.arm].set(kept.astype(whole.dtype))

            before = jax.tree.map(lambda part: part[row.arm], prefixes)
            return jax.tree.map(write, prefixes, self.model.append(before, row.rewards)), None

        return state._replace(prefixes=jax.lax.scan(read, prefixes, feedback.cleaned())[0])

    def draw(self, key: Array, state: OutcomeTable, arms: Arms) -> Array:
        def one_arm(key: Array, prefix: Prefix) -> Array:
            if self.generated is not None:
                return self.model.generate(key, prefix, self.generated) / self.generated
            missing = jnp.round(jnp.maximum(state.horizon - prefix.counts.trials, 0))
            total = prefix.counts.rewards + self.model.generate(key, prefix, missing.astype(int))
            return total / (prefix.counts.trials + missing)

        return jax.vmap(one_arm)(jax.random.split(key, len(arms.available)), state.prefixes)

    def draws(self, key: Array, state: OutcomeTable, arms: Arms, count: int) -> Array:
        if not jax.tree.leaves(state.prefixes.memory):
            return super().draws(key, state, arms, count)
        # Every draw extends a copy of the memory, so they are made in turn.
        return jax.lax.map(lambda key: self.draw(key, state, arms), jax.random.split(key, count))

    def estimate(self, state: OutcomeTable, arms: Arms) -> Array:
        return jax.vmap(self.model.next_mean)(state.prefixes)

    def predicted_draw(self, state: OutcomeTable, arms: Arms) -> Array:
        predicted, seen = self.estimate(state, arms), state.prefixes.counts
        if self.generated is not None:
            return predicted
        missing = jnp.maximum(state.horizon - seen.trials, 0)
        return (seen.rewards + missing * predicted) / (seen.trials + missing)


class IndependentDraws(PSAR):
    """A wrong way to use a sequence model, kept for comparison: generation without feeding back.

    The mean of independent draws of the next click settles on the prediction, so it hardly
    explores. `generated` is the number of draws.
    """

    generated: int = eqx.field(static=True, default=500)

    sequence_model = None  # these draws are not from its posterior

    def draw(self, key: Array, state: OutcomeTable, arms: Arms) -> Array:
        clicks = binomial(key, jnp.asarray(self.generated), self.estimate(state, arms))
        return clicks / self.generated
