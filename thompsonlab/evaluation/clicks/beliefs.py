"""The posterior of today's items, and the split of traffic that follows from it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from thompsonlab.data.click_log import ClickLog
from thompsonlab.errors import InputError
from thompsonlab.models.items.item_prior import ItemPrior
from thompsonlab.models.rates.counts import Counts
from thompsonlab.models.rates.shared_effect import Linked
from thompsonlab.models.sequence.base import SequenceModel
from thompsonlab.models.sequence.mixture import MixtureModel
from thompsonlab.registry.learned_prior import learned_sampler
from thompsonlab.runtime.keys import root_key, split
from thompsonlab.runtime.programs import make_room, program
from thompsonlab.samplers.generative.shared_effect import SharedEffect

DRAWS = 2000, 100_000  # the fewest and the most
CELLS = 10_000_000  # draws times items, between those limits
FLEXIBLE_DRAWS, FLEXIBLE_STEPS = 1000, 10**9
SLICES = 500


class Belief(NamedTuple):
    """Each item's expected rate, and (draws, items) joint draws of the rates."""

    mean: np.ndarray
    draws: np.ndarray


def shares_stories(prior: ItemPrior, items: ClickLog) -> bool:
    """Whether some items are variants of one story, and the prior knows what those share."""
    return prior.story is not None and items.stories.max() + 1 < len(items)


def posterior_of(prior: ItemPrior, items: ClickLog, seed: int) -> Belief:
    """The posterior of the items' rates, given their counts so far."""
    make_room()
    key, attributes = root_key(seed, "allocate"), prior.attributes(items)
    counts = Counts(*jax.device_put([items["clicks"], items["impressions"]]))
    if isinstance(prior.head, MixtureModel):
        variants = shares_stories(prior, items)
        sampler = learned_sampler(prior, items["time"], variants)
        keys = split(key, int(np.clip(CELLS // len(items), *DRAWS)))
        stories = items.stories if variants else np.zeros(len(items), int)
        mean, draws = _exact(sampler, attributes, counts, stories, keys)
    elif len(items) * FLEXIBLE_DRAWS * prior.generated > FLEXIBLE_STEPS:
        raise InputError(
            f"A flexible head must generate {prior.generated:,} outcomes a draw, too many for "
            f"{len(items):,} items; run pretrain with --head beta-mixture."
        )
    else:
        keys = split(key, (FLEXIBLE_DRAWS, len(items)))
        mean, draws = _generated(prior.head, attributes, counts, keys, prior.generated)
    return Belief(np.asarray(mean, float), np.asarray(draws))


@program
def _exact(
    sampler: SharedEffect, attributes: Array, counts: Counts, stories: Array, keys: Array
) -> tuple[Array, Array]:
    linked = Linked.of(sampler.priors(attributes).updated(counts), sampler.points, stories)
    return linked.marginal().mean(), jax.lax.map(linked.sample, keys, batch_size=200)


@program
def _generated(
    head: SequenceModel, attributes: Array, counts: Counts, keys: Array, count: int
) -> tuple[Array, Array]:
    prefixes = jax.vmap(lambda arm: head.start(arm, count))(attributes)._replace(counts=counts)
    generate = jax.vmap(lambda key, prefix: head.generate(key, prefix, count) / count)
    draws = jax.lax.map(lambda keys: generate(keys, prefixes), keys, batch_size=100)
    return jax.vmap(head.next_mean)(prefixes), draws


def probability_best(draws: np.ndarray) -> np.ndarray:
    """Each item's probability of having the highest rate. Ties are shared."""
    tied = draws == draws.max(1, keepdims=True)
    return (tied / tied.sum(1, keepdims=True)).mean(0)


def stopping_loss(belief: Belief) -> float:
    """The click rate lost, on average, by showing only the item with the highest expected rate."""
    return float(np.mean(belief.draws.max(1) - belief.draws[:, belief.mean.argmax()], dtype=float))


def horizon_shares(
    belief: Belief, horizon: int, batch: int, index: Callable[..., Any]
) -> np.ndarray:
    """An index agent's split of the next batch, approximately.

    The batch is allocated in slices. Each goes to the highest index, and shrinks that item's
    posterior variance but leaves its mean alone, as the clicks are not yet known.
    """
    mean, noise = belief.mean, belief.mean * (1 - belief.mean)
    pseudo_counts = noise / (belief.draws.var(0, dtype=float) + 1e-30)
    allocated = np.zeros(len(mean))
    for _ in range(SLICES):
        scores = index(mean, noise / (pseudo_counts + allocated), horizon - allocated.sum())
        allocated[scores.argmax()] += batch / SLICES
    return allocated / allocated.sum()
