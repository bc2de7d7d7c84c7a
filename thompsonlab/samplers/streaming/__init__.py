"""Approximations in bounded memory, for traffic that never ends."""
