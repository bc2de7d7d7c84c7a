"""How the agents of a store are doing."""
