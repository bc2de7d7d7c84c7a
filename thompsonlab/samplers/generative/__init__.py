"""PS-AR, which draws by generating the missing rewards, and the baselines on its networks."""
