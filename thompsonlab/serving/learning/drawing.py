"""Thompson sampling on the mixed-effects model, with each set of draws serving many decisions."""

import itertools
from typing import Any

import numpy as np

from thompsonlab.data.features import Features, any_missing
from thompsonlab.models.mixed_belief import Mixed, standard
from thompsonlab.serving.inputs.schema import Offer

MOST_OFFERS = 256  # whose shares are kept


class WeightDraws:
    """So many draws of the weights, which serve as many decisions. They follow from the seed.

    A decision's probabilities are each arm's share of wins in them. It has a uniform number of its
    own to choose with, so its choice is distributed as that of a single new draw.
    """

    def __init__(
        self, belief: Mixed, units: np.ndarray, context: Features, count: int, seed: Any
    ) -> None:
        rng = np.random.default_rng(seed)
        split = units.shape[1] - len(context.names) - len(context.flags)
        self.uniforms: list[float] = rng.random(count).tolist()
        own, self._shared = belief.weights(rng, count)
        self._own, self._count = np.ascontiguousarray(own).reshape(-1, own.shape[2]), count
        self._item_units, self._item_columns = units[:, :split], belief.item_columns
        self._belief = belief
        self._context, self._read = context, belief.user_columns
        # With a last 1. Where a width is 0, the number is not read.
        self._centres = np.append(np.nan_to_num(units[0, split:]), -1)
        self._widths = np.append(units[1, split:], 1)[self._read]
        self._known: dict[Any, tuple[list[float], list[float]]] = {}
        self._items: tuple[Any, np.ndarray] = None, self._widths

    def shares(
        self, offer: Offer, user: np.ndarray, usual: bool
    ) -> tuple[list[float], list[float]]:
        """Each eligible arm's share, and their cumulative sums. `usual`: arms have own features."""
        alike = usual and len(self._read) == 1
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
        gaps = -self._centres
        if any_missing(raw):
            gaps = np.nan_to_num(gaps + np.append(self._context.flagged(raw), 0))
        else:
            gaps[: len(raw)] += raw
        user = gaps[self._read] / self._widths
        own, belief = user[-self._own.shape[1] :], self._belief
        scores, shared = (self._own @ own).reshape(self._count, -1), None
        if len(self._item_columns) > 1:
            if (items := self._items)[0] is not offer.items:
                features = standard(offer.items[:, :-1], self._item_units)
                self._items = items = offer.items, features[:, self._item_columns].T
            scores += (self._shared @ user) @ (shared := items[1])
        if (widening := belief.widening(own)) > 1:  # as drawing the centres together would
            centres = belief.mean @ own + (
                0 if shared is None else belief.shared_mean @ user @ shared
            )
            scores -= (1 - 1 / widening) * centres
        return scores.take(offer.slots, 1)
