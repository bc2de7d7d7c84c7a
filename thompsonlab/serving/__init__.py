"""An agent in use: one stateful object, its records and its file."""
