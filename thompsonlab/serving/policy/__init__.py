"""An agent's beliefs as plain data, and choosing from them with NumPy alone."""
