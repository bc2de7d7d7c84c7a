"""PyMC's statement of each model has the same log density as ours, up to a constant."""

import jax
import numpy as np
import pytest

from thompsonlab.data.labelled import Labelled
from thompsonlab.evaluation.quality.pymc_sampler import pymc_model
from thompsonlab.registry.models import FAMILIES
from thompsonlab.studies import problems

pytest.importorskip("pymc")


def evaluate(problem, variable):
    """A variable, flattened, and the log density, at a few random unconstrained points."""
    stated, rng = pymc_model(problem), np.random.default_rng(0)
    outputs = [*stated.replace_rvs_by_values([stated[variable]]), stated.logp()]
    function = stated.compile_fn(outputs, inputs=stated.value_vars, mode="FAST_COMPILE")
    shapes = {free.name: free.type.shape for free in stated.value_vars}
    found = [function({k: rng.normal(size=shape) for k, shape in shapes.items()}) for _ in range(5)]
    return map(np.array, zip(*found, strict=True))


@pytest.mark.parametrize(
    ("family", "trials"), [*((name, 1) for name in FAMILIES), ("bernoulli", 3)]
)
def test_regressions(family, trials):
    x = np.c_[np.linspace(-1, 1, 9), np.ones(9)]
    y = np.arange(9.0) % (2 if FAMILIES[family].outcome == "binary" else 3)
    table = Labelled(x, ("x", "intercept"), y, np.full(9, trials), ("a", "b", "c"))
    with jax.enable_x64():
        problem = problems.regression("test", "", table, 0.7, family)
        parameters, theirs = evaluate(problem, "audited")
        ours = problem.log_density(parameters)
    if family == "gaussian":  # PyMC's two weights are in units of the noise's sd
        ours = ours + 2 * parameters[:, -1]
    assert np.ptp(ours - theirs) < 1e-6 < np.ptp(ours)


def test_the_beta_mixture():
    with jax.enable_x64():
        problem = problems.two_peaked()
        rates, theirs = evaluate(problem, "rate")
        ours = problem.log_density(np.log(rates / (1 - rates)))
    assert np.ptp(ours - theirs) < 1e-6 < np.ptp(ours)
