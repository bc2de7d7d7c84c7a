"""Beta posteriors on counts that fade, for click rates that drift (Raj and Kalyani 2017)."""

import jax
from jax import Array

from thompsonlab.errors import require_positive
from thompsonlab.models.base import Arms, Feedback, Spec, same_as
from thompsonlab.models.rates.counts import Counts
from thompsonlab.samplers.base import Sampler


class DiscountedBeta(Sampler):
    """A uniform prior, and counts that are halved in every `half_life` trials of all the arms."""

    half_life: float = 200.0

    uses_features = False
    half_life_in_trials = same_as("half_life")

    def __check_init__(self) -> None:
        require_positive("half_life", self.half_life)

    def init(self, key: Array, spec: Spec) -> Counts:
        spec.require_outcome("A Beta posterior", "binary")
        spec.require_fixed_arms("A Beta posterior")
        return Counts.none(spec.arms)

    def observe(self, state: Counts, feedback: Feedback) -> Counts:
        kept = 0.5 ** (feedback.trials.sum() / self.half_life)
        return jax.tree.map(lambda count: kept * count, state).add(feedback)

    def draw(self, key: Array, state: Counts, arms: Arms) -> Array:
        return jax.random.beta(key, 1 + state.rewards, 1 + state.failures)

    def estimate(self, state: Counts, arms: Arms) -> Array:
        return (1 + state.rewards) / (2 + state.trials)
