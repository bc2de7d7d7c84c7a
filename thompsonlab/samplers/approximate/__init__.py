"""Approximations fitted to all the data: Laplace's, and variational ones."""
