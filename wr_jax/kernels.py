"""Stationary correlations from gpjax. It is imported late, because importing it starts JAX's backend."""

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

Points = Float[ArrayLike, "point 2"]


def _correlation(kernel: str, a: Points, b: Points, length: ArrayLike) -> Float[Array, "a b"]:
    from gpjax import kernels

    return (
        getattr(kernels, kernel)()
        .cross_covariance(jnp.asarray(a) / length, jnp.asarray(b) / length)
        .astype(jnp.float32)
    )


def gaussian(a: Points, b: Points, length: ArrayLike) -> Float[Array, "a b"]:
    """exp(-d² / (2 length²))"""
    return _correlation("RBF", a, b, length)


def matern(a: Points, b: Points, length: ArrayLike) -> Float[Array, "a b"]:
    """Matérn 5/2: rougher than the Gaussian, and so less sure of itself."""
    return _correlation("Matern52", a, b, length)
