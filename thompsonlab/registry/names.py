"""Every agent and sampler that has a name. Each family of methods lists its own."""

from thompsonlab.registry.catalogue import (
    choosing,
    clicks,
    experiments,
    gradient,
    nonlinear,
    regression,
    rewards,
    sequence,
)

_FAMILIES = regression, gradient, rewards, clicks, sequence, nonlinear, experiments

AGENTS = {name: entry for family in _FAMILIES for name, entry in family.AGENTS.items()}
AGENTS |= choosing.agents_on(AGENTS)
SAMPLERS = {name: entry for family in _FAMILIES for name, entry in family.SAMPLERS.items()}
