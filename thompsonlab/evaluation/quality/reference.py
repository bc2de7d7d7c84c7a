"""The reference posterior: a closed form, else quadrature, else NUTS that passes diagnostics."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from thompsonlab.errors import InputError
from thompsonlab.evaluation.quality.chains import Effort, require_fit, run_chains
from thompsonlab.evaluation.quality.mixing import mixing
from thompsonlab.evaluation.quality.problem import Draws, Problem
from thompsonlab.evaluation.quality.quadrature import quadrature
from thompsonlab.models.base import Arms, Feedback, Model, Spec
from thompsonlab.models.programs.density import Density
from thompsonlab.models.programs.program import SizedProgram
from thompsonlab.models.regression.glm import GLM
from thompsonlab.models.regression.hierarchical import Hierarchical
from thompsonlab.runtime.programs import quick_program
from thompsonlab.samplers.conjugate.beta import ConjugateBeta
from thompsonlab.samplers.conjugate.linear import ConjugateLinear
from thompsonlab.samplers.conjugate.unknown_noise import ConjugateNoise
from thompsonlab.samplers.frame import Frame
from thompsonlab.samplers.history import History
from thompsonlab.samplers.mcmc.dense_nuts import DenseNUTS
from thompsonlab.samplers.mcmc.hamiltonian import NUTS

CLOSED_FORMS = ConjugateLinear, ConjugateNoise, ConjugateBeta
LONG = Effort(chains=8, length=2000, warm_up=100, wanted_ess=6000, groups=2)
MOST_DIVERGED = 0.001
MOST_RHAT = 1.01


class Reference(NamedTuple):
    """Draws from the true posterior.

    Attributes:
        draws: The draws.
        ess: How many independent draws they are worth.
        method: Where they come from, as a phrase.
        fault: Why they cannot be trusted, if they cannot.
    """

    draws: Draws
    ess: float
    method: str
    fault: str | None = None


def find_reference(problem: Problem, key: Array, effort: Effort = LONG) -> Reference:
    """The most exact reference available. If all fail their own checks, the last one tried."""
    count = effort.chains * effort.length
    for kind in CLOSED_FORMS:
        try:
            exact = kind(problem.model)  # type: ignore[arg-type]
            require_fit(exact, problem)
        except InputError:
            continue
        draws = run_chains(exact, problem, key, effort._replace(warm_up=0, wanted_ess=0))
        fault = None if np.isfinite(draws.values).all() else "its draws are not finite"
        return Reference(draws, count, "the closed form", fault)

    rng = np.random.default_rng(np.asarray(jax.random.key_data(key)))
    frame = functools.cache(lambda: _laplace_frame(problem.model, problem.spec, problem.rows))
    points: np.ndarray | None
    if problem.exact is not None:
        points, method = problem.exact(rng, count), "the closed form"
    else:
        points, method = quadrature(problem, frame, rng, count), "quadrature"
    if points is not None:
        points = points.reshape(effort.chains, effort.length, -1)
        return Reference(Draws(problem.quantities(points), points), count, method)

    for draws in _nuts_runs(problem, frame, key, effort):
        ess, fault = _self_check(draws, effort)
        if fault is None:
            break
    return Reference(draws, min(ess, count), f"{effort.chains} long NUTS chains", fault)


def given_reference(draws: Draws) -> Reference:
    """The user's own draws, which need an ESS of 400 and must pass the other diagnostics."""
    ess, fault = _self_check(draws, LONG._replace(wanted_ess=1200))
    return Reference(draws, min(ess, len(draws.pooled)), "your own draws", fault)


def _nuts_runs(
    problem: Problem, fit: Callable[[], Frame], key: Array, effort: Effort
) -> Iterator[Draws]:
    """Runs at rising target acceptance rates. Only unimodal ones start from a Laplace fit."""
    model = problem.model
    single = isinstance(model, Density) and len(model.peaks) == 1
    if single or isinstance(model, SizedProgram | Hierarchical):
        for acceptance in (0.9, 0.99):
            yield run_chains(DenseNUTS(model, 1, 300, acceptance), problem, key, effort)
        return
    if one_peak := isinstance(model, GLM) and problem.view is None:
        whitened = _Whitened(model, frame := fit())
        view = jax.tree_util.Partial(Frame.parameters, frame)
        problem = dataclasses.replace(problem, model=whitened, view=view)
    for acceptance in (0.8, 0.98):
        sampler = NUTS(problem.model, steps=1, tuning=500, acceptance=acceptance)
        draws = run_chains(sampler, problem, key, effort)
        yield dataclasses.replace(draws, parameters=draws.values) if one_peak else draws


def _self_check(draws: Draws, effort: Effort) -> tuple[float, str | None]:
    """The chains' effective sample size, and what is wrong with them, if anything."""
    if not np.isfinite(draws.values).all():
        return 1.0, "its draws are not finite"
    mixed = mixing(draws.values)
    if mixed.least_ess < effort.wanted_ess / 3:
        return mixed.least_ess, f"it is worth only {mixed.least_ess:,.0f} independent draws"
    if not mixed.rhat.max() <= MOST_RHAT:
        return mixed.least_ess, f"its chains disagree (R-hat {mixed.rhat.max():.3f})"
    if draws.diverged > MOST_DIVERGED:
        return mixed.least_ess, f"{draws.diverged:.1%} of its transitions diverged"
    return mixed.least_ess, None


@quick_program
def _laplace_frame(model: Model, spec: Spec, rows: Feedback) -> Frame:
    return Frame.of_prior(model, spec).refit(model, History.empty(spec).append(rows))


class _Whitened(Model):
    """The same posterior in a frame's coordinates. Chains start twice as wide as the frame."""

    model: Model
    frame: Frame

    def prior_centre(self, spec: Spec) -> Array:
        return 0 * self.frame.origin

    def sample_prior(self, key: Array, spec: Spec) -> Array:
        return 2 * jax.random.normal(key, self.frame.origin.shape)

    def log_prior(self, parameters: Array) -> Array:
        return self.model.log_prior(self.frame.parameters(parameters))

    def log_likelihood(self, parameters: Array, rows: Feedback) -> Array:
        return self.model.log_likelihood(self.frame.parameters(parameters), rows)

    def mean_reward(self, parameters: Array, arms: Arms) -> Array:
        return self.model.mean_reward(self.frame.parameters(parameters), arms)

    def sample_reward(self, key: Array, parameters: Array, rows: Feedback) -> Array:
        return self.model.sample_reward(key, self.frame.parameters(parameters), rows)
