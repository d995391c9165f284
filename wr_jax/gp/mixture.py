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
from wr_jax.gp.prior import DIFFUSE, VARIANTS, Prior, Variant
from wr_jax.sensors import Layout, Mesh, Operator
from wr_jax.sensors.history import Window
from wr_jax.sensors.operator import operator

MISPLACED, STRANGE = -1.5, -3.0  # log prior odds that the sensors are off, and that no regime applies
HISTORY_DISCOUNT = 0.5
BLIND, FAR = (0.45, 0.6), 30.0  # sides of the domain from any sensor; degrees from any measured direction
UNCOVERED = 3.0  # added to STRANGE, for blind sensors and a compass that was never measured
NEGLIGIBLE = 3e-3  # a part with less weight than this is skipped
MINOR = 0.04  # and on site, one with less than this share of the greatest


class Mixture(NamedTuple):
    """All that frames with the same sensors and lags have in common."""

    parts: Posterior  # stacked over (component, placed or misplaced)
    stationary: Posterior
    speed: Float[Array, ""]
    strange: Float[Array, ""]  # log prior odds that no regime applies
    unchecked: Float[Array, "part"]  # the share of its weight that goes to the stationary flow
    width: Float[Array, ""]
    sensors: Operator
    lags: Int[Array, "lag"]
    known: Int[Array, ""]  # how many of them the prior spans
    gauging: Int[Array, ""]  # how many gauge the gusts' strength. A steady prior knows too little of time for that


class Belief(NamedTuple):
    """What a site has learnt from its log so far."""

    components: Float[Array, "time component"]  # their weights
    amplitude: Float[Array, "time"]  # the factor on their variance


class Evidence(NamedTuple):
    values: Float[Array, "time lag reading"]
    depth: Int[Array, "time"]
    amplitude: Float[Array, "#time"]
    innovations: Float[Array, "part time lag reading"] | None  # if the weights needed them all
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


def prepare(prior: Prior, layout: Layout, lags: Int[Array, "lag"], variant: Int[Array, ""] | int = 0) -> Mixture:
    sensors, factors = operator(prior.mesh, layout, prior.channels), Variant(*jnp.asarray(VARIANTS)[variant])

    def component(index: Int[Array, ""]) -> Posterior:
        joint = covariance.of_component(prior, index, sensors, lags)
        return jax.lax.map(lambda off: condition(joint(off, factors)), jnp.float32([0, 1]))

    parts = jax.lax.map(component, jnp.arange(len(prior.regime)))
    blind = _blindness(prior.mesh, sensors)
    uncovered = (prior.from_measured(jnp.arange(360, dtype=jnp.float32)) > FAR).astype(jnp.float32).mean()
    # A steady prior is a kernel itself, and adapts, so it needs another only for the winds that it lacks.
    needed = jnp.log(uncovered + 1e-37) if prior.steady else 0
    return Mixture(
        jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), parts),
        condition(covariance.stationary_joint(prior.stationary, prior.mesh, sensors, lead=lags[0])),
        prior.speed,
        STRANGE + UNCOVERED * blind * uncovered + needed,
        jnp.where(prior.from_measured(prior.direction) > FAR, blind, 0).repeat(2),
        prior.calibration.width_for(layout),
        sensors,
        lags,
        jnp.where(factors.history > 0, covariance.lags_known(prior, lags), 1),
        jnp.int32(1 if prior.steady else len(lags)),
    )


def rivals(squares: Array, log_scale: Array, size: Array, speed: Array, count: Array) -> Float[Array, "time"]:
    """The log evidence for the stationary flow, from its |z|², or for readings of this |y|² that have no pattern."""
    std = speed / 2**0.5 + 1e-6
    diffuse = (math.log(DIFFUSE) - 1) * jnp.minimum(count, 1)  # gives back what its wide prior on the mean costs it
    return jnp.logaddexp(
        log_evidence(squares, count, log_scale) + diffuse, log_evidence(size / std**2, count, count * jnp.log(std))
    )


def evidence(mixture: Mixture, window: Window) -> Evidence:
    """weight ∝ prior odds * p(this frame) * p(the earlier lags | this frame)^discount

    History speaks for a regime at a discount, since its lags share their errors of model. It says little about
    placement, as a misplaced sensor's readings are as smooth in time as any, so twins share it. The rivals have no
    model of time, so the contest with them is on this frame alone. On site, the tracked belief weighs the components.
    """
    parts, frames = mixture.parts, len(window.depth)
    values = window.values.reshape(*window.values.shape[:2], -1)
    if values.shape[2] != parts.mean_y.shape[1]:
        raise InputError("the model has u, v and w, so readings need all three; w is NaN for a sensor that lacks it")
    count = mixture.sensors.used.astype(jnp.float32).sum()
    depth, belief = jnp.minimum(window.depth, mixture.known), window.belief
    if belief is None:
        innovations = jax.vmap(lambda part: part.innovations(values, depth))(parts)
        amplitude, squares = jnp.ones(1, jnp.float32), (innovations**2).sum(3)
        first = squares[..., 0]
    else:
        amplitude, innovations = belief.amplitude, None
        first = jax.vmap(lambda part: (part.first_innovations(values[:, 0]) ** 2).sum(1))(parts) / amplitude[None]
    now = log_evidence(first, count, parts.log_scale[:, :1] + count / 2 * jnp.log(amplitude[None]))
    twins = now.reshape(-1, 2, frames) + jnp.float32([0, MISPLACED])[None, :, None]
    either = jnp.logaddexp(twins[:, 0], twins[:, 1])
    if belief is None:
        past = (
            log_evidence(squares.sum(2), count * depth[None].astype(jnp.float32), parts.log_scale[:, depth - 1]) - now
        )
        components = jax.nn.softmax(either + HISTORY_DISCOUNT * past.reshape(-1, 2, frames).mean(1), 0)
    else:
        components = belief.components.T
    weight = (components[:, None] * jnp.exp(twins - either[:, None])).reshape(-1, frames)
    if belief is not None:  # it is widely spread, and each part costs a pass over the field
        weight *= jnp.clip(weight / (MINOR * weight.max(0, keepdims=True)) - 1, 0, 1)
    weight = jnp.maximum(weight - NEGLIGIBLE, 0)
    weight /= weight.sum(0, keepdims=True)

    plain = mixture.stationary.innovations(values[:, :1], jnp.ones_like(depth))
    plain_squares, size = (plain**2).sum((1, 2)), (values[:, 0] ** 2).sum(1)
    others = rivals(plain_squares, mixture.stationary.log_scale, size, mixture.speed, count)
    usual = jax.nn.sigmoid(jax.nn.logsumexp(either, 0) - math.log(len(either)) - others - mixture.strange)
    return Evidence(
        values,
        depth,
        amplitude,
        innovations,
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


def moments(mixture: Mixture, found: Evidence) -> tuple[Float[Array, "time entry"], Float[Array, "time entry"]]:
    """The mixture's mean Σ w m, and its standard deviation, from the variance Σ w (v + m²) - mean²."""
    reference = mixture.stationary.mean(found.stationary_innovations)  # moments about it do not cancel in float32
    gauging = jnp.arange(len(mixture.lags), dtype=jnp.int32)[None] < mixture.gauging
    gauged = (mixture.sensors.used.sum(dtype=jnp.int32) * jnp.minimum(found.depth, mixture.gauging)).astype(jnp.float32)

    def term(index: Int[Array, ""]) -> tuple[Array, Array]:
        part = jax.tree.map(lambda x: x[index], mixture.parts)
        whitened = (
            part.innovations(found.values, found.depth) if found.innovations is None else found.innovations[index]
        )
        offset = part.mean(whitened) - reference
        squares = jnp.where(gauging, (whitened**2).sum(2), 0).sum(1)
        scale = found.amplitude * student_scale(squares / found.amplitude, gauged) * mixture.width**2
        variance = part.variance[found.depth - 1] * scale[:, None]
        weight = (found.weight[index] * (1 - found.fallback))[:, None]
        return weight * offset, weight * (variance + offset**2)

    own = (found.fallback * found.stationary_scale)[:, None] * mixture.stationary.variance
    offset, square = weighted_sum(term, found.weight, (jnp.zeros_like(reference), own))
    return reference + offset, jnp.sqrt(jnp.maximum(square - offset**2, 1e-6 * square + 1e-20))
