"""Exact posteriors in closed form."""
