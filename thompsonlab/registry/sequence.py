"""Agents, samplers and studies for fixed arms, most of which learn a prior from past arms."""

import functools
from collections.abc import Callable
from typing import Any

from thompsonlab.agents.base import Agent
from thompsonlab.agents.dpt import DPT, train_dpt
from thompsonlab.agents.greedy import Greedy
from thompsonlab.agents.squarecb import SquareCB
from thompsonlab.agents.thompson import Thompson
from thompsonlab.agents.ucb import UCB
from thompsonlab.errors import InputError
from thompsonlab.evaluation.comparison.study import Recipe, Study
from thompsonlab.models.sequence.contextual import ContextualNN
from thompsonlab.models.sequence.graded import GradedNN
from thompsonlab.models.sequence.networks import BetaBernoulliNN, BetaMixtureNN, FlexibleNN
from thompsonlab.models.sequence.transformer import Transformer
from thompsonlab.registry.regression import SCALES
from thompsonlab.samplers.base import Sampler
from thompsonlab.samplers.conjugate_beta import ConjugateBeta
from thompsonlab.samplers.contextual_ps_ar import ContextualPSAR
from thompsonlab.samplers.neural_linear import NeuralLinear
from thompsonlab.samplers.ps_ar import PSAR, IndependentDraws
from thompsonlab.studies import sequence
from thompsonlab.studies.learning_study import LearningStudy

SMALL_BATCHES: dict[str, Any] = {"batch": 50, "patience": 15}  # for networks that need many steps


def _learning(study: Study) -> LearningStudy:
    if not isinstance(study, LearningStudy):
        raise InputError(
            f"It learns from past arms, and {study.name} has none; try the study beta-mixture."
        )
    return study


def _trained(study: Study, name: str, build: Any, *others: Any, **schedule: Any) -> Any:
    """A network for clicks, refused before any training if the study's rewards are not."""
    study.plan().spec.require_outcome("A model of clicks", "binary")
    return _learning(study).trained(name, build, *others, **schedule)


def _flexible(study: Study, past_arms: int | None = None, anchored: bool = True) -> FlexibleNN:
    name = "flexible" if anchored else "flexible, not anchored"
    return _trained(study, name, functools.partial(FlexibleNN, anchored=anchored), past_arms)


def _ps_ar_flexible(
    study: Study,
    scale: float = 1.0,
    generated: int | None = None,
    past_arms: int | None = None,
    anchored: bool = True,
) -> Agent:
    model = _flexible(study, past_arms, anchored)
    return Thompson(PSAR(model, generated), scale)


def _ps_ar(name: str, network: type, about: str) -> Recipe:
    def build(
        study: Study,
        scale: float = 1.0,
        generated: int | None = None,
        past_arms: int | None = None,
    ) -> Agent:
        model = _trained(study, name, network, past_arms)
        return Thompson(PSAR(model, generated), scale)

    return Recipe(build, f"PS-AR with {about}.", SCALES)


def _oracle_ts(study: Study, scale: float = 1.0) -> Agent:
    if not isinstance(study, LearningStudy) or study.oracle is None:
        raise InputError(f"It needs the true prior, which {study.name} does not give.")
    return Thompson(study.oracle, scale)


def _ps_ar_transformer(study: Study, scale: float = 1.0, generated: int | None = None) -> Agent:
    learning, length = _learning(study), study.horizon + (generated or 0)
    schedule = {"epochs": min(learning.epochs, 100), "learning_rate": 3e-3, **SMALL_BATCHES}
    model = learning.trained("transformer", Transformer, length=length, **schedule)
    return Thompson(PSAR(model, generated), scale)


def _ps_ar_graded(study: Study, scale: float = 1.0, generated: int | None = None) -> Agent:
    model = _learning(study).trained("graded", GradedNN, learning_rate=0.01)
    return Thompson(PSAR(model, generated), scale)


def _ps_ar_contextual(study: Study, scale: float = 1.0, users: int | None = None) -> Agent:
    model = _trained(study, "contextual", ContextualNN, learning_rate=3e-3, **SMALL_BATCHES)
    return Thompson(ContextualPSAR(model, users), scale)


def _uniform_ts(study: Study, scale: float = 1.0) -> Agent:
    return Thompson(ConjugateBeta(), scale)


def _ucb(study: Study, scale: float = 0.5) -> Agent:
    return UCB(scale)


def _neural_linear(study: Study, scale: float = 1.0, prior_sd: float = 1.0) -> Agent:
    return Thompson(NeuralLinear(_flexible(study), prior_sd), scale)


def _squarecb(study: Study, gamma: float = 1000.0, power: float = 0.25) -> Agent:
    return SquareCB(PSAR(_flexible(study)), gamma, power)


def _dpt(study: Study) -> Agent:
    network, arms = functools.partial(FlexibleNN, anchored=False), study.plan().spec.arms
    return DPT(_trained(study, "dpt", network, None, train_dpt, arms=arms, horizon=study.horizon))


def _independent_draws(study: Study, generated: int = 500) -> Agent:
    return Thompson(IndependentDraws(_flexible(study), generated))


AGENTS = {
    "oracle-ts": Recipe(_oracle_ts, "Thompson sampling under the study's true prior.", SCALES),
    "ps-ar-flexible": Recipe(
        _ps_ar_flexible, "PS-AR with a network on the attributes and the running mean.", SCALES
    ),
    "ps-ar-mixture": _ps_ar("mixture", BetaMixtureNN, "a network that gives a mixture of Betas"),
    "ps-ar-beta": _ps_ar("beta", BetaBernoulliNN, "a network that gives one Beta prior"),
    "ps-ar-transformer": Recipe(
        _ps_ar_transformer, "PS-AR with a causal transformer. Slow past a horizon of 100.", SCALES
    ),
    "ps-ar-graded": Recipe(_ps_ar_graded, "PS-AR for rewards anywhere from 0 to 1.", SCALES),
    "ps-ar-contextual": Recipe(
        _ps_ar_contextual, "PS-AR that imputes every user's outcomes and fits a policy.", SCALES
    ),
    "uniform-ts": Recipe(_uniform_ts, "Thompson sampling from a uniform prior on rates.", SCALES),
    "ucb": Recipe(
        _ucb,
        "Each arm's mean plus a bonus that shrinks with its trials.",
        {"scale": (0.02, 0.05, 0.1, 0.25, 0.5)},
    ),
    "neural-linear": Recipe(
        _neural_linear, "Thompson sampling from a Gaussian around a predicted rate.", SCALES
    ),
    "squarecb": Recipe(
        _squarecb,
        "Explores in inverse proportion to an arm's predicted shortfall.",
        {"gamma": (10.0, 100.0, 1000.0), "power": (0.25, 0.5)},
    ),
    "dpt": Recipe(_dpt, "Samples from a network trained to name the best arm."),
    "sequence-greedy": Recipe(
        lambda study: Greedy(PSAR(_flexible(study))), "The flexible network's best prediction."
    ),
    "independent-draws": Recipe(
        _independent_draws,
        "The mean of independent draws of the next click, which hardly explores.",
    ),
    "one-draw": Recipe(
        lambda study: Thompson(PSAR(_flexible(study), 1)),
        "A single draw of the next click, which never stops exploring.",
    ),
}

SAMPLERS: dict[str, type[Sampler]] = {
    "ps-ar": PSAR,
    "contextual-ps-ar": ContextualPSAR,
    "conjugate-beta": ConjugateBeta,
    "neural-linear": NeuralLinear,
}

STUDIES: dict[str, Callable[..., Study]] = {
    "beta-mixture": sequence.beta_mixture,
    "generation": sequence.generation,
    "truncation": sequence.truncation,
    "history": sequence.history,
    "graded": sequence.graded,
    "contextual": sequence.contextual,
}
