"""Agents and samplers built on the problem's explicit model."""

from typing import Any

from thompsonlab.agents.base import Agent
from thompsonlab.agents.glm_ucb import GLMUCB
from thompsonlab.agents.greedy import Greedy, Random
from thompsonlab.agents.laplace_ucb import LaplaceUCB
from thompsonlab.agents.thompson import Thompson
from thompsonlab.errors import require_positive
from thompsonlab.models.regression.categorical import Categorical
from thompsonlab.models.regression.families import Gaussian
from thompsonlab.models.regression.glm import GLM
from thompsonlab.registry.problem import BanditProblem
from thompsonlab.registry.recipe import SCALES, Recipes
from thompsonlab.samplers.approximate.laplace import Laplace
from thompsonlab.samplers.base import Sampler
from thompsonlab.samplers.conjugate.linear import ConjugateLinear
from thompsonlab.samplers.gibbs.categorical import CategoricalPGGibbs
from thompsonlab.samplers.gibbs.logistic import PGGibbs
from thompsonlab.samplers.streaming.autoscaled import Autoscaled
from thompsonlab.samplers.streaming.laplace import StreamingLaplace
from thompsonlab.samplers.streaming.reservoir_laplace import ReservoirLaplace

AGENTS = Recipes()
SAMPLERS: dict[str, type[Sampler]] = {
    "pg-gibbs": PGGibbs,
    "streaming-laplace": StreamingLaplace,
    "laplace": Laplace,
    "conjugate-linear": ConjugateLinear,
    "reservoir-laplace": ReservoirLaplace,
    "autoscaled": Autoscaled,
}


@AGENTS.add("pg-ts", SCALES)
def _pg_ts(
    problem: BanditProblem, scale: float = 1.0, steps: int = 100, source: Any = "compiled"
) -> Agent:
    """Thompson sampling with 100 Pólya-Gamma Gibbs sweeps a round."""
    model = problem.regression()
    gibbs = CategoricalPGGibbs if isinstance(model.family, Categorical) else PGGibbs
    return Thompson(gibbs(model, steps, source), scale)


@AGENTS.add("pg-ts-stream", SCALES)
def _pg_ts_stream(problem: BanditProblem, scale: float = 1.0, source: Any = "compiled") -> Agent:
    """Thompson sampling with one Pólya-Gamma Gibbs sweep a round."""
    return _pg_ts(problem, scale, 1, source)


@AGENTS.add("laplace-ts", SCALES)
def _laplace_ts(problem: BanditProblem, scale: float = 1.0) -> Agent:
    """Thompson sampling from a Laplace fit to all data."""
    return Thompson(Laplace(problem.model), scale)


@AGENTS.add("laplace-ts-diagonal", SCALES)
def _laplace_ts_diagonal(problem: BanditProblem, scale: float = 1.0) -> Agent:
    """Thompson sampling from a diagonal Laplace fit that keeps no data."""
    return Thompson(StreamingLaplace(problem.model, diagonal=True), scale)


@AGENTS.add("linear-ts", SCALES)
def _linear_ts(problem: BanditProblem, scale: float = 1.0, noise_sd: float | None = None) -> Agent:
    """Thompson sampling with linear regression."""
    model = problem.regression()
    if noise_sd is None:
        noise_sd = model.family.noise_sd if isinstance(model.family, Gaussian) else 0.5
    require_positive("noise_sd", noise_sd)
    noise = float(noise_sd)
    return Thompson(ConjugateLinear(GLM(Gaussian(noise), model.prior, model.per_arm)), scale)


@AGENTS.add("glm-ucb", {"scale": (0.01, 0.03, 0.1, 0.3, 1.0)})
def _glm_ucb(problem: BanditProblem, scale: float = 0.1) -> Agent:
    """The fitted mean plus a bonus for unfamiliar features."""
    return GLMUCB(problem.regression(), scale)


@AGENTS.add("greedy")
def _greedy(problem: BanditProblem) -> Agent:
    """The best arm at the mode."""
    return Greedy(Laplace(problem.model))


@AGENTS.add("epsilon-greedy", {"epsilon": (0.003, 0.01, 0.03, 0.1, 0.2)})
def _epsilon_greedy(problem: BanditProblem, epsilon: float = 0.05) -> Agent:
    """Greedy, with a random arm now and then."""
    return Greedy(Laplace(problem.model), epsilon)


@AGENTS.add("random")
def _random(problem: BanditProblem) -> Agent:
    """Every arm equally often."""
    return Random()


@AGENTS.add("laplace-ucb", {"scale": (0.1, 0.3, 0.6, 1.0, 1.5)})
def _laplace_ucb(problem: BanditProblem, scale: float = 1.0) -> Agent:
    """An upper credible bound on a Laplace fit, which falls to the mean at the horizon."""
    return LaplaceUCB(problem.regression(), scale)


@AGENTS.add("laplace-ts-stream", SCALES)
def _laplace_ts_stream(problem: BanditProblem, scale: float = 1.0) -> Agent:
    """Thompson sampling from a full Laplace fit that keeps no data."""
    return Thompson(StreamingLaplace(problem.model), scale)


@AGENTS.add("laplace-ts-reservoir", SCALES)
def _laplace_ts_reservoir(problem: BanditProblem, scale: float = 1.0, rows: int = 0) -> Agent:
    """Thompson sampling from a Laplace fit to a reservoir of rows and a summary of the rest."""
    return Thompson(ReservoirLaplace(problem.regression(), rows), scale)


@AGENTS.add("autoscaled-ts", SCALES)
def _autoscaled_ts(problem: BanditProblem, scale: float = 1.0, rows: int = 0) -> Agent:
    """Thompson sampling that learns the scale of its features, rewards and noise."""
    per_arm = getattr(problem.model, "per_arm", problem.spec.fixed_arms)
    return Thompson(Autoscaled(per_arm, rows), scale)
