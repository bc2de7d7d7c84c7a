"""Slates of logged items, whose clicks are simulated from their logged rates."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from thompsonlab.data.click_log import ClickLog
from thompsonlab.data.variants import variants_of
from thompsonlab.environments.base import Environment, Round
from thompsonlab.errors import InputError
from thompsonlab.models.base import Arms, Spec

RANDOM_SLATES = 20_000
MOST_VARIANTS = 200


class Slates(Environment):
    """Each run plays one of the slates, chosen at random.

    Attributes:
        attributes: (items, any) What agents know of each item.
        rates: (items,) The probability of a click.
        slates: (slates, arms) The items in each slate, with -1 in the places that it leaves empty.
    """

    attributes: Array | np.ndarray
    rates: Array | np.ndarray
    slates: Array | np.ndarray

    def init(self, key: Array) -> Array:
        return jnp.asarray(self.slates)[jax.random.randint(key, (), 0, len(self.slates))]

    def spec(self, task: Array, horizon: int) -> Spec:
        attributes = jnp.asarray(self.attributes)[task]
        return self.spec_of(horizon, len(task), 1, distinct=len(task), attributes=attributes)

    def round(self, key: Array, task: Array) -> Round:
        arms = Arms(jnp.ones((len(task), 1)), task >= 0)  # an intercept, for regressions
        return self.clicks(key, arms, jnp.asarray(self.rates)[task])


class LoggedSlates(Slates):
    """An item's clicks are those of its own logged impressions, in a random order.

    No impression is used twice, so the clicks are as new ones would be, whatever the true rate.

    Attributes:
        impressions: (items,) Each played item needs at least `rounds` × `trials` of them.
        replaced: 1 samples with replacement, as if the logged rate were the true one; 0 without.
    """

    impressions: Array | np.ndarray
    replaced: float
    rounds: int = eqx.field(static=True)

    def init(self, key: Array) -> Any:
        slate = super().init(key)
        shown = jnp.asarray(self.impressions)[slate]

        def draw(left: tuple[Array, Array], key: Array) -> tuple[tuple[Array, Array], Array]:
            clicks, shown = left
            clicked = jax.random.uniform(key, slate.shape) * shown < clicks
            return (clicks - (1 - self.replaced) * clicked, shown - (1 - self.replaced)), clicked

        keys = jax.random.split(jax.random.fold_in(key, 1), self.rounds * self.trials)
        clicks = jnp.round(shown * jnp.asarray(self.rates)[slate])
        _, clicked = jax.lax.scan(draw, (clicks, shown), keys)
        return slate, clicked.reshape(self.rounds, self.trials, -1).sum(1, dtype=shown.dtype)

    def spec(self, task: Any, horizon: int) -> Spec:
        return super().spec(task[0], horizon)

    def round_at(self, key: Array, task: Any, number: Array) -> Round:
        return super().round(key, task[0])._replace(rewards=task[1][number])


def random_slates(items: np.ndarray, size: int, seed: int) -> np.ndarray:
    """Many slates of `size` different items each, out of these."""
    generator = np.random.default_rng(seed)
    return np.stack([generator.choice(items, size, replace=False) for _ in range(RANDOM_SLATES)])


def group_slates(log: ClickLog, minimum: float) -> tuple[np.ndarray, np.ndarray]:
    """The log's own groups as slates, and every item's rate.

    Variants are compared only if they share `within`. Those that also share a text and features
    are one variant shown twice, and their counts are pooled. A variant needs `minimum` impressions.
    """
    contest, variant = variants_of(log)
    clicks, impressions = (variant[name].transform("sum") for name in ("clicks", "impressions"))
    kept = np.flatnonzero((variant.cumcount() == 0) & (impressions >= minimum))
    slates = [kept[rows] for rows in pd.Series(kept).groupby(contest[kept]).indices.values()]
    slates = [slate for slate in slates if len(slate) > 1]
    size = max(map(len, slates), default=0)
    if size > MOST_VARIANTS:
        raise InputError(
            f"A group has {size:,} variants; use a finer --group, of {MOST_VARIANTS} at most."
        )
    padded = np.full((len(slates), size), -1)
    for row, slate in zip(padded, slates, strict=True):
        row[: len(slate)] = slate
    return padded, (clicks / impressions).to_numpy()
