"""With right predictions, a test passes the threshold in 20,000 rows with a chance under 0.003."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special

from thompsonlab.samplers.nonlinear.change_detection import (
    ChangeDetector,
    click_evidence,
    real_evidence,
)

ROWS = 20_000


@jax.jit
def alarms(evidence, paid, starts_batch):
    def step(detector, row):
        evidence, paid, starts_batch = row
        detector = jax.lax.cond(starts_batch, detector.new_batch, lambda: detector)
        detector = detector.adding(0, evidence, jnp.array(True), paid)
        return detector, detector.found

    return jax.lax.scan(step, ChangeDetector.none(1), (evidence, paid, starts_batch))[1]


def first_alarm(clicks, predicted, batch=1):
    logit = special.logit(predicted)
    evidence = jax.jit(click_evidence)(logit, logit, 1.0 * clicks[:, None], 1.0)
    return np.argmax([*alarms(evidence, clicks, np.arange(ROWS) % batch == 0).tolist(), True])


@pytest.mark.parametrize(
    ("before", "after", "batch", "within"),
    [(0.8, 0.2, 1, 100), (0.1, 0.05, 1, 4000), (0.1, 0.05, 1024, 4000), (0.999, 0, 1, 20)],
)
def test_a_fall_is_found_soon_after_it_and_not_before(before, after, batch, within):
    clicks = np.random.default_rng(0).random(ROWS) < np.where(np.arange(ROWS) < 9000, before, after)
    assert 9000 < first_alarm(clicks, before, batch) < 9000 + within


@pytest.mark.parametrize("batch", [1, 1024])
def test_zeros_that_are_reported_after_each_days_clicks_are_no_fall(batch):
    assert first_alarm(np.arange(ROWS) % 5000 < 500, 0.1, batch) == ROWS


def test_the_troughs_of_a_cycle_are_no_fall():
    rates = 0.3 + 0.15 * np.sin(2 * np.pi * np.arange(ROWS) / 5000)
    assert first_alarm(np.random.default_rng(0).random(ROWS) < rates, 0.3) == ROWS
    assert first_alarm(np.random.default_rng(0).random(ROWS) < rates.clip(max=0.3), 0.3) < ROWS


@pytest.mark.parametrize(("outlier_size", "alarmed"), [(14.0, False), (1.6, True)])
def test_the_zeros_between_rare_rewards_are_no_fall_once_their_size_is_known(outlier_size, alarmed):
    paid = np.random.default_rng(0).random(ROWS) < 0.005
    shortfall = (0.005 - paid[:, None]) / np.sqrt(0.005 * 0.995)
    evidence = jax.jit(real_evidence)(shortfall, -shortfall, 1.0, outlier_size)
    assert np.any(np.asarray(alarms(evidence, paid, np.ones(ROWS, bool)))) == alarmed
