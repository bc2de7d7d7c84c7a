"""Agents for experiments: cycles that all arms share, late conversions and revenue."""

from thompsonlab.agents.base import Agent
from thompsonlab.agents.thompson import Thompson
from thompsonlab.registry.problem import BanditProblem
from thompsonlab.registry.recipe import SCALES, Recipe
from thompsonlab.samplers.base import Sampler
from thompsonlab.samplers.streaming.period_effects import PeriodEffects
from thompsonlab.samplers.streaming.revenue import Revenue


def _period_ts(problem: BanditProblem, scale: float = 1.0, periods: int = 64) -> Agent:
    return Thompson(PeriodEffects(periods), scale)


def _revenue_ts(problem: BanditProblem, scale: float = 1.0, periods: int = 64) -> Agent:
    return Thompson(Revenue(PeriodEffects(periods)), scale)


AGENTS = {
    "period-ts": Recipe(
        _period_ts,
        "Thompson sampling that compares arms within periods, and learns how late rewards come.",
        SCALES,
        needs="fixed arms",
    ),
    "revenue-ts": Recipe(
        _revenue_ts, "The same for a conversion times a skewed order value.", SCALES, needs="orders"
    ),
}

SAMPLERS: dict[str, type[Sampler]] = {}
