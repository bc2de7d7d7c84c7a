"""Auditing each agent's sampler on the data that the agent itself collected."""

import itertools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.agents.base import Agent
from thompsonlab.agents.standardised import Standardised, standard_arms, standard_rows
from thompsonlab.errors import InputError
from thompsonlab.evaluation.comparison import checkpoints_report as pages
from thompsonlab.evaluation.comparison.checkpoints_report import Quality
from thompsonlab.evaluation.comparison.ranking import Ranking
from thompsonlab.evaluation.comparison.study import Appendix, Study
from thompsonlab.evaluation.quality.chains import Effort
from thompsonlab.evaluation.quality.choices import choice_probabilities, shares_won, total_variation
from thompsonlab.evaluation.quality.problem import Problem, in_full_precision
from thompsonlab.evaluation.quality.reference import find_reference
from thompsonlab.evaluation.simulation import compiled_loop as simulation
from thompsonlab.evaluation.simulation.plan import Plan
from thompsonlab.models.base import Arms, Feedback, Model, Spec
from thompsonlab.models.sequence.mixture import MixtureModel
from thompsonlab.runtime.keys import root_key
from thompsonlab.runtime.programs import light_program, make_room, program
from thompsonlab.runtime.progress import one_line, progress_bar
from thompsonlab.samplers.base import Sampler, State
from thompsonlab.samplers.conjugate.beta import ConjugateBeta
from thompsonlab.samplers.history import History

RUNS, SLATES, TRIES, CONJUGATE_DRAWS = 4, 16, 2000, 8000
SHARES = 0.05, 0.25, 1.0  # of the horizon
EFFORT = Effort(chains=4, length=2000, warm_up=50, wanted_ess=2500)


def audit_agents(result: Ranking) -> Appendix:
    """Replay a few runs of each agent, and set its sampler's quality beside its regret and cost."""
    study, measured, skipped = result.study, {}, {}
    plan, key = study.plan(), root_key(study.seed, "audit of agents")
    with progress_bar("Auditing the agents' samplers", len(result.agents)) as advance:
        for name, scored in result.agents.items():
            make_room()
            try:
                measured[name] = measure(scored.agent, study, plan, key)
            except InputError as error:
                skipped[name] = str(error)
            except Exception as error:  # one agent's failure spares the others
                skipped[name] = f"Its audit stopped with {one_line(error)}"
            advance(1)
    return pages.appendix(result, measured, skipped, TRIES, SLATES)


def measure(agent: Any, study: Study, plan: Plan, key: Array) -> Quality:
    """Replay the first runs, and compare the agent's choices with those of an exact posterior.

    That is its own model's, or failing that the one under the study's true prior.
    """
    sampler = agent.posterior if isinstance(agent, Agent) else None
    if sampler is None:
        raise InputError("It does not draw from a posterior.")
    own = _exact_model(agent.agent.posterior if isinstance(agent, Standardised) else sampler)
    if (model := _exact_model(study.problem().oracle) if own is None else own) is None:
        raise InputError("Its model has no exact posterior to compare with.")
    recording, plan = in_full_precision((_Recording(agent), plan))
    steps, runs = sorted({math.ceil(s * plan.steps) for s in SHARES}), min(RUNS, study.runs)
    state = simulation.start(recording, plan, np.arange(runs))
    found = np.empty((runs, len(steps), 2))
    for place, (first, last) in enumerate(itertools.pairwise([0, *steps])):
        state = simulation.advance(recording, plan, state, first, last)
        for run in range(runs):
            keys = jax.random.split(jax.random.fold_in(jax.random.fold_in(key, run), last))
            at = np.asarray(run), np.asarray(last)
            shares, *data = _choices(recording, model, plan, state, *at, keys[0])
            with jax.enable_x64():
                exact, ess = _exact_choices(*in_full_precision((*data, keys[1])))
            noise = math.sqrt(1 / TRIES + 1 / ess)
            found[run, place] = total_variation(np.asarray(shares), exact, noise)[:2]
    if np.isnan(found).all():
        raise InputError("No reference for its posterior passed its own checks.")
    trials = plan.trials_before(np.array(steps))
    return Quality(trials, found[..., 0], found[..., 1], own_model=own is not None)


def _exact_model(sampler: Sampler | None) -> Model | MixtureModel | None:
    """The model whose posterior the sampler draws from, if that can be computed another way."""
    model = None if sampler is None else sampler.target_model
    return model if isinstance(model, Model | MixtureModel) else None


class _Recording(Agent):
    """Plays exactly as another agent does, and also keeps every row of feedback."""

    agent: Agent

    def init(self, key: Array, spec: Spec) -> State:
        return self.agent.init(key, spec), History.empty(spec)

    def act(self, key: Array, state: State, arms: Arms) -> tuple[Array, State]:
        arm, own = self.agent.act(key, state[0], arms)
        return arm, (own, state[1])

    def update(self, state: State, feedback: Feedback) -> State:
        return self.agent.update(state[0], feedback), state[1].append(feedback)


@program
def _choices(
    recording: _Recording,
    model: Any,
    plan: Plan,
    runs: simulation.Run,
    number: Any,
    step: Any,
    key: Array,
) -> tuple[Array, Any, Arms, Spec, Feedback]:
    """One run's choice probabilities on the coming arms, and what `_exact_choices` takes."""
    run, sampler = jax.tree.map(lambda part: part[number], runs), recording.agent.posterior
    assert sampler is not None
    rounds = step * plan.batch + jnp.arange(SLATES)
    slates = jax.vmap(lambda at: plan.round(run.number, run.task, at).arms)(rounds)

    def decide(key: Array) -> Array:
        step_key, draw_key = jax.random.split(key)
        state, _ = sampler.step(step_key, run.state[0])
        return jax.vmap(lambda arms: sampler.draw(draw_key, state, arms))(slates)

    means = jax.lax.map(decide, jax.random.split(key, TRIES), batch_size=25)
    shares = jax.vmap(shares_won, (1, 0))(means, slates.available)
    state, rows = run.state[0], run.state[1].rows()
    agent = recording.agent
    if isinstance(agent, Standardised):  # its posterior and its prior are in standard units
        slates = jax.vmap(standard_arms, (None, 0))(state, slates)
        model = _exact_model(agent.under(state.units, state.spec).posterior) or model
        return shares, model, slates, state.spec, standard_rows(state, rows)
    return shares, model, slates, plan.environment.spec(run.task, plan.horizon), rows


def _exact_choices(
    model: Model | MixtureModel, slates: Arms, spec: Spec, rows: Feedback, key: Array
) -> tuple[np.ndarray, float]:
    """Exact Thompson sampling's choice probabilities, and the effective draws behind them.

    The probabilities are NaN if the reference fails its own checks.
    """
    if isinstance(model, MixtureModel):
        return np.asarray(_conjugate_choices(model, slates, spec, rows, key)), CONJUGATE_DRAWS
    names = [""] * model.prior_centre(spec).size
    problem = Problem(name="", model=model, spec=spec, rows=rows, names=names, slates=slates)
    reference = find_reference(problem, key, EFFORT)
    if reference.fault is not None:
        return np.full(slates.available.shape, np.nan), 1
    return np.asarray(choice_probabilities(problem, reference.draws)), reference.ess


@light_program
def _conjugate_choices(
    model: MixtureModel, slates: Arms, spec: Spec, rows: Feedback, key: Array
) -> Array:
    exact, first = ConjugateBeta(model), jax.tree.map(lambda part: part[0], slates)
    rates = exact.draws(key, exact.observe(exact.init(key, spec), rows), first, CONJUGATE_DRAWS)
    return jax.vmap(shares_won, (None, 0))(rates, slates.available)
