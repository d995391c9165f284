"""The prior's covariance between sensor readings, at several lags, and the field now.

    k((x, t), (x', t')) = learnt(x, x', t - t') * taper(x - x') * fade(t - t') + stationary + white

The learnt part comes from few frames, so its far and long-past correlations are mostly sampling
noise, which the taper and the fade suppress.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from wr_jax import kernels, linalg, sensors
from wr_jax.backend import einsum, matmul
from wr_jax.sensors import Layout

STATIONARY_CELLS, STATIONARY_TICKS = 3.0, 6.0  # on a 15-cell side; the length grows with the grid
ROUNDING = 3e-5  # of a reading's variance: keeps a float32 Cholesky factor in existence


class Shape(NamedTuple):
    """The settings that are tuned on validation blocks."""

    taper: Float[Array, ""]  # in cells
    fade: Float[Array, ""]  # in ticks
    nugget: Float[Array, ""]  # variance of a reading
    stationary: Float[Array, ""]  # variance of the stationary part


class Learnt(NamedTuple):
    """Second moments for one layout. Readings are in (lag, sensor, component) order."""

    among: Float[Array, "lag reading lag reading"]
    cross: Float[Array, "lag reading entry"]  # with the field now
    variance: Float[Array, "entry"]


def at_sensors(field: Float[ArrayLike, "batch y x 2"], layout: Layout) -> Float[Array, "batch reading"]:
    return jnp.nan_to_num(sensors.read(field, layout)).reshape(-1, layout.position.size)


def learnt(
    table: Float[Array, "tick mode mode"],
    sensed: Float[Array, "mode reading"],
    target: Float[Array, "mode entry"],
    lags: Int[Array, "lag"],
) -> Learnt:
    """Contract a table with the basis at the sensors and at the target entries. Lags past the table are cut off."""
    apart = lags[None] - lags[:, None]
    half = einsum("kmn,nb->kmb", table, sensed)
    blocks = einsum("ma,kmb->kab", sensed, half)[jnp.minimum(jnp.abs(apart), len(table) - 1)]
    among = jnp.where((apart >= 0)[..., None, None], blocks, blocks.swapaxes(2, 3)).swapaxes(1, 2)
    cross = einsum("lmb,me->lbe", half[jnp.minimum(lags, len(table) - 1)], target)
    return Learnt(among, cross, (matmul(table[0], target) * target).sum(0))


class Geometry(NamedTuple):
    """Correlations between readings and (readings, then target entries), and between lags."""

    taper: Float[Array, "reading reading+entry"]
    stationary: Float[Array, "reading reading+entry"]
    overlap: Float[Array, "reading reading+entry"]  # of their bilinear weights
    apart: Float[Array, "lag lag"]
    used: Float[Array, "lag reading"]


def geometry(
    layout: Layout,
    points: Float[ArrayLike, "point 2"],
    side: int,
    taper: Array,
    lags: Int[Array, "lag"],
    ticks: int,
) -> Geometry:
    both = jnp.concatenate([layout.position, points])
    overlap = jnp.maximum(1 - jnp.abs(layout.position[:, None] - both[None]), 0).prod(-1)
    alike, always = jnp.eye(2, dtype=jnp.float32), jnp.ones((2, 2), jnp.float32)
    return Geometry(
        jnp.kron(kernels.gaussian(layout.position, both, taper), always),
        jnp.kron(kernels.matern(layout.position, both, STATIONARY_CELLS * side / 15), alike),
        jnp.kron(overlap, alike),
        jnp.abs(lags[None] - lags[:, None]).astype(jnp.float32),
        ((lags < ticks)[:, None] & layout.active.repeat(2)[None]).astype(jnp.float32),
    )


class Joint(NamedTuple):
    among: Float[Array, "n n"]
    cross: Float[Array, "n entry"]
    variance: Float[Array, "entry"]


def joint(
    part: Learnt,
    where: Geometry,
    shape: Shape,
    white: Float[Array, "reading+entry"],
    noise: Float[Array, "reading"],
    drift: Float[Array, "reading"],
) -> Joint:
    """`white` is variance that the basis misses, `noise` a reading's own, and `drift` an error that lasts."""
    count, used = len(noise), where.used
    fade, lasting = jnp.exp(-where.apart / shape.fade), 0.5 + 0.5 * jnp.exp(-where.apart / STATIONARY_TICKS)
    now, smooth = jnp.eye(len(fade), dtype=jnp.float32), shape.stationary * where.stationary
    rough = where.overlap * jnp.sqrt(jnp.outer(white[:count], white) + 1e-30)
    own = noise + shape.nugget + ROUNDING * (part.among[0, :, 0].diagonal() + shape.stationary)

    def over(time: Array, space: Array) -> Array:
        return time[:, None, :, None] * space[None, :, None, :]

    among = part.among * over(fade, where.taper[:, :count]) + over(lasting, smooth[:, :count] + jnp.diag(drift))
    among += over(now, rough[:, :count] + jnp.diag(own))
    cross = part.cross * fade[0, :, None, None] * where.taper[None, :, count:]
    cross += lasting[0, :, None, None] * smooth[None, :, count:] + now[0, :, None, None] * rough[None, :, count:]
    used = used.ravel()
    among = among.reshape(len(used), -1) * jnp.outer(used, used) + jnp.diag(1 - used)
    return Joint(among, cross.reshape(len(used), -1) * used[:, None], part.variance + shape.stationary + white[count:])


class Conditioned(NamedTuple):
    """Whitened so that the first k lags alone are the leading rows: a short history needs no new factor."""

    whiten: Float[Array, "n n"]  # readings about the mean -> independent unit innovations
    gain: Float[Array, "n entry"]  # innovations -> field
    log_scale: Float[Array, "lag"]  # half the log determinant, given the first k + 1 lags
    variance: Float[Array, "lag entry"]  # posterior, likewise


def whitening(among: Float[Array, "n n"], lags: int) -> tuple[Float[Array, "n n"], Float[Array, "lag"]]:
    whiten, logs = linalg.whitening(among)
    return whiten, logs.reshape(lags, -1).sum(1).cumsum()


def condition(prior: Joint, lags: int) -> Conditioned:
    whiten, log_scale = whitening(prior.among, lags)
    gain = matmul(whiten, prior.cross)
    explained = (gain**2).reshape(lags, -1, gain.shape[1]).sum(1).cumsum(0)
    return Conditioned(
        whiten,
        gain,
        log_scale,
        jnp.maximum(prior.variance[None] - explained, ROUNDING * prior.variance[None]),
    )


FREEDOM = 20.0  # the process is Student-t: gusty spells, with larger innovations, get wider intervals


def gustiness(squares: Array, count: Array) -> Array:
    """The factor on the posterior variance, given the sum of `count` squared innovations."""
    return (FREEDOM + squares) / (FREEDOM + count)


def log_evidence(squares: Array, count: Array, log_scale: Array) -> Array:
    return -log_scale - (FREEDOM + count) / 2 * jnp.log1p(squares / FREEDOM)
