"""Thompson sampling on the mixed-effects model, with each set of draws serving many decisions."""

import itertools
from typing import Any

import numpy as np

from thompsonlab.data.features import with_ones
from thompsonlab.models.mixed_belief import Mixed
from thompsonlab.serving.inputs.schema import Offer

MOST_OFFERS = 256  # whose shares are kept


def standard(values: np.ndarray, units: np.ndarray) -> np.ndarray:
    """(rows, any + 1) Raw rows in these units, with a last 1. A missing number is at the centre."""
    centres, widths = units
    return with_ones(np.nan_to_num((values - centres) / np.where(widths > 0, widths, 1)))


class WeightDraws:
    """So many draws of the weights, which serve as many decisions. They follow from the seed.

    A decision's probabilities are each arm's share of wins in them. It has a uniform number of its
    own to choose with, so its choice is distributed as that of a single new draw.
    """

    def __init__(self, belief: Mixed, units: np.ndarray, split: int, count: int, seed: Any) -> None:
        rng = np.random.default_rng(seed)
        self.uniforms: list[float] = rng.random(count).tolist()
        own, self._shared = belief.weights(rng, count)
        self._own, self._count = np.ascontiguousarray(own).reshape(-1, own.shape[2]), count
        self._item_units, self._item_columns = units[:, :split], belief.item_columns
        self._read = belief.user_columns[:-1]
        self._centres, self._widths = units[:, split + self._read]
        self._user = np.ones(len(belief.user_columns))
        self._known: dict[Any, tuple[list[float], list[float]]] = {}
        self._items: tuple[Any, np.ndarray] = None, self._user

    def shares(
        self, offer: Offer, user: np.ndarray, usual: bool
    ) -> tuple[list[float], list[float]]:
        """Each eligible arm's share, and their cumulative sums. `usual`: arms have own features."""
        alike = usual and not len(self._read)
        if alike and (found := self._known.get(offer.ids)):
            return found
        wins = np.bincount(self._scores(offer, user).argmax(1), minlength=len(offer.ids))
        shares = (wins / self._count).tolist()
        found = shares, list(itertools.accumulate(shares))
        if alike and len(self._known) < MOST_OFFERS:
            self._known[offer.ids] = found
        return found

    def _scores(self, offer: Offer, raw: np.ndarray) -> np.ndarray:
        """(draws, eligible) The predictors, but for what all arms have in common."""
        user = self._user
        if len(self._read):
            user, values = user.copy(), (raw[self._read] - self._centres) / self._widths
            user[:-1] = np.where(values == values, values, 0)
        scores = (self._own @ user[-self._own.shape[1] :]).reshape(self._count, -1)
        if len(self._item_columns) > 1:
            if (items := self._items)[0] is not offer.items:
                features = standard(offer.items[:, :-1], self._item_units)
                self._items = items = offer.items, features[:, self._item_columns].T
            scores += (self._shared @ user) @ items[1]
        return scores.take(offer.slots, 1)
