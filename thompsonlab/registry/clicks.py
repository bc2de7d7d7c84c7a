"""Agents and studies for click logs. `backtest` has further agents of its own."""

from collections.abc import Callable

from thompsonlab.agents.ab_test import ABTest
from thompsonlab.agents.base import Agent
from thompsonlab.agents.horizon_aware import DEFAULT_SCALE, HorizonAware
from thompsonlab.evaluation.comparison.study import Recipe, Study
from thompsonlab.models.beta_bernoulli import BetaBernoulli
from thompsonlab.models.sequence.networks import BetaMixtureNN
from thompsonlab.samplers.base import Sampler
from thompsonlab.samplers.shared_effect import SharedEffect
from thompsonlab.studies import headlines
from thompsonlab.studies.learning_study import LearningStudy


def _ab_test(study: Study, share: float = 0.2) -> Agent:
    return ABTest(share)


def _horizon_aware(study: Study, scale: float = DEFAULT_SCALE) -> Agent:
    study.plan().spec.require_outcome("A model of clicks", "binary")
    model = BetaBernoulli()
    if isinstance(study, LearningStudy):
        model = study.trained("mixture", BetaMixtureNN)
    return HorizonAware(SharedEffect(model, points=1), scale)


AGENTS = {
    "even-split": Recipe(lambda study: ABTest(1.0), "Every arm in turn, to the end."),
    "ab-test": Recipe(
        _ab_test,
        "An even split for a share of the traffic, and then only its winner.",
        {"share": (0.05, 0.1, 0.15, 0.2, 0.3, 0.5)},
    ),
    "horizon-aware": Recipe(
        _horizon_aware,
        "The mean under a learned or uniform prior, plus a bonus that fades as traffic ends.",
        {"scale": (0.2, 0.35, 0.5, 0.7, 1.0, 1.4)},
    ),
}

SAMPLERS: dict[str, type[Sampler]] = {"shared-effect": SharedEffect}

STUDIES: dict[str, Callable[..., Study]] = {"headlines": headlines.headlines}
