"""From names to agents, samplers and families of rewards."""
