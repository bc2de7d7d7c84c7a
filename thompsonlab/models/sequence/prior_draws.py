"""Past arms drawn from a model's prior, and what those draws show of its structure."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jax import Array

from thompsonlab.errors import InputError
from thompsonlab.models.base import Arms, Feedback, Model, Spec
from thompsonlab.models.sequence.layers import Standardiser
from thompsonlab.models.sequence.likelihoods import LIKELIHOODS
from thompsonlab.models.sequence.past_arms import PastArms
from thompsonlab.models.sequence.weights_prior import random_hinges, standardised, with_hinges
from thompsonlab.runtime.programs import light_program

TASKS, USERS, MOST_ARMS = 1000, 256, 24  # of the draws that are examined
TESTED_USERS, CRITICAL_Z = 4, 5.5  # chance alone passes that in under 1 model of 10,000
# Numbers of hinges to try, each with the share of the means' variance that it may miss.
HINGES = {0: 0.01, 10: 0.01, 32: 0.05}
NOISE_TASKS, MOST_DISPERSION_RATIO, MOST_SKEW_AND_KURTOSIS = 200, 1.3, (0.4, 0.6)
OUTCOMES, IMPRESSIONS = 400, 10_000  # of a past arm: with contexts, and of clicks without


class PriorStructure(NamedTuple):
    """How a prior's mean rewards vary.

    Attributes:
        shared: All arms are one function of their features. Otherwise they are independent.
        alike: Every arm has the same prior.
        contextual: The features change them.
        hinges: How many a regression needs to follow that.
    """

    shared: bool
    alike: bool
    contextual: bool
    hinges: int


def structure_of(model: Model, spec: Spec, contexts: np.ndarray, key: Array) -> PriorStructure:
    """Examine draws of the mean rewards. Refuses a prior that one arm's sequence cannot hold."""
    rng = np.random.default_rng(0)
    users = rng.choice(contexts, USERS)
    examined = np.unique(np.linspace(0, spec.arms - 1, MOST_ARMS).astype(int))
    means = np.asarray(_means(model, spec, users, examined, key, TASKS), float)
    if not np.isfinite(means).all():
        raise InputError("The prior gives mean rewards that are not finite; narrow it.")
    shared = np.allclose(means, means[..., :1], rtol=1e-5, atol=0)
    alike = shared or _alike_and_independent(means[:, :TESTED_USERS])
    if not alike and spec.arms > MOST_ARMS:
        raise InputError(
            f"PS-AR learns the priors of at most {MOST_ARMS} arms that differ; use dense-nuts-ts."
        )
    for place in {0, 0 if alike else -1}:
        arm, each = np.full(USERS, examined[place]), np.tile(users, (NOISE_TASKS, 1, 1))
        paid = np.asarray(_outcomes(model, spec, each, arm, key), float)
        _require_usual_noise(spec, means[:NOISE_TASKS, :, place], paid)
    contextual = not np.allclose(means, means[:, :1], rtol=1e-5, atol=0)
    curves = means[:100, :, : 1 if alike else None].swapaxes(1, 2).reshape(-1, USERS)
    hinges = _hinges(spec, users, curves, rng) if contextual else 0
    return PriorStructure(shared, alike, contextual, hinges)


def past_arms(
    model: Model, spec: Spec, contexts: np.ndarray, found: PriorStructure, count: int, key: Array
) -> PastArms:
    """So many arms from the prior, with their outcomes. Indicators tell apart arms that differ."""
    kinds = np.arange(1 if found.alike else spec.arms)
    tasks, rng = math.ceil(count / len(kinds)), np.random.default_rng(0)
    attributes = np.tile(np.eye(len(kinds), dtype="f"), (tasks, 1))[
        :, : len(kinds) * (kinds[-1] > 0)
    ]
    if spec.outcome == "binary" and not (found.contextual or found.shared):
        rates = np.asarray(_means(model, spec, contexts[:1], kinds, key, tasks), float).ravel()
        shown = np.full(len(rates), IMPRESSIONS)
        return PastArms.from_counts(rng.binomial(shown, rates.clip(0, 1)), shown, attributes)
    users = rng.choice(contexts.astype("f"), (tasks * len(kinds), OUTCOMES))
    by_task = users.reshape(tasks, len(kinds) * OUTCOMES, spec.features)
    paid = _outcomes(model, spec, by_task, kinds.repeat(OUTCOMES), key)
    tallies = np.tile(
        np.array([OUTCOMES, 0], "f"), (len(users), 1)
    )  # which only count the outcomes
    return PastArms(attributes, tallies, users, np.asarray(paid, "f").reshape(-1, OUTCOMES))


def _alike_and_independent(means: np.ndarray) -> bool:
    """Whether the arms of (tasks, users, arms) have one distribution. Refuses dependent ones."""
    tasks, users, arms = means.shape
    own = scipy.stats.rankdata(means, axis=0) / (tasks + 1) - 0.5
    for scores in (own, np.abs(own)):  # a shared level shows in the first, and a shared scale next
        scores = (scores - scores.mean(0)) / np.maximum(scores.std(0), 1e-12)
        correlations = np.einsum("tua,tub->uab", scores, scores) / tasks * (1 - np.eye(arms))
        mean_of_pairs = correlations.sum((1, 2)) / math.sqrt(2 * arms * (arms - 1))
        if np.abs([*correlations.ravel(), *mean_of_pairs]).max() * math.sqrt(tasks) > CRITICAL_Z:
            raise InputError(
                "The model's arms share some parameters and not others, so one arm's outcomes tell "
                "of another's. PS-AR generates each arm's by themselves, and cannot represent "
                "that; use an explicit sampler, such as dense-nuts."
            )
    pooled = scipy.stats.rankdata(means.swapaxes(0, 1).reshape(users, -1), axis=1)
    pooled = pooled.reshape(users, tasks, arms) / (tasks * arms + 1) - 0.5
    gaps = [(s.mean(1) - s.mean()) / max(s.std(), 1e-12) for s in (pooled, np.abs(pooled))]
    return bool(np.abs(gaps).max() * math.sqrt(tasks) < CRITICAL_Z)


def _require_usual_noise(spec: Spec, means: np.ndarray, paid: np.ndarray) -> None:
    """Refuse (tasks, users) outcomes whose noise is far from what the sequence model generates."""
    gaps, fault = paid - means, None
    if spec.outcome == "count":
        thirds = np.array_split(np.argsort(means, axis=None), 3)
        squares, rates = (gaps**2 / (1 + means)).ravel(), (means / (1 + means)).ravel()
        dispersions = [squares[k].sum() / rates[k].sum() for k in thirds if rates[k].sum() > 500]
        if dispersions and max(dispersions) > MOST_DISPERSION_RATIO * min(dispersions):
            fault = "counts whose variance is in proportion to their mean, and the model's is not"
    elif spec.outcome != "binary":
        noisy = gaps[gaps.std(1) > 1e-5 * np.abs(means).max(1)]  # beyond rounding
        shapes = np.abs(scipy.stats.skew(noisy, axis=1)), scipy.stats.kurtosis(noisy, axis=1)
        if not len(noisy) or (np.abs(np.median(shapes, axis=1)) > MOST_SKEW_AND_KURTOSIS).any():
            fault = (
                "numbers with normal noise of one size for an arm, and the model's noise is "
                "skewed, has other tails, or varies in size"
            )
    if fault is not None:
        raise InputError(f"PS-AR generates {fault}; use an explicit sampler, such as dense-nuts.")


def _hinges(spec: Spec, users: np.ndarray, curves: np.ndarray, rng: np.random.Generator) -> int:
    """How many hinges a regression needs to follow these (draws, users) mean rewards."""
    likelihood, scaled = LIKELIHOODS[spec.outcome], standardised(Standardiser(users), users)
    predictors = likelihood.link(curves)
    roots = np.sqrt(likelihood.moments(predictors)[1])
    total = np.mean((roots * (predictors - np.average(predictors, weights=roots**2))) ** 2)
    for hinges, allowed in HINGES.items():
        basis, missed = with_hinges(scaled, random_hinges(rng, scaled, hinges)), 0.0
        for root, predictor in zip(roots, predictors, strict=True):
            weights, _, rank, _ = np.linalg.lstsq(root[:, None] * basis, root * predictor, 1e-7)
            missed += ((root * (predictor - basis @ weights)) ** 2).sum() / (USERS - rank)
        if (share := missed / len(curves) / total) <= allowed:
            return hinges
    raise InputError(
        f"A regression on the features and {hinges} hinges leaves {share:.0%} of the variance of "
        "the model's mean rewards unexplained, so PS-AR cannot represent them; use an explicit "
        "sampler, such as dense-nuts."
    )


@light_program
def _means(model: Model, spec: Spec, users: Array, arms: Array, key: Array, tasks: int) -> Array:
    """(tasks, users, arms)"""

    def one_task(key: Array) -> Array:
        parameters = model.sample_prior(jax.random.split(key)[0], spec)

        def one_user(features: Array) -> Array:
            alike = Arms(jnp.tile(features, (spec.arms, 1)), jnp.ones(spec.arms, bool))
            return model.mean_reward(parameters, alike)[arms]

        return jax.vmap(one_user)(users)

    return jax.lax.map(one_task, _task_keys(key, tasks))


@light_program
def _outcomes(model: Model, spec: Spec, users: Array, arm: Array, key: Array) -> Array:
    """(tasks, rows) For users (tasks, rows, features), and each row's arm."""

    def one_task(given: tuple[Array, Array]) -> Array:
        (prior_key, reward_key), ones = jax.random.split(given[0]), jnp.ones(len(arm))
        rows = Feedback(arm, given[1].astype(float), 0 * ones, ones, single=True)
        return model.sample_reward(reward_key, model.sample_prior(prior_key, spec), rows)

    return jax.lax.map(one_task, (_task_keys(key, len(users)), users))


def _task_keys(key: Array, tasks: int) -> Array:
    """The first tasks are the same however many there are, so means and outcomes can be paired."""
    return jax.vmap(jax.random.fold_in, (None, 0))(key, jnp.arange(tasks))
