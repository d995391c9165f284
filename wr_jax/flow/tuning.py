"""Choose the prior's settings, and the width of its intervals, on blocks of time that it has not seen."""

import functools
from collections.abc import Callable, Sequence
from statistics import NormalDist
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from wr_jax import sensors
from wr_jax.backend import einsum, matmul
from wr_jax.flow import covariance
from wr_jax.flow.covariance import Geometry, Learnt, Shape
from wr_jax.sensors import Layout

TRIAL_FRAMES = 96  # of each block
# Logarithms of: taper (in grid sides), fade, nugget and stationary variance (in flow variances), and
# the weights of the three borrowed tables against the regime's own.
START = np.log([0.8, 100.0, 1e-4, 1e-3, 0.3, 0.5, 0.5])
STEP = np.array([0.5, 1.5, 2.0, 2.0, 1.5, 1.5, 1.5])


class Block(NamedTuple):
    """Held-out frames of one regime, and that regime as learnt without them."""

    tables: Float[np.ndarray, "4 tick mode mode"]
    leftover: Float[np.ndarray, "y x 2"]
    history: Float[np.ndarray, "frame lag y x 2"]  # about the regime's mean; NaN where missing


class Trial(NamedTuple):
    """A block as one layout sees it."""

    parts: Learnt  # stacked over the tables
    white: Float[Array, "reading+entry"]
    values: Float[Array, "frame lag reading"]
    truth: Float[Array, "frame entry"]
    layout: Layout


def settings(logs: Float[np.ndarray, "7"], side: int, variance: float) -> tuple[Shape, Float[np.ndarray, "4"]]:
    values = np.asarray(np.exp(logs) * [side, 1, variance, variance, 1, 1, 1], np.float32)
    weights = np.append(np.float32(1), values[4:])
    return Shape(*values[:4]), weights / weights.sum()


@jax.jit
def _trial(basis: Array, points: Int[Array, "point"], lags: Array, block: Block, layout: Layout) -> Trial:
    def at_points(field: Any) -> Array:
        return field.reshape(len(field), -1, 2)[:, points].reshape(len(field), -1)

    sensed, leftover = covariance.at_sensors(basis, layout), block.leftover[None]
    parts = jax.lax.map(lambda table: covariance.learnt(table, sensed, at_points(basis), lags), block.tables)
    white = jnp.concatenate([covariance.at_sensors(leftover, layout)[0], at_points(leftover)[0]])
    values = covariance.at_sensors(block.history.reshape(-1, *basis.shape[1:]), layout)
    return Trial(parts, white, values.reshape(*block.history.shape[:2], -1), at_points(block.history[:, 0]), layout)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _errors(
    side: int, ticks: int, cells: Array, lags: Array, shape: Shape, weights: Array, trial: Trial
) -> Float[Array, "3 frame entry"]:
    """Errors on the held-out frames, and their expected standard deviations with and without gustiness."""
    part = jax.tree.map(lambda stack: einsum("k,k...->...", weights, stack), trial.parts)
    where: Geometry = covariance.geometry(trial.layout, cells, side, shape.taper, lags, ticks)
    none = jnp.zeros(trial.values.shape[2], jnp.float32)
    plan = covariance.condition(covariance.joint(part, where, shape, trial.white, none, none), len(lags))
    innovations = matmul(trial.values.reshape(len(trial.values), -1), plan.whiten.T)
    scale = covariance.gustiness((innovations**2).sum(1, keepdims=True), where.used.sum())
    errors = matmul(innovations, plan.gain) - trial.truth
    return jnp.stack([errors, *(jnp.sqrt(plan.variance[-1:] * factor) for factor in (scale, jnp.ones_like(scale)))])


def _descend(cost: Callable[[np.ndarray], float]) -> Float[np.ndarray, "7"]:
    """Coordinate search: the costs are smooth and nearly separable, and a gradient would take longer to compile."""
    logs, best = START, cost(START)
    for move in np.diag(STEP):
        for sign in (1, -1):
            start = best
            for _ in range(3):
                if not (tried := cost(logs + sign * move)) < best - 1e-4:
                    break
                logs, best = logs + sign * move, tried
            if best < start:
                break
    return logs


def tune(
    basis: Float[np.ndarray, "mode y x 2"],
    points: Int[np.ndarray, "point"],
    lags: Int[np.ndarray, "lag"],
    blocks: Sequence[Block],
    layouts: Sequence[Layout],
    variance: float,
) -> tuple[Shape, Float[np.ndarray, "4"], dict[str, list[float]]]:
    """The settings, the table weights, and two factors for each layout.

    `width` makes its 90% intervals hold, and `optimism` turns the prior's expected RMSE into the one seen.
    """
    side, cells = max(basis.shape[1:3]), sensors.cells(basis.shape[1:3])[points]
    view = functools.partial(_trial, jnp.asarray(basis), points, lags)
    errors = functools.partial(_errors, side, int(lags[-1]) + 1, cells, lags)
    blocks = jax.device_put(blocks)

    def outcome(logs: np.ndarray, trials: Sequence[Trial]) -> Float[np.ndarray, "3 value"]:
        pairs = (
            np.array([errors(*settings(logs, side, variance), trial) for trial in trials]).swapaxes(0, 1).reshape(3, -1)
        )
        return pairs[:, np.isfinite(np.concatenate([trial.truth.ravel() for trial in trials]))]

    def rmse(pairs: np.ndarray) -> float:
        return float(np.sqrt(np.mean(pairs[0] ** 2))) + 1e-12

    # Each block is paired with a layout in turn, from few sensors to many, so that the cost stays small.
    ordered = sorted(layouts, key=lambda layout: int(np.sum(layout.active)))
    turns = max(len(blocks), min(len(layouts), 6))
    trials = [view(blocks[i % len(blocks)], ordered[i * len(ordered) // turns]) for i in range(turns)]
    logs = _descend(lambda logs: float(np.mean([np.log(rmse(outcome(logs, [trial]))) for trial in trials])))

    checks: dict[str, list[float]] = {"width": [], "optimism": []}
    for layout in layouts:
        pairs = outcome(logs, [view(block, layout) for block in blocks])
        checks["width"].append(np.quantile(np.abs(pairs[0]) / pairs[1], 0.9) / NormalDist().inv_cdf(0.95))
        checks["optimism"].append(rmse(pairs) / rmse(pairs[2:]))
    return *settings(logs, side, variance), checks
