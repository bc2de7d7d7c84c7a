"""Every agent and sampler that has a name. Each family of methods lists its own."""

from thompsonlab.registry import clicks, gradient, regression, rewards, sequence

_FAMILIES = regression, gradient, rewards, clicks, sequence

AGENTS = {name: entry for family in _FAMILIES for name, entry in family.AGENTS.items()}
SAMPLERS = {name: entry for family in _FAMILIES for name, entry in family.SAMPLERS.items()}
