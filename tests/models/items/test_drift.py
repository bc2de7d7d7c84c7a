import numpy as np
import pytest

from tests.click_logs import made_up_log
from thompsonlab.data.click_log import Columns
from thompsonlab.data.periods import open_log
from thompsonlab.models.items.drift import fit_drift, steady
from thompsonlab.models.items.prior_fitting import at_last_level

LEVEL = -3.5 + (0.3**2 + 0.2**2) / 2  # the log-normal mean of made-up rates


def log_with(drift, seed=0):
    return open_log(made_up_log(900, seed, text_effect=0, drift=drift), Columns())


@pytest.mark.parametrize("seed", range(3))
def test_the_level_follows_a_fall_and_grows_stale(seed):
    log = log_with(-1.5, seed)
    drift = fit_drift(log)
    soon, late = drift.error(drift.times[-1] + np.array([1, 100]))
    assert abs(drift.levels[-1] - (LEVEL - 1.5)) < 5 * soon < 0.5
    assert steady(log).levels[-1] > LEVEL - 0.9
    assert late == pytest.approx(0.5, abs=0.15)  # a third of the log's length, so of its fall


def test_a_steady_log_shows_little_drift():
    drift = fit_drift(log_with(0))
    assert np.ptp(drift.levels) < 0.2
    assert drift.error(np.array([np.nan])) < 0.1


def test_counts_are_carried_to_the_last_level():
    log = log_with(-1.5)
    counts = at_last_level(log, fit_drift(log), np.zeros((len(log), 0))).counts
    early, late = (part.mean() for part in np.split(counts.rewards / counts.trials, 2))
    assert early == pytest.approx(late, rel=0.08)
    assert log.rates[: len(log) // 2].mean() > 2.5 * early
