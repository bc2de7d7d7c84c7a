"""Exact draws of click rates under a prior that is a mixture of Betas."""

from typing import NamedTuple

import equinox as eqx
import jax
import numpy as np
import scipy
from jax import Array

from thompsonlab.errors import InputError
from thompsonlab.models.base import Arms, Feedback, Spec, same_as
from thompsonlab.models.exported import Betas, Export
from thompsonlab.models.rates.beta_bernoulli import BetaBernoulli
from thompsonlab.models.rates.beta_mixture import BetaMixture
from thompsonlab.models.rates.counts import Counts
from thompsonlab.models.sequence.base import attributes_of
from thompsonlab.models.sequence.mixture import MixtureModel
from thompsonlab.samplers.base import Sampler, Totals, estimates_of_rows


class Rates(NamedTuple):
    """Every arm's prior and counts."""

    priors: BetaMixture
    counts: Counts

    def posterior(self) -> BetaMixture:
        """Every arm's exact posterior."""
        return self.priors.updated(self.counts)


class ConjugateBeta(Sampler):
    """Draw each arm's rate from its exact posterior under a Beta prior or a mixture of them.

    This is also what PS-AR tends to, on the same model, as it generates more and more outcomes.

    Attributes:
        model: Gives each arm's prior, stated or learned. By default, the uniform prior.
    """

    model: MixtureModel = eqx.field(default_factory=BetaBernoulli)

    uses_features = False
    double_precision = True
    sequence_model = same_as("model")

    def __check_init__(self) -> None:
        if not isinstance(self.model, MixtureModel):
            raise InputError("ConjugateBeta needs Beta priors: a BetaBernoulli or a BetaMixtureNN.")

    @property
    def keeps_totals(self) -> bool:
        model = self.model
        return isinstance(model, BetaBernoulli) and bool((np.array(model.prior[1:]) == 1).all())

    def init(self, key: Array, spec: Spec) -> Rates:
        self.model.check(spec)
        return Rates(jax.vmap(self.model.encode)(attributes_of(spec)), Counts.none(spec.arms))

    def observe(self, state: Rates, feedback: Feedback) -> Rates:
        return state._replace(counts=state.counts.add(feedback))

    def draw(self, key: Array, state: Rates, arms: Arms) -> Array:
        return state.posterior().sample(key)

    def estimate(self, state: Rates, arms: Arms) -> Array:
        return state.posterior().mean()

    def fitted(self, state: Rates, rows: Feedback, arms: int) -> Array:
        return estimates_of_rows(self, state, rows, arms)

    def prior_conflict(self, state: Rates, means: np.ndarray) -> str | None:
        if not isinstance(self.model, BetaBernoulli):  # a learned prior is not the user's to mend
            return None
        rates = means.astype(float).clip(1e-300, 1 - 1e-16)[:, None]
        return self.model.prior_conflict(np.log(rates) - np.log1p(-rates))

    def totals(self, state: Rates) -> Totals:
        rewards, trials = map(np.asarray, state.counts)
        return Totals(rewards, trials, np.full(len(trials), -1.0))

    def closed_form(self, state: Rates) -> Export | None:
        log_weights, alpha, beta = (np.asarray(part, float) for part in state.priors)
        rewards, trials = (np.asarray(part)[:, None] for part in state.counts)
        after = alpha + rewards, beta + trials - rewards
        log_weights = log_weights + scipy.special.betaln(*after) - scipy.special.betaln(alpha, beta)
        return Export(Betas(scipy.special.softmax(log_weights, 1), *after))
