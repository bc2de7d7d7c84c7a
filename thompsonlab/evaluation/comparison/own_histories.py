"""An agent's choices beside exact Thompson sampling's, on the data that it collected itself."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.agents.standardised import Standardised, standard_arms, standard_rows
from thompsonlab.errors import InputError
from thompsonlab.evaluation.comparison.probing import DRAWS, Probe, Recording, coming_rounds
from thompsonlab.evaluation.comparison.study import Study
from thompsonlab.evaluation.quality.chains import Effort
from thompsonlab.evaluation.quality.choices import shares_on_slates, shares_won, total_variation
from thompsonlab.evaluation.quality.importance import importance_resampled
from thompsonlab.evaluation.quality.problem import Problem, in_full_precision
from thompsonlab.evaluation.quality.reference import find_reference
from thompsonlab.evaluation.simulation.compiled_loop import Run
from thompsonlab.evaluation.simulation.plan import Plan, fold
from thompsonlab.models.base import Arms, Feedback, Model, Spec
from thompsonlab.models.regression.glm import GLM
from thompsonlab.models.sequence.mixture import MixtureModel
from thompsonlab.runtime.programs import light_program, quick_program
from thompsonlab.samplers.base import Sampler
from thompsonlab.samplers.conjugate.beta import ConjugateBeta

RUNS, TRIES, CONJUGATE_DRAWS = 4, 2000, 8000
SHARES = 0.05, 0.25, 1.0  # of the horizon
MOST_WEIGHTED = 20  # features, beyond which importance weights are too uneven to try
EFFORT = Effort(chains=4, length=2000, warm_up=50, wanted_ess=2500)


class Choices(NamedTuple):
    """One agent's sampler against an exact posterior.

    Attributes:
        trials: (checkpoints,) How many had been played.
        variation: (runs, checkpoints) The total variation of its choices from the exact ones. NaN
            where the reference failed its own checks.
        floor: The same for an exact sampler, from the noise of the estimate alone.
        own_model: The posterior is its own model's, and not the one under the study's true prior.
    """

    trials: np.ndarray
    variation: np.ndarray
    floor: np.ndarray
    own_model: bool


class _Posed(NamedTuple):
    """A paused run's posterior, the coming rounds, and the arms' costs in the model's units."""

    model: Any
    spec: Spec
    rows: Feedback
    slates: Arms
    costs: Array


def compare_choices(probe: Probe, study: Study) -> Choices:
    """Replay the first runs, and compare the agent's choices with those of an exact posterior.

    That is its own model's, or failing that the one under the study's true prior.
    """
    agent, plan = probe.recording.agent, probe.plan
    own = exact_model(agent.agent.posterior if isinstance(agent, Standardised) else probe.sampler)
    model = own or exact_model(study.problem().oracle) or study.environment.true_model
    if model is None:
        raise InputError("Its model has no exact posterior to compare with.")
    steps, count = sorted({math.ceil(s * plan.steps) for s in SHARES}), min(RUNS, study.runs)
    copies = max(probe.block // count, 1)  # of each run in a block, which share its tries
    calls, found = math.ceil(TRIES / DRAWS / copies), np.empty((count, len(steps), 2))
    for place, runs in probe.paused(np.arange(count), steps):
        numbers, step = np.asarray(runs.number), steps[place]
        tried = [probe.draws(runs, step, calls * numbers[0] + c, False) for c in range(calls)]
        for run in np.unique(numbers):
            shares = np.mean([each.shares[numbers == run] for each in tried], (0, 1))
            at = np.argmax(numbers == run), np.asarray(step)
            posed, key = _posed(probe.recording, model, own is not None, plan, runs, *at)
            with jax.enable_x64():
                exact, ess = _exact_choices(in_full_precision(posed), key)
            noise = math.sqrt(1 / (DRAWS * calls * (numbers == run).sum()) + 1 / ess)
            found[run, place] = total_variation(shares, exact, noise)[:2]
    if np.isnan(found).all():
        raise InputError("No reference for its posterior passed its own checks.")
    trials = plan.trials_before(np.array(steps))
    return Choices(trials, found[..., 0], found[..., 1], own_model=own is not None)


def exact_model(sampler: Sampler | None) -> Model | MixtureModel | None:
    """The model whose posterior the sampler draws from, if that can be computed another way."""
    model = None if sampler is None else sampler.target_model
    return model if isinstance(model, Model | MixtureModel) else None


@quick_program
def _posed(
    recording: Recording, model: Any, own: bool, plan: Plan, runs: Run, place: Array, step: Array
) -> tuple[_Posed, Array]:
    run, agent = jax.tree.map(lambda part: part[place], runs), recording.agent
    slates = coming_rounds(plan.tasks, run.number, run.task, step * plan.batch).arms
    state, rows, key = (
        run.state.own,
        run.state.history.rows(),
        fold(recording.key, run.number, step),
    )
    costs = jnp.zeros(()) if recording.costs is None else recording.costs
    if own and isinstance(agent, Standardised):  # its posterior and prior are in standard units
        slates = jax.vmap(standard_arms, (None, 0))(state, slates)
        model = exact_model(agent.under(state.units, state.spec).posterior)
        rows, costs = standard_rows(state, rows), costs / state.units.unit
        return _Posed(model, state.spec, rows, slates, costs), key
    spec = plan.environment.spec(run.task, plan.horizon)
    return _Posed(model, spec, rows, slates, costs), key


def _exact_choices(posed: _Posed, key: Array) -> tuple[np.ndarray, float]:
    """Exact Thompson sampling's choice probabilities, and the effective draws behind them.

    The probabilities are NaN if the reference fails its own checks.
    """
    model, spec, rows, slates, costs = posed
    if isinstance(model, MixtureModel):
        return np.asarray(_conjugate_choices(posed, key)), CONJUGATE_DRAWS
    if type(model) is GLM and len(rows.features.T) <= MOST_WEIGHTED:
        parameters, ess = importance_resampled(model, spec, rows, key)
        if float(ess) >= EFFORT.wanted_ess:
            return np.asarray(shares_on_slates(model, parameters, slates, costs)), float(ess)
    names = [""] * model.prior_centre(spec).size
    problem = Problem(name="", model=model, spec=spec, rows=rows, names=names, slates=slates)
    reference = find_reference(problem, key, EFFORT)
    if reference.fault is not None:
        return np.full(slates.available.shape, np.nan), 1
    chained = reference.draws.values.reshape(-1, *problem.shape)
    return np.asarray(shares_on_slates(model, chained, slates, costs)), reference.ess


@light_program
def _conjugate_choices(posed: _Posed, key: Array) -> Array:
    exact, first = ConjugateBeta(posed.model), jax.tree.map(lambda part: part[0], posed.slates)
    state = exact.observe(exact.init(key, posed.spec), posed.rows)
    rates = exact.draws(key, state, first, CONJUGATE_DRAWS)
    return jax.vmap(shares_won, (None, 0))(rates - posed.costs, posed.slates.available)
