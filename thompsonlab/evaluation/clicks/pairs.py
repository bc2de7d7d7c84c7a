"""How often a score orders two variants of one story as their clicks did."""

from typing import NamedTuple

import numpy as np
import scipy

from thompsonlab.data.click_log import ClickLog
from thompsonlab.data.variants import contrasts

LEVELS = 0.05, 0.001
FEWEST_CONTESTS, MOST_VARIANTS = 10, 50


class Pairs(NamedTuple):
    """The number of pairs, the share ordered correctly, and its clustered standard error."""

    number: int
    accuracy: float
    se: float


def ordered_pairs(log: ClickLog, scores: np.ndarray) -> dict[str, Pairs]:
    """Accuracy on the pairs whose rates differ at each significance level. A tie counts half."""
    variants = contrasts(log).groupby("contest").head(MOST_VARIANTS)
    pairs = variants.merge(variants, on="contest").query("row_x < row_y")
    (k, n), (j, m) = ((pairs[f"clicks_{s}"], pairs[f"impressions_{s}"]) for s in "xy")
    rate = (k + j) / (n + m)
    z = (k / n - j / m) / np.sqrt(rate * (1 - rate) * (1 / n + 1 / m))
    right = (1 + np.sign(z) * np.sign(scores[pairs["row_x"]] - scores[pairs["row_y"]])) / 2
    found = {}
    for level in LEVELS:
        significant = right[z.abs() > -scipy.special.ndtri(level / 2)]
        residuals = (significant - significant.mean()).groupby(pairs["contest"]).sum()
        if len(residuals) >= FEWEST_CONTESTS:
            se = float(np.sqrt((residuals**2).sum())) / len(significant)
            found[str(level)] = Pairs(len(significant), float(significant.mean()), se)
    return found
