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
from thompsonlab.registry.recipe import SCALES, Recipe
from thompsonlab.samplers.approximate.laplace import Laplace
from thompsonlab.samplers.base import Sampler
from thompsonlab.samplers.conjugate.linear import ConjugateLinear
from thompsonlab.samplers.gibbs.categorical import CategoricalPGGibbs
from thompsonlab.samplers.gibbs.logistic import PGGibbs
from thompsonlab.samplers.streaming.autoscaled import Autoscaled
from thompsonlab.samplers.streaming.laplace import StreamingLaplace
from thompsonlab.samplers.streaming.reservoir_laplace import ReservoirLaplace


def _pg_ts(
    problem: BanditProblem, scale: float = 1.0, steps: int = 100, source: Any = "compiled"
) -> Agent:
    model = problem.regression()
    gibbs = CategoricalPGGibbs if isinstance(model.family, Categorical) else PGGibbs
    return Thompson(gibbs(model, steps, source), scale)


def _pg_ts_stream(problem: BanditProblem, scale: float = 1.0, source: Any = "compiled") -> Agent:
    return _pg_ts(problem, scale, 1, source)


def _laplace_ts(problem: BanditProblem, scale: float = 1.0) -> Agent:
    return Thompson(Laplace(problem.model), scale)


def _laplace_ts_stream(problem: BanditProblem, scale: float = 1.0) -> Agent:
    return Thompson(StreamingLaplace(problem.model), scale)


def _laplace_ts_reservoir(problem: BanditProblem, scale: float = 1.0, rows: int = 0) -> Agent:
    return Thompson(ReservoirLaplace(problem.regression(), rows), scale)


def _autoscaled_ts(problem: BanditProblem, scale: float = 1.0, rows: int = 0) -> Agent:
    per_arm = getattr(problem.model, "per_arm", problem.spec.fixed_arms)
    return Thompson(Autoscaled(per_arm, rows), scale)


def _laplace_ts_diagonal(problem: BanditProblem, scale: float = 1.0) -> Agent:
    return Thompson(StreamingLaplace(problem.model, diagonal=True), scale)


def _linear_ts(problem: BanditProblem, scale: float = 1.0, noise_sd: float | None = None) -> Agent:
    model = problem.regression()
    if noise_sd is None:
        noise_sd = model.family.noise_sd if isinstance(model.family, Gaussian) else 0.5
    require_positive("noise_sd", noise_sd)
    noise = float(noise_sd)
    return Thompson(ConjugateLinear(GLM(Gaussian(noise), model.prior, model.per_arm)), scale)


def _glm_ucb(problem: BanditProblem, scale: float = 0.1) -> Agent:
    return GLMUCB(problem.regression(), scale)


def _laplace_ucb(problem: BanditProblem, scale: float = 1.0) -> Agent:
    return LaplaceUCB(problem.regression(), scale)


def _epsilon_greedy(problem: BanditProblem, epsilon: float = 0.05) -> Agent:
    return Greedy(Laplace(problem.model), epsilon)


AGENTS = {
    "pg-ts": Recipe(_pg_ts, "Thompson sampling with 100 Pólya-Gamma Gibbs sweeps a round.", SCALES),
    "pg-ts-stream": Recipe(
        _pg_ts_stream, "Thompson sampling with one Pólya-Gamma Gibbs sweep a round.", SCALES
    ),
    "laplace-ts": Recipe(_laplace_ts, "Thompson sampling from a Laplace fit to all data.", SCALES),
    "laplace-ts-diagonal": Recipe(
        _laplace_ts_diagonal,
        "Thompson sampling from a diagonal Laplace fit that keeps no data.",
        SCALES,
    ),
    "linear-ts": Recipe(_linear_ts, "Thompson sampling with linear regression.", SCALES),
    "glm-ucb": Recipe(
        _glm_ucb,
        "The fitted mean plus a bonus for unfamiliar features.",
        {"scale": (0.01, 0.03, 0.1, 0.3, 1.0)},
    ),
    "greedy": Recipe(lambda problem: Greedy(Laplace(problem.model)), "The best arm at the mode."),
    "epsilon-greedy": Recipe(
        _epsilon_greedy,
        "Greedy, with a random arm now and then.",
        {"epsilon": (0.003, 0.01, 0.03, 0.1, 0.2)},
    ),
    "random": Recipe(lambda problem: Random(), "Every arm equally often."),
    "laplace-ucb": Recipe(
        _laplace_ucb,
        "An upper credible bound on a Laplace fit, which falls to the mean at the horizon.",
        {"scale": (0.1, 0.3, 0.6, 1.0, 1.5)},
    ),
    "laplace-ts-stream": Recipe(
        _laplace_ts_stream, "Thompson sampling from a full Laplace fit that keeps no data.", SCALES
    ),
    "laplace-ts-reservoir": Recipe(
        _laplace_ts_reservoir,
        "Thompson sampling from a Laplace fit to a reservoir of rows and a summary of the rest.",
        SCALES,
    ),
    "autoscaled-ts": Recipe(
        _autoscaled_ts,
        "Thompson sampling that learns the scale of its features, rewards and noise.",
        SCALES,
    ),
}

SAMPLERS: dict[str, type[Sampler]] = {
    "pg-gibbs": PGGibbs,
    "streaming-laplace": StreamingLaplace,
    "laplace": Laplace,
    "conjugate-linear": ConjugateLinear,
    "reservoir-laplace": ReservoirLaplace,
    "autoscaled": Autoscaled,
}
