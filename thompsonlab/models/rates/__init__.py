"""Models of arms that have a rate each, and no features."""
