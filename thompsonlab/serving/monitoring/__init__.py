"""Checks of a live agent's model against its data, and their warnings."""
