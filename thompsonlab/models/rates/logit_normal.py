"""The mean of a rate whose logit is normal, in NumPy alone.

A logistic variable is a normal one whose sd is twice a Kolmogorov variable (Andrews and Mallows
1974). So the mean is Σ SHARES · Φ(logit's mean / √(SDS² + logit's variance)).
"""

import numpy as np

SDS = np.geomspace(0.7, 7, 12)
_TERMS = np.arange(1, 20)[:, None]
_DENSITY = -SDS * ((-1) ** _TERMS * _TERMS**2 * np.exp(-((_TERMS * SDS) ** 2) / 2)).sum(0)
SHARES = SDS * _DENSITY / (SDS @ _DENSITY)
