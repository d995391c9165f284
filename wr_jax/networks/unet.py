"""A UNet with one level for each width."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from wr_jax.networks.layers import Dense, conv, pad_to_multiple


class UNet(nn.Module):
    widths: tuple[int, ...] = (32, 64, 128)

    @nn.compact
    def __call__(self, x: Float[Array, "batch y x channel"], train: bool = False) -> Float[Array, "batch y x 2"]:
        def level(x: Array, width: int) -> Array:
            for _ in range(2):
                x = nn.relu(conv(width, train)(x))
            return x

        batch, rows, columns, _ = x.shape
        x, skips = pad_to_multiple(x, 2 ** (len(self.widths) - 1)), []
        for width in self.widths[:-1]:
            skips.append(x := level(x, width))
            x = x.reshape(batch, x.shape[1] // 2, 2, x.shape[2] // 2, 2, width).max((2, 4))
        x = level(x, self.widths[-1])
        for skip in reversed(skips):
            x = level(jnp.concatenate([x.repeat(2, 1).repeat(2, 2), skip], -1), skip.shape[-1])
        return Dense(2)(x)[:, :rows, :columns]
