"""One period of a log as a study, and the agents that a backtest plays on it."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from thompsonlab.agents.base import Agent
from thompsonlab.agents.horizon_aware import DEFAULT_SCALE, HorizonAware
from thompsonlab.agents.thompson import Thompson
from thompsonlab.data.click_log import ClickLog
from thompsonlab.environments.slates import Slates, group_slates, random_slates
from thompsonlab.errors import InputError
from thompsonlab.evaluation.comparison.study import Recipe, Study
from thompsonlab.models.prior_fitting import Fit
from thompsonlab.registry import clicks, sequence
from thompsonlab.registry.learned_prior import learned_sampler
from thompsonlab.samplers.shared_effect import SharedEffect

SLATE = 10
FLOORS = (1000, 500, 200, 100, 50, 20, 10, 1)  # impressions that a played item must have had
FEWEST_CHOICES = 3  # times a slate's size in items, or this many groups, before a floor is lowered


@dataclass(frozen=True)
class Deal:
    """How a period's items are dealt into slates, and a notice if the defaults were relaxed."""

    items: ClickLog
    slates: np.ndarray
    rates: np.ndarray
    floor: int
    notice: str | None

    @property
    def played(self) -> int:
        """The number of items that are in some slate."""
        return len(np.unique(self.slates[self.slates >= 0]))


def deal(name: str, items: ClickLog, slate: int, groups: bool, seed: int) -> Deal:
    """Slates of the items with 1,000 impressions, or as near to that as the period allows."""
    for floor in FLOORS:
        if groups:
            slates, rates = group_slates(items, floor)
            if len(slates) >= FEWEST_CHOICES:
                break
        elif len(eligible := np.flatnonzero(items["impressions"] >= floor)) >= min(
            FEWEST_CHOICES * slate, len(items)
        ):
            slates = random_slates(eligible, min(slate, max(2, len(eligible) // 2)), seed)
            rates = items.rates
            break
    if not len(slates):
        raise InputError(
            f"No group of the {name} period has two variants; name --group, or drop --own-groups."
        )
    relaxed = [f"items with as few as {floor:,} impressions"] * (floor < FLOORS[0])
    relaxed += [f"slates of {slates.shape[1]}"] * (not groups and slates.shape[1] < slate)
    notice = f"The {name} period is small, so it plays {' in '.join(relaxed)}."
    return Deal(items, slates, rates, floor, notice if relaxed else None)


@dataclass(frozen=True, kw_only=True)
class PeriodStudy(Study):
    """Slates of a period's items, for agents whose priors were learned before it."""

    fit: Fit
    times: np.ndarray
    groups: bool

    def sampler(self, text: bool = True, variants: bool = False) -> SharedEffect:
        """The learned belief about this period's items."""
        fit = self.fit
        prior = fit.with_story if variants else fit.prior if text else fit.without_text
        return learned_sampler(prior, self.times, variants)


def period_study(
    fit: Fit, dealt: Deal, groups: bool, batch: int, items: int = 1, **shape: Any
) -> PeriodStudy:
    """The study in which each decision serves `batch` impressions, with room for `items`."""
    # No slate holds the spare rows. They give both periods one shape, and so the same programs.
    spare = 2 ** (max(items, len(dealt.items)) - 1).bit_length() - len(dealt.items)
    attributes = np.pad(fit.prior.attributes(dealt.items), [(0, spare), (0, 0)])
    slates = Slates(attributes, np.pad(dealt.rates, (0, spare)), dealt.slates, trials=batch)
    study = PeriodStudy(
        name="backtest", environment=slates, fit=fit, times=dealt.items["time"], groups=groups
    )
    return dataclasses.replace(study, headline_coverage="first", **shape)


def _ps_ar_tuned(study: PeriodStudy, scale: float = 1.0) -> Agent:
    return Thompson(study.sampler(variants=study.groups), scale)


def _horizon_aware(study: PeriodStudy, scale: float = DEFAULT_SCALE) -> Agent:
    return HorizonAware(study.sampler(variants=study.groups), scale)


def _story(study: PeriodStudy) -> Agent:
    if not study.groups:
        raise InputError("It is for variants of one story; add --own-groups.")
    return Thompson(study.sampler(variants=True))


AGENTS = {
    "even-split": clicks.AGENTS["even-split"],
    "ab-test": clicks.AGENTS["ab-test"],
    "uniform-ts": dataclasses.replace(sequence.AGENTS["uniform-ts"], grid={}),
    "uniform-ts-tuned": Recipe(
        sequence.AGENTS["uniform-ts"].build,
        "A uniform prior, with draws shrunk to the mean.",
        {"scale": (0.0, 0.05, 0.1, 0.2, 0.35, 0.6, 1.0)},
    ),
    "ps-ar-mixture-no-text": Recipe(
        lambda study: Thompson(study.sampler(text=False)), "PS-AR on a prior learned without text."
    ),
    "ps-ar-mixture": Recipe(lambda study: Thompson(study.sampler()), "PS-AR on the learned prior."),
    "ps-ar-story": Recipe(_story, "PS-AR on a prior in which a story's variants share an effect."),
    "ps-ar-mixture-tuned": Recipe(
        _ps_ar_tuned,
        "PS-AR with draws shrunk towards the mean.",
        {"scale": (0.1, 0.2, 0.35, 0.5, 0.7, 1.0)},
    ),
    "horizon-aware": Recipe(
        _horizon_aware,
        "The posterior mean, plus a bonus that fades as traffic ends.",
        clicks.AGENTS["horizon-aware"].grid,
    ),
}
