"""Decision pre-training: a network that names the best arm, instead of predicting outcomes."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from thompsonlab.agents.randomised import RandomisedAgent
from thompsonlab.models.base import Arms, Feedback, Spec
from thompsonlab.models.rates.counts import Counts
from thompsonlab.models.sequence.base import Prefix, attributes_of
from thompsonlab.models.sequence.networks import FlexibleNN
from thompsonlab.models.sequence.past_arms import PastArms
from thompsonlab.models.sequence.training import Schedule, Trained, minimise
from thompsonlab.models.variates import binomial


class DPT(RandomisedAgent):
    """Draw an arm from a softmax of scores, as the PS-AR paper adapts Lee et al. (2023).

    Attributes:
        network: Has the Flexible NN's inputs and shape, and comes from `train_dpt`.
    """

    network: FlexibleNN

    uses_features = False

    def init(self, key: Array, spec: Spec) -> Prefix:
        self.network.check(spec)
        return Prefix(jax.vmap(self.network.encode)(attributes_of(spec)), Counts.none(spec.arms))

    def probabilities(
        self, key: Array, state: Prefix, arms: Arms, draws: int
    ) -> tuple[Array, Prefix]:
        return jax.nn.softmax(_scores(self.network, state), where=arms.available), state

    def update(self, state: Prefix, feedback: Feedback) -> Prefix:
        return state._replace(counts=state.counts.add(feedback))


def train_dpt(
    network: FlexibleNN,
    past: PastArms,
    validation: PastArms,
    arms: int,
    horizon: int,
    **schedule: Any,
) -> Trained[FlexibleNN]:
    """Train a network for slates of so many arms. `schedule` is any of `Schedule`'s settings."""
    loss = jax.tree_util.Partial(best_arm_loss, arms=arms, horizon=horizon)
    return minimise(loss, network, past, validation, Schedule(**schedule))


def best_arm_loss(
    network: FlexibleNN, past: PastArms, key: Array, arms: int, horizon: int
) -> Array:
    """The cross-entropy of naming the best of `arms` random past arms, after a random history.

    There is one such slate for each past arm. A history has up to `horizon` trials, short ones more
    often, which are split between the arms in uniformly random shares.
    """
    slate_key, length_key, share_key, click_key = jax.random.split(key, 4)
    slates = jax.random.randint(slate_key, (past.arms, arms), 0, past.arms)
    rates = past.counts.rate(0)[slates]
    shares = jax.random.exponential(share_key, slates.shape)
    lengths = horizon * jax.random.uniform(length_key, (past.arms, 1)) ** 2
    trials = jnp.round(lengths * shares / shares.sum(1, keepdims=True))
    counts = Counts(binomial(click_key, trials, rates), trials)
    prefixes = Prefix(jax.vmap(network.encode)(jnp.asarray(past.attributes))[slates], counts)
    scores = jax.vmap(lambda slate: _scores(network, slate))(prefixes)
    return -jax.nn.log_softmax(scores).mean(1, where=rates == rates.max(1, keepdims=True))


def _scores(network: FlexibleNN, prefixes: Prefix) -> Array:
    return jax.vmap(network.logits)(prefixes)[:, 1]
