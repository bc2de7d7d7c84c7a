"""Agents and samplers that follow the gradient of any differentiable model."""

from thompsonlab.agents.base import Agent
from thompsonlab.agents.thompson import Thompson
from thompsonlab.models.regression.hierarchical import Hierarchical, PooledSegments
from thompsonlab.registry.problem import BanditProblem
from thompsonlab.registry.recipe import SCALES, Recipe
from thompsonlab.registry.thompson import thompson_recipe
from thompsonlab.samplers.approximate.advi import ADVI
from thompsonlab.samplers.approximate.pathfinder import Pathfinder
from thompsonlab.samplers.approximate.svgd import SVGD
from thompsonlab.samplers.base import Sampler
from thompsonlab.samplers.mcmc.dense_nuts import DenseNUTS
from thompsonlab.samplers.mcmc.hamiltonian import HMC, NUTS
from thompsonlab.samplers.mcmc.langevin import Langevin
from thompsonlab.samplers.mcmc.laplace_hmc import LaplaceHMC
from thompsonlab.samplers.mcmc.mclmc import MCLMC
from thompsonlab.samplers.mcmc.smc import SMC

NUTS_ROUND = {"steps": 2, "depth": 6}


def _pooling(kind: type[Hierarchical], about: str) -> Recipe:
    def build(problem: BanditProblem, scale: float = 1.0, spread: float = 0.3) -> Agent:
        own = problem.model if isinstance(problem.model, Hierarchical) else problem.regression()
        model = kind(own.family, own.prior, spread)
        return Thompson(DenseNUTS(model, tuning=100, **NUTS_ROUND), scale)

    return Recipe(build, f"Thompson sampling on {about}.", SCALES, needs="fixed arms")


AGENTS = {
    "laplace-hmc-ts": thompson_recipe(
        LaplaceHMC, "with two exact HMC moves a round, around the Laplace fit", {"steps": 2}
    ),
    "nuts-ts": thompson_recipe(NUTS, "with two NUTS trajectories a round", NUTS_ROUND, tuning=100),
    "hmc-ts": thompson_recipe(
        HMC, "with two HMC trajectories a round", {"steps": 2, "leapfrog_steps": 12}, tuning=100
    ),
    "langevin-ts": thompson_recipe(
        Langevin, "with 20 unadjusted Langevin steps a round", {"steps": 1, "substeps": 20}
    ),
    "svgd-ts": thompson_recipe(
        SVGD, "from 32 SVGD particles, moved twice a round", {"steps": 2, "particles": 32}
    ),
    "dense-nuts-ts": thompson_recipe(
        DenseNUTS,
        "with two NUTS trajectories a round, under a dense metric",
        NUTS_ROUND,
        tuning=100,
    ),
    "smc-ts": thompson_recipe(
        SMC, "from 256 particles that new rows reweight", {"particles": 256, "moves": 4}
    ),
    "mclmc-ts": thompson_recipe(MCLMC, "with two unadjusted MCLMC runs a round", {"steps": 2}),
    "pathfinder-ts": thompson_recipe(Pathfinder, "from a Pathfinder fit", {"iterations": 20}),
    "advi-ts": thompson_recipe(ADVI, "from a full-rank variational fit", {"iterations": 300}),
    "hierarchical-ts": _pooling(Hierarchical, "shared and per-arm weights, with learned spreads"),
    "pooled-ts": _pooling(PooledSegments, "arms pooled across the segments that features mark"),
}

SAMPLERS: dict[str, type[Sampler]] = {
    "laplace-hmc": LaplaceHMC,
    "nuts": NUTS,
    "hmc": HMC,
    "langevin": Langevin,
    "svgd": SVGD,
    "dense-nuts": DenseNUTS,
    "smc": SMC,
    "mclmc": MCLMC,
    "pathfinder": Pathfinder,
    "advi": ADVI,
}
