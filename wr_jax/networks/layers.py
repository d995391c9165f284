"""Layers with Keras's defaults, which the published networks rely on."""

import functools

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

Conv = functools.partial(nn.Conv, kernel_init=nn.initializers.glorot_uniform())
Dense = functools.partial(nn.Dense, kernel_init=nn.initializers.glorot_uniform())
BatchNorm = functools.partial(nn.BatchNorm, momentum=0.99, epsilon=1e-3)


def pad_to_multiple(x: Float[Array, "batch y x channel"], size: int) -> Float[Array, "batch Y X channel"]:
    """Zeros below and to the right."""
    return jnp.pad(x, ((0, 0), (0, -x.shape[1] % size), (0, -x.shape[2] % size), (0, 0)))
