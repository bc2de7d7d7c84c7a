"""Agents and samplers for rewards other than clicks."""

from thompsonlab.agents.base import Agent
from thompsonlab.agents.thompson import Thompson
from thompsonlab.agents.top_category import TopCategory
from thompsonlab.errors import InputError
from thompsonlab.models.regression.categorical import Categorical
from thompsonlab.models.regression.gaussian_mixture import GaussianMixture
from thompsonlab.models.regression.glm import GLM
from thompsonlab.models.regression.unknown_noise import UnknownNoise
from thompsonlab.registry.problem import BanditProblem
from thompsonlab.registry.recipe import SCALES, Recipes
from thompsonlab.samplers.base import Sampler
from thompsonlab.samplers.conjugate.unknown_noise import ConjugateNoise
from thompsonlab.samplers.gibbs.categorical import CategoricalPGGibbs
from thompsonlab.samplers.gibbs.mixture import MixtureGibbs

AGENTS = Recipes()
SAMPLERS: dict[str, type[Sampler]] = {
    "conjugate-noise": ConjugateNoise,
    "categorical-pg-gibbs": CategoricalPGGibbs,
    "mixture-gibbs": MixtureGibbs,
}


@AGENTS.add("linear-ts-unknown-noise", SCALES)
def _linear_ts_unknown_noise(problem: BanditProblem, scale: float = 1.0) -> Agent:
    """Exact Thompson sampling with linear regression that learns its noise."""
    model = problem.regression()
    return Thompson(ConjugateNoise(GLM(_noise(model), model.prior, model.per_arm)), scale)


@AGENTS.add("mixture-ts", SCALES, needs="real rewards")
def _mixture_ts(
    problem: BanditProblem,
    scale: float = 1.0,
    steps: int = 10,
    concentration: float = 0.1,
    components: int = 5,
) -> Agent:
    """Thompson sampling with a Dirichlet-process mixture of regressions."""
    model = problem.regression()
    mixture = GaussianMixture(_noise(model), model.prior, model.per_arm, concentration, components)
    return Thompson(MixtureGibbs(mixture, steps), scale)


@AGENTS.add("top-category-ts", SCALES, needs="categories")
def _top_category_ts(problem: BanditProblem, scale: float = 1.0, steps: int = 10) -> Agent:
    """PG-TS that sees only whether the best category came up."""
    model = problem.regression()
    if not isinstance(family := model.family, Categorical):
        raise InputError("It needs rewards that are categories; use laplace-ts.")
    # Two categories are a logistic regression, and one that can start from the same base rate.
    rates, best = family.base_rates or [1.0] * len(family.values), max(family.values)
    rate = rates[family.values.index(best)]
    binary = Categorical((0, 1), base_rates=(sum(rates) - rate, rate))
    sampler = CategoricalPGGibbs(GLM(binary, model.prior, model.per_arm), steps)
    return TopCategory(Thompson(sampler, scale), best)


def _noise(model: GLM) -> UnknownNoise:
    """The model's own prior on the noise, if it has one."""
    return model.family if isinstance(model.family, UnknownNoise) else UnknownNoise()
