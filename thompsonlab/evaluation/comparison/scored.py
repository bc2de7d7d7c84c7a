"""One agent of a comparison, once it has played."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from thompsonlab.agents.base import Agent, AnyAgent
from thompsonlab.evaluation.simulation.blocks import Played


@dataclass(frozen=True)
class Scored:
    """One agent, its runs, and the mean regret of each candidate's settings if it was tuned.

    `picked` is the name and settings that it stood for, if it is `auto`.
    `training_seconds` is how long its network took to train, even if a cache has held it since.
    """

    agent: AnyAgent
    about: str
    settings: Mapping[str, Any]
    played: Played
    tuning: Sequence[tuple[Mapping[str, Any], float]] = ()
    picked: Mapping[str, Any] | None = None
    training_seconds: float | None = None

    @property
    def regret(self) -> np.ndarray:
        """(runs,) At the horizon."""
        return self.played.curves["regret"][:, -1]

    @property
    def uses_features(self) -> bool:
        """False only if the agent is known to ignore them."""
        return not isinstance(self.agent, Agent) or self.agent.uses_features
