"""Agents for experiments: cycles that all arms share, late conversions and revenue."""

from thompsonlab.agents.base import Agent
from thompsonlab.agents.mixed import MixedEffects
from thompsonlab.agents.thompson import Thompson
from thompsonlab.registry.problem import BanditProblem
from thompsonlab.registry.recipe import SCALES, Recipes
from thompsonlab.samplers.base import Sampler
from thompsonlab.samplers.mixed.ledger import Structure
from thompsonlab.samplers.streaming.period_effects import PeriodEffects
from thompsonlab.samplers.streaming.revenue import Revenue

AGENTS = Recipes()
SAMPLERS: dict[str, type[Sampler]] = {}


@AGENTS.add("mixed-ts")
def _mixed_ts(problem: BanditProblem) -> MixedEffects:
    """The live default: shared and own weights, with periods, positions, delays and users."""
    Structure.of(problem.spec.outcome, (1, 1, 1))  # refuses categories before any run starts
    return MixedEffects()


@AGENTS.add("period-ts", SCALES, needs="fixed arms")
def _period_ts(problem: BanditProblem, scale: float = 1.0, periods: int = 64) -> Agent:
    """Thompson sampling that compares arms within periods, and learns how late rewards come."""
    return Thompson(PeriodEffects(periods), scale)


@AGENTS.add("revenue-ts", SCALES, needs="orders")
def _revenue_ts(problem: BanditProblem, scale: float = 1.0, periods: int = 64) -> Agent:
    """Thompson sampling within periods, on a conversion times a skewed order value."""
    return Thompson(Revenue(PeriodEffects(periods)), scale)
