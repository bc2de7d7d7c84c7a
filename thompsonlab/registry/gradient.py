"""Agents and samplers that follow the gradient of any differentiable model."""

from thompsonlab.agents.base import Agent
from thompsonlab.agents.thompson import Thompson
from thompsonlab.registry.problem import BanditProblem
from thompsonlab.registry.recipe import SCALES, Recipe
from thompsonlab.registry.thompson import thompson_recipe
from thompsonlab.samplers.base import Sampler
from thompsonlab.samplers.hamiltonian import HMC, NUTS
from thompsonlab.samplers.langevin import Langevin
from thompsonlab.samplers.laplace_hmc import LaplaceHMC
from thompsonlab.samplers.svgd import SVGD


def _hmc_ts(
    problem: BanditProblem,
    scale: float = 1.0,
    steps: int = 2,
    leapfrog_steps: int = 12,
    leaps: int | None = None,
) -> Agent:
    sampler = HMC(problem.model, steps, 100, leapfrog_steps=leapfrog_steps, leaps=leaps)
    return Thompson(sampler, scale)


AGENTS = {
    "laplace-hmc-ts": thompson_recipe(
        LaplaceHMC, "with two exact HMC moves a round, around the Laplace fit", {"steps": 2}
    ),
    "nuts-ts": thompson_recipe(
        NUTS, "with two NUTS trajectories a round", {"steps": 2, "depth": 6}, tuning=100
    ),
    "hmc-ts": Recipe(_hmc_ts, "Thompson sampling with two HMC trajectories a round.", SCALES),
    "langevin-ts": thompson_recipe(
        Langevin, "with 20 unadjusted Langevin steps a round", {"steps": 1, "substeps": 20}
    ),
    "svgd-ts": thompson_recipe(
        SVGD, "from 32 SVGD particles, moved twice a round", {"steps": 2, "particles": 32}
    ),
}

SAMPLERS: dict[str, type[Sampler]] = {
    "laplace-hmc": LaplaceHMC,
    "nuts": NUTS,
    "hmc": HMC,
    "langevin": Langevin,
    "svgd": SVGD,
}
