"""Agents and samplers that follow the gradient of any differentiable model."""

from collections.abc import Callable

from thompsonlab.agents.base import Agent
from thompsonlab.agents.thompson import Thompson
from thompsonlab.evaluation.comparison.study import Recipe, Study
from thompsonlab.registry.regression import SCALES
from thompsonlab.samplers.base import Sampler
from thompsonlab.samplers.hamiltonian import HMC, NUTS
from thompsonlab.samplers.langevin import Langevin
from thompsonlab.samplers.laplace_hmc import LaplaceHMC
from thompsonlab.samplers.svgd import SVGD
from thompsonlab.studies.samplers import samplers


def _laplace_hmc_ts(study: Study, scale: float = 1.0, steps: int = 2) -> Agent:
    return Thompson(LaplaceHMC(study.model, steps), scale)


def _nuts_ts(study: Study, scale: float = 1.0, steps: int = 2, depth: int = 6) -> Agent:
    return Thompson(NUTS(study.model, steps, tuning=100, depth=depth), scale)


def _hmc_ts(study: Study, scale: float = 1.0, steps: int = 2, leaps: int = 12) -> Agent:
    return Thompson(HMC(study.model, steps, tuning=100, leaps=leaps), scale)


def _langevin_ts(study: Study, scale: float = 1.0, steps: int = 1, substeps: int = 20) -> Agent:
    return Thompson(Langevin(study.model, steps, substeps), scale)


def _svgd_ts(study: Study, scale: float = 1.0, steps: int = 2, particles: int = 32) -> Agent:
    return Thompson(SVGD(study.model, steps, particles), scale)


AGENTS = {
    "laplace-hmc-ts": Recipe(
        _laplace_hmc_ts,
        "Thompson sampling with two exact HMC moves a round, around the Laplace fit.",
        SCALES,
    ),
    "nuts-ts": Recipe(_nuts_ts, "Thompson sampling with two NUTS trajectories a round.", SCALES),
    "hmc-ts": Recipe(_hmc_ts, "Thompson sampling with two HMC trajectories a round.", SCALES),
    "langevin-ts": Recipe(
        _langevin_ts, "Thompson sampling with 20 unadjusted Langevin steps a round.", SCALES
    ),
    "svgd-ts": Recipe(
        _svgd_ts, "Thompson sampling from 32 SVGD particles, moved twice a round.", SCALES
    ),
}

SAMPLERS: dict[str, type[Sampler]] = {
    "laplace-hmc": LaplaceHMC,
    "nuts": NUTS,
    "hmc": HMC,
    "langevin": Langevin,
    "svgd": SVGD,
}

STUDIES: dict[str, Callable[..., Study]] = {"samplers": samplers}
