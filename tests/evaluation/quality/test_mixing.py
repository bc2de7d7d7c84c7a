import numpy as np
import pytest
import xarray as xr
from scipy import signal, stats

from thompsonlab.evaluation.quality.gaps import _ks_statistic
from thompsonlab.evaluation.quality.mixing import least_bulk_ess, mixing
from thompsonlab.runtime.versions import _arviz


@pytest.mark.parametrize("length", [21, 400, 1001])
def test_the_diagnostics_are_those_of_arviz(length):
    noise = np.random.default_rng(length).normal(size=(4, length))
    sticky, bouncing = (signal.lfilter([1], [1, -memory], noise) for memory in (0.95, -0.6))
    apart, tied = noise + np.arange(4)[:, None], np.round(3 * sticky)
    values = np.stack([noise, sticky, bouncing, apart, tied, np.exp(3 * noise)], -1)
    dataset = xr.Dataset({"x": (("chain", "draw", "quantity"), values)})
    found, arviz = mixing(values), _arviz()
    squares = (dataset - dataset.mean(["chain", "draw"])) ** 2
    # The last quantity has heavy tails, so its spread is judged on its ranks' normal scores.
    halves = np.concatenate([noise[:, : length // 2], noise[:, -(length // 2) :]], 1)
    ranks = stats.rankdata(halves).reshape(halves.shape)
    scores = stats.norm.ppf((ranks - 3 / 8) / (ranks.size + 1 / 4))
    of_ranks = arviz.ess(xr.Dataset({"x": (("chain", "draw"), scores**2)}), method="mean")
    spreads = [*arviz.ess(squares, method="mean")["x"][:-1].values, float(of_ranks["x"])]
    for ours, theirs in [
        (found.ess_bulk, arviz.ess(dataset, method="bulk")),
        (found.ess_tail, arviz.ess(dataset, method="tail", prob=(0.05, 0.95))),
        (found.ess_spread, {"x": spreads}),
        (found.rhat, arviz.rhat(dataset, method="rank")),
        (found.mcse, arviz.mcse(dataset, method="mean")),
    ]:
        np.testing.assert_allclose(ours, theirs["x"], rtol=1e-6)
    assert least_bulk_ess(values) == found.ess_bulk.min()


def test_the_distance_between_distributions_is_scipys():
    rng = np.random.default_rng(0)
    first, second = np.round(rng.normal(size=300), 1), np.round(rng.normal(0.3, size=77), 1)
    assert _ks_statistic(first, np.sort(second)) == pytest.approx(
        stats.ks_2samp(first, second).statistic
    )
