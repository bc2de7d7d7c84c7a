"""PS-AR for arms that share an effect, so that one arm's clicks inform the others."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from thompsonlab.errors import require_range
from thompsonlab.models.base import Arms, Feedback, Spec, same_as
from thompsonlab.models.rates.beta_bernoulli import BetaBernoulli
from thompsonlab.models.rates.beta_mixture import BetaMixture
from thompsonlab.models.rates.counts import Counts
from thompsonlab.models.rates.shared_effect import (
    DRIFT_POINTS,
    Linked,
    flattened,
    given_effect,
)
from thompsonlab.models.sequence.base import attributes_of
from thompsonlab.models.sequence.mixture import MixtureModel
from thompsonlab.models.variates import binomial
from thompsonlab.samplers.base import Sampler


class Beliefs(NamedTuple):
    """Each arm's prior and posterior over the effect and its component, and the horizon."""

    priors: BetaMixture
    updated: BetaMixture
    counts: Counts
    horizon: Array


class SharedEffect(Sampler):
    """Generate every arm's next outcomes jointly, under one unknown shift of all their logits.

    Attributes:
        model: Gives each arm's prior before the shift.
        sd: The shift's standard deviation. At 0 the arms are independent.
        points: How many values the shift can take.
        generated: A draw is the mean of this many outcomes, or of as many as all the arms have had
            if that is more. With None it is the rate itself.
    """

    model: MixtureModel = eqx.field(default_factory=BetaBernoulli)
    sd: float = 0.0
    points: int = eqx.field(static=True, default=DRIFT_POINTS)
    generated: float | None = None

    uses_features = False
    cheap_estimate = True
    sequence_model = same_as("model")

    def __check_init__(self) -> None:
        require_range("sd", self.sd, 0, 5)
        require_range("points", self.points, 1, 1000)

    @property
    def target_model(self) -> MixtureModel | None:
        return None if self.sd > 0 else self.model  # which knows nothing of a shared effect

    def priors(self, attributes: Array) -> BetaMixture:
        """Each arm's prior at every value of the effect, as `Linked.of` takes it once updated."""
        own = jax.vmap(self.model.encode)(attributes)
        return flattened(given_effect(own, self.sd, self.points))

    def init(self, key: Array, spec: Spec) -> Beliefs:
        self.model.check(spec)
        priors = self.priors(attributes_of(spec))
        return Beliefs(priors, priors, Counts.none(spec.arms), jnp.asarray(float(spec.horizon)))

    def observe(self, state: Beliefs, feedback: Feedback) -> Beliefs:
        # Only the arms played are worked out again, as Beta functions are most of a round's cost.
        counts, played = state.counts.add(feedback), feedback.cleaned().arm
        priors, seen = jax.tree.map(lambda part: part[played], (state.priors, counts))
        updated = jax.tree.map(
            lambda whole, new: whole.at[played].set(new.astype(whole.dtype)),
            state.updated,
            priors.updated(seen),
        )
        return state._replace(updated=updated, counts=counts)

    def draw(self, key: Array, state: Beliefs, arms: Arms) -> Array:
        rate_key, count_key = jax.random.split(key)
        rates = Linked.of(state.updated, self.points).sample(rate_key)
        if self.generated is None:
            return rates
        # A fixed number would leave noise that never shrinks, so close arms would never be settled.
        generated = jnp.maximum(self.generated, jnp.floor(state.counts.trials.sum()))
        return binomial(count_key, generated, rates) / generated

    def estimate(self, state: Beliefs, arms: Arms) -> Array:
        return Linked.of(state.updated, self.points).mean()
