"""Empirical Bayes: the Gaussian that past arms' regression weights come from, by EM."""

from typing import NamedTuple

import numpy as np

from thompsonlab.models.sequence.likelihoods import Likelihood

PENALTIES = np.r_[np.inf, np.geomspace(1e3, 1e-3, 7)]  # of the ridge, for each attribute
NEWTON_STEPS, FIRST_STEPS, EM_STEPS = 7, 3, 12
LONGEST_STEP = 1.5  # of Newton's method in a predictor, as a root mean square over an arm's users
NOISE_FREEDOM = 0.2, 1000.0  # the fewest and most outcomes that the noise's prior is worth


class WeightsFit(NamedTuple):
    """An arm's weights are normal, with the mean `[*attributes, 1] @ centres`.

    Attributes:
        centres: (attributes + 1, size)
        covariance: (size, size)
        noise: The typical dispersion of an outcome.
        freedom: How many outcomes that is worth, beside a new arm's own.
    """

    centres: np.ndarray
    covariance: np.ndarray
    noise: float
    freedom: float


class _Ridge:
    """Ridge regressions on the arms' attributes. Penalties are chosen by leaving one arm out."""

    def __init__(self, attributes: np.ndarray) -> None:
        self.left, self.values, self.right = np.linalg.svd(attributes, full_matrices=False)
        self.gains = 1 / (self.values**2 + max(attributes.shape[1], 1) * PENALTIES[:, None])
        self.kept = self.gains * self.values**2
        self.leverages = np.minimum(1 / len(attributes) + self.kept @ (self.left**2).T, 1 - 1e-6)

    def fit(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients of each column of targets, and the errors of arms left out."""
        centred = targets - (mean := targets.mean(0))
        projected = self.left.T @ centred
        fitted = self.left @ (self.kept[..., None] * projected)
        errors = (centred - fitted) / (1 - self.leverages[..., None])
        best = (errors**2).sum(1).argmin(0)
        slopes = self.right.T @ (self.gains[best].T * self.values[:, None] * projected)
        return np.vstack([slopes, mean]), errors[best, :, np.arange(len(best))].T


def fit_weights(
    likelihood: Likelihood,
    attributes: np.ndarray,
    design: np.ndarray,
    outcomes: np.ndarray,
    seen: np.ndarray,
) -> WeightsFit:
    """Fit the prior, with a variational Gaussian approximation to each arm's posterior.

    The covariance is that of arms left out of the mean's fit, so it holds the mean's own error.
    With few arms its correlations shrink, and its variances stay wide.

    Args:
        likelihood: Of an outcome, given its predictor.
        attributes: (arms, any) Standardised.
        design: (arms, users, size) Orthonormal over all users, or zero. The last column is 1.
        outcomes: (arms, users)
        seen: (arms, users) False for padding.
    """
    (arms, _, size), counts = design.shape, seen.sum(1)
    level = likelihood.link(np.mean(outcomes, where=seen, dtype=float))
    spread = 1.0
    if likelihood.noise_for_each_arm:
        spread = float(np.var(outcomes, where=seen, dtype=float)) or 1.0
    wide = spread * np.diag(np.r_[np.full(size - 1, 1 / max(size - 1, 1)), 1])
    ridge, covariance = _Ridge(attributes), 4 * wide
    expected = np.tile(np.r_[np.zeros(size - 1), level], (arms, 1))
    weights, noises, fitted_share = expected, np.full(arms, spread), np.zeros(arms)
    spreads = np.zeros((arms, size, size))
    for step in range(FIRST_STEPS + NEWTON_STEPS):
        predictors, unsure = (design @ weights[..., None].astype("f"))[..., 0], np.float32(0)
        if step >= FIRST_STEPS and not likelihood.noise_for_each_arm:
            unsure = np.einsum("aui,aui->au", design @ spreads.astype("f"), design).clip(0)
        means, variances = likelihood.moments(predictors, unsure)
        gaps, variances = (outcomes - means) * seen, variances * seen
        if likelihood.has_noise and step:
            pearson = (gaps**2 / np.maximum(variances, 1e-2)).sum(1, dtype=float)
            dof = np.maximum(counts - fitted_share, 1e-6)
            noise, freedom = _noise_prior(pearson, dof, 1e-8 * spread, likelihood)
            own = (pearson + noise / 2) / (dof + 1 / 2)
            own *= (noise / own) ** (freedom / (freedom + dof))
            noises = own if likelihood.noise_for_each_arm else np.full(arms, noise)
        # Each arm's likelihood as a Gaussian: its precision, and that times its mean.
        precisions = (design * variances[..., None]).swapaxes(1, 2) @ design / noises[:, None, None]
        shifts = (gaps[:, None] @ design)[:, 0] / noises[:, None] + _times(precisions, weights)
        for _ in range(1 if step < FIRST_STEPS else EM_STEPS):
            prior_precision = np.linalg.inv(covariance)
            spreads = np.linalg.inv(precisions + prior_precision)
            modes = _times(spreads, shifts + expected @ prior_precision)
            if step >= FIRST_STEPS and arms > 1:
                centres, errors = ridge.fit(modes)
                expected, scatter = modes - errors, errors.T @ errors + spreads.sum(0)
                scatter += size / arms * np.diag(np.diag(scatter))
                covariance = scatter / (arms + size) + wide * (2 / arms) ** 2
        fitted_share = np.einsum("aij,aji->a", spreads, precisions)
        lengths = np.linalg.norm(modes - weights, axis=1, keepdims=True)
        longest = np.inf if likelihood.noise_for_each_arm else LONGEST_STEP
        weights = weights + (modes - weights) / np.maximum(lengths / longest, 1)
    if arms == 1:
        centres = np.vstack([np.zeros((attributes.shape[1], size)), weights])
    if not likelihood.has_noise:
        noise, freedom = 1.0, 1.0
    return WeightsFit(centres, covariance, noise, freedom)


def _times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return (matrices @ vectors[..., None])[..., 0]


def _noise_prior(
    squares: np.ndarray, dof: np.ndarray, least: float, likelihood: Likelihood
) -> tuple[float, float]:
    """The arms' typical dispersion and its worth in outcomes, from the moments of their logs."""
    pooled, enough = max(squares.sum() / dof.sum(), least), dof > 2
    if not likelihood.noise_for_each_arm or enough.sum() < 3:
        return pooled, 1.0
    logs = (np.log(np.maximum(squares / dof, least)) + 1 / dof)[enough]
    between = logs.var(ddof=1) - np.mean(2 / dof[enough])
    freedom = np.clip(2 / max(between, 1e-9), NOISE_FREEDOM[0], min(NOISE_FREEDOM[1], dof.sum()))
    return float(np.exp(logs.mean())), float(freedom)
