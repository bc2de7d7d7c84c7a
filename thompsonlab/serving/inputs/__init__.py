"""Checking and converting what a caller passes: arms, contexts, times and rewards."""
