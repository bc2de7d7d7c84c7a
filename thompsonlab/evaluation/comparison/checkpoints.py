"""Auditing each agent's sampler on the histories that the agent itself made."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.agents.base import Agent
from thompsonlab.errors import InputError
from thompsonlab.evaluation.comparison import checkpoints_report as pages
from thompsonlab.evaluation.comparison.checkpoints_report import Quality
from thompsonlab.evaluation.comparison.ranking import Ranking
from thompsonlab.evaluation.comparison.study import Appendix
from thompsonlab.evaluation.quality.chains import Effort
from thompsonlab.evaluation.quality.choices import choice_probabilities, shares_won, total_variation
from thompsonlab.evaluation.quality.problem import Problem, in_full_precision
from thompsonlab.evaluation.quality.reference import find_reference
from thompsonlab.evaluation.simulation import compiled_loop as simulation
from thompsonlab.evaluation.simulation.plan import Plan
from thompsonlab.models.base import Arms, Feedback, Spec
from thompsonlab.models.sequence.mixture import MixtureModel
from thompsonlab.runtime.compile_room import make_room
from thompsonlab.runtime.keys import root_key
from thompsonlab.runtime.programs import program
from thompsonlab.runtime.progress import progress_bar
from thompsonlab.samplers.base import ParameterSampler, Sampler, State
from thompsonlab.samplers.conjugate.beta import ConjugateBeta
from thompsonlab.samplers.generative.ps_ar import PSAR
from thompsonlab.samplers.generative.shared_effect import SharedEffect
from thompsonlab.samplers.history import History

RUNS, SLATES, TRIES = 4, 16, 2000
SHARES = 0.05, 0.25, 1.0  # of the horizon
EFFORT = Effort(chains=4, length=2000, warm_up=50, wanted_ess=2500)


def audit_agents(result: Ranking) -> Appendix:
    """Replay a few runs of each agent, and set its sampler's quality beside its regret and cost."""
    plan, key = result.study.plan(), root_key(result.study.seed, "audit of agents")
    measured, skipped = {}, {}
    with progress_bar("Auditing the agents' samplers", len(result.agents)) as advance:
        for name, scored in result.agents.items():
            make_room()
            try:
                measured[name] = measure(scored.agent, plan, min(RUNS, result.study.runs), key)
            except InputError as error:
                skipped[name] = str(error)
            advance(1)
    return pages.appendix(result, measured, skipped, TRIES, SLATES)


def measure(agent: Any, plan: Plan, runs: int, key: Array) -> Quality:
    """Replay the first runs. Refuses an agent whose exact posterior is not known."""
    sampler = agent.posterior if isinstance(agent, Agent) else None
    if sampler is None:
        raise InputError("It does not act on a posterior that can be read.")
    if not (isinstance(sampler, ParameterSampler) or _has_beta_priors(sampler)):
        raise InputError("Its model has no exact posterior to compare with.")
    recording, plan = in_full_precision((_Recording(agent), plan))
    steps = sorted({math.ceil(share * plan.steps) for share in SHARES})
    state, found = (
        simulation.start(recording, plan, np.arange(runs)),
        np.empty((runs, len(steps), 2)),
    )
    for place, (first, last) in enumerate(zip([0, *steps], steps, strict=False)):
        state = simulation.advance(recording, plan, state, first, last)
        for run in range(runs):
            keys = jax.random.split(jax.random.fold_in(jax.random.fold_in(key, run), last))
            looked = _look(recording, plan, state, np.asarray(run), np.asarray(last), keys[0])
            with jax.enable_x64():
                found[run, place] = _from_exact(sampler, *looked, keys[1])
    return Quality(plan.trials_before(np.array(steps)), found[..., 0], found[..., 1])


class _Recording(Agent):
    """Plays exactly as another agent does, and keeps the feedback, which that one may not."""

    agent: Agent

    def init(self, key: Array, spec: Spec) -> State:
        return self.agent.init(key, spec), History.empty(spec)

    def act(self, key: Array, state: State, arms: Arms) -> tuple[Array, State]:
        arm, own = self.agent.act(key, state[0], arms)
        return arm, (own, state[1])

    def update(self, state: State, feedback: Feedback) -> State:
        return self.agent.update(state[0], feedback), state[1].append(feedback)


@program
def _look(
    recording: _Recording, plan: Plan, runs: simulation.Run, number: Any, step: Any, key: Array
) -> tuple[Array, Arms, Spec, Feedback]:
    """One run's choice probabilities on the coming rounds' arms, those arms, and its data."""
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
    return shares, slates, plan.environment.spec(run.task, plan.horizon), run.state[1].rows()


def _from_exact(
    sampler: Any, shares: Array, slates: Arms, spec: Spec, rows: Feedback, key: Array
) -> tuple[float, float]:
    model, slates, spec, rows = in_full_precision((sampler.model, slates, spec, rows))
    given = {"name": "a checkpoint", "model": model, "spec": spec, "rows": rows}
    if _has_beta_priors(sampler):
        problem = Problem(**given, names=[""] * spec.arms, arms=range(spec.arms))
        reference = find_reference(problem, key, EFFORT)
        exact = jax.vmap(shares_won, (None, 0))(
            jnp.asarray(reference.draws.pooled), slates.available
        )
    else:
        problem = Problem(**given, names=[""] * model.prior_centre(spec).size, slates=slates)
        reference = find_reference(problem, key, EFFORT)
        exact = jnp.asarray(choice_probabilities(problem, reference.draws))
    if reference.fault is not None:
        return np.nan, np.nan
    noise = math.sqrt(1 / TRIES + 1 / reference.ess)
    return total_variation(np.asarray(shares), np.asarray(exact), noise)[:2]


def _has_beta_priors(sampler: Sampler) -> bool:
    aims_at_rates = isinstance(sampler, ParameterSampler | PSAR | ConjugateBeta)
    aims_at_rates |= isinstance(sampler, SharedEffect) and sampler.points == 1
    return aims_at_rates and isinstance(getattr(sampler, "model", None), MixtureModel)
