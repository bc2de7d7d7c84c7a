"""Models of a reward given features: families, links, priors and bases."""
