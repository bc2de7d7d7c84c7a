"""Gaussians given by their precision matrices, in independent blocks."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular

from thompsonlab.models.elementwise import only_if


def factorise(precision: Array) -> Array:
    """(blocks, size, size) The lower Cholesky factor.

    The diagonal grows by a few roundings' worth. Without that, collinear columns with large values
    or counts round the prior away and the factor is NaN.
    """
    slack = 16 * jnp.finfo(precision.dtype).eps * jnp.eye(precision.shape[-1])
    return jax.lax.linalg.cholesky(precision * (1 + slack), symmetrize_input=False)


def whiten(factor: Array, gradient: Array) -> Array:
    """L⁻¹ gradient, whose squared length is gradientᵀ precision⁻¹ gradient."""
    return solve_triangular(factor, gradient[..., None], lower=True)[..., 0]


def colour(factor: Array, white: Array) -> Array:
    """L⁻ᵀ white, which turns standard normal noise into noise with this precision."""
    return solve_triangular(factor, white[..., None], lower=True, trans=1)[..., 0]


def covariance_root(factor: Array) -> Array:
    """L⁻ᵀ as a matrix."""
    identity = jnp.broadcast_to(jnp.eye(factor.shape[-1]), factor.shape)
    return solve_triangular(factor, identity, lower=True).mT


def solved(precision: Array, shift: Array) -> tuple[Array, Array]:
    """The mean and root of the Gaussian with this precision, and this precision times its mean."""
    root = covariance_root(factorise(precision)).mT
    return jnp.einsum("...j,...ji->...i", jnp.einsum("...ji,...i->...j", root, shift), root), root


def draw_gaussian(key: Array, mean: Array, factor: Array) -> Array:
    """One draw with this mean and factorised precision."""
    return mean + _colour_noise(factor, jax.random.normal(key, mean.shape))


def drawn_step(key: Array, gradient: Array, precision: Array) -> Array:
    """The step to a draw of a Gaussian, from a point where its log density has this gradient."""
    factor = factorise(precision)
    return colour(factor, whiten(factor, gradient) + jax.random.normal(key, gradient.shape))


_colour_noise = jax.custom_batching.custom_vmap(colour)


@_colour_noise.def_vmap
def _(_size: int, batched: list[bool], factor: Array, noise: Array) -> tuple[Array, bool]:
    """Many draws share one inverse: BLAS would spread a wide solve over threads, at a loss."""
    if batched[0]:
        return colour(factor, jnp.broadcast_to(noise, factor.shape[:-1])), True
    return jnp.einsum("...ij,n...j->n...i", covariance_root(factor), noise), True


def positive_definite(precision: Array) -> Array:
    """The matrix, with its eigenvalues' signs dropped if any is negative.

    They are taken on a unit diagonal, so that the result does not depend on the parameters' units.
    """

    def mended(precision: Array) -> Array:
        size = jnp.sqrt(jnp.abs(jnp.diagonal(precision, axis1=-2, axis2=-1)))
        size = jnp.where(size > 0, size, 1)
        sizes = size[..., None] * size[..., None, :]
        values, vectors = jnp.linalg.eigh(precision / sizes)
        values = jnp.maximum(jnp.abs(values), jnp.sqrt(jnp.finfo(values.dtype).eps))
        return sizes * ((vectors * values[..., None, :]) @ vectors.mT)

    return only_if(~jnp.isfinite(factorise(precision)).all(), mended, precision)
