"""The reference posterior: a closed form, else quadrature, else NUTS that passes diagnostics."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from thompsonlab.errors import InputError
from thompsonlab.evaluation.quality.chains import (
    ACCEPTANCES,
    GIVEN_UP,
    MOST_DIVERGED,
    OVERHEAD,
    PILOT,
    Chains,
    Effort,
    numbers_read,
    one_step,
    require_fit,
    run_chains,
    sample_with_care,
)
from thompsonlab.evaluation.quality.problem import Draws, Problem
from thompsonlab.evaluation.quality.quadrature import quadrature
from thompsonlab.models.base import Arms, Feedback, Model, Spec, with_sized_models
from thompsonlab.models.programs.density import Density
from thompsonlab.models.programs.program import SizedProgram
from thompsonlab.models.regression.glm import GLM
from thompsonlab.models.regression.hierarchical import Hierarchical
from thompsonlab.runtime.programs import quick_program
from thompsonlab.samplers.base import Sampler
from thompsonlab.samplers.conjugate.beta import ConjugateBeta
from thompsonlab.samplers.conjugate.linear import ConjugateLinear
from thompsonlab.samplers.conjugate.unknown_noise import ConjugateNoise
from thompsonlab.samplers.frame import Frame
from thompsonlab.samplers.history import History
from thompsonlab.samplers.mcmc.dense_nuts import DenseNUTS
from thompsonlab.samplers.mcmc.hamiltonian import NUTS
from thompsonlab.samplers.mcmc.smc import SMC

CLOSED_FORMS = ConjugateLinear, ConjugateNoise, ConjugateBeta
LONG = Effort(chains=8, length=2000, warm_up=100, wanted_ess=6000, groups=2)
IF_LARGE = 3000  # the wanted ESS: of thousands of quantities, the worst is far below the typical
MOST_RHAT = 1.01
BY_NUTS = "long NUTS chains"
PARTICLES, MOST_FOR_SMC = 4096, 30  # in each run; parameters
FEW, MOST_NAMED = 3, 8  # elements that are named one by one; variables that are named


class Reference(NamedTuple):
    """Draws from the true posterior.

    Attributes:
        draws: The draws.
        ess: How many independent draws they are worth.
        method: Where they come from, as a phrase.
        fault: Why they cannot be trusted, if they cannot.
        unmixed: The places of the quantities for which they cannot, if they can for the rest.
        several_peaks: The posterior was found to have them.
    """

    draws: Draws
    ess: float
    method: str
    fault: str | None = None
    unmixed: tuple[int, ...] = ()
    several_peaks: bool = False


def find_reference(problem: Problem, key: Array, effort: Effort = LONG) -> Reference:
    """The most exact reference available. If all fail their own checks, the last one tried.

    With a `patient` effort, chains that mix on most quantities are a reference for those.
    """
    if problem.large:
        effort = effort._replace(
            length=Effort().length, wanted_ess=min(effort.wanted_ess, IF_LARGE)
        )
    count = effort.chains * effort.length
    for kind in CLOSED_FORMS[-1:] if problem.large else CLOSED_FORMS:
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

    is_glm = isinstance(problem.model, GLM) and not problem.large
    runs = (
        _regression_runs(problem, frame(), key, effort) if is_glm else _runs(problem, key, effort)
    )
    for draws, method in runs:
        found = _checked(draws, f"{effort.chains} {method}", problem.names, effort)
        if found.fault is None and not found.unmixed:
            break
    return found._replace(ess=min(found.ess, count))


def given_reference(draws: Draws) -> Reference:
    """The user's own draws, which need an ESS of 400 and must pass the other diagnostics."""
    return _checked(draws, "your own draws", (), LONG._replace(wanted_ess=1200))


def variables_among(names: Sequence[str], places: Sequence[int]) -> str:
    """These quantities as a phrase, with each variable's elements counted: "tau and 3 of z"."""
    elements: dict[str, list[str]] = {}
    for place in places:
        elements.setdefault(names[place].partition("[")[0], []).append(names[place])
    parts = [
        ", ".join(own) if len(own) <= FEW else f"{len(own):,} elements of {name}, such as {own[0]}"
        for name, own in elements.items()
    ]
    return "; ".join(parts[:MOST_NAMED]) + "; and others" * (len(parts) > MOST_NAMED)


def _regression_runs(
    problem: Problem, frame: Frame, key: Array, effort: Effort
) -> Iterator[tuple[Draws, str]]:
    """NUTS in the frame of the Laplace fit, as there is one peak, at rising target acceptances."""
    view = jax.tree_util.Partial(Frame.parameters, frame)
    white = dataclasses.replace(problem, model=_Whitened(problem.model, frame), view=view)
    for acceptance in (0.8, 0.98):
        sampler = NUTS(white.model, steps=1, tuning=500, acceptance=acceptance)
        draws = run_chains(sampler, white, key, effort)
        values = problem.quantities(draws.values)
        yield dataclasses.replace(draws, values=values, parameters=draws.values), BY_NUTS


def _runs(problem: Problem, key: Array, effort: Effort) -> Iterator[tuple[Draws, str]]:
    """NUTS from the highest peak. If there are others, SMC, and then NUTS from all over."""
    model, several = problem.model, len(getattr(problem.model, "peaks", ())) > 1
    # Chains as long as an audited sampler's share its compiled program, and are doubled as needed.
    effort = effort._replace(length=min(effort.length, Effort().length))

    def run(sampler: Sampler) -> Draws:
        sized = with_sized_models(sampler, problem.spec)
        draws = sample_with_care(Chains(sized, problem, key, effort))
        return dataclasses.replace(draws, several_peaks=True) if several else draws

    if isinstance(model, Density | SizedProgram | Hierarchical) and not (several or problem.large):
        draws = run(one_step(DenseNUTS, model))
        if not (several := draws.several_peaks):
            yield draws, BY_NUTS
            if draws.acceptance is None and draws.diverged > 0:  # a chain may have stuck in a neck
                yield run(DenseNUTS(model, 1, acceptance=ACCEPTANCES[0])), BY_NUTS
            return
    if several and suits_smc(problem):
        particles = SMC(model, PARTICLES)  # whose draws are worth no more for being repeated
        draws = run_chains(particles, problem, key, effort._replace(wanted_ess=0))
        if not draws.diagnostics:
            yield dataclasses.replace(draws, several_peaks=True), "runs of SMC"
    yield run(one_step(NUTS, model)), BY_NUTS


def suits_smc(problem: Problem) -> bool:
    """Whether thousands of particles are affordable, and can start from the prior or the peaks."""
    small = numbers_read(problem) == OVERHEAD and math.prod(problem.shape) <= MOST_FOR_SMC
    return small and getattr(problem.model, "proper", True)


def _checked(draws: Draws, method: str, names: Sequence[str], effort: Effort) -> Reference:
    """The chains as a reference, with what is wrong with them, if anything."""
    found = Reference(draws, 1.0, method, several_peaks=draws.several_peaks)
    if not np.isfinite(draws.values).all():
        return found._replace(fault="its draws are not finite")
    ess, rhat = np.minimum(draws.mixing.ess, len(draws.pooled)), draws.mixing.rhat
    bad = (ess < effort.wanted_ess / 3) | ~(rhat <= MOST_RHAT)
    worst = np.argsort(ess)
    unmixed, fault = tuple(int(at) for at in worst if bad[at]), None
    if unmixed and not (effort.patient and 2 * len(unmixed) <= len(bad)):
        where = f" on {variables_among(names, unmixed)}" if any(names) else ""
        fault = f"its chains disagree{where} (R-hat {rhat.max():.3f})"
        if ess.min() < effort.wanted_ess / 3:
            fault = f"it is worth only {ess.min():,.0f} independent draws{where}"
        if GIVEN_UP in draws.diagnostics:
            fault = f"it was too slow to run on, and after {PILOT} steps {fault}"
    elif draws.diverged > MOST_DIVERGED:
        fault = f"{draws.diverged:.1%} of its transitions diverged"
        fault += f", and it mixed badly on {variables_among(names, unmixed)}" if unmixed else ""
    if fault is not None:
        return found._replace(ess=float(ess.min()), fault=fault)
    return found._replace(ess=float(ess[~bad].min()), unmixed=unmixed)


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
