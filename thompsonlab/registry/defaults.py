"""The agent that a problem gets when none is named."""

from thompsonlab.agents.base import Agent
from thompsonlab.agents.thompson import Thompson
from thompsonlab.models.base import uncrossed_size
from thompsonlab.models.rates.beta_bernoulli import BetaBernoulli
from thompsonlab.models.regression.families import Gaussian
from thompsonlab.models.regression.glm import GLM
from thompsonlab.models.regression.unknown_noise import UnknownNoise
from thompsonlab.registry.problem import BanditProblem
from thompsonlab.samplers.conjugate.beta import ConjugateBeta
from thompsonlab.samplers.streaming.reservoir_laplace import ReservoirLaplace

EXACT = {Gaussian: "linear-ts", UnknownNoise: "linear-ts-unknown-noise"}


def default_agent(problem: BanditProblem, live: bool = False) -> str | Agent:
    """Thompson sampling on what the problem brings: past arms, a learned prior or a model.

    With none of those, a `live` agent gets the one that takes any traffic, and a simulation one
    that compiles.
    """
    model, spec = problem.model, problem.spec
    if problem.trainer is not None:
        past, _ = problem.trainer.history()
        if past.contexts is not None:
            return "ps-ar-contextual"
        return "ps-ar-graded" if past.levels > 2 else "ps-ar-mixture"
    if problem.learned is not None:
        return "ps-ar-mixture"
    if isinstance(model, BetaBernoulli):
        return Thompson(ConjugateBeta(model))
    if not isinstance(model, GLM):
        return "dense-nuts-ts"
    if not problem.stated and spec.outcome != "category":
        if live and problem.autoscale is not False:
            return "mixed-ts"
        plain = spec.outcome == "binary" and not uncrossed_size(spec)
        return "uniform-ts" if plain else "autoscaled-ts"
    if type(model) is GLM and type(model.family) in EXACT:
        return EXACT[type(model.family)]
    return "laplace-ts-reservoir" if ReservoirLaplace.takes(model) else "laplace-ts-stream"
