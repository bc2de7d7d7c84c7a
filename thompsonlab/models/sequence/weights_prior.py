"""A Gaussian prior on an arm's regression weights, fitted to past arms."""

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.errors import InputError, look_up, require_range
from thompsonlab.models.base import Spec
from thompsonlab.models.outcomes import Outcome
from thompsonlab.models.sequence.contextual import CLIP_SDS, MOST_FEATURES, POOL, require_features
from thompsonlab.models.sequence.layers import Fixed, Standardiser
from thompsonlab.models.sequence.likelihoods import LIKELIHOODS, Likelihood
from thompsonlab.models.sequence.past_arms import PastArms
from thompsonlab.models.sequence.weights_fit import fit_weights

TAKES: dict[Outcome, tuple[Outcome, ...]] = {
    "binary": ("binary",),
    "count": ("count", "binary"),
    "unit": ("unit", "binary"),
    "real": ("real", "unit", "count", "binary"),
}


class WeightsPrior(eqx.Module):
    """An arm's predictor is `level + design(features) @ weights`, with weights N(centre, I).

    Attributes:
        standardiser, context_standardiser: Of arms' attributes, and of users' features.
        bends: (features + 1, any) Random hinge functions, for a predictor that is not linear.
        loadings: (size, size) From the features, the hinges and a 1 to the design.
        centres: (attributes + 1, size) From the attributes and a 1 to the weights' mean.
        level: Of the predictor.
        noise: (2,) An outcome's typical dispersion, and how many outcomes that is worth.
        pool: (POOL, size) The designs of past users, as a sample of future ones.
        outcome: The kind of reward.
    """

    standardiser: Standardiser
    context_standardiser: Standardiser
    bends: Fixed
    loadings: Fixed
    centres: Fixed
    level: Fixed
    noise: Fixed
    pool: Fixed
    outcome: Outcome = eqx.field(static=True)

    def __init__(
        self, past: PastArms, hinges: int = 0, outcome: Outcome | None = None, seed: int = 0
    ) -> None:
        if past.contexts is None:
            raise InputError("It needs past users' contexts; give them to from_sequences.")
        self.outcome = outcome or ("binary" if past.levels == 2 else "unit")
        likelihood = look_up("outcome", self.outcome, LIKELIHOODS)
        features, rng = past.contexts.shape[2], np.random.default_rng(seed)
        require_range("The number of a context's features", features, 0, MOST_FEATURES)
        require_range("hinges", hinges, 0, MOST_FEATURES)
        seen = np.arange(past.contexts.shape[1]) < np.asarray(past.counts.trials)[:, None].round()
        contexts = np.asarray(past.contexts)[seen]
        self.standardiser = Standardiser(past.attributes)
        self.context_standardiser = Standardiser(contexts)
        scaled = standardised(self.context_standardiser, contexts).clip(-CLIP_SDS, CLIP_SDS)
        bends = random_hinges(rng, scaled, hinges)
        basis = with_hinges(scaled, bends)
        whitening = _whitening(basis)
        design = np.zeros((*seen.shape, len(whitening)), np.float32)
        design[seen] = basis @ whitening

        outcomes = np.asarray(past.outcomes, float)
        level = outcomes.mean(where=seen) if likelihood.noise_for_each_arm else 0.0
        attributes = standardised(self.standardiser, past.attributes).astype(float)
        fit = fit_weights(likelihood, attributes, design, (outcomes - level).astype("f"), seen)
        variances, axes = np.linalg.eigh(fit.covariance)
        root = axes * np.sqrt(variances)
        self.bends, self.loadings = Fixed(jnp.asarray(bends)), Fixed(jnp.asarray(whitening @ root))
        self.centres = Fixed(jnp.asarray(fit.centres @ axes / np.sqrt(variances)))
        self.level = Fixed(jnp.asarray(np.array(level)))
        self.noise = Fixed(jnp.asarray(np.array([fit.noise, fit.freedom])))
        self.pool = Fixed(jnp.asarray(rng.choice(basis, POOL) @ whitening @ root))

    @property
    def features(self) -> int:
        """The number of a context's features."""
        return len(self.bends.value) - 1

    @property
    def likelihood(self) -> Likelihood:
        """Of an outcome, given its predictor."""
        return LIKELIHOODS[self.outcome]

    def check(self, spec: Spec) -> None:
        """Refuse a problem that the prior does not fit."""
        spec.require_outcome("A model that was trained on other rewards", *TAKES[self.outcome])
        require_features(self.features, spec)

    def design(self, features: Array) -> Array:
        """(size,) What the weights multiply, for one user."""
        scaled = self.context_standardiser(features).clip(-CLIP_SDS, CLIP_SDS)
        bent = jnp.maximum(jnp.append(scaled, 1) @ self.bends.value, 0)
        return jnp.concatenate([scaled, bent, jnp.ones(1)]) @ self.loadings.value

    def is_cut_off(self, features: Array) -> Array:
        """Whether `design` cuts off any of one user's features, as too far from past users'."""
        return (jnp.abs(self.context_standardiser(features)) > CLIP_SDS).any()

    def centre(self, attributes: Array) -> Array:
        """(size,) The mean of one arm's weights."""
        return jnp.append(self.standardiser(attributes), 1) @ self.centres.value

    def __call__(self, attributes: Array, features: Array) -> Array:
        """Features for a `GLM`: the design, and last the predictor's prior mean."""
        design = self.design(features)
        return jnp.append(design, self.level.value + design @ self.centre(attributes))


def random_hinges(rng: np.random.Generator, scaled: np.ndarray, count: int) -> np.ndarray:
    """(features + 1, count) Hinges along one feature or two, which bend at scattered quantiles."""
    varying = np.flatnonzero(scaled.any(0))
    if not len(varying):
        return np.zeros((scaled.shape[1] + 1, count))
    slopes, each = np.zeros((count, scaled.shape[1])), np.arange(count)
    slopes[each, rng.choice(varying, count)] = rng.choice([-1, 1], count) * (each >= count // 2)
    slopes[each, np.resize(varying, count)] = 1
    along = np.sort(rng.choice(scaled, POOL) @ slopes.T, axis=0)
    quantiles = 0.02 + 0.96 * ((0.5 + each * 0.618) % 1)  # the golden ratio spreads them evenly
    return np.vstack([slopes.T, -along[(POOL * quantiles).astype(int), each]])


def with_hinges(scaled: np.ndarray, bends: np.ndarray) -> np.ndarray:
    """(users, size) The features, the hinges' values and a 1."""
    bent = np.maximum(scaled @ bends[:-1].astype("f") + bends[-1].astype("f"), 0)
    return np.hstack([scaled, bent, np.ones((len(scaled), 1), "f")])


def standardised(standardiser: Standardiser, table: np.ndarray) -> np.ndarray:
    """The standardiser on a whole table, in NumPy."""
    centre, inverse_sd = map(np.asarray, (standardiser.centre.value, standardiser.inverse_sd.value))
    return ((np.asarray(table) - centre) * inverse_sd).astype("f")


def _whitening(basis: np.ndarray) -> np.ndarray:
    """To principal components of variance 1, or to zero for those that never vary. The 1 stays."""
    sample = basis[:: -(-len(basis) // 100_000), :-1].astype(float)
    centred = sample - (mean := sample.mean(0))
    variances, axes = np.linalg.eigh(centred.T @ centred / len(sample))
    whitening = np.eye(basis.shape[1])
    whitening[:-1, :-1] = axes * (variances > 1e-6) / np.sqrt(np.maximum(variances, 1e-6))
    whitening[-1, :-1] = -mean @ whitening[:-1, :-1]
    return whitening
