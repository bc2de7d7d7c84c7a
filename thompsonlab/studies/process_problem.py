"""The posterior of a Gaussian process on a table, once it has learned its basis there."""

import dataclasses
from typing import Any

import jax
import numpy as np

from thompsonlab.data.labelled import Labelled
from thompsonlab.evaluation.quality.problem import Problem, at_each, in_full_precision
from thompsonlab.models.base import Feedback, Spec
from thompsonlab.models.regression.gaussian_prior import GaussianPrior
from thompsonlab.models.regression.glm import GLM
from thompsonlab.runtime.programs import program
from thompsonlab.samplers.nonlinear.gaussian_process import GaussianProcess
from thompsonlab.samplers.nonlinear.gp_state import ProcessState
from thompsonlab.studies.problems import regression

SIZE = 64
SAMPLERS = "assumed-density", "laplace", "pg-gibbs", "laplace-hmc"


def on_basis(name: str, about: str, table: Labelled) -> Problem:
    """Its usual samplers include "gp-ts": the Gaussian that the agent holds after these rows."""
    count, features = table.features.shape
    columns = np.zeros(count, np.int32), table.features, table.rewards, table.trials
    process = in_full_precision(GaussianProcess(per_arm=False, size=SIZE, restarts=False))
    spec = Spec(1, features, count, count, context=features)
    state = _fitted(process, spec, Feedback(*columns))  # type: ignore[arg-type]
    used = 1 + int(state.basis.used)
    design = np.asarray(at_each(state.basis, table.features[:, :-1]))[:, :used]
    level = np.eye(used)[0] * float(state.level / state.basis.intercept)
    mean, root = level + np.asarray(state.mean)[0, :used], np.asarray(state.root)[0, :, :used]

    def as_the_agent(_: Any, rng: np.random.Generator) -> np.ndarray:
        return mean + rng.normal(size=(4, 2000, SIZE)) @ root

    names = "intercept", *(f"basis {number}" for number in range(1, used))
    about += (
        f" They are replaced by the {used} functions that a Gaussian process learned from them."
    )
    problem = regression(name, about, dataclasses.replace(table, features=design, names=names))
    samplers = {"gp-ts": as_the_agent, **{each: each for each in SAMPLERS}}
    return dataclasses.replace(problem, model=GLM(prior=GaussianPrior(level)), samplers=samplers)


@program
def _fitted(process: GaussianProcess, spec: Spec, rows: Feedback) -> ProcessState:
    return process.observe(process.init(jax.random.key(0), spec), rows)
