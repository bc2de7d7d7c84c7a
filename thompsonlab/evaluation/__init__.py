"""Measures. Each folder holds one kind, with its report."""
