"""Inverse link functions in NumPy, from a predictor to a mean reward."""

import math
from collections.abc import Callable

import numpy as np

LARGEST_LOG = 60.0
INVERSE_LINKS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "identity": lambda predictor: predictor,
    "logit": lambda predictor: 1 / (1 + np.exp(np.minimum(-predictor, 700))),
    "probit": lambda predictor: np.vectorize(math.erfc)(-predictor / math.sqrt(2)) / 2,
    "log": lambda predictor: np.exp(np.minimum(predictor, LARGEST_LOG)),
    "softplus": lambda predictor: np.logaddexp(predictor, 0),
}
