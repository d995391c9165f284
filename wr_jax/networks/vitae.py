"""A vision-transformer encoder with a convolutional decoder."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from wr_jax.networks.layers import BatchNorm, Dense, conv, pad_to_multiple

PATCH, WIDTH, HEADS, DECODER_WIDTH, DECODER_DEPTH = 3, 64, 8, 32, 5


def positions(rows: int, columns: int) -> Float[np.ndarray, "token width"]:
    """Fixed two-dimensional sine-cosine positions."""
    frequency = 10000.0 ** -np.linspace(0, 1, WIDTH // 4, endpoint=False)
    angles = np.indices((rows, columns)).reshape(2, -1, 1) * frequency
    return np.concatenate([f(axis) for axis in angles[::-1] for f in (np.sin, np.cos)], -1, dtype=np.float32)


class Block(nn.Module):
    """Pre-norm self-attention and MLP."""

    @nn.compact
    def __call__(self, x: Float[Array, "batch token width"]) -> Float[Array, "batch token width"]:
        mixed = Dense(3 * WIDTH)(nn.LayerNorm(1e-6)(x)).reshape(*x.shape[:2], 3, HEADS, -1)
        query, key, value = mixed.transpose(2, 0, 3, 1, 4)
        scores = jnp.einsum("bhqd,bhkd->bhqk", query * (WIDTH // HEADS) ** -0.5, key)
        weights = jnp.exp(scores - jax.lax.stop_gradient(scores.max(-1, keepdims=True)))
        heads = weights @ value / weights.sum(-1, keepdims=True)  # a softmax, divided through on the smaller array
        x += Dense(WIDTH)(heads.swapaxes(1, 2).reshape(x.shape))
        hidden = Dense(4 * WIDTH)(nn.LayerNorm(1e-6)(x))
        return x + Dense(WIDTH)(hidden * nn.sigmoid(1.702 * hidden))


class ViTAE(nn.Module):
    depth: int = 8

    @nn.compact
    def __call__(self, x: Float[Array, "batch y x channel"], train: bool = False) -> Float[Array, "batch y x 2"]:
        batch, height, width, _ = x.shape
        x = pad_to_multiple(x, PATCH)
        rows, columns = x.shape[1] // PATCH, x.shape[2] // PATCH
        x = x.reshape(batch, rows, PATCH, columns, PATCH, -1).swapaxes(2, 3).reshape(batch, rows * columns, -1)
        x = Dense(WIDTH)(x) + positions(rows, columns)[None]
        for _ in range(self.depth):
            x = Block()(x)
        x = Dense(PATCH * PATCH * DECODER_WIDTH)(nn.LayerNorm(1e-6)(x))
        x = x.reshape(batch, rows, columns, PATCH, PATCH, -1).swapaxes(2, 3)
        x = x.reshape(batch, rows * PATCH, columns * PATCH, -1)[:, :height, :width]
        for _ in range(DECODER_DEPTH):
            x = nn.leaky_relu(BatchNorm(use_running_average=not train)(conv(DECODER_WIDTH, train)(x)), 0.02)
        return Dense(2)(x)
