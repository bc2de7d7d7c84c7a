"""One period of a log as a study."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from thompsonlab.data.click_log import ClickLog
from thompsonlab.environments.slates import Slates, group_slates, random_slates
from thompsonlab.errors import InputError
from thompsonlab.evaluation.comparison.study import Study
from thompsonlab.models.items.prior_fitting import LONGEST_SEQUENCE, Fit
from thompsonlab.registry.learned_prior import LearnedPrior
from thompsonlab.registry.models import default_model
from thompsonlab.registry.problem import BanditProblem
from thompsonlab.registry.trainers import item_trainer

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

    def problem(self) -> BanditProblem:
        fit, length = self.fit, min(self.horizon, LONGEST_SEQUENCE)
        trainer = item_trainer(fit.history, fit.widths, self.seed, length)
        learned = LearnedPrior(fit, self.times, self.groups, story_apart=True)
        model = default_model("binary", per_arm=True)
        return BanditProblem(spec=self.plan().spec, model=model, learned=learned, trainer=trainer)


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
