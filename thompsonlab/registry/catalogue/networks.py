"""An agent's network: trained on the problem's past arms, or else its learned prior's head."""

from collections.abc import Callable
from typing import Any

from thompsonlab.errors import InputError
from thompsonlab.models.sequence.base import SequenceModel
from thompsonlab.models.sequence.networks import BetaMixtureNN
from thompsonlab.registry.learned_prior import generated_at
from thompsonlab.registry.problem import BanditProblem
from thompsonlab.registry.trainers import FEATURES, NetworkTrainer
from thompsonlab.samplers.generative.shared_effect import SharedEffect


def trainer_of(problem: BanditProblem) -> NetworkTrainer:
    """What trains on the past arms. Refuses a problem that has none."""
    if problem.trainer is None:
        raise InputError(
            "It learns from past arms, and there are none; give them to live or replay as past, "
            "or compare on a study that has some, such as beta-mixture. The agent ps-ar needs none."
        )
    return problem.trainer


def click_network(
    problem: BanditProblem,
    name: str,
    build: Callable[..., Any],
    *others: Any,
    head: type[SequenceModel] | None = None,
    **schedule: Any,
) -> Any:
    """A network for clicks, refused before any training if the rewards are not.

    With no past arms, a learned prior's head is used if it is of the kind `head`.
    """
    problem.spec.require_outcome("A model of clicks", "binary")
    if problem.trainer is None and head is not None:
        if problem.learned is None:
            raise InputError(
                "It needs a prior or past arms; give live or replay the folder that pretrain wrote "
                "as prior, or compare on a study with past arms, such as beta-mixture."
            )
        if isinstance(problem.learned.prior.head, head):
            return problem.learned.prior.head
    return trainer_of(problem).trained(name, build, *others, **schedule)


def mixture_belief(
    problem: BanditProblem, past_arms: int | None = None, text: bool = True, story: bool = False
) -> SharedEffect:
    """The belief under a learned mixture of Betas, with whatever effects the arms share."""
    problem.spec.require_outcome("A model of clicks", "binary")
    if problem.learned is not None and past_arms is None:
        return problem.learned.sampler(text, story)
    name, reads = ("mixture", None) if text else ("mixture, no text", FEATURES)
    model = click_network(problem, name, BetaMixtureNN, past_arms, head=BetaMixtureNN, reads=reads)
    counts = trainer_of(problem).history()[0].counts
    rate = float(counts.rewards.sum() / counts.trials.sum())
    return SharedEffect(model, points=1, generated=generated_at(rate))


def plain_story(problem: BanditProblem) -> bool:
    """Whether the plain PS-AR agents give the arms a shared story."""
    learned = problem.learned
    return learned is not None and learned.variants and not learned.story_apart
