"""Gaussian processes and networks, which learn their own features."""
