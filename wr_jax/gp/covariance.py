"""The joint Gaussian of a layout's readings y, at several lags, and the field f at some target points.

Readings are in (lag, sensor, component) order, and entries in (point, channel) order. A lag counts ticks back from the
target's time, so a forecast has only positive lags, and smoothing has negative ones too.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from wr_jax._internal.backend import einsum, matmul
from wr_jax.gp import eddies, kernels
from wr_jax.gp.prior import VARIANTS, Hyperparameters, Prior, Regime, Stationary, Variant
from wr_jax.sensors import Mesh, Operator

PERSISTENCE_TICKS = 6.0
INTERPOLATION = 0.05  # of the position variance: what interpolation misses between points
ROUNDING = 3e-5  # of a reading's variance: keeps a float32 Cholesky factor in existence

AS_FITTED = Variant(*VARIANTS[0])

Targets = Int[Array, "target"] | None  # indices of points; None for all


class Joint(NamedTuple):
    """A reading that is not used is independent of everything, with unit variance."""

    mean_y: Float[Array, "reading"]  # the same at every lag
    mean_f: Float[Array, "entry"]
    k_yy: Float[Array, "lag*reading lag*reading"]
    k_yf: Float[Array, "lag*reading entry"]
    k_ff: Float[Array, "entry"]  # the diagonal alone: no array is points by points


class Projection(NamedTuple):
    """A regime as the sensors and the targets see it. It is linear in the regime's lagged covariance."""

    mean_y: Float[Array, "reading"]
    mean_f: Float[Array, "entry"]
    k_yy: Float[Array, "lag reading lag reading"]
    k_yf: Float[Array, "lag reading entry"]
    k_ff: Float[Array, "entry"]
    truncation_variance: Float[Array, "sensor+target channel"]
    position_variance: Float[Array, "reading"]
    within: Float[Array, "lag"]  # 1 for the leading lags that the regime's table spans, with the target


def _at(values: Float[Array, "point *rest"], targets: Targets) -> Float[Array, "target *rest"]:
    return values if targets is None else values[targets]


def _spanned(lags: Int[Array, "lag"], last: int) -> Bool[Array, "lag"]:
    """Half of a cross-covariance would mislead. The first lag alone does no harm, however far from the target."""
    return (jax.lax.cummax(lags) - jnp.minimum(jax.lax.cummin(lags), 0) <= last).at[0].set(True)


def project(regime: Regime, sensors: Operator, lags: Int[Array, "lag"], targets: Targets = None) -> Projection:
    """With Φ the basis, and C[-k] = C[k]ᵀ:

    cov(y(-i), y(-j)) = H Φᵀ C[j - i] Φ Hᵀ        cov(f(0), y(-j)) = Φᵀ C[j] Φ Hᵀ
    """
    table, last = regime.lagged_covariance, len(regime.lagged_covariance) - 1
    sensed = sensors(regime.basis)
    target = (regime.basis if targets is None else regime.basis[:, targets]).reshape(len(sensed), -1)

    def at_lag(blocks: Float[Array, "tick a b"], lag: Int[Array, "*any"]) -> Float[Array, "*any a b"]:
        found = jnp.where((jnp.abs(lag) <= last)[..., None, None], blocks[jnp.minimum(jnp.abs(lag), last)], 0)
        return jnp.where((lag >= 0)[..., None, None], found, found.swapaxes(-1, -2))

    between = einsum("ma,kmb->kab", sensed, einsum("kmn,nb->kmb", table, sensed))
    position = (sensors.axes**2 * sensors.variance(regime.position_variance)[:, None]).sum(-1)
    return Projection(
        mean_y=sensors(regime.mean[None])[0],
        mean_f=_at(regime.mean, targets).ravel(),
        k_yy=at_lag(between, lags[None] - lags[:, None]).swapaxes(1, 2),
        k_yf=einsum("lmb,me->lbe", einsum("lmn,nb->lmb", at_lag(table, lags), sensed), target),
        k_ff=(matmul(table[0], target) * target).sum(0),
        truncation_variance=jnp.concatenate(
            [sensors.variance(regime.truncation_variance), _at(regime.truncation_variance, targets)]
        ),
        position_variance=position.ravel(),
        within=_spanned(lags, last).astype(jnp.float32),
    )


def _separable(
    sensors: Operator,
    correlation: Float[Array, "sensor sensor+target"],
    variance: Float[Array, "#sensor+target channel"],
) -> tuple[Float[Array, "reading reading"], Float[Array, "reading entry"]]:
    """k_yy and k_yf of a field whose channels are independent and share one correlation in space."""
    count, channels = len(sensors.axes), sensors.axes.shape[2]
    std = jnp.broadcast_to(jnp.sqrt(variance + 1e-30), (correlation.shape[1], channels))
    both = (sensors.axes * std[:count, None])[:, :, None] * (correlation[..., None] * std[None])[:, None]
    k_yy = (both[:, :, :count, None] * sensors.axes[None, None]).sum(-1)
    return k_yy.reshape(sensors.noise.size, -1), both[:, :, count:].reshape(sensors.noise.size, -1)


def _over(time: Float[Array, "lag lag"], space: Float[Array, "reading reading"]) -> Array:
    return time[:, None, :, None] * space[None, :, None, :]


def _persistence(apart: Array) -> Array:
    """Half of an error of the model lasts, and half fades."""
    return 0.5 + 0.5 * jnp.exp(-jnp.abs(apart).astype(jnp.float32) / PERSISTENCE_TICKS)


def _masked(joint: Joint, used: Bool[Array, "lag*reading"]) -> Joint:
    k_yy = jnp.where(used[:, None] & used[None], joint.k_yy, jnp.eye(len(used), dtype=jnp.float32))
    return joint._replace(k_yy=k_yy, k_yf=jnp.where(used[:, None], joint.k_yf, 0))


def joint(
    part: Projection,
    hyper: Hyperparameters,
    mesh: Mesh,
    sensors: Operator,
    lags: Int[Array, "lag"],
    targets: Targets = None,
    misplacement: Float[Array, ""] | float = 0.0,
    physical: eddies.Covariances | None = None,
) -> Joint:
    """For places d apart, and times k ticks apart:

        cov = learnt * exp(-d² / 2λ²) * exp(-|k| / τ)  +  s * Matérn(d / l) * persistence(k)  +  truncation * [k = 0]

    The learnt part comes from few frames, so its far and long-past correlations are mostly sampling noise, which the
    taper and the fade suppress. The truncation variance is independent from point to point. A reading also has its
    noise, the nugget η, and a lasting error of `misplacement` times its position variance. `physical` is added.
    """
    count, channels = len(sensors.axes), sensors.axes.shape[2]
    places = jnp.concatenate([sensors.points, _at(mesh.points, targets)])
    taper = kernels.gaussian(sensors.points, places, hyper.taper).repeat(channels, 0).repeat(channels, 1)
    taper_yy, taper_yf = taper[:, : count * channels], taper[:, count * channels :]
    smooth = kernels.matern(sensors.points, places, hyper.stationary_length)
    smooth_yy, smooth_yf = _separable(sensors, smooth, hyper.stationary[None, None])

    leaning = jnp.zeros((count, len(mesh.points)), jnp.float32)
    leaning = leaning.at[jnp.arange(count)[:, None], sensors.neighbours].add(sensors.weight)
    off_points = jnp.maximum(1 - (sensors.weight**2).sum(1), 0)  # 0 for a sensor on a point
    shared = (leaning[:, sensors.neighbours] * sensors.weight[None]).sum(-1) + jnp.diag(off_points)
    overlap = jnp.concatenate([shared, _at(leaning.T, targets).T], 1)
    rough_yy, rough_yf = _separable(sensors, overlap, part.truncation_variance)

    lasting = jnp.maximum(misplacement, INTERPOLATION * off_points).repeat(channels) * part.position_variance
    white = sensors.noise**2 + hyper.nugget + ROUNDING * (part.k_yy[0, :, 0].diagonal() + hyper.stationary)
    apart = lags[None] - lags[:, None]

    def fade(ticks: Array) -> Array:
        return jnp.exp(-jnp.abs(ticks).astype(jnp.float32) / hyper.fade)

    k_yy = part.k_yy * _over(fade(apart), taper_yy)
    k_yy += _over(_persistence(apart), smooth_yy + jnp.diag(lasting))
    k_yy += _over(jnp.eye(len(lags), dtype=jnp.float32), rough_yy + jnp.diag(white))
    k_yf = part.k_yf * fade(lags)[:, None, None] * taper_yf[None]
    k_yf += _persistence(lags)[:, None, None] * smooth_yf[None]
    k_yf += jnp.where((lags == 0)[:, None, None], rough_yf[None], 0)
    k_ff = part.k_ff + hyper.stationary + part.truncation_variance[count:].ravel()

    used = ((part.within > 0.5)[:, None] & sensors.used[None]).ravel()
    parts = k_yy.reshape(len(used), -1), k_yf.reshape(len(used), -1), k_ff
    if physical is not None:
        rounding = ROUNDING * jnp.diag(physical.k_yy.diagonal())
        parts = parts[0] + physical.k_yy + rounding, parts[1] + physical.k_yf, parts[2] + physical.k_ff
    return _masked(Joint(part.mean_y, part.mean_f, *parts), used)


def of_component(
    prior: Prior, index: Int[Array, ""], sensors: Operator, lags: Int[Array, "lag"], targets: Targets = None
) -> Callable[..., Joint]:
    """One component's `joint`, as a function of the misplacement and, for a steady prior, the variant."""
    regime, hyper = prior.component(index)
    part = project(regime, sensors, lags, targets)

    def given(misplacement: Float[Array, ""] | float, variant: Variant = AS_FITTED) -> Joint:
        if prior.eddies is None:
            return joint(part, hyper, prior.mesh, sensors, lags, targets, misplacement)
        scales = prior.eddies._replace(length=prior.eddies.length * variant.eddy_length)
        varied = hyper._replace(
            stationary=hyper.stationary + (variant.stationary - 1) * prior.hyperparameters.stationary,
            stationary_length=hyper.stationary_length * variant.stationary_length,
        )
        physical = eddies.covariances(regime, scales, prior.mesh, sensors, lags, targets)
        return joint(part, varied, prior.mesh, sensors, lags, targets, misplacement, physical)

    return given


def lags_known(prior: Prior, lags: Int[Array, "lag"]) -> Int[Array, ""]:
    """How many of the leading lags `joint` uses."""
    return _spanned(lags, prior.regimes.lagged_covariance.shape[1] - 1).sum(dtype=jnp.int32)


def stationary_joint(
    flow: Stationary, mesh: Mesh, sensors: Operator, targets: Targets = None, lead: Array | int = 0
) -> Joint:
    """A prior given by a kernel, for one frame: cov = variance * Matérn(d / length) * persistence + offset variance."""
    places = jnp.concatenate([sensors.points, _at(mesh.points, targets)])
    correlation = kernels.matern(sensors.points, places, flow.length)
    smooth_yy, smooth_yf = _separable(sensors, correlation, flow.variance[None])
    level_yy, level_yf = _separable(sensors, jnp.ones_like(correlation), flow.offset_variance[None])
    white = sensors.noise**2 + 1e-3 * smooth_yy.diagonal() + ROUNDING * level_yy.diagonal()
    k_ff = jnp.tile(flow.variance + flow.offset_variance, len(places) - len(sensors.points))
    k_yy, k_yf = smooth_yy + level_yy + jnp.diag(white), smooth_yf * _persistence(jnp.asarray(lead)) + level_yf
    return _masked(Joint(jnp.zeros_like(white), jnp.zeros_like(k_ff), k_yy, k_yf, k_ff), sensors.used)
