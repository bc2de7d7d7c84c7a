"""A mixed-effects regression on the observation model, fitted with NumPy in bounded memory."""
