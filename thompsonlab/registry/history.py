"""Training on the past arms that a user gives `live` or `replay`."""

import functools
from typing import Any

import numpy as np

from thompsonlab.errors import InputError
from thompsonlab.models.items.item_prior import ItemPrior
from thompsonlab.models.items.prior_fitting import at_last_level
from thompsonlab.models.sequence.past_arms import PastArms
from thompsonlab.models.sequence.training import held_out
from thompsonlab.registry.trainers import NetworkTrainer, item_trainer


def trainer_on(past: Any, prior: ItemPrior | None, seed: int) -> NetworkTrainer:
    """For `PastArms`, or for a log like the one that the prior was learned from."""
    if isinstance(past, PastArms):
        if past.contexts is not None:  # a round's features end in a 1
            ones = np.ones((*past.contexts.shape[:2], 1), np.float32)
            past = past._replace(contexts=np.concatenate([past.contexts, ones], 2))
        return NetworkTrainer(history=functools.cache(lambda: held_out(past, seed)), seed=seed)
    if prior is None:
        raise InputError("A log of past items is read by its prior; give prior, or PastArms.")
    log = prior.read(past)
    arms = at_last_level(log, prior.drift, prior.attributes(log))
    others = prior.features.matrix(log.features[:1]).shape[1]
    widths = arms.attributes.shape[1] - others, others
    return item_trainer(functools.cache(lambda: held_out(arms, seed)), widths, seed)
