"""What a site's sensors read in one frame, in a wind from each direction; and how well a row fits that.

Only horizontal readings count: a w that is tilted or stuck would mislead for long after.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from wr_jax._internal import linalg
from wr_jax._internal.backend import einsum, quick_jit
from wr_jax.data.directions import turn
from wr_jax.gp import covariance
from wr_jax.gp.prior import DIFFUSE, VARIANTS, Prior, Variant
from wr_jax.sensors import Layout
from wr_jax.sensors.operator import operator

STEP = 7.5  # degrees
DIRECTIONS = np.arange(0, 360, STEP, dtype=np.float32)  # that the wind blows towards, from +x to +y
WIDEST, BEYOND = 61.0, 12.0  # degrees between two components that are blended; past the last one that still count
MISPLACEMENT, ROUGH = 0.3, 0.3  # keep tracking from leaning on differences between close sensors


class Compass(NamedTuple):
    """The sources are the prior's components, then a flow of unknown pattern, then the stationary one.

    The first variant is for tracking, and a steady prior has its `VARIANTS` after that.
    """

    mean: Float[Array, "direction reading"]
    share: Float[Array, "direction source"]  # in its covariance
    components: Float[Array, "direction component"]  # in the field
    # Degrees by which the interpolated mean may mislead, however long the log; as radians, the same share of the speed.
    doubt: Float[Array, "direction"]
    covariance: Float[Array, "variant source reading reading"]
    speed: Float[Array, ""]
    correlation_ticks: Float[Array, ""]
    margins: Float[Array, "variant"] | None  # of a steady prior


def _neighbours(
    prior: Prior, among: Bool[Array, "component"]
) -> tuple[Float[Array, "direction component"], Float[Array, "direction"], Float[Array, "direction"]]:
    """Linear weights on the components either side, or all on the nearest; their gap; and the nearest's distance."""
    apart = turn(prior.direction[None], DIRECTIONS[:, None]) % 360
    sides = jnp.where(among[None, None], jnp.stack([apart, 360 - apart]), 720)
    distance = sides.min(2, keepdims=True)
    nearest = (sides <= distance + 0.01).astype(jnp.float32)
    gap, closer = distance.sum(0, keepdims=True), (distance <= distance[::-1]).astype(jnp.float32)
    weight = (jnp.where(gap <= WIDEST, 1 - distance / gap, closer) * nearest / nearest.sum(2, keepdims=True)).sum(0)
    return weight / weight.sum(1, keepdims=True), gap[0, :, 0], distance.min(0)[:, 0]


@quick_jit
def of_layout(prior: Prior, layout: Layout) -> Compass:
    sensors, now = operator(prior.mesh, layout, prior.channels), jnp.zeros(1, jnp.int32)

    def one(index: Int[Array, ""]) -> tuple[Array, Array]:
        joint = covariance.of_component(prior, index, sensors, lags=now, targets=now)
        k_yy = joint(MISPLACEMENT).k_yy[None]
        if prior.steady:
            variants = jax.lax.map(lambda variant: joint(0.0, variant).k_yy, Variant(*VARIANTS.T))
            k_yy = jnp.concatenate([k_yy + ROUGH * jnp.diag(k_yy[0].diagonal())[None], variants])
        return sensors.around(prior.component(index)[0].mean[None])[0], k_yy

    winds, k_yy = jax.lax.map(one, jnp.arange(len(prior.regime)))
    # The broad regimes that fill gaps would absorb any misfit, so the direction is told by the measured ones alone.
    weight, gap, distance = _neighbours(prior, prior.measured)
    known = jnp.where(gap <= WIDEST, 1, jnp.clip(2 - distance / BEYOND, 0, 1))
    # Each neighbour's vectors are turned to the wanted direction, so that blending them loses no speed.
    angle = jnp.radians(turn(prior.direction[None], DIRECTIONS[:, None]))
    cos, sin = (einsum("dk,ksc->dsc", weight * wave(angle), winds) for wave in (jnp.cos, jnp.sin))
    rest = einsum("dk,ksc->dsc", weight, winds[..., 2:])
    turned = jnp.concatenate([cos[..., :1] - sin[..., 1:2], cos[..., 1:2] + sin[..., :1], rest], 2)

    pinned = prior.stationary._replace(offset_variance=prior.stationary.offset_variance / DIFFUSE / 20)
    others = [covariance.stationary_joint(flow, prior.mesh, sensors, now).k_yy for flow in (pinned, prior.stationary)]
    k_yy = jnp.concatenate([k_yy, jnp.broadcast_to(jnp.stack(others)[:, None], (2, *k_yy.shape[1:]))])
    level = np.flatnonzero(np.arange(k_yy.shape[-1]) % prior.channels < 2)
    return Compass(
        mean=einsum("sac,dsc->dsa", sensors.axes[:, :2], turned).reshape(len(DIRECTIONS), -1),
        share=jnp.concatenate([weight * known[:, None], 1 - known[:, None], 0 * known[:, None]], 1),
        components=_neighbours(prior, jnp.ones_like(prior.measured))[0],
        doubt=jnp.where(gap <= WIDEST, gap, jnp.minimum(2 * (BEYOND + distance), 120)) / 8,
        covariance=k_yy[..., level[:, None], level].swapaxes(0, 1),
        speed=prior.speed,
        correlation_ticks=prior.correlation_ticks,
        margins=None if prior.eddies is None else prior.eddies.margins,
    )


class Plan(NamedTuple):
    """A compass, factorised for the readings that are present. P is a precision, blended between sources."""

    whiten: Float[Array, "variant source reading reading"]
    log_scale: Float[Array, "variant source"]
    pull: Float[Array, "variant direction reading"]  # P μ
    mean_mean: Float[Array, "variant direction"]  # μᵀ P μ


def prepare(compass: Compass, used: Bool[Array, "sensor 2"]) -> Plan:
    rows = used.ravel()
    k_yy = jnp.where(rows[:, None] & rows[None], compass.covariance, jnp.eye(len(rows), dtype=jnp.float32)[None, None])
    whiten, logs = jax.vmap(jax.vmap(linalg.whitening))(k_yy)
    mean = jnp.where(rows[None], compass.mean, 0)
    whitened = einsum("vkab,db->vkda", whiten, mean) * compass.share.T[None, ..., None]
    pull = einsum("vkab,vkda->vdb", whiten, whitened)
    return Plan(whiten, logs.sum(2), pull, (pull * mean[None]).sum(2))


class Fit(NamedTuple):
    """All that rows say, whatever the speed: at speed s, |z|² = yᵀPy / s² - 2 yᵀPμ / s + μᵀPμ."""

    own_mean: Float[Array, "time variant direction"]  # yᵀ P μ
    mean_mean: Float[Array, "time variant direction"]
    own_own: Float[Array, "time variant source"]  # yᵀ P y
    log_scale: Float[Array, "time variant source"]
    size: Float[Array, "time"]  # |y|²


def fit(plan: Plan, values: Float[Array, "time sensor 2"]) -> Fit:
    """Readings that are absent must be zero."""
    y = values.reshape(len(values), -1)
    each = (jnp.broadcast_to(part, (len(y), *part.shape)) for part in (plan.mean_mean, plan.log_scale))
    own_own = (einsum("vkab,tb->tvka", plan.whiten, y) ** 2).sum(3)
    return Fit(einsum("vdb,tb->tvd", plan.pull, y), next(each), own_own, next(each), (y**2).sum(1))
