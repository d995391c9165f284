"""What is known of the flow before any reading: a Gaussian over space and time for each wind regime."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from wr_jax._internal.backend import take
from wr_jax.data.directions import turn
from wr_jax.data.stencils import Resampling
from wr_jax.sensors import Layout, Mesh, closest

SPECTRUM_TICKS = 512


class Hyperparameters(NamedTuple):
    """Those of `covariance.joint`. Lengths are physical, along x, y and z."""

    taper: Float[Array, "axis"]  # λ: learnt correlations are cut off over this length
    fade: Float[Array, ""]  # τ: and over this many ticks
    nugget: Float[Array, ""]  # η: variance of a reading that nothing explains
    stationary: Float[Array, ""]  # s: variance of the stationary part
    stationary_length: Float[Array, "axis"]  # l


class Eddies(NamedTuple):
    """Those of `eddies.covariances`."""

    length: Float[Array, "3"]  # along x, y and z
    life: Float[Array, ""]  # ticks
    tick: Float[Array, ""]  # in the time unit of the speeds
    margins: Float[Array, "variant"]  # what each of `VARIANTS` must gain to be chosen, in log likelihood a reading


class Variant(NamedTuple):
    """Factors on a steady prior's hyperparameters. A log chooses among `VARIANTS` by marginal likelihood."""

    eddy_length: Float[Array, ""]
    stationary: Float[Array, ""]
    stationary_length: Float[Array, ""]
    history: Float[Array, ""]  # 0 where the eddies explain too little for earlier readings to be trusted


VARIANTS = np.array(
    [
        (1, 1, 1, 1),
        *((length, 1, 1, 1) for length in (0.5, 2)),
        *((length, 40, 1.5, 1) for length in (0.5, 1)),  # the mean flow is wrong
        *(
            (length, shared, 100, length == 1) for length in (0.01, 0.2, 1) for shared in (50, 1000)
        ),  # all sensors gust as one
    ],
    np.float32,
)


class Regimes(NamedTuple):
    """A row for each wind direction in training, and for each wide gap between two."""

    mean: Float[Array, "regime point channel"]
    lagged_covariance: Float[Array, "regime tick mode mode"]  # C[k] = E a(t) a(t - k)ᵀ, of the modes' coefficients
    truncation_variance: Float[Array, "regime point channel"]  # what the modes miss
    position_variance: Float[Array, "regime point channel"]  # of a reading whose sensor is up to a cell off
    stationary: Float[Array, "regime"]  # added to s, for a regime that was never measured
    spectrum: Float[Array, "regime 2 frequency mode"]  # real and imaginary Fourier amplitudes of one of its runs
    distant_covariance: Float[Array, "regime tick mode mode"] | None = None  # C goes on, for smoothing and forecasts
    variance: Float[Array, "regime point channel"] | None = None  # of its eddies, if the prior is steady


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
    variance: Float[Array, "point channel"] | None = None  # of its eddies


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
    reference_speed: Float[Array, ""] | None = None  # the approaching wind in training, if the user gave it
    eddies: Eddies | None = None  # from steady CFD, in place of learnt gusts

    @property
    def steady(self) -> bool:
        return self.eddies is not None

    @property
    def correlation_ticks(self) -> Float[Array, ""]:
        """The integral time of the gusts, weighted towards the large ones, which pass for a change of the wind."""
        if self.eddies is not None:
            return self.eddies.life * 0.7
        modes = self.far_sighted().regimes.lagged_covariance.diagonal(axis1=2, axis2=3)
        energy = (jnp.abs(modes) * modes[:, :1]).sum((0, 2))
        return jnp.maximum(energy.sum() / (energy[0] + 1e-30), 1)

    def far_sighted(self) -> "Prior":
        """With every lag that was learnt. The others are kept apart because estimating the present needs few."""
        near, distant = self.regimes.lagged_covariance, self.regimes.distant_covariance
        table = near if distant is None else jnp.concatenate([near, distant], 1)
        return self._replace(regimes=self.regimes._replace(lagged_covariance=table, distant_covariance=None))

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
        truncation, position = image.of_variance(jnp.stack([own.truncation_variance, own.position_variance]))
        eddies = None if own.variance is None else image.of_variance(own.variance)
        return (
            Regime(image(self.basis), image(own.mean), own.lagged_covariance, truncation, position, eddies),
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
