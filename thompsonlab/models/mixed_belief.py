"""The posterior of a regression with shared weights, and further weights for each arm."""

from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator

from thompsonlab.data.features import with_ones
from thompsonlab.models.numpy_links import INVERSE_LINKS
from thompsonlab.models.observation.curves import NO_CURVES, on_curves

NO_SANDWICH = np.zeros((2, 0, 0))


def standard(values: np.ndarray, units: np.ndarray) -> np.ndarray:
    """(rows, any + 1) Raw rows in these units, with a last 1. A missing number is at the centre."""
    centres, widths = units
    gaps = values - centres
    return with_ones(np.where(gaps == gaps, gaps, 0) / np.where(widths > 0, widths, 1))


class Mixed(NamedTuple):
    """The arms are independent given some standard normal noise that they share.

    Attributes:
        mean, root, coupling: (arms, own, ...) An arm's own weights are its mean, plus its root
            times noise of its own, plus its coupling times the shared noise.
        shared_mean, shared_root: (arm's features, user's features, ...) Likewise.
        item_columns, user_columns: The features that are read. An arm's own weights are for the
            last of the user's.
        freedom: (arms,) The degrees of freedom of Student's t, if the noise's size is unknown.
        shapes: (arms, 2) For rates with no features, the own noise is the logit of this Beta.
        curves, curve_mean, curve_root: (curves, ...) Of the user's numbers, and their weights.
        sandwich: (2, own, own) A covariance of the own weights that allows for noise which depends
            on the user, and one that does not. A user's draws are widened by their ratio.
    """

    mean: np.ndarray
    root: np.ndarray
    coupling: np.ndarray
    shared_mean: np.ndarray
    shared_root: np.ndarray
    item_columns: np.ndarray
    user_columns: np.ndarray
    link: str
    freedom: np.ndarray
    shapes: np.ndarray
    curves: np.ndarray = NO_CURVES
    curve_mean: np.ndarray = np.zeros(0)
    curve_root: np.ndarray = np.zeros((0, 0))
    sandwich: np.ndarray = NO_SANDWICH

    def widening(self, own: np.ndarray) -> float:
        """The factor for a user's offsets from their centres, given the own weights' features."""
        if not self.sandwich.size:
            return 1.0
        robust, usual = self.sandwich @ own @ own
        return max(robust / usual, 1.0) ** 0.5

    def of_arms(self, kept: np.ndarray) -> Self:
        """The belief about these arms."""
        names = "mean", "root", "coupling", "freedom", "shapes"
        own = {name: part[kept] for name in names if len(part := getattr(self, name))}
        return self._replace(**own)

    def draws(
        self, rng: Generator, items: np.ndarray, user: np.ndarray, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """(count, arms) Mean rewards for one user, and (arms,) their centres."""
        items, user = items[:, self.item_columns], user[self.user_columns]
        own, shared = user[-self.mean.shape[1] :], user[-self.shared_mean.shape[1] :]
        centres = self.mean @ own + items @ (self.shared_mean @ shared)
        loadings = own @ self.coupling + items @ (shared @ self.shared_root)
        if len(self.curves):
            (curved,) = on_curves(self.curves, user[None], self.user_columns)
            centres, loadings = (
                centres + curved @ self.curve_mean,
                loadings + curved @ self.curve_root,
            )
        sd = np.sqrt(((own @ self.root) ** 2).sum(1))
        offsets = self._own(rng, sd[:, None, None], count)[..., 0]
        offsets += rng.standard_normal((count, loadings.shape[1])) @ loadings.T
        offsets *= self.widening(own)
        return INVERSE_LINKS[self.link](centres + offsets), INVERSE_LINKS[self.link](centres)

    def weights(self, rng: Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Draws of the (count, arms, own) and the (count, arm's, user's) shared weights."""
        noise = rng.standard_normal((self.coupling.shape[2], count))
        own = self.mean + self._own(rng, self.root, count)
        own += (self.coupling @ noise).transpose(2, 0, 1)
        return own, self.shared_mean + (self.shared_root @ noise).transpose(2, 0, 1)

    def _own(self, rng: Generator, root: np.ndarray, count: int) -> np.ndarray:
        if len(self.shapes):
            gammas = rng.standard_gamma(self.shapes, (count, *self.shapes.shape)) / self.shapes
            return -np.diff(np.log(gammas + 1e-300))
        offsets = (root @ rng.standard_normal((*root.shape[:2], count))).transpose(2, 0, 1)
        if not len(self.freedom):
            return offsets
        widening = np.sqrt(self.freedom / rng.chisquare(self.freedom, offsets.shape[:2]))
        if self.link != "identity":  # in logs or logits, it widens the sd to 1 at most
            sd = np.sqrt((root[:, -1] ** 2).sum(1))
            widening = np.minimum(widening, np.maximum(1, 1 / sd))
        return offsets * widening[..., None]
