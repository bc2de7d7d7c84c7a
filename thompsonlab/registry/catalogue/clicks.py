"""Agents for click logs."""

from thompsonlab.agents.ab_test import ABTest
from thompsonlab.agents.base import Agent
from thompsonlab.agents.gittins import USUAL_ROUND, OptimisticGittins
from thompsonlab.agents.horizon_aware import DEFAULT_BONUS, DEFAULT_SCALE, HorizonAware
from thompsonlab.agents.thompson import Thompson
from thompsonlab.errors import InputError
from thompsonlab.registry.catalogue.networks import mixture_belief, plain_story
from thompsonlab.registry.problem import BanditProblem
from thompsonlab.registry.recipe import SCALES, Recipes
from thompsonlab.samplers.base import Sampler
from thompsonlab.samplers.generative.shared_effect import SharedEffect

AGENTS = Recipes()
SAMPLERS: dict[str, type[Sampler]] = {"shared-effect": SharedEffect}


@AGENTS.add("even-split")
def _even_split(problem: BanditProblem) -> Agent:
    """Every arm in turn, to the end."""
    return ABTest(1.0)


@AGENTS.add("ab-test", {"share": (0.05, 0.1, 0.15, 0.2, 0.3, 0.5)})
def _ab_test(problem: BanditProblem, share: float = 0.2) -> Agent:
    """An even split for a share of the traffic, and then only its winner."""
    return ABTest(share)


@AGENTS.add("horizon-aware", {"scale": (0.2, 0.35, 0.5, 0.7, 1.0, 1.4)})
def _horizon_aware(
    problem: BanditProblem, scale: float = DEFAULT_SCALE, bonus: str = DEFAULT_BONUS
) -> Agent:
    """The mean under a learned or uniform prior, plus a bonus that fades as traffic ends."""
    return HorizonAware(_learned_or_uniform(problem), scale, bonus)


@AGENTS.add("gittins", {"scale": (0.002, 0.005, 0.02, 0.06, 0.15)})
def _gittins(problem: BanditProblem, scale: float = USUAL_ROUND) -> Agent:
    """The optimistic Gittins index, under a learned or uniform prior."""
    return OptimisticGittins(_learned_or_uniform(problem), scale)


@AGENTS.add("ps-ar-mixture-no-text", SCALES, needs="prior")
def _no_text(problem: BanditProblem, scale: float = 1.0) -> Agent:
    """PS-AR on a prior learned without text."""
    return Thompson(mixture_belief(problem, text=False, story=plain_story(problem)), scale)


@AGENTS.add("ps-ar-story", SCALES, needs="stories")
def _story(problem: BanditProblem, scale: float = 1.0) -> Agent:
    """PS-AR on a prior in which a story's variants share an effect."""
    if (learned := problem.learned) is None:
        raise InputError(
            "It needs a prior learned from a log with groups of variants; give one to live or "
            "replay, or run backtest with --own-groups."
        )
    if learned.story_apart and not learned.variants:
        raise InputError("It is for variants of one story; add --own-groups.")
    return Thompson(mixture_belief(problem, story=True), scale)


@AGENTS.add(
    "ps-ar-mixture-tuned", {"scale": (0.1, 0.2, 0.35, 0.5, 0.7, 1.0)}, tuned=True, needs="prior"
)
def _tuned(problem: BanditProblem, scale: float = 1.0) -> Agent:
    """PS-AR with draws shrunk towards the mean."""
    return Thompson(_belief(problem), scale)


def _belief(problem: BanditProblem) -> SharedEffect:
    return mixture_belief(problem, story=problem.learned is not None and problem.learned.variants)


def _learned_or_uniform(problem: BanditProblem) -> SharedEffect:
    plain = problem.learned is None and problem.trainer is None
    return SharedEffect(points=1) if plain else _belief(problem)
