"""The sequence-model protocol, with the literal generation loop and the literal loss."""

import abc
import math
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from thompsonlab.errors import InputError
from thompsonlab.models.base import Spec
from thompsonlab.models.rates.beta_mixture import choose
from thompsonlab.models.rates.counts import Counts
from thompsonlab.models.sequence.past_arms import PastArms, level_shares

GENERATED_CLICKS = 100  # expected in a draw, whose binomial noise is then a tenth of the rate


class Prefix(NamedTuple):
    """One arm's attributes and outcomes so far, as a sequence model keeps them.

    Attributes:
        encoding: What `encode` made of the attributes. It never changes.
        counts: The total reward and the number of outcomes.
        memory: Whatever else `remember` keeps of the outcomes.
    """

    encoding: Any
    counts: Counts
    memory: Any = ()


class SequenceModel(eqx.Module):
    """The distribution of one arm's next outcome, given its attributes and its outcomes so far.

    A model must define `logits`. One that needs more than the counts also defines `blank` and
    `remember`. Every method is written for a single arm, and callers map it over arms.
    """

    @property
    def levels(self) -> int:
        """How many rewards it can generate, evenly spaced from 0 to 1. Clicks have two."""
        return 2

    @abc.abstractmethod
    def logits(self, prefix: Prefix) -> Array:
        """(levels,) The log probability of each next outcome, up to a constant."""

    def encode(self, attributes: Array) -> Any:
        """Do once whatever work depends on the attributes alone."""
        return attributes

    def blank(self, encoding: Any, length: int) -> Any:
        """The memory before any outcome, with room for `length` of them."""
        return ()

    def remember(self, prefix: Prefix, reward: Array) -> Any:
        """The memory after one more outcome."""
        return prefix.memory

    def check(self, spec: Spec) -> None:
        """Refuse a problem that the model does not fit."""
        if self.levels == 2:
            spec.require_outcome("A model of clicks", "binary")
        spec.require_outcome("A model of graded rewards", "binary", "unit")
        spec.require_fixed_arms("A model of one arm's outcomes")

    def start(self, attributes: Array, length: int) -> Prefix:
        """An arm with no outcomes yet."""
        encoding = self.encode(attributes)
        return Prefix(encoding, Counts.none(), self.blank(encoding, length))

    def append(self, prefix: Prefix, reward: Array) -> Prefix:
        """The arm after one more outcome."""
        counts = Counts(prefix.counts.rewards + reward, prefix.counts.trials + 1)
        return Prefix(prefix.encoding, counts, self.remember(prefix, reward))

    def next_mean(self, prefix: Prefix) -> Array:
        """The expected next reward: for clicks, the probability of one."""
        return jax.nn.softmax(self.logits(prefix)) @ jnp.linspace(0, 1, self.levels)

    def generate(self, key: Array, prefix: Prefix, count: Array | int) -> Array:
        """The total of `count` further outcomes. A faster way must keep the distribution."""
        return generate_literally(self, key, prefix, count)

    def predictions(self, attributes: Array, outcomes: Array) -> Array:
        """(outcomes, levels) Each level's log probability at each position, given those before."""

        def read(prefix: Prefix, outcome: Array) -> tuple[Prefix, Array]:
            predicted = jax.nn.log_softmax(self.logits(prefix))
            return self.append(prefix, outcome.astype(float)), predicted

        return jax.lax.scan(read, self.start(attributes, len(outcomes)), outcomes)[1]

    def log_probability(self, attributes: Array, outcomes: Array) -> Array:
        """The log probability of a sequence. A reward between levels counts partly as each."""
        shares = level_shares(outcomes, self.levels)
        return (shares * self.predictions(attributes, outcomes)).sum(where=shares > 0)

    def loss(self, key: Array, arm: PastArms, length: int) -> Array:
        """The sequence loss, in nats, of a bootstrap resample of one past arm's outcomes.

        Args:
            key: Chooses the resample.
            arm: One row of the history.
            length: The resample is as long as the arm's history, but no longer than this.
        """
        total = arm.tallies.sum()
        drawn = choose(key, jnp.tile(jnp.log(arm.tallies + 1e-30), (length, 1)))
        predicted = self.predictions(arm.attributes, drawn / (self.levels - 1))
        # Each outcome of a resample is independent of those before it, so its term is averaged.
        return -(predicted @ arm.tallies / (total + 1e-30)).sum(where=jnp.arange(length) < total)


def generate_literally(
    model: SequenceModel, key: Array, prefix: Prefix, count: Array | int
) -> Array:
    """Draw an outcome, append it, and repeat: lines 4 to 6 of PS-AR's Algorithm 1."""

    def extend(position: Array, carried: tuple[Prefix, Array]) -> tuple[Prefix, Array]:
        so_far, total = carried
        so_far = so_far._replace(encoding=prefix.encoding)  # kept out of what the loop copies
        level = choose(jax.random.fold_in(key, position), model.logits(so_far))
        reward = level / (model.levels - 1)
        return model.append(so_far, reward)._replace(encoding=()), total + reward

    return jax.lax.fori_loop(0, count, extend, (prefix._replace(encoding=()), jnp.zeros(())))[1]


def outcomes_needed(rate: float) -> int:
    """How many outcomes a PS-AR draw needs at this click rate."""
    return math.ceil(GENERATED_CLICKS / max(min(rate, 1 - rate), 1e-6))


def attributes_of(spec: Spec, own: Any = None) -> Array:
    """(arms, any) The arms' attributes, with no columns if the problem has none.

    A sampler's `own` take their place. They have one row for all arms, or one for each.
    """
    if own is not None:
        if len(own) not in (1, spec.arms):
            raise InputError(
                f"The model was trained for {len(own)} arms that differ, but there are "
                f"{spec.arms} here; train it for as many."
            )
        return jnp.broadcast_to(own, (spec.arms, own.shape[1]))
    return jnp.zeros((spec.arms, 0)) if spec.attributes is None else jnp.asarray(spec.attributes)


def require_attributes(expected: int, given: int) -> None:
    """Refuse arms whose number of attributes differs from that in the model's training."""
    if given != expected:
        raise InputError(
            f"The model was made for arms with {expected} attributes, but these have {given}; "
            "describe new arms as the past ones were."
        )
