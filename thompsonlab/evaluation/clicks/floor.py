"""A lower bound on Bayesian regret: V-Zero of Min, Maglaras and Moallemi (2019).

An agent that knows all future clicks, and the shared effect, but is paid its running posterior
means, does at least as well as any. A Lagrange multiplier bounds its best split of the rounds.
"""

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jax import Array

from thompsonlab.evaluation.simulation.plan import Plan
from thompsonlab.evaluation.statistics import Difference, paired_difference
from thompsonlab.models.rates.beta_mixture import BetaMixture, choose
from thompsonlab.models.rates.shared_effect import effect_grid
from thompsonlab.models.sequence.base import attributes_of
from thompsonlab.runtime.programs import light_program
from thompsonlab.samplers.generative.shared_effect import SharedEffect

MOST_CELLS, FEWEST_RUNS = 3_000_000, 20  # runs times rounds times arms
BISECTIONS = 25


def regret_floor(belief: SharedEffect, plan: Plan, runs: int, seed: int) -> Difference:
    """The bound's mean over a sample of the plan's slates, with a 95% interval."""
    runs = min(runs, max(MOST_CELLS // (plan.rounds * plan.spec.arms), FEWEST_RUNS))
    priors, offered = jax.device_get(_priors(belief, plan, np.arange(runs)))
    rng, trials = np.random.default_rng(seed), plan.environment.trials
    pairs = []
    for run in range(runs):
        prior = BetaMixture(*(part[run][offered[run]] for part in priors))
        pairs.append(relaxed_rewards(prior, plan.rounds, trials, rng))
    return paired_difference(*np.transpose(pairs))


def relaxed_rewards(
    prior: BetaMixture, rounds: int, trials: int, rng: np.random.Generator
) -> tuple[float, float]:
    """Draw rates from the prior. Gives the best arm's reward, and a bound on any agent's."""
    log_weights, alpha, beta = (np.asarray(part, float) for part in prior)
    picked = np.arange(len(alpha)), (log_weights + rng.gumbel(size=alpha.shape)).argmax(1)
    rates = rng.beta(alpha[picked], beta[picked])
    clicks = rng.binomial(trials, rates, (rounds, len(rates)))
    before = (clicks.cumsum(0) - clicks)[..., None]
    after = alpha + before, beta + trials * np.arange(rounds)[:, None, None] - before
    if alpha.shape[1] > 1:
        log_weights = log_weights + scipy.special.betaln(*after) - scipy.special.betaln(alpha, beta)
    means = (scipy.special.softmax(log_weights, -1) * after[0] / (after[0] + after[1])).sum(-1)
    paid, played = np.pad(means.cumsum(0), [(1, 0), (0, 0)]), np.arange(rounds + 1)[:, None]
    low, high = means.min(), means.max()
    for _ in range(BISECTIONS):
        multiplier = (low + high) / 2
        wanted = (paid - multiplier * played).argmax(0).sum()
        low, high = (multiplier, high) if wanted > rounds else (low, multiplier)
    bound = high * rounds + (paid - high * played).max(0).sum()
    return trials * rounds * rates.max(), trials * bound


@light_program
def _priors(
    belief: SharedEffect, plan: Plan, runs: Array | np.ndarray
) -> tuple[BetaMixture, Array]:
    """Each run's arms' priors at one draw of the effect, and which arms are on offer."""

    def one(run: Array) -> tuple[BetaMixture, Array]:
        task, spec = plan.task(run)
        key = jax.random.fold_in(plan.agent_key, run)
        point = choose(key, jnp.asarray(effect_grid(belief.points)[1]))
        priors = belief.priors(attributes_of(spec))
        parts = (part.reshape(len(part), belief.points, -1)[:, point] for part in priors)
        return BetaMixture(*parts), plan.round(run, task, jnp.zeros((), int)).arms.available

    return jax.vmap(one)(jnp.asarray(runs))
