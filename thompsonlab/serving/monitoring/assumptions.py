"""Checks of a live agent's model against its data. Each gives a sentence if the two disagree.

Their thresholds are such that data from the model itself should almost never trip them.
"""

from collections.abc import Iterator

import numpy as np

from thompsonlab.models.base import with_sized_models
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
NO_SCALE = "No two rewards have differed yet, so nothing bounds the size of the next."
TOTALS_ALONE = (
    "These totals hide how much single rewards vary, so the noise is learned only from how rows "
    "differ, and intervals stay wide until there are many; give record a sum_of_squares."
)


def no_scale_yet(learner: Learner) -> list[str]:
    """A sentence for as long as real rewards have all been the same."""
    sampler = learner.agent.belief
    unknown = sampler is not None and sampler.scale_unknown(learner.state)
    return [NO_SCALE] if unknown and learner.trials else []


def contradictions(
    learner: Learner, rows: np.ndarray, fitted: np.ndarray, usual_square: float
) -> Iterator[tuple[str, str]]:
    """What is wrong, by a key, given recent rows, their fitted means and the usual residual²."""
    sampler = with_sized_models(learner.agent, learner.spec).belief
    assert sampler is not None  # which fitted the rows
    remedy = "use autoscaled-ts, which keeps learning it." if sampler.learns_scale else REMEDY
    with precision(learner.double):
        state = learner.state
        conflict = sampler.prior_conflict(state, fitted)
        variances, at_zero = (sampler.reward_variance(state, at) for at in (fitted, np.zeros(1)))
    if conflict:
        yield "prior", f"The data contradict the model's prior: {conflict}; {remedy}"
    if variances is None and learner.spec.outcome == "binary":
        variances = fitted * (1 - fitted)
    residuals = rows[:, REWARDS] - rows[:, TRIALS] * fitted
    if variances is not None and learner.spec.outcome != "binary":
        observed = np.where(rows[:, SCATTER] < 0, 1, rows[:, TRIALS]).sum()
        squares = residuals**2 / rows[:, TRIALS] + rows[:, SCATTER].clip(0)
        # One count where a thousandth was expected is no sign of overdispersion.
        floor = 0.5 if learner.spec.outcome == "count" and not at_zero else 0
        factor = (squares / np.maximum(variances, floor)).sum() / observed
        quiet = factor < QUIETER and not floor and not sampler.learns_scale
        if observed >= FEWEST_ROWS and (factor > NOISIER + 50 / observed or quiet):
            spread = f"The rewards vary {np.sqrt(factor):.3g} times as much as the model's noise"
            too = "wide" if quiet else "narrow"
            yield "noise", f"{spread}, so its intervals are too {too}; {remedy}"
    expected = rows[:, TRIALS] * np.maximum(usual_square, 0 if variances is None else variances)
    if not learner.forgets and _strays(rows, residuals, expected):
        yield "fit", STRAYING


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
