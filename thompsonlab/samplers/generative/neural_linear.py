"""A Gaussian belief about each arm, centred on a network's prediction."""

from typing import NamedTuple

import jax
from jax import Array

from thompsonlab.errors import require_positive
from thompsonlab.models.base import Arms, Feedback, Spec
from thompsonlab.models.rates.counts import Counts
from thompsonlab.models.sequence.base import SequenceModel, attributes_of
from thompsonlab.samplers.base import Sampler


class Predicted(NamedTuple):
    """Every arm's predicted mean reward before any outcome, and its counts."""

    means: Array
    counts: Counts


class NeuralLinear(Sampler):
    """Exact draws under a Gaussian prior around a network's predicted rate, with Gaussian noise.

    Attributes:
        model: Predicts an arm's first outcome from its attributes.
        prior_sd, noise_sd: The standard deviations of the prior, and of one reward.
    """

    model: SequenceModel
    prior_sd: float = 1.0
    noise_sd: float = 0.5

    uses_features = False

    def __check_init__(self) -> None:
        require_positive("prior_sd", self.prior_sd)
        require_positive("noise_sd", self.noise_sd)

    def init(self, key: Array, spec: Spec) -> Predicted:
        self.model.check(spec)
        prefixes = jax.vmap(lambda arm: self.model.start(arm, 1))(attributes_of(spec))
        return Predicted(jax.vmap(self.model.next_mean)(prefixes), Counts.none(spec.arms))

    def observe(self, state: Predicted, feedback: Feedback) -> Predicted:
        return state._replace(counts=state.counts.add(feedback))

    def draw(self, key: Array, state: Predicted, arms: Arms) -> Array:
        sd = self.noise_sd / (self._prior_trials + state.counts.trials) ** 0.5
        return self.estimate(state, arms) + sd * jax.random.normal(key, sd.shape)

    def estimate(self, state: Predicted, arms: Arms) -> Array:
        total = self._prior_trials * state.means + state.counts.rewards
        return total / (self._prior_trials + state.counts.trials)

    @property
    def _prior_trials(self) -> float:
        return (self.noise_sd / self.prior_sd) ** 2
