"""The figures of a replay, from which its report is written."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from thompsonlab.data.events import Events
from thompsonlab.evaluation.offline.estimators import Estimate
from thompsonlab.evaluation.offline.valuing import Valued


@dataclass(frozen=True, repr=False)
class PolicyValues:
    """Estimates for each agent and policy. `Replayed` describes the attributes."""

    events: Events
    logged: Estimate
    agents: Mapping[str, Valued]
    horizon: int
    settings: Mapping[str, Any]
    failures: Mapping[str, str]

    def ranked(self) -> dict[str, Valued]:
        """Fixed policies and then agents that learn, each with the highest estimate first."""

        def rank(name: str) -> tuple[bool, float]:
            value = self.agents[name].estimate.value
            return self.agents[name].learns, math.inf if math.isnan(value) else -value

        return {name: self.agents[name] for name in sorted(self.agents, key=rank)}
