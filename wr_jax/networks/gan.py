"""The generator and critic of the conditional Wasserstein GAN."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from wr_jax.networks.layers import BatchNorm, Dense, pad_to_multiple
from wr_jax.networks.unet import UNet

LATENT = 100


class Generator(nn.Module):
    widths: tuple[int, ...] = (64, 128, 256)

    @nn.compact
    def __call__(
        self, x: Float[Array, "batch y x 3"], latent: Float[Array, "batch 100"], train: bool = False
    ) -> Float[Array, "batch y x 2"]:
        noise = Dense(x.shape[1] * x.shape[2])(latent).reshape(*x.shape[:3], 1)
        return jnp.tanh(UNet(self.widths)(jnp.concatenate([x, noise], -1), train))


class Halve(nn.Module):
    """A 4 x 4 convolution of stride 2, as one matmul: on maps this small that is the faster form."""

    width: int

    @nn.compact
    def __call__(self, x: Float[Array, "batch y x channel"]) -> Float[Array, "batch y/2 x/2 width"]:
        batch, rows, columns, channels = x.shape
        if rows == columns == 2:  # 12 of the 16 taps would meet only padding and never learn: leave them out
            return self._project(x.reshape(batch, 1, 1, -1), channels)
        x = jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
        x = jnp.concatenate([x[:, i : i + rows].reshape(batch, rows // 2, 2, -1, channels) for i in (0, 2)], 2)
        x = jnp.concatenate([x[:, :, :, i : i + columns].reshape(*x.shape[:3], -1, 2 * channels) for i in (0, 2)], 4)
        return self._project(x.swapaxes(2, 3).reshape(batch, rows // 2, columns // 2, -1), channels)

    def _project(self, patches: Float[Array, "batch y x tap"], channels: int) -> Float[Array, "batch y x width"]:
        glorot = (patches.shape[-1] + self.width) / (16 * (channels + self.width))  # as for a 4 x 4 kernel
        return nn.Dense(self.width, kernel_init=nn.initializers.variance_scaling(glorot, "fan_avg", "uniform"))(patches)


class Critic(nn.Module):
    widths: tuple[int, ...] = (64, 128, 256, 512)

    @nn.compact
    def __call__(
        self, x: Float[Array, "batch y x 3"], field: Float[Array, "batch y x 2"], train: bool = False
    ) -> Float[Array, "batch"]:
        x = pad_to_multiple(jnp.concatenate([x, field], -1), 2 ** len(self.widths))
        for level, width in enumerate(self.widths):
            x = Halve(width)(x)
            if level:
                x = BatchNorm(use_running_average=not train)(x)
            x = nn.Dropout(0.3, deterministic=not train)(nn.leaky_relu(x, 0.2))
        return Dense(1)(x.mean((1, 2)))[:, 0]
