"""Agents and samplers for fixed arms, most of which learn a prior from past arms."""

import functools
from typing import Any

from thompsonlab.agents.base import Agent
from thompsonlab.agents.dpt import DPT, train_dpt
from thompsonlab.agents.greedy import Greedy
from thompsonlab.agents.squarecb import SquareCB
from thompsonlab.agents.thompson import Thompson
from thompsonlab.agents.ucb import UCB
from thompsonlab.errors import InputError
from thompsonlab.models.sequence.base import SequenceModel
from thompsonlab.models.sequence.contextual import ContextualNN
from thompsonlab.models.sequence.graded import GradedNN
from thompsonlab.models.sequence.networks import BetaBernoulliNN, FlexibleNN
from thompsonlab.models.sequence.transformer import Transformer
from thompsonlab.registry.catalogue.networks import (
    click_network,
    mixture_belief,
    plain_story,
    trainer_of,
)
from thompsonlab.registry.problem import BanditProblem
from thompsonlab.registry.recipe import SCALES, Recipe
from thompsonlab.samplers.base import Sampler
from thompsonlab.samplers.conjugate.beta import ConjugateBeta
from thompsonlab.samplers.generative.contextual_ps_ar import ContextualPSAR
from thompsonlab.samplers.generative.neural_linear import NeuralLinear
from thompsonlab.samplers.generative.ps_ar import PSAR, IndependentDraws

SMALL_BATCHES: dict[str, Any] = {"batch": 50, "patience": 15}  # for networks that need many steps


def _flexible(
    problem: BanditProblem,
    past_arms: int | None = None,
    anchored: bool = True,
    head: type[SequenceModel] = SequenceModel,
) -> SequenceModel:
    name = "flexible" if anchored else "flexible, not anchored"
    network = functools.partial(FlexibleNN, anchored=anchored)
    usual = anchored and past_arms is None
    return click_network(problem, name, network, past_arms, head=head if usual else None)


def _ps_ar_flexible(
    problem: BanditProblem,
    scale: float = 1.0,
    generated: int | None = None,
    past_arms: int | None = None,
    anchored: bool = True,
) -> Agent:
    return Thompson(PSAR(_flexible(problem, past_arms, anchored, FlexibleNN), generated), scale)


def _ps_ar_beta(
    problem: BanditProblem,
    scale: float = 1.0,
    generated: int | None = None,
    past_arms: int | None = None,
) -> Agent:
    head = BetaBernoulliNN if past_arms is None else None
    model = click_network(problem, "beta", BetaBernoulliNN, past_arms, head=head)
    return Thompson(PSAR(model, generated), scale)


def _ps_ar_mixture(
    problem: BanditProblem,
    scale: float = 1.0,
    generated: int | str | None = None,
    past_arms: int | None = None,
) -> Agent:
    belief = mixture_belief(problem, past_arms, story=plain_story(problem))
    if generated is None:
        return Thompson(belief, scale)
    count: Any = None if generated == "horizon" else generated
    return Thompson(PSAR(belief.model, count), scale)


def _oracle_ts(problem: BanditProblem, scale: float = 1.0) -> Agent:
    if problem.oracle is None:
        raise InputError("It needs the true prior, which only a study such as beta-mixture knows.")
    return Thompson(problem.oracle, scale)


def _ps_ar_transformer(
    problem: BanditProblem, scale: float = 1.0, generated: int | None = None
) -> Agent:
    problem.spec.require_single("A transformer", "ps-ar-mixture, or a batch of 1")
    learning, length = trainer_of(problem), problem.spec.horizon + (generated or 0)
    schedule = {"epochs": min(learning.epochs, 100), "learning_rate": 3e-3, **SMALL_BATCHES}
    model = learning.trained("transformer", Transformer, length=length, **schedule)
    return Thompson(PSAR(model, generated), scale)


def _ps_ar_graded(
    problem: BanditProblem, scale: float = 1.0, generated: int | None = None
) -> Agent:
    problem.spec.require_single("A model of graded rewards", "ps-ar-mixture, or a batch of 1")
    model = trainer_of(problem).trained("graded", GradedNN, learning_rate=0.01)
    return Thompson(PSAR(model, generated), scale)


def _ps_ar_contextual(
    problem: BanditProblem, scale: float = 1.0, users: int | None = None
) -> Agent:
    model = click_network(problem, "contextual", ContextualNN, learning_rate=3e-3, **SMALL_BATCHES)
    return Thompson(ContextualPSAR(model, users), scale)


def _uniform_ts(problem: BanditProblem, scale: float = 1.0) -> Agent:
    return Thompson(ConjugateBeta(), scale)


def _ucb(problem: BanditProblem, scale: float = 0.5) -> Agent:
    return UCB(scale)


def _neural_linear(problem: BanditProblem, scale: float = 1.0, prior_sd: float = 1.0) -> Agent:
    return Thompson(NeuralLinear(_flexible(problem), prior_sd), scale)


def _squarecb(problem: BanditProblem, gamma: float = 1000.0, power: float = 0.25) -> Agent:
    return SquareCB(PSAR(_flexible(problem)), gamma, power)


def _dpt(problem: BanditProblem) -> Agent:
    network, arms = functools.partial(FlexibleNN, anchored=False), problem.spec.arms
    return DPT(
        click_network(
            problem, "dpt", network, None, train_dpt, arms=arms, horizon=problem.spec.horizon
        )
    )


def _independent_draws(problem: BanditProblem, generated: int = 500) -> Agent:
    return Thompson(IndependentDraws(_flexible(problem), generated))


AGENTS = {
    "oracle-ts": Recipe(
        _oracle_ts, "Thompson sampling under the study's true prior.", SCALES, needs="truth"
    ),
    "ps-ar-flexible": Recipe(
        _ps_ar_flexible,
        "PS-AR with a network on the attributes and the running mean.",
        SCALES,
        needs="past arms",
    ),
    "ps-ar-mixture": Recipe(
        _ps_ar_mixture, "PS-AR with a network that gives a mixture of Betas.", SCALES, needs="prior"
    ),
    "ps-ar-beta": Recipe(
        _ps_ar_beta, "PS-AR with a network that gives one Beta prior.", SCALES, needs="past arms"
    ),
    "ps-ar-transformer": Recipe(
        _ps_ar_transformer,
        "PS-AR with a causal transformer. Slow past a horizon of 100.",
        SCALES,
        needs="sequences",
    ),
    "ps-ar-graded": Recipe(
        _ps_ar_graded, "PS-AR for rewards anywhere from 0 to 1.", SCALES, needs="sequences"
    ),
    "ps-ar-contextual": Recipe(
        _ps_ar_contextual,
        "PS-AR that imputes every user's outcomes and fits a policy.",
        SCALES,
        needs="contexts",
    ),
    "uniform-ts": Recipe(_uniform_ts, "Thompson sampling from a uniform prior on rates.", SCALES),
    "ucb": Recipe(
        _ucb,
        "Each arm's mean plus a bonus that shrinks with its trials.",
        {"scale": (0.02, 0.05, 0.1, 0.25, 0.5)},
    ),
    "neural-linear": Recipe(
        _neural_linear,
        "A Gaussian around each arm's rate, as a network trained on past arms predicts it.",
        SCALES,
        needs="prior",
    ),
    "squarecb": Recipe(
        _squarecb,
        "Explores in inverse proportion to an arm's predicted shortfall.",
        {"gamma": (10.0, 100.0, 1000.0), "power": (0.25, 0.5)},
        needs="prior",
    ),
    "dpt": Recipe(_dpt, "Samples from a network trained to name the best arm.", needs="past arms"),
    "sequence-greedy": Recipe(
        lambda problem: Greedy(PSAR(_flexible(problem))),
        "The flexible network's best prediction.",
        needs="prior",
    ),
    "independent-draws": Recipe(
        _independent_draws,
        "The mean of independent draws of the next click, which hardly explores.",
        needs="prior",
    ),
    "one-draw": Recipe(
        lambda problem: Thompson(PSAR(_flexible(problem), 1)),
        "A single draw of the next click, which never stops exploring.",
        needs="prior",
    ),
    "uniform-ts-tuned": Recipe(
        _uniform_ts,
        "A uniform prior, with draws shrunk to the mean.",
        {"scale": (0.0, 0.05, 0.1, 0.2, 0.35, 0.6, 1.0)},
        tuned=True,
    ),
}

SAMPLERS: dict[str, type[Sampler]] = {
    "ps-ar": PSAR,
    "contextual-ps-ar": ContextualPSAR,
    "conjugate-beta": ConjugateBeta,
    "neural-linear": NeuralLinear,
}
