"""The agent that real traffic gets when none is named, and which agents need standard units."""

from collections.abc import Mapping
from typing import Any

import jax

from thompsonlab.agents.base import Agent
from thompsonlab.agents.thompson import Thompson
from thompsonlab.agents.ucb import UCB
from thompsonlab.models.base import Model
from thompsonlab.models.programs.program import Program
from thompsonlab.models.rates.beta_bernoulli import BetaBernoulli
from thompsonlab.models.regression.categorical import Categorical
from thompsonlab.models.regression.families import Family, Gaussian
from thompsonlab.models.regression.glm import GLM
from thompsonlab.models.regression.hierarchical import Hierarchical
from thompsonlab.models.regression.unknown_noise import UnknownNoise
from thompsonlab.registry.problem import BanditProblem
from thompsonlab.samplers.conjugate.beta import ConjugateBeta
from thompsonlab.samplers.streaming.reservoir_laplace import ReservoirLaplace

EXACT = {Gaussian: "linear-ts", UnknownNoise: "linear-ts-unknown-noise"}


def usual_agent(model: Model, stated: bool) -> str | Agent:
    """Thompson sampling, on this model if it was stated or has categories."""
    family: Any = type(model.family) if type(model) is GLM else None
    if not stated and family is not Categorical:
        return "autoscaled-ts"
    if isinstance(model, BetaBernoulli):
        return Thompson(ConjugateBeta(model))
    if isinstance(model, Program | Hierarchical):
        return "dense-nuts-ts"
    approximate = "laplace-ts-reservoir" if ReservoirLaplace.takes(model) else "laplace-ts-stream"
    return EXACT.get(family, approximate)


def rests_on(agent: Any, model: Model) -> bool:
    """Whether the agent holds the model, or only its prior, as a linear one does."""

    def given(part: Any) -> bool:
        return part is model or part is getattr(model, "prior", model)

    return any(map(given, jax.tree.leaves(agent, is_leaf=given)))


def needs_scaling(agent: Any, given: Any, problem: BanditProblem) -> bool:
    """Whether an agent, built as `given` on the default model, assumes standard units."""
    if not isinstance(given, str | Mapping) or (
        isinstance(given, Mapping) and given.get("noise_sd")
    ):
        return False
    unbounded = problem.spec.outcome in ("real", "count")
    return rests_on(agent, problem.model) or (isinstance(agent, UCB) and unbounded)


def uses_family(agent: Any, model: Model) -> bool:
    """Whether some model of the agent has this one's family of rewards."""
    parts = jax.tree.leaves(agent, is_leaf=lambda part: isinstance(part, Family))
    return any(type(part) is type(getattr(model, "family", model)) for part in parts)
