"""Checks of a live agent's model against its data. Each gives a sentence if the two disagree.

Their thresholds are such that data from the model itself should almost never trip them.
"""

from collections.abc import Iterator

import numpy as np
import scipy

from thompsonlab.models.rates.beta_bernoulli import BetaBernoulli
from thompsonlab.models.regression.autoscaling import UNKNOWN_SPREAD
from thompsonlab.models.regression.families import Bernoulli, Gaussian, Poisson
from thompsonlab.models.regression.glm import GLM
from thompsonlab.models.regression.unknown_noise import UnknownNoise
from thompsonlab.samplers.base import ParameterSampler
from thompsonlab.samplers.nonlinear.gaussian_process import GaussianProcess
from thompsonlab.samplers.streaming.autoscaled import Autoscaled
from thompsonlab.serving.learning.compiled import sampler_of
from thompsonlab.serving.learning.feedback_rows import FEATURES, REWARDS, SCATTER, SLOT, TRIALS
from thompsonlab.serving.learning.learner import Learner, precision

FAR = 5.0  # standard deviations
FEWEST_ROWS = 25
NOISIER, QUIETER = 2.5, 0.01  # times the stated variance
REMEDY = "correct the model, or leave it out and the agent learns its own scales."
STRAYING = (
    "Recent rewards stray from what the agent predicts, further than chance allows, so its "
    "intervals cannot be trusted. If rewards drift, give it a half_life; if you stated a model, "
    "its prior may be too tight."
)
TOTALS_ALONE = (
    "These totals hide how much single rewards vary, so the noise is learned only from how rows "
    "differ, and intervals stay wide until there are many; give record a sum_of_squares."
)


def no_scale_yet(learner: Learner) -> list[str]:
    """A sentence for as long as real rewards have all been the same."""
    if learner.scaling is not None:
        unknown = learner.scaling.line[1] >= UNKNOWN_SPREAD and not learner.scaling.rewards.reaches
    elif isinstance(sampler_of(learner.agent), GaussianProcess):
        unknown = np.asarray(learner.state.scales.unit) == UNKNOWN_SPREAD
    else:
        state, autoscaled = learner.state, isinstance(sampler_of(learner.agent), Autoscaled)
        linear = autoscaled and learner.spec.outcome in ("real", "category")
        unknown = (
            linear and np.asarray(state.rewards.high).max() <= np.asarray(state.rewards.low).min()
        )
    sentence = "No two rewards have differed yet, so nothing bounds the size of the next."
    return [sentence] if unknown and learner.trials else []


def contradictions(
    learner: Learner, rows: np.ndarray, fitted: np.ndarray, usual_square: float
) -> Iterator[tuple[str, str]]:
    """What is wrong, by a key, given recent rows, their fitted means and the usual residual²."""
    model = getattr(sampler_of(learner.agent), "model", None)
    remedy = REMEDY if learner.scaling is None else "use autoscaled-ts, which keeps learning it."
    if learner.scaling is None and (far := _prior_conflict(learner, model, fitted)):
        yield "prior", f"The data contradict the model's prior: {far}; {remedy}"
    variances = _variances(learner, model, fitted)
    residuals = rows[:, REWARDS] - rows[:, TRIALS] * fitted
    if variances is not None and learner.spec.outcome != "binary":
        looks = np.where(rows[:, SCATTER] < 0, 1, rows[:, TRIALS]).sum()
        squares = residuals**2 / rows[:, TRIALS] + rows[:, SCATTER].clip(0)
        # One count where a thousandth was expected is no sign of overdispersion.
        floor = 0.5 if isinstance(getattr(model, "family", None), Poisson) else 0
        factor = (squares / np.maximum(variances, floor)).sum() / looks
        quiet = factor < QUIETER and not floor and learner.scaling is None
        if looks >= FEWEST_ROWS and (factor > NOISIER + 50 / looks or quiet):
            yield (
                "noise",
                (
                    f"The rewards vary {np.sqrt(factor):.3g} times as much as the model's noise, "
                    f"so its intervals are too {'wide' if quiet else 'narrow'}; {remedy}"
                ),
            )
    expected = rows[:, TRIALS] * np.maximum(usual_square, 0 if variances is None else variances)
    if not learner.forgets and _strays(rows, residuals, expected):
        yield "fit", STRAYING


def _prior_conflict(learner: Learner, model: object, fitted: np.ndarray) -> str | None:
    if isinstance(model, BetaBernoulli):
        weights, alpha, beta = (np.asarray(part, float) for part in model.prior)
        if (alpha <= 1).all() and (beta <= 1).all():
            return None
        below = scipy.special.betainc(alpha, beta, fitted[:, None].clip(0, 1)) @ np.exp(weights)
        unlikely = (tails := np.minimum(below, 1 - below)).min() < 1e-5
        return f"it all but rules out a rate of {fitted[tails.argmin()]:.3g}" if unlikely else None
    sampler = sampler_of(learner.agent)
    if not (isinstance(model, GLM) and isinstance(sampler, ParameterSampler)):
        return None
    with precision(learner.double):
        weights = np.asarray(sampler.centre(learner.state), float)
    unit = 1.0
    if isinstance(family := model.family, UnknownNoise):
        weights, unit = weights[:, :-1], np.exp(weights[:, -1:])
        typical = np.sqrt(family.scale / family.shape)
        if scipy.special.gammainc(family.shape, family.scale / unit.max() ** 2) < 1e-3:
            return f"the noise's sd is fitted at {unit.max():.3g}, where it expects {typical:.3g}"
    if weights.shape[1] != learner.spec.features:
        return None
    gaps, spread = (weights - model.prior.location) / unit, np.asarray(model.prior.spread)
    far = np.abs(np.linalg.solve(spread, gaps.T) if spread.ndim == 2 else gaps / spread).max()
    return f"a weight lies {far:.3g} of its sds from its mean" if far > FAR else None


def _variances(learner: Learner, model: object, fitted: np.ndarray) -> np.ndarray | None:
    """Of one trial's reward in each row, if the model fixes it."""
    family = model.family if isinstance(model, GLM) else None
    if isinstance(family, Gaussian):
        unit = 1 if learner.scaling is None else learner.scaling.line[1]
        return np.full(len(fitted), (unit * float(family.noise_sd)) ** 2)
    if isinstance(family, Poisson):
        return fitted
    if isinstance(family, Bernoulli) or learner.spec.outcome == "binary":
        return fitted * (1 - fitted)
    return None


def _strays(rows: np.ndarray, residuals: np.ndarray, expected: np.ndarray) -> bool:
    """Whether some arm's residuals lean one way, by themselves or along a feature."""
    slots = rows[:, SLOT].astype(int)
    for slot in np.flatnonzero(np.bincount(slots) >= FEWEST_ROWS):
        own = slots == slot
        features = np.nan_to_num(rows[own][:, FEATURES] - rows[own][:1, FEATURES])
        along = np.column_stack([features - features.mean(0), np.ones(own.sum())])
        variances = np.maximum(residuals[own] ** 2 @ along**2, expected[own] @ along**2)
        if ((residuals[own] @ along) ** 2 > FAR**2 * variances).any():
            return True
    return False
