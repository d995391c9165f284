"""The prior's components, each conditioned on the readings and weighed by its evidence.

Each appears twice: with the sensors where they are said to be, and with them up to a cell off. All of these compete
with the stationary flow, and with readings that have no pattern at all. Where they lose, the stationary flow answers.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from wr_jax.errors import InputError
from wr_jax.gp import covariance
from wr_jax.gp.posterior import Posterior, condition, log_evidence, student_scale
from wr_jax.gp.prior import DIFFUSE, Prior
from wr_jax.sensors import Layout, Mesh, Operator
from wr_jax.sensors.history import Window
from wr_jax.sensors.operator import operator

MISPLACED, STRANGE = -1.5, -3.0  # log prior odds that the sensors are off, and that no regime applies
HISTORY_DISCOUNT = 0.5
BLIND, FAR = (0.45, 0.6), 30.0  # sides of the domain from any sensor; degrees from any measured direction
UNCOVERED = 3.0  # added to STRANGE, for blind sensors and a compass that was never measured
NEGLIGIBLE = 3e-3  # a part with less weight than this is skipped


class Mixture(NamedTuple):
    """All that frames with the same sensors and lags have in common."""

    parts: Posterior  # stacked over (component, placed or misplaced)
    stationary: Posterior
    patternless_std: Float[Array, ""]  # of readings such as faulty wiring gives
    strange: Float[Array, ""]  # log prior odds that no regime applies
    unchecked: Float[Array, "part"]  # the share of its weight that goes to the stationary flow
    width: Float[Array, ""]
    sensors: Operator
    lags: Int[Array, "lag"]


class Evidence(NamedTuple):
    innovations: Float[Array, "part time lag reading"]
    scale: Float[Array, "part time"]  # Student-t
    weight: Float[Array, "part time"]  # among the learnt parts
    stationary_innovations: Float[Array, "time 1 reading"]
    stationary_scale: Float[Array, "time"]
    fallback: Float[Array, "time"]  # the chance that no regime applies


def _blindness(mesh: Mesh, sensors: Operator) -> Float[Array, ""]:
    """From 0 to 1, as the sensors leave a part of the roof far from all of them.

    A regime can then fit every reading and still be wrong there, if the wind is not from a measured direction. One or
    two sensors give too little evidence to be misled by.
    """
    offsets = (mesh.points[:, None, :2] - sensors.points[None, :, :2]) / mesh.size[None, None, :2]
    active = (sensors.axes != 0).any((1, 2))
    square = jnp.where(active[None], (offsets**2).sum(-1), 1).min(1)
    furthest = jnp.sqrt(jnp.where(mesh.seen, square, 0).max() + 1e-9)
    several = jnp.clip((active.astype(jnp.float32).sum() - 2) / 3, 0, 1)
    return several * jnp.clip((furthest - BLIND[0]) / (BLIND[1] - BLIND[0]), 0, 1)


def prepare(prior: Prior, layout: Layout, lags: Int[Array, "lag"], targets: covariance.Targets = None) -> Mixture:
    sensors = operator(prior.mesh, layout, prior.channels)

    def component(index: Int[Array, ""]) -> Posterior:
        regime, hyper = prior.component(index)
        part = covariance.project(regime, sensors, lags, targets)
        return jax.lax.map(
            lambda off: condition(covariance.joint(part, hyper, prior.mesh, sensors, lags, targets, off)),
            jnp.float32([0, 1]),
        )

    parts = jax.lax.map(component, jnp.arange(len(prior.regime)))
    blind = _blindness(prior.mesh, sensors)
    uncovered = (prior.from_measured(jnp.arange(360, dtype=jnp.float32)) > FAR).astype(jnp.float32).mean()
    return Mixture(
        jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), parts),
        condition(covariance.stationary_joint(prior.stationary, prior.mesh, sensors, targets)),
        prior.speed / 2**0.5 + 1e-6,
        STRANGE + UNCOVERED * blind * uncovered,
        jnp.where(prior.from_measured(prior.direction) > FAR, blind, 0).repeat(2),
        prior.calibration.width_for(layout),
        sensors,
        lags,
    )


def evidence(mixture: Mixture, window: Window) -> Evidence:
    """weight ∝ prior odds * p(this frame) * p(the earlier lags | this frame)^discount

    History speaks for a regime at a discount, since its lags share their errors of model. It says little about
    placement, as a misplaced sensor's readings are as smooth in time as any, so twins share it. The rivals have no
    model of time, so the contest with them is on this frame alone.
    """
    parts, frames = mixture.parts, len(window.depth)
    values = window.values.reshape(*window.values.shape[:2], -1)
    if values.shape[2] != parts.mean_y.shape[1]:
        raise InputError("the model has u, v and w, so readings need all three; w is NaN for a sensor that lacks it")
    count = mixture.sensors.used.astype(jnp.float32).sum()
    innovations = jax.vmap(lambda part: part.innovations(values, window.depth))(parts)
    squares, seen = (innovations**2).sum(3), count * window.depth[None].astype(jnp.float32)

    now = log_evidence(squares[..., 0], count, parts.log_scale[:, :1])
    past = log_evidence(squares.sum(2), seen, parts.log_scale[:, window.depth - 1]) - now
    past = past.reshape(-1, 2, frames).mean(1).repeat(2, 0)
    components = len(now) // 2
    now += jnp.tile(jnp.float32([0, MISPLACED]), components)[:, None] - jnp.log(jnp.float32(components))
    weight = jnp.maximum(jax.nn.softmax(now + HISTORY_DISCOUNT * past, 0) - NEGLIGIBLE, 0)

    plain = mixture.stationary.innovations(values[:, :1], jnp.ones_like(window.depth))
    plain_squares, loose_squares = (plain**2).sum((1, 2)), ((values[:, 0] / mixture.patternless_std) ** 2).sum(1)
    diffuse = (math.log(DIFFUSE) - 1) * jnp.minimum(count, 1)  # gives back what its wide prior on the mean costs it
    rivals = jnp.logaddexp(
        log_evidence(plain_squares, count, mixture.stationary.log_scale) + diffuse,
        log_evidence(loose_squares, count, count * jnp.log(mixture.patternless_std)),
    )
    weight /= weight.sum(0, keepdims=True)
    usual = jax.nn.sigmoid(jax.nn.logsumexp(now, 0) - rivals - mixture.strange)
    return Evidence(
        innovations,
        student_scale(squares.sum(2), seen),
        weight,
        plain,
        student_scale(plain_squares, count),
        1 - usual * (1 - (mixture.unchecked[:, None] * weight).sum(0)),
    )


def weighted_sum(term: Callable[[Array], Any], weight: Float[Array, "part time"], start: Any) -> Any:
    """`start` plus `term(part)` for each part that has any weight."""

    def add(total: Any, part: Int[Array, ""]) -> tuple[Any, None]:
        needed = weight[part].max() > 0
        return jax.lax.cond(needed, lambda: jax.tree.map(jnp.add, total, term(part)), lambda: total), None

    return jax.lax.scan(add, start, jnp.arange(len(weight)))[0]


def moments(
    mixture: Mixture, found: Evidence, depth: Int[Array, "time"]
) -> tuple[Float[Array, "time entry"], Float[Array, "time entry"]]:
    """The mixture's mean Σ w m, and its standard deviation, from the variance Σ w (v + m²) - mean²."""
    reference = mixture.stationary.mean(found.stationary_innovations)  # moments about it do not cancel in float32

    def term(index: Int[Array, ""]) -> tuple[Array, Array]:
        part = jax.tree.map(lambda x: x[index], mixture.parts)
        offset = part.mean(found.innovations[index]) - reference
        variance = part.variance[depth - 1] * found.scale[index][:, None] * mixture.width**2
        weight = (found.weight[index] * (1 - found.fallback))[:, None]
        return weight * offset, weight * (variance + offset**2)

    own = (found.fallback * found.stationary_scale)[:, None] * mixture.stationary.variance
    offset, square = weighted_sum(term, found.weight, (jnp.zeros_like(reference), own))
    return reference + offset, jnp.sqrt(jnp.maximum(square - offset**2, 1e-6 * square + 1e-20))
