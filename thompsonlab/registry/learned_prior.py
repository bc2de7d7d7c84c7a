"""The agents that act on a prior learned from a click log."""

import math
from typing import Any

import numpy as np

from thompsonlab.agents.base import Agent
from thompsonlab.agents.horizon_aware import HorizonAware
from thompsonlab.agents.thompson import Thompson
from thompsonlab.errors import InputError, look_up
from thompsonlab.models.item_prior import ItemPrior
from thompsonlab.models.sequence.mixture import MixtureModel
from thompsonlab.models.shared_effect import DRIFT_POINTS, STORY_POINTS
from thompsonlab.samplers.shared_effect import SharedEffect

_POLICIES: dict[str, Any] = {
    "ps-ar-mixture": Thompson,
    "ps-ar-mixture-no-text": Thompson,
    "ps-ar-story": Thompson,
    "ps-ar-mixture-tuned": Thompson,
    "horizon-aware": HorizonAware,
}


def learned_agent(prior: ItemPrior, name: str, variants: bool = False) -> Agent:
    """An agent for arms with `prior.attributes`, and with the settings that a backtest tuned.

    With `variants`, the arms are variants of one story.
    """
    policy = look_up("agent for a learned prior", name, _POLICIES)
    if name == "ps-ar-mixture-no-text" and prior.encoder is not None:
        raise InputError(f"{name} needs a prior without text; run pretrain with --encoder none.")
    variants = variants or name == "ps-ar-story"
    return policy(learned_sampler(prior, variants=variants), **prior.settings.get(name, {}))


def learned_sampler(
    prior: ItemPrior, times: np.ndarray | None = None, variants: bool = False
) -> SharedEffect:
    """The belief about items that run at these times, or else just after the log.

    They share the level's drift since the log ended, and as `variants` their story's effect too.
    """
    if not isinstance(prior.head, MixtureModel):
        raise InputError("This needs a prior with Betas; run pretrain with --head beta-mixture.")
    errors = prior.drift.error(np.array([np.nan]) if times is None else times)
    drift, generated = min(float(np.sqrt(np.mean(errors**2))), 3), float(prior.generated)
    if variants and prior.story is not None:
        sd = math.hypot(drift, float(prior.story.sd.value))
        return SharedEffect(prior.story.head, sd, STORY_POINTS, generated)
    return SharedEffect(prior.head, drift, DRIFT_POINTS if drift else 1, generated)
