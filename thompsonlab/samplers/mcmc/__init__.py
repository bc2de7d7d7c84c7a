"""Monte Carlo methods that follow the gradient of any differentiable model."""
