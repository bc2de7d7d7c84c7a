"""An agent's state, and the compiled calls that read and update it."""
