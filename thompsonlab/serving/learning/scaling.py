"""Standard units for an agent whose prior was not made for the data's own.

It sees centred features with an sd of about 1. A linear model sees rewards whose sd is that of its
noise, and a model of clicks or counts has the prior of its intercept moved to their level.
"""

from typing import Any, NamedTuple, Self

import jax
import numpy as np
import scipy

from thompsonlab.agents.base import Agent
from thompsonlab.agents.ucb import UCB
from thompsonlab.models.base import crossed
from thompsonlab.models.regression.autoscaling import PRIOR_SD, UNKNOWN_SPREAD
from thompsonlab.models.regression.families import Bernoulli, Family, Gaussian
from thompsonlab.models.regression.gaussian_prior import GaussianPrior
from thompsonlab.models.regression.links import Log, Logit, Probit
from thompsonlab.models.regression.unknown_noise import UnknownNoise
from thompsonlab.serving.learning.feedback_rows import FEATURES, REWARDS, SCATTER, TRIALS
from thompsonlab.serving.learning.units import Units

LINKS: dict[type, Any] = {  # SciPy's are looked up late, as it takes a while to import
    Logit: lambda rate: scipy.special.logit(rate),
    Probit: lambda rate: scipy.special.ndtri(rate),
    Log: np.log,
}


def parts_of(agent: Any, kind: type) -> list[Any]:
    """The agent's components of this class."""
    leaves = jax.tree.leaves(agent, is_leaf=lambda part: isinstance(part, kind))
    return [leaf for leaf in leaves if isinstance(leaf, kind)]


class Scaling(NamedTuple):
    """The units of a row's parts.

    Attributes:
        items, context: Of the arm's numbers and the user's, without their closing ones.
        rewards: Of a trial's reward. Its width is 0 unless the agent's model is linear.
        trials: How many trials these were learned from.
    """

    items: Units
    context: Units
    rewards: Units
    trials: float

    @classmethod
    def of(cls, agent: Agent, rows: np.ndarray, context: int) -> Self:
        """From rows of feedback, whose features are crossed with so many of a user's."""
        items, users = _sides(rows, context)
        return cls.of_parts(agent, items[:, :-1], users[:, :-1], rows)

    @classmethod
    def of_parts(cls, agent: Agent, items: np.ndarray, users: np.ndarray, rows: np.ndarray) -> Self:
        """From each row's numbers for the arm and for the user, and its other columns."""
        trials, scatter = rows[:, TRIALS], rows[:, SCATTER]
        means = rows[:, [REWARDS]] / trials[:, None]
        rewards = Units.of(means, trials)
        squares = trials @ (means[:, 0] - rewards.centres) ** 2 + scatter.clip(0).sum()
        looks = np.where(scatter < 0, 1, trials).sum()
        sd = np.sqrt(squares / max(looks - 1, 1)) or UNKNOWN_SPREAD
        noise = _linear_noise(agent)
        rewards = rewards._replace(widths=np.array([sd / noise if noise else 0.0]))
        return cls(Units.of(items, trials), Units.of(users, trials), rewards, float(trials.sum()))

    def outgrown_by(self, rows: np.ndarray, trials: float) -> bool:
        """Whether new rows, which make so many trials in all, call for new units."""
        items, users = _sides(rows, len(self.context.centres) + 1)
        return (
            trials >= 2 * self.trials
            or self.items.surprised_by(items[:, :-1])
            or self.context.surprised_by(users[:, :-1])
            or self.rewards.surprised_by(rows[:, [REWARDS]] / rows[:, [TRIALS]])
        )

    @property
    def line(self) -> tuple[float, float]:
        """The reward that the agent sees as 0, and the difference that it sees as 1."""
        (centre,), (width,) = self.rewards[:2]
        return (centre, width) if width else (0.0, 1.0)

    def standard(self, rows: np.ndarray) -> np.ndarray:
        """Rows of feedback as the agent is to see them."""
        (zero, unit), scaled = self.line, rows.copy()
        items, users = _sides(rows, len(self.context.centres) + 1)
        scaled[:, FEATURES] = crossed(self.items.standard(items), self.context.standard(users))
        scaled[:, REWARDS] = (rows[:, REWARDS] - zero * rows[:, TRIALS]) / unit
        scaled[:, SCATTER] = np.where(rows[:, SCATTER] < 0, -1, rows[:, SCATTER] / unit**2)
        return scaled

    def levelled(self, agent: Agent) -> Agent:
        """The agent, with a prior on its intercept that reaches the level of every arm."""
        family = next(iter(parts_of(agent, Family)), None)
        size = (len(self.items.centres) + 1) * (len(self.context.centres) + 1)
        mean, sd = np.zeros(size), np.ones(size)
        (level,), (unit,), (reach,) = self.rewards
        sd[-1] = PRIOR_SD + (reach / unit if unit else 0)
        if link := LINKS.get(type(getattr(family, "link", None))):
            half = 0.5 / (self.trials + 1)
            mean[-1] = link(
                np.clip(level, half, 1 - half if isinstance(family, Bernoulli) else None)
            )

        def moved(part: Any) -> Any:
            return GaussianPrior(mean, sd) if isinstance(part, GaussianPrior) else part

        return jax.tree.map(moved, agent, is_leaf=lambda part: isinstance(part, GaussianPrior))


def _sides(rows: np.ndarray, context: int) -> tuple[np.ndarray, np.ndarray]:
    """The arm's numbers and the user's, each with its closing 1."""
    features = rows[:, FEATURES]
    return features[:, context - 1 :: context], features[:, -context:]


def _linear_noise(agent: Agent) -> float | None:
    """The sd that the agent expects of its noise, if its rewards may be put in any unit."""
    if isinstance(agent, UCB):
        return 0.5
    family = next(iter(parts_of(agent, Family)), None)
    if isinstance(family, Gaussian):
        return float(family.noise_sd)
    return 1.0 if isinstance(family, UnknownNoise) else None
