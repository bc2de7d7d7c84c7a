"""Any model as an environment: each run's parameters are a draw from its prior."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.environments.base import Environment, Round, all_available
from thompsonlab.errors import InputError, require_range
from thompsonlab.models.base import Feedback, Model, Spec, widest_outcome
from thompsonlab.models.outcomes import Outcome
from thompsonlab.models.programs.program import as_model


class PriorPredictive(Environment):
    """Tasks from a model's prior, and rewards from its likelihood. Agents may assume another.

    Args:
        model: A `Model`, a NumPyro function or a PyMC model. Its prior must not be flat.
        arms: The number of arms.
        context: A user's features: so many standard normal numbers, or a random row of this matrix.
            A 1 follows them, as it does for a live agent.
        outcome: The kind of reward. By default, the widest that the model takes.

    Raises:
        InputError: If the prior cannot be drawn from, or the model does not take such rewards.

    Examples:
        >>> world = tl.PriorPredictive(tl.PooledSegments(spread=1.0), arms=3, context=np.eye(4))
        >>> study = tl.Study(name="segments", environment=world, agents=["random", "laplace-ts"])
        >>> list(tl.compare(study, runs=16, horizon=300).agents)
        ['laplace-ts', 'random']
    """

    model: Model
    users: np.ndarray | None
    shape: Spec

    def __init__(
        self, model: Any, arms: int, context: Any = 0, outcome: Outcome | None = None
    ) -> None:
        require_range("arms", arms, 1, 100_000)
        self.users = None if np.ndim(context) == 0 else np.asarray(context, float)
        if self.users is None:
            require_range("context", context, 0, 2000)
        elif self.users.ndim != 2 or not len(self.users) or not np.isfinite(self.users).all():
            raise InputError("context must be a count, or a matrix of numbers with a row a user.")
        size, self.trials = 1 + (context if self.users is None else self.users.shape[1]), 1
        self.model = as_model(model).sized(Spec(arms, size, 1, 1))
        if not getattr(self.model, "proper", True):
            raise InputError(
                "No task can be drawn from a flat prior, or from one that a factor or a fixed "
                "observation changes; state each variable's prior as a distribution."
            )
        blank = Spec(arms, size, 1, 1, single=True, context=size)
        self.shape = widest_outcome(self.model, blank, outcome)

    @property
    def true_model(self) -> Model:
        return self.model

    def init(self, key: Array) -> Array:
        return self.model.sample_prior(key, self.shape)

    def spec(self, task: Array, horizon: int) -> Spec:
        shape, distinct = self.shape, None
        if shape.outcome == "binary" and (self.users is not None or shape.features == 1):
            distinct = shape.arms * (1 if self.users is None else len(self.users))
        others = {"outcome": shape.outcome, "context": shape.context}
        return self.spec_of(horizon, shape.arms, shape.features, distinct, **others)

    def round(self, key: Array, task: Array) -> Round:
        (user_key, pay_key), count = jax.random.split(key), self.shape.arms
        if self.users is None:
            user = jax.random.normal(user_key, (self.shape.features - 1,))
        else:
            user = jax.random.choice(user_key, jnp.asarray(self.users))
        arms = all_available(jnp.tile(jnp.append(user, 1), (count, 1)))
        rows = Feedback(jnp.arange(count), arms.features, jnp.zeros(count), jnp.ones(count), True)
        paid = self.model.sample_reward(pay_key, task, rows)
        return Round(arms, self.model.mean_reward(task, arms), paid)
