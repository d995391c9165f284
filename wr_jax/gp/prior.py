"""What is known of the flow before any reading: a Gaussian over space and time for each wind regime."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from wr_jax._internal.backend import take
from wr_jax.data.stencils import Resampling
from wr_jax.gp.regimes import turn
from wr_jax.sensors import Layout, Mesh, closest

SPECTRUM_TICKS = 512


class Hyperparameters(NamedTuple):
    """Those of `covariance.joint`. Lengths are physical, along x, y and z."""

    taper: Float[Array, "axis"]  # λ: learnt correlations are cut off over this length
    fade: Float[Array, ""]  # τ: and over this many ticks
    nugget: Float[Array, ""]  # η: variance of a reading that nothing explains
    stationary: Float[Array, ""]  # s: variance of the stationary part
    stationary_length: Float[Array, "axis"]  # l


class Regimes(NamedTuple):
    """A row for each wind direction in training, and for each wide gap between two."""

    mean: Float[Array, "regime point channel"]
    lagged_covariance: Float[Array, "regime tick mode mode"]  # C[k] = E a(t) a(t - k)ᵀ, of the modes' coefficients
    truncation_variance: Float[Array, "regime point channel"]  # what the modes miss
    position_variance: Float[Array, "regime point channel"]  # of a reading whose sensor is up to a cell off
    stationary: Float[Array, "regime"]  # added to s, for a regime that was never measured
    spectrum: Float[Array, "regime 2 frequency mode"]  # real and imaginary Fourier amplitudes of one of its runs


class Stationary(NamedTuple):
    """A flow of which only the speed and the roughness are known, for winds that no regime describes."""

    variance: Float[Array, "channel"]  # over the roof
    offset_variance: Float[Array, "channel"]  # of its mean
    length: Float[Array, "axis"]


class Calibration(NamedTuple):
    """What validation showed for a few layouts."""

    layouts: Layout
    width: Float[Array, "layout"]  # the factor on the standard deviation with which 90% intervals held
    error_ratio: Float[Array, "layout"]  # RMSE seen, over RMSE expected

    def width_for(self, layout: Layout) -> Float[Array, ""]:
        return self.width[closest(self.layouts, layout)]


class Regime(NamedTuple):
    """One Gaussian, f(t) = mean + basisᵀ a(t) + ..., as `covariance.project` takes it."""

    basis: Float[Array, "mode point channel"]
    mean: Float[Array, "point channel"]
    lagged_covariance: Float[Array, "tick mode mode"]
    truncation_variance: Float[Array, "point channel"]
    position_variance: Float[Array, "point channel"]


class Prior(NamedTuple):
    """A mixture. Each of its components is one of the regimes under one of the symmetry's transforms."""

    mesh: Mesh
    basis: Float[Array, "mode point channel"]
    regimes: Regimes
    transforms: Resampling  # stacked, the identity first
    regime: Int[Array, "component"]
    transform: Int[Array, "component"]
    direction: Float[Array, "component"]  # degrees that the wind blows towards, from +x to +y
    hyperparameters: Hyperparameters
    stationary: Stationary
    calibration: Calibration
    tick: Float[Array, ""]  # seconds
    lags: Int[Array, "lag"]  # in ticks, ascending from 0
    speed: Float[Array, ""]  # root-mean-square, over the training data

    @property
    def channels(self) -> int:
        return self.basis.shape[2]

    @property
    def measured(self) -> Bool[Array, "component"]:
        """False for one that fills a gap between directions."""
        return self.regimes.stationary[self.regime] == 0

    def from_measured(self, direction: Float[Array, "wind"]) -> Float[Array, "wind"]:
        """Degrees to the nearest measured direction."""
        apart = jnp.abs(turn(direction[:, None], self.direction[None]))
        return jnp.where(self.measured[None], apart, 180).min(1)

    def component(self, index: Int[Array, ""] | int) -> tuple[Regime, Hyperparameters]:
        own, image = take(self.regimes, self.regime[index]), take(self.transforms, self.transform[index])
        variances = image.of_variance(jnp.stack([own.truncation_variance, own.position_variance]))
        return (
            Regime(image(self.basis), image(own.mean), own.lagged_covariance, *variances),
            self.hyperparameters._replace(stationary=self.hyperparameters.stationary + own.stationary),
        )


STATIONARY_LENGTH, FALLBACK_LENGTH = 0.2, 0.27  # in sides of the domain
DIFFUSE = 10.0  # widens the prior on the fallback's mean wind, which would otherwise be pulled towards calm


def stationary(
    mean: Float[np.ndarray, "point channel"], variance: Float[np.ndarray, "point channel"], speed: float, mesh: Mesh
) -> Stationary:
    """From the training data's moments. u and v are pooled, since the wind may come from anywhere."""
    seen = np.asarray(mesh.seen)
    spread = (variance[seen] + (mean[seen] - mean[seen].mean(0)) ** 2).mean(0) + 1e-8 * speed**2 + 1e-12
    offset = mean[seen].mean(0) ** 2 + spread
    spread[:2], offset[:2] = spread[:2].mean(), DIFFUSE * speed**2 / 2 + 1e-12
    return Stationary(*(np.float32(x) for x in (spread, offset, FALLBACK_LENGTH * np.asarray(mesh.size))))  # type: ignore[arg-type]
