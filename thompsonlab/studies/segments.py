"""Studies of arms shown to segments of users, with and without anything to pool."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from thompsonlab.environments.base import Environment, Round, all_available
from thompsonlab.errors import require_range
from thompsonlab.evaluation.comparison.study import Study
from thompsonlab.models.base import Spec
from thompsonlab.models.regression.glm import GLM

LEVEL, SEGMENT_SD = -1.0, 0.7
AGENTS = "pooled-ts", "hierarchical-ts", "laplace-hmc-ts", "uniform-ts"


class Segments(Environment):
    """A click's logit is a level plus normal effects of the segment, the arm and the pair."""

    arms: int = eqx.field(static=True)
    segments: int = eqx.field(static=True)
    arm_sd: float
    interaction_sd: float

    def init(self, key: Array) -> Array:
        noise = jax.random.normal(key, (self.segments + 1, self.arms + 1))
        effects = SEGMENT_SD * noise[1:, :1] + self.arm_sd * noise[:1, 1:]
        return jax.nn.sigmoid(LEVEL + effects + self.interaction_sd * noise[1:, 1:])

    def spec(self, task: Array, horizon: int) -> Spec:
        size = self.segments + 1
        return self.spec_of(horizon, self.arms, size, self.arms * self.segments, context=size)

    def round(self, key: Array, task: Array) -> Round:
        user_key, click_key = jax.random.split(key)
        segment = jax.random.randint(user_key, (), 0, self.segments)
        features = jnp.append(jax.nn.one_hot(segment, self.segments), 1)
        arms = all_available(jnp.tile(features, (self.arms, 1)))
        return self.clicks(click_key, arms, task[segment])


def segments(arms: int = 5, segments: int = 8) -> Study:
    """Arms that rank much alike in every segment of users, so that pooling them pays."""
    return _study("segments", arms, segments, arm_sd=0.5, interaction_sd=0.1)


def unlike_segments(arms: int = 5, segments: int = 8) -> Study:
    """Each segment has its own best arm, so pooling has nothing to find and must do no harm."""
    return _study("unlike-segments", arms, segments, arm_sd=0.0, interaction_sd=1.0)


def _study(name: str, arms: int, segments: int, arm_sd: float, interaction_sd: float) -> Study:
    require_range("arms", arms, 1, 100)
    require_range("segments", segments, 1, 100)
    about = (
        f"{arms} arms are shown to users from {segments} segments. A click's logit is {LEVEL:g} "
        f"plus normal effects, drawn in each run: of the segment (sd {SEGMENT_SD}), the arm "
        f"({arm_sd:g}) and the pair ({interaction_sd:g}). laplace-hmc-ts gives each arm weights of "
        "its own, and uniform-ts ignores the segments."
    )
    environment, model = Segments(arms, segments, arm_sd, interaction_sd), GLM(per_arm=True)
    return Study(
        name=name,
        about=about,
        environment=environment,
        model=model,
        agents=AGENTS,
        horizon=2000,
        runs=32,
    )
