"""Experiments: lift, stopping and power."""
