"""A prior learned from a click log, as agents are built on it."""

import math
from dataclasses import dataclass

import numpy as np

from thompsonlab.errors import InputError
from thompsonlab.models.items.item_prior import ItemPrior
from thompsonlab.models.items.prior_fitting import Fit
from thompsonlab.models.rates.shared_effect import DRIFT_POINTS, STORY_POINTS
from thompsonlab.models.sequence.base import outcomes_needed
from thompsonlab.models.sequence.mixture import MixtureModel
from thompsonlab.samplers.generative.shared_effect import SharedEffect

FEWEST_GENERATED = 5000  # a mixture of Betas generates any number at the cost of one


@dataclass(frozen=True)
class LearnedPrior:
    """A prior, and the items that it will meet.

    Attributes:
        source: A finished prior, or a fit that trains each version of it when first asked.
        times: When the items run. By default, just after the log.
        variants: The arms are variants of one story.
        story_apart: `ps-ar-story` is judged against the plain PS-AR agents, which therefore leave
            the story's effect out.
    """

    source: ItemPrior | Fit
    times: np.ndarray | None = None
    variants: bool = False
    story_apart: bool = False

    @property
    def prior(self) -> ItemPrior:
        """The version with text, and with no story unless it was finished with one."""
        return self.source.prior if isinstance(self.source, Fit) else self.source

    def sampler(self, text: bool = True, variants: bool = False) -> SharedEffect:
        """The belief about the items."""
        prior = self.prior
        if isinstance(fit := self.source, Fit):
            prior = fit.with_story if variants else prior if text else fit.without_text
        elif not text and prior.reads_text:
            raise InputError("It needs a prior without text; run pretrain with --encoder none.")
        return learned_sampler(prior, self.times, variants)


def generated_at(rate: float) -> float:
    """The outcomes that `SharedEffect` generates for a draw, at this click rate."""
    return float(max(outcomes_needed(rate), FEWEST_GENERATED))


def learned_sampler(
    prior: ItemPrior, times: np.ndarray | None = None, variants: bool = False
) -> SharedEffect:
    """The belief about items that run at these times, or else just after the log.

    They share the level's drift since the log ended, and as `variants` their story's effect too.
    """
    if not isinstance(prior.head, MixtureModel):
        raise InputError("This needs a prior with Betas; run pretrain with --head beta-mixture.")
    errors = prior.drift.error(np.array([np.nan]) if times is None else times)
    drift, generated = min(float(np.sqrt(np.mean(errors**2))), 3), generated_at(prior.rate)
    if variants and prior.story is not None:
        sd = math.hypot(drift, float(prior.story.sd.value))
        return SharedEffect(prior.story.head, sd, STORY_POINTS, generated)
    return SharedEffect(prior.head, drift, DRIFT_POINTS if drift else 1, generated)
