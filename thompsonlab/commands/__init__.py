"""One file for each function that a user calls."""
