"""From the prior and the past arms that a user gives `live` or `replay` to a problem."""

import dataclasses
import functools
from typing import Any

import numpy as np

from thompsonlab.errors import InputError
from thompsonlab.models.items.item_prior import ItemPrior
from thompsonlab.models.items.prior_fitting import at_last_level
from thompsonlab.models.sequence.past_arms import PastArms
from thompsonlab.models.sequence.training import held_out
from thompsonlab.registry.learned_prior import LearnedPrior
from thompsonlab.registry.problem import BanditProblem
from thompsonlab.registry.trainers import NetworkTrainer, item_trainer


def with_history(
    problem: BanditProblem, prior: ItemPrior | None, past: Any, variants: bool, seed: int
) -> BanditProblem:
    """The problem with a learned prior and a trainer, as far as they are given."""
    if variants and prior is None:
        raise InputError("variants is for a learned prior; give prior, or leave it out.")
    learned = None if prior is None else LearnedPrior(prior, variants=variants)
    trainer = None if past is None else _trainer(past, prior, seed)
    return dataclasses.replace(problem, learned=learned, trainer=trainer)


def learning_agent(problem: BanditProblem) -> str | None:
    """The usual agent for the problem's prior or past arms, if it has either."""
    if problem.trainer is None:
        return None if problem.learned is None else "ps-ar-mixture"
    past, _ = problem.trainer.history()
    if past.contexts is not None:
        return "ps-ar-contextual"
    return "ps-ar-graded" if past.levels > 2 else "ps-ar-mixture"


def require_past_used(problem: BanditProblem) -> None:
    """Refuse past arms on which no agent was trained."""
    if problem.trainer is not None and not problem.trainer.training:
        raise InputError("No agent here trains on past arms; name one that does, or drop past.")


def _trainer(past: Any, prior: ItemPrior | None, seed: int) -> NetworkTrainer:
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
