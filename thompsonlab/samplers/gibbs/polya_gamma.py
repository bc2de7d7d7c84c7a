"""Compiled Pólya-Gamma draws, from a fitted quantile function.

A draw of PG(h, z) is its quantile at a uniform p. That quantile is smooth in the right coordinates:

    ω = mean · exp(u r · f(v, u, r)),   u² = 2 tanh(z/2) / z,   r² = 1 / h,   v = p^¼ − (1 − p)^¼.

All of z, h ≥ 1 and p map into a bounded box, and u r is close to the coefficient of variation, so
one polynomial f covers every case at the same cost, with no branch or look-up. It is fitted at
first use to the distribution function, inverted from the characteristic function. This is an
approximation: the tests hold its error in the distribution function below 1e-4.
"""

import functools
import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jax import Array
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# The highest power of v, u and r, and of their product.
SINGLE_DEGREES = 11, 10, 0, 13
COUNT_DEGREES = 11, 11, 4, 14


def polya_gamma(key: Array, trials: Array, tilt: Array, *, single: bool = False) -> Array:
    """Draw PG(trials, tilt) elementwise. No trials gives 0, and a NaN tilt gives NaN.

    `single` promises that every entry of `trials` is 0 or 1, and takes a shorter polynomial.
    """
    uniform = jax.random.uniform(key, tilt.shape, jnp.float32) + 2.0**-24  # never 0 or 1
    return quantile(uniform.astype(tilt.dtype), trials, tilt, single=single)


@functools.partial(jax.jit, static_argnames="single")
def quantile(probability: Array, trials: Array, tilt: Array, *, single: bool = False) -> Array:
    """The fitted quantile function of PG(trials, tilt)."""
    half = jnp.maximum(jnp.abs(tilt) / 2, 1e-5)
    u_squared = jnp.tanh(half) / half
    u = jnp.sqrt(u_squared)
    r = 1.0 if single else jax.lax.rsqrt(jnp.maximum(trials, 1.0))
    v = jnp.sqrt(jnp.sqrt(probability)) - jnp.sqrt(jnp.sqrt(1 - probability))
    coefficients = _fit(SINGLE_DEGREES if single else COUNT_DEGREES)
    return trials * u_squared / 4 * jnp.exp(u * r * _horner(coefficients, v, 2 * u - 1, 2 * r - 1))


def _horner(coefficients: Floats, *variables: Array | float) -> Array | float:
    """A polynomial with one axis of coefficients for each variable, skipping trailing zeros."""
    if not variables:
        return float(coefficients)
    used = [part for part in coefficients if part.any()]
    terms = [_horner(part, *variables[1:]) for part in reversed(used)]
    return functools.reduce(lambda total, term: total * variables[0] + term, terms)


@functools.cache
def _fit(degrees: tuple[int, int, int, int]) -> Floats:
    """Least squares, weighted by the density so that errors count as they do in the CDF."""
    *highest, total = degrees
    scores = np.linspace(-5, 5, 41)
    v = scipy.special.ndtr(scores) ** 0.25 - scipy.special.ndtr(-scores) ** 0.25
    tilts = np.r_[np.linspace(0.1, 8, 16), 2 / np.linspace(0.48, 0.01, 16) ** 2]
    trials = [1, 2, 3, 5, 10, 30, 200, 10_000] if highest[2] else [1]
    nodes = []
    for h, z in itertools.product(trials, tilts):
        u, r = np.sqrt(2 * np.tanh(z / 2) / z), h**-0.5
        f = _log_quantile(h, z, u * r)
        density = np.exp(-(scores**2) / 2) / f(scores, 1)
        nodes.append(np.broadcast_arrays(v, 2 * u - 1, 2 * r - 1, f(scores), density + 0.002))
    by_v, by_u, by_r, target, weight = np.concatenate(nodes, axis=1)
    shape = [degree + 1 for degree in highest]
    kept = np.indices(shape).sum(0) <= total
    basis = np.polynomial.polynomial.polyvander3d(by_v, by_u, by_r, highest)[:, kept.ravel()]
    coefficients = np.zeros(shape)
    coefficients[kept] = np.linalg.lstsq(basis * weight[:, None], target * weight)[0]
    return coefficients


def _log_quantile(
    h: float, z: float, spread: float, points: int = 2048
) -> "scipy.interpolate.CubicSpline":
    """log(ω / mean) / spread by normal score, from Gil-Pelaez's inversion summed by one FFT."""

    def log_cosh(x: Any) -> Any:
        return x + np.log1p(np.exp(-2 * x))

    mean = h * np.tanh(z / 2) / (2 * z)
    low = max(0.0, 1 - 8 * spread)
    width = 1 + 12 * spread + 10 * spread**2 - low
    index = np.arange(points)
    frequency = 2 * np.pi * (index + 0.5) / width
    exponent = log_cosh(z / 2) - log_cosh(np.sqrt(z**2 / 4 - 0.5j * frequency / mean))
    summed = np.fft.fft(np.exp(h * exponent - 1j * frequency * low) / (index + 0.5))
    cdf = 0.5 - (summed * np.exp(-1j * np.pi * index / points)).imag / np.pi
    inside = (cdf > 1e-7) & (cdf < 1 - 1e-7)
    return scipy.interpolate.CubicSpline(
        scipy.special.ndtri(cdf[inside]), np.log(low + width * index[inside] / points) / spread
    )
