"""A log's checks, its policies' values, and the verdict that they earn."""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from thompsonlab.data.event_log import Events
from thompsonlab.evaluation.offline import checks
from thompsonlab.evaluation.offline.comparing import (
    PolicyComparison,
    PolicyRanking,
    difference,
    rank,
)
from thompsonlab.evaluation.offline.intervals import Estimate
from thompsonlab.evaluation.offline.valuing import Valued, value_logged
from thompsonlab.evaluation.offline.visibility import visibilities


@dataclass(frozen=True, repr=False)
class ReplayVerdict:
    """What a log says of some agents and policies.

    Attributes:
        events: The log.
        logged: What the logging policy itself earned.
        agents: Each one's estimates.
        rankings: One for the fixed policies and one for the agents that learn, of those that are
            present. The first is the verdict's: the fixed policies', unless only the others
            have something to compare.
        withheld: Why there is no verdict. Empty unless a check failed.
    """

    events: Events
    logged: Estimate
    agents: Mapping[str, Valued]
    rankings: list[PolicyRanking]
    withheld: list[str]

    @property
    def winner(self) -> str | None:
        """The one that is clearly ahead of all that it was ranked with."""
        rivals = self.rankings[0].rivals.values() if self.rankings else ()
        return self.rankings[0].leader if rivals and all(r.clear for r in rivals) else None

    @functools.cached_property
    def positions(self) -> pd.DataFrame | None:
        """For a log of top lists: each position's events, mean reward and visibility."""
        return None if self.events.positions is None else visibilities(self.events)

    def ranked(self) -> dict[str, Valued]:
        """Fixed policies and then agents that learn, each with the highest estimate first."""
        return _ranked(self.agents)


def judge(events: Events, agents: Mapping[str, Valued]) -> ReplayVerdict:
    """Check the log, withhold the intervals that it cannot support, and compare."""
    logged = value_logged(events)
    agents = {name: _against(agent, logged) for name, agent in agents.items()}
    if faults := checks.unmeasurable(events):
        logged = logged.withheld()
    if faults := faults + checks.misassigned(events):
        agents = {name: agent.withheld() for name, agent in agents.items()}
    kinds = [
        {name: agent for name, agent in _ranked(agents).items() if agent.learns == learns}
        for learns in (False, True)
    ]
    rankings = sorted((rank(kind) for kind in kinds if kind), key=lambda each: not each.rivals)
    withheld = (faults or checks.dominated(events)) + checks.unsettled(events)
    if rankings and not faults:
        first = rankings[0]
        withheld += first.reasons
        if not (first.rivals or agents[first.leader].supported):
            withheld.append(f"The log has too little overlap with {first.leader} to judge it.")
    rankings = [_unproven(r, bool(faults)) if withheld or r.reasons else r for r in rankings]
    return ReplayVerdict(events, logged.estimate, agents, rankings, withheld)


def _against(agent: Valued, logged: Valued) -> Valued:
    """A fixed policy with its gain over the logged one."""
    if agent.learns:
        return agent
    gain, (least, most) = difference(agent, logged), agent.weighted.events.limits
    earned, low, high = np.nan_to_num(logged.estimate, nan=logged.estimate.value).tolist()
    gain = gain.within(least - high, most - low)
    if not math.isnan(gain.value):  # the policy's own value may have been moved inside the limits
        value = agent.estimate.value - earned
        gain = Estimate(value, min(gain.low, value), max(gain.high, value))
    return replace(agent, over_logged=gain if agent.supported else gain.withheld())


def _unproven(ranking: PolicyRanking, unsound: bool) -> PolicyRanking:
    """With no clear lead, and with no intervals either if those are `unsound`."""
    rivals = {
        name: PolicyComparison(gain.withheld() if unsound else gain, False)
        for name, (gain, _) in ranking.rivals.items()
    }
    return replace(ranking, rivals=rivals)


def _ranked(agents: Mapping[str, Valued]) -> dict[str, Valued]:
    def place(name: str) -> tuple[bool, float]:
        value = agents[name].estimate.value
        return agents[name].learns, math.inf if math.isnan(value) else -value

    return {name: agents[name] for name in sorted(agents, key=place)}
