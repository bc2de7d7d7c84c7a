"""Pólya-Gamma draws from the `polyagamma` package, kept to where its methods are right.

Its default method goes wrong without a warning: at |z| over about 178, for h from 8 to 50 with a
large |z|, and for h over 50. Only its `alternate` method at h = 1 is used here, and summed.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

Floats = NDArray[np.float64]

MOST_SUMMED = 50  # a row with more trials takes the series, whose cost does not grow with them
LARGE_TILT = 40.0  # from here PG(h, z) is inverse Gaussian, to within h·e^-40 in total variation
SERIES_TERMS = 64


def exact_polya_gamma(key: Array, trials: Array, tilt: Array, *, single: bool = False) -> Array:
    """Draw PG(trials, tilt) on the host, for whole numbers of trials. Usable inside `jax.jit`."""
    del single

    # Numbers cross as their bits: the callback's thread may not share this one's double precision.
    def on_host(seed: Array, *words: Array) -> NDArray[np.uint32]:
        h, z = (np.array(part).view(tilt.dtype).reshape(tilt.shape).astype(float) for part in words)
        draws = _draw(np.random.default_rng(np.asarray(seed)), h, np.abs(z))
        return draws.astype(tilt.dtype).view(np.uint32).reshape(words[0].shape)

    seed, parts = jax.random.bits(key, (4,), jnp.uint32), (trials.astype(tilt.dtype), tilt)
    words = [jax.lax.bitcast_convert_type(part, jnp.uint32) for part in parts]
    result = jax.ShapeDtypeStruct(words[0].shape, jnp.uint32)
    drawn = jax.pure_callback(on_host, result, seed, *words, vmap_method="sequential")
    return jax.lax.bitcast_convert_type(drawn, tilt.dtype)


def _draw(rng: np.random.Generator, h: Floats, z: Floats) -> Floats:
    draws = np.where(np.isfinite(z), 0.0, np.nan)
    live = (h > 0) & np.isfinite(z)
    large = live & (z >= LARGE_TILT)
    draws[large] = rng.wald(h[large] / (2 * z[large]), h[large] ** 2 / 4)
    for rows, method in [(h <= MOST_SUMMED, _summed), (h > MOST_SUMMED, _series)]:
        if (rows := rows & live & ~large).any():
            draws[rows] = method(rng, h[rows], z[rows])
    return draws


def _summed(rng: np.random.Generator, h: Floats, z: Floats) -> Floats:
    from polyagamma import random_polyagamma

    row = np.repeat(np.arange(len(h)), np.rint(h).astype(int))
    units = random_polyagamma(1, z[row], method="alternate", random_state=rng)
    return np.bincount(row, units, minlength=len(h)).astype(float)


def _series(rng: np.random.Generator, h: Floats, z: Floats) -> Floats:
    """The defining sum of gammas, with one more gamma that has the rest's mean and variance.

    The rest holds under 1e-3 of the third cumulant, the first that this does not match exactly.
    """
    rates = 2 * np.pi**2 * (np.arange(8 * SERIES_TERMS) + 0.5) ** 2 + z[:, None] ** 2 / 2
    head, rest = rates[:, :SERIES_TERMS], rates[:, SERIES_TERMS:]
    z = np.maximum(z, 1e-6)
    mean, variance = np.tanh(z / 2) / (2 * z) - (1 / head).sum(1), (rest**-2).sum(1)
    leading = rng.gamma(h[:, None], 1 / head).sum(1)
    return leading + rng.gamma(h * mean**2 / variance, variance / mean)
