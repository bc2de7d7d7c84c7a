"""Split what `horizon-aware` loses in a backtest between the log's noise, the prior and the policy.

Usage: python benchmarks/regret_split.py upworthy, or your own log. The slates are the
backtest's: 10 items, for 10,000 impressions in tens.
"""

import argparse
import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from charge_floor import charge_floor
from jax import Array

from thompsonlab.agents.horizon_aware import index
from thompsonlab.commands.backtest import CUTS
from thompsonlab.data.click_log import Columns
from thompsonlab.data.periods import open_log, split_by_time
from thompsonlab.environments.base import all_available
from thompsonlab.environments.slates import Slates
from thompsonlab.evaluation.clicks.learning import learner_for
from thompsonlab.evaluation.clicks.period_study import SLATE, make_slates, period_study
from thompsonlab.evaluation.comparison.scoring import score
from thompsonlab.models.items.prior_fitting import Fit
from thompsonlab.models.items.text_encoder import DEFAULT_ENCODER
from thompsonlab.models.rates.beta_mixture import BetaMixture
from thompsonlab.models.rates.shared_effect import Linked, effect_grid
from thompsonlab.models.variates import binomial
from thompsonlab.registry.learned_prior import LearnedPrior
from thompsonlab.registry.lineup import read_lineup
from thompsonlab.registry.names import AGENTS
from thompsonlab.samplers.generative.shared_effect import SharedEffect

HORIZON, BATCH = 10_000, 10
RIVALS = {
    "uniform-ts": {"agent": "uniform-ts"},
    **{
        f"log bonus, scale {s}": {"agent": "horizon-aware", "bonus": "log", "scale": s}
        for s in (0.7, 1)
    },
}


class PriorsWorld(Slates):
    """Each run draws its items' rates from the belief.

    With `logged` at 1, they are then replaced by the rates that a log of each item's own number of
    impressions would show, as a backtest's are.
    """

    belief: SharedEffect
    impressions: Array
    logged: float

    def init(self, key):
        slate_key, rate_key, log_key = jax.random.split(key, 3)
        slate = super().init(slate_key)
        priors = self.belief.priors(jnp.asarray(self.attributes)[slate])
        rates = Linked.of(priors, self.belief.points).sample(rate_key)
        shown = jnp.asarray(self.impressions)[slate]
        return slate, jnp.where(self.logged, binomial(log_key, shown, rates) / shown, rates)

    def spec(self, task, horizon):
        return super().spec(task[0], horizon)

    def round(self, key, task):
        return self.clicks(key, all_available(jnp.ones((len(task[0]), 1))), task[1])


def floors(belief, slates, count):
    """The bound on some slates, for an agent that is told the shared effect."""
    passed = np.exp(effect_grid(belief.points)[1]).cumsum()
    points = np.searchsorted(passed, (np.arange(count) + 0.5) / count)
    for slate, point in zip(slates.slates, points, strict=False):
        parts = belief.priors(slates.attributes[slate])
        prior = BetaMixture(
            *(part.reshape(len(slate), belief.points, -1)[:, point] for part in parts)
        )
        means, indices = prior.mean(), index(prior.mean(), prior.variance(), HORIZON)
        low, high = float(means.max()) / 4, min(1.1 * float(indices.max()), 1)
        yield charge_floor(prior, HORIZON // BATCH, BATCH, low, high)


def lost(study, agents):
    scored = score(study, read_lineup(agents, AGENTS, tune=False), 1, {}).agents
    return {name: agent.regret for name, agent in scored.items()}


def show(name, *signed):
    """Print the sum of some independent samples' means, and its standard error."""
    error = np.linalg.norm([scipy.stats.sem(sample) for sample in signed])
    print(f"| {name} | {sum(map(np.mean, signed)):.2f} ± {error:.2f} |", flush=True)


def main(log, cuts, validation, encoder, runs, floor_slates, seed):
    items = open_log(log, Columns())
    *earlier, later = split_by_time(items, cuts)[: 2 if validation else 3]
    before, during = items.take(np.concatenate(earlier)), items.take(later)
    fit = Fit(learner_for(items, encoder, "beta-mixture", 0, True, seed), before)
    dealt = make_slates("chosen", during, SLATE, False, seed)
    study = period_study(
        fit, dealt, False, BATCH, horizon=HORIZON, runs=runs, seed=seed, checkpoints=()
    )
    slates, belief = study.environment, LearnedPrior(fit, study.times).sampler()

    print("| Clicks lost | Mean ± se |\n|---|---|")
    rivals = lost(study, {"horizon-aware": {}, **RIVALS})
    show("On logged rates", real := rivals.pop("horizon-aware"))
    for name, regret in rivals.items():
        show(f"{name}, on logged rates", regret)
        show(f"{name}, less horizon-aware", regret - real)

    tables = slates.attributes, slates.rates, slates.slates, belief, during["impressions"]
    worlds = (PriorsWorld(*tables, logged, trials=BATCH) for logged in (1.0, 0.0))
    noisy, own = (
        lost(dataclasses.replace(study, environment=world), ["horizon-aware"])["horizon-aware"]
        for world in worlds
    )
    show("On the prior's rates, with a log's noise", noisy)
    show("On the prior's rates", own)
    show("The floor", floor := np.fromiter(floors(belief, slates, floor_slates), float))
    show("The prior's part", real, -noisy)
    show("The noise's part", noisy - own)
    show("The policy's part, at most", own, -floor)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log")
    parser.add_argument(
        "--cuts", type=float, nargs=2, default=CUTS, help="validation's start and end"
    )
    parser.add_argument("--validation", action="store_true", help="play it, not the test period")
    parser.add_argument("--encoder", default=DEFAULT_ENCODER)
    parser.add_argument("--runs", type=int, default=4000)
    parser.add_argument("--floor-slates", type=int, default=24)
    parser.add_argument("--seed", type=int, default=26)
    main(**vars(parser.parse_args()))
