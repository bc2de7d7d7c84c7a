"""PS-AR for any model's posterior."""

from typing import Any

import numpy as np

from thompsonlab.environments.prior_predictive import PriorPredictive
from thompsonlab.errors import InputError
from thompsonlab.models.sequence.contextual import POOL
from thompsonlab.registry.prior_training import EPOCHS, PAST_ARMS, PriorTraining
from thompsonlab.runtime.programs import forget_users_code
from thompsonlab.samplers.base import Sampler


def train_on_prior(
    model: Any,
    arms: int,
    context: Any = 0,
    *,
    past_arms: int = PAST_ARMS,
    epochs: int = EPOCHS,
    seed: int = 0,
) -> Sampler:
    """Train a sequence model on draws of a model's prior, and give PS-AR on it as a sampler.

    It approximates the model's posterior, and holds none of its code. In `compare` and `audit`, the
    name "ps-ar" does the same for the problem's own model and features.

    Args:
        model: A `Model`, a NumPyro function or a PyMC model.
        arms: The number of arms.
        context: A user's features: so many standard normal numbers, or a matrix with a row for each
            of some typical users. A 1 follows them, as it does for a live agent.
        past_arms: How many arms are drawn from the prior.
        epochs: The most passes over them.
        seed: The root of all randomness.

    Returns:
        The sampler, for `Thompson` or for `audit`.

    Raises:
        InputError: If the arms share some parameters and not others, as in a hierarchical model; if
            the prior is flat; or if the rewards are categories.

    Examples:
        >>> sampler = tl.train_on_prior(tl.BetaBernoulli(), arms=2, epochs=5)
        >>> agent = tl.live(["a", "b"], tl.Thompson(sampler))
        >>> agent.record(["a", "b"], [200, 700], trials=1000)
        >>> agent.beliefs()["mean"].round(1).tolist()
        [0.2, 0.7]
    """
    forget_users_code()
    world = PriorPredictive(model, arms, context)
    users = world.users
    if users is None:
        users = np.random.default_rng(seed).normal(size=(POOL, context))
    if len(fixed := np.flatnonzero(np.ptp(users, axis=0) == 0)):
        raise InputError(
            f"Column {fixed[0] + 1} of context never varies, so nothing could be learned of it; "
            "give more users, or leave it out."
        )
    contexts = np.column_stack([users, np.ones(len(users))])
    return PriorTraining.of(world.model, world.shape, contexts, seed).sampler(past_arms, epochs)
