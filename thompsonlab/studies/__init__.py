"""The built-in studies. Each is a function of its options, whose docstring `list` shows."""
