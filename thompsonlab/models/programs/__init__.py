"""Users' NumPyro and PyMC programs as models."""
