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
from thompsonlab.registry.problem import BanditProblem
from thompsonlab.registry.trainers import item_trainer

SLATE = 10
THRESHOLDS = (1000, 500, 200, 100, 50, 20, 10, 1)  # impressions that a played item must have had
FEWEST_CHOICES = 3  # a threshold is lowered until it leaves this many slates' items, or groups


@dataclass(frozen=True)
class PeriodSlates:
    """A period's items arranged in slates, and a notice if the defaults were relaxed."""

    items: ClickLog
    slates: np.ndarray
    rates: np.ndarray
    min_impressions: int
    notice: str | None

    @property
    def played(self) -> int:
        """The number of items that are in some slate."""
        return len(np.unique(self.slates[self.slates >= 0]))


def make_slates(name: str, items: ClickLog, slate: int, groups: bool, seed: int) -> PeriodSlates:
    """Slates of the items with 1,000 impressions, or as near to that as the period allows."""
    for min_impressions in THRESHOLDS:
        if groups:
            slates, rates = group_slates(items, min_impressions)
            if len(slates) >= FEWEST_CHOICES:
                break
            continue
        eligible = np.flatnonzero(items["impressions"] >= min_impressions)
        if len(eligible) >= min(FEWEST_CHOICES * slate, len(items)):
            slates = random_slates(eligible, min(slate, max(2, len(eligible) // 2)), seed)
            rates = items.rates
            break
    if not len(slates):
        raise InputError(
            f"No group of the {name} period has two variants; name --group, or drop --own-groups."
        )
    relaxed = []
    if min_impressions < THRESHOLDS[0]:
        relaxed.append(f"items with as few as {min_impressions:,} impressions")
    if not groups and slates.shape[1] < slate:
        relaxed.append(f"slates of {slates.shape[1]}")
    notice = f"The {name} period is small, so it plays {' in '.join(relaxed)}."
    return PeriodSlates(items, slates, rates, min_impressions, notice if relaxed else None)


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
        return dataclasses.replace(super().problem(), learned=learned, trainer=trainer)


def period_study(
    fit: Fit, period: PeriodSlates, groups: bool, batch: int, items: int = 1, **shape: Any
) -> PeriodStudy:
    """The study in which each decision serves `batch` impressions, with room for `items`."""
    # Padding rows, in no slate, give both periods one shape, so that programs compile once.
    spare = 2 ** (max(items, len(period.items)) - 1).bit_length() - len(period.items)
    attributes = np.pad(fit.prior.attributes(period.items), [(0, spare), (0, 0)])
    slates = Slates(attributes, np.pad(period.rates, (0, spare)), period.slates, trials=batch)
    study = PeriodStudy(
        name="backtest", environment=slates, fit=fit, times=period.items["time"], groups=groups
    )
    return dataclasses.replace(study, headline_coverage="first", **shape)
