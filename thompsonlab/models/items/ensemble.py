"""An ensemble of networks that predict a click rate, each trained on a bootstrap of the items."""

import equinox as eqx
import jax
import numpy as np
import optax
from jax import Array

from thompsonlab.models.sequence.layers import Perceptron, Standardiser
from thompsonlab.models.sequence.past_arms import PastArms
from thompsonlab.models.sequence.training import Schedule, Trained, minimise
from thompsonlab.runtime.keys import root_key


class Ensemble(eqx.Module):
    """Heads whose disagreement is often taken for uncertainty.

    It measures uncertainty in the mean rate of items like this one, and not how far one item lies
    from that mean, so its intervals are far too narrow. It is here to show that.
    """

    standardiser: Standardiser
    members: Perceptron

    def __init__(
        self, past: PastArms, members: int = 50, width: int = 100, depth: int = 1, seed: int = 0
    ) -> None:
        self.standardiser, inputs = Standardiser(past.attributes), past.attributes.shape[1]
        keys = jax.random.split(root_key(seed, "ensemble"), members)
        self.members = jax.vmap(lambda key: Perceptron(key, inputs, 1, width, depth))(keys)

    def logits(self, attributes: Array | np.ndarray) -> Array:
        """Each member's logit for each item, of shape (items, members)."""
        inputs = jax.vmap(self.standardiser)(jax.numpy.asarray(attributes))
        return jax.vmap(lambda member: member(inputs)[:, 0], out_axes=1)(self.members)


def train_ensemble(
    ensemble: Ensemble, past: PastArms, validation: PastArms, **schedule: float
) -> Trained[Ensemble]:
    """Train the members side by side. `schedule` is any of `Schedule`'s settings."""
    plan, members = Schedule(**schedule), len(ensemble.members.biases[0])  # type: ignore[arg-type]
    even = np.full(past.arms, 1 / past.arms)
    bootstrap_counts = np.random.default_rng(plan.seed).multinomial(past.arms, even, members).T
    unweighted = validation, np.ones((validation.arms, 1))
    return minimise(_loss, ensemble, (past, bootstrap_counts), unweighted, plan)


def _loss(ensemble: Ensemble, rows: tuple[PastArms, Array], key: Array) -> Array:
    past, bootstrap_counts = rows
    logits, rates = ensemble.logits(past.attributes), past.counts.rate()[:, None]
    return (bootstrap_counts * optax.sigmoid_binary_cross_entropy(logits, rates)).mean(1)
