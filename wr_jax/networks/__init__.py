"""The study's networks, as Flax Linen modules over [batch, y, x, channel] arrays of any size."""

from wr_jax.networks.gan import Critic, Generator
from wr_jax.networks.unet import UNet
from wr_jax.networks.vitae import ViTAE

__all__ = ["Critic", "Generator", "UNet", "ViTAE"]
