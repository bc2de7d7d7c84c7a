"""Agents, samplers and studies for rewards other than clicks."""

from collections.abc import Callable

from thompsonlab.agents.base import Agent
from thompsonlab.agents.thompson import Thompson
from thompsonlab.agents.top_category import TopCategory
from thompsonlab.errors import InputError
from thompsonlab.evaluation.comparison.study import Recipe, Study
from thompsonlab.models.categorical import Categorical
from thompsonlab.models.gaussian_mixture import GaussianMixture
from thompsonlab.models.glm import GLM
from thompsonlab.models.unknown_noise import UnknownNoise
from thompsonlab.registry.regression import SCALES, regression_of
from thompsonlab.samplers.base import Sampler
from thompsonlab.samplers.categorical_gibbs import CategoricalPGGibbs
from thompsonlab.samplers.conjugate_noise import ConjugateNoise
from thompsonlab.samplers.mixture_gibbs import MixtureGibbs
from thompsonlab.studies import rewards


def _linear_ts_unknown_noise(study: Study, scale: float = 1.0) -> Agent:
    model = regression_of(study)
    return Thompson(ConjugateNoise(GLM(_noise(model), model.prior, model.per_arm)), scale)


def _mixture_ts(
    study: Study,
    scale: float = 1.0,
    steps: int = 10,
    concentration: float = 0.1,
    components: int = 5,
) -> Agent:
    model = regression_of(study)
    mixture = GaussianMixture(_noise(model), model.prior, model.per_arm, concentration, components)
    return Thompson(MixtureGibbs(mixture, steps), scale)


def _top_category_ts(study: Study, scale: float = 1.0, steps: int = 10) -> Agent:
    model = regression_of(study)
    if not isinstance(family := model.family, Categorical):
        raise InputError(f"It needs categories, which {study.name} does not have; use laplace-ts.")
    # Two categories are a logistic regression, and one that can start from the same base rate.
    rates, best = family.base_rates or [1.0] * len(family.values), max(family.values)
    rate = rates[family.values.index(best)]
    binary = Categorical((0, 1), base_rates=(sum(rates) - rate, rate))
    sampler = CategoricalPGGibbs(GLM(binary, model.prior, model.per_arm), steps)
    return TopCategory(Thompson(sampler, scale), best)


def _noise(model: GLM) -> UnknownNoise:
    """The study's own prior on the noise, if it has one."""
    return model.family if isinstance(model.family, UnknownNoise) else UnknownNoise()


AGENTS = {
    "linear-ts-unknown-noise": Recipe(
        _linear_ts_unknown_noise,
        "Exact Thompson sampling with linear regression that learns its noise.",
        SCALES,
    ),
    "mixture-ts": Recipe(
        _mixture_ts, "Thompson sampling with a Dirichlet-process mixture of regressions.", SCALES
    ),
    "top-category-ts": Recipe(
        _top_category_ts, "PG-TS that sees only whether the best category came up.", SCALES
    ),
}

SAMPLERS: dict[str, type[Sampler]] = {
    "conjugate-noise": ConjugateNoise,
    "categorical-pg-gibbs": CategoricalPGGibbs,
    "mixture-gibbs": MixtureGibbs,
}

STUDIES: dict[str, Callable[..., Study]] = {
    "linear": rewards.linear,
    "poisson": rewards.poisson,
    "categorical": rewards.categorical,
    "wine": rewards.wine,
    "gaussian-mixture": rewards.gaussian_mixture,
}
