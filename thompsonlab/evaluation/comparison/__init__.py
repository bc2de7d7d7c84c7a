"""Agents tuned and ranked by regret, with their calibration."""
