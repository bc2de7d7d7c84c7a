"""Whether logged propensities match the traffic."""

import numpy as np
import scipy

FALSE_ALARM = 1e-4  # low, as it is tested at every look


def excess_weights(
    weights: np.ndarray, squares: np.ndarray, opportunities: np.ndarray
) -> np.ndarray:
    """(arms,) The significant relative excess of inverse propensities over events, or 0.

    A shortfall proves nothing, since an arm's propensity may have been 0 at some events.
    """
    limit = -scipy.special.ndtri(FALSE_ALARM / len(weights))
    excess = weights - opportunities
    clear = excess > limit * np.sqrt(np.maximum(squares - 2 * weights + opportunities, 0))
    large = excess > 0.01 * opportunities
    return np.where(clear & large, excess / np.maximum(opportunities, 1), 0)
