"""Choose the prior's hyperparameters, and the width of its intervals, on blocks of time that it has not seen."""

import functools
import math
from collections.abc import Callable, Sequence
from statistics import NormalDist
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from wr_jax._internal.backend import einsum
from wr_jax.gp import covariance, posterior
from wr_jax.gp.covariance import Projection
from wr_jax.gp.prior import STATIONARY_LENGTH, Hyperparameters, Regime
from wr_jax.sensors import Layout, Mesh, Operator
from wr_jax.sensors.operator import operator

TRIAL_FRAMES = 96  # of each block
# Logarithms of: taper (in sides of the domain), fade, nugget and stationary variance (in flow variances), and
# the weights of the three borrowed tables against the regime's own.
START = np.log([0.8, 450.0, 1e-4, 1e-3, 0.5, 0.7, 0.7])
STEP = np.array([0.5, 1.5, 2.0, 2.0, 1.0, 1.0, 1.0])
WORTHWHILE = 5e-4  # a smaller gain in the log of the error is the validation blocks' noise


class Targets(NamedTuple):
    """The points at which errors are measured, and the area that each stands for."""

    points: Int[np.ndarray, "target"]
    weight: Float[np.ndarray, "target"]


class Block(NamedTuple):
    """Held-out frames of one regime, and that regime as learnt without them."""

    mean: Float[np.ndarray, "point channel"]
    tables: Float[np.ndarray, "4 tick mode mode"]
    truncation_variance: Float[np.ndarray, "point channel"]
    history: Float[np.ndarray, "frame lag point channel"]  # NaN where missing


class Trial(NamedTuple):
    """A block as one layout sees it."""

    parts: Projection  # stacked over the tables
    sensors: Operator
    values: Float[Array, "frame lag reading"]  # NaN where missing
    truth: Float[Array, "frame entry"]


def _settings(logs: Float[np.ndarray, "7"], size: np.ndarray, variance: float) -> tuple[Hyperparameters, np.ndarray]:
    taper, fade, nugget, stationary, *borrowed = np.exp(logs)
    values = taper * size, fade, nugget * variance, stationary * variance, STATIONARY_LENGTH * size
    reals: Any = (np.asarray(value, np.float32) for value in values)
    return Hyperparameters(*reals), np.array([1, *borrowed], np.float32) / np.float32(1 + sum(borrowed))


@jax.jit
def _trial(mesh: Mesh, basis: Array, targets: Array, lags: Array, block: Block, layout: Layout) -> Trial:
    sensors, frames = operator(mesh, layout, basis.shape[2]), len(block.history)
    values = sensors(block.history.reshape(-1, *basis.shape[1:])).reshape(frames, len(lags), -1)  # type: ignore[arg-type]
    ever = jnp.isfinite(values).any((0, 1))
    sensors = sensors._replace(axes=jnp.where(ever.reshape(*sensors.axes.shape[:2], 1), sensors.axes, 0))

    def project(table: Float[Array, "tick mode mode"]) -> Projection:
        regime = Regime(basis, block.mean, table, block.truncation_variance, jnp.zeros_like(block.mean))  # type: ignore[arg-type]
        return covariance.project(regime, sensors, lags, targets)

    truth = block.history[:, 0, targets].reshape(frames, -1)
    return Trial(jax.lax.map(project, block.tables), sensors, jnp.where(ever[None, None], values, 0), truth)  # type: ignore[arg-type]


@functools.partial(jax.jit, static_argnames="most")
def _errors(
    mesh: Mesh, targets: Array, lags: Array, hyper: Hyperparameters, weights: Array, trial: Trial, most: int
) -> Float[Array, "3 frame entry"]:
    """Errors on the held-out frames, and their expected standard deviations with and without the Student-t scale.

    `most` bounds the readings that one frame lacks.
    """
    part = jax.tree.map(lambda stack: einsum("k,k...->...", weights, stack), trial.parts)
    given = posterior.condition(covariance.joint(part, hyper, mesh, trial.sensors, lags, targets))
    missing, depth = jnp.isnan(trial.values), jnp.full(len(trial.values), len(lags), jnp.int32)
    innovations = given.innovations(jnp.where(missing, given.mean_y[None, None], trial.values), depth)
    innovations, variance = posterior.without(given, innovations, missing, most)
    count = (trial.sensors.used[None, None] & ~missing).astype(jnp.float32).sum((1, 2))
    scale = posterior.student_scale((innovations**2).sum((1, 2)), count)[:, None]
    spreads = (jnp.sqrt(variance * factor) for factor in (scale, jnp.ones_like(scale)))
    return jnp.stack([given.mean(innovations) - trial.truth, *spreads])


def _descend(cost: Callable[[np.ndarray], float]) -> Float[np.ndarray, "7"]:
    """Coordinate search: the costs are smooth and nearly separable, and a gradient would take longer to compile."""
    logs, best = START, cost(START)
    for move in np.diag(STEP):
        for sign in (1, -1):
            start = best
            for _ in range(3):
                if not (tried := cost(logs + sign * move)) < best - WORTHWHILE:
                    break
                logs, best = logs + sign * move, tried
            if best < start:
                break
    return logs


def tune(
    mesh: Mesh,
    basis: Float[np.ndarray, "mode point channel"],
    targets: Targets,
    lags: Int[np.ndarray, "lag"],
    blocks: Sequence[Block],
    layouts: Sequence[Layout],
    variance: float,
) -> tuple[Hyperparameters, Float[np.ndarray, "4"], Float[np.ndarray, "2 layout"]]:
    """The hyperparameters, the weights of a regime's four tables, and each layout's `Calibration`."""
    size, index, areas = np.asarray(mesh.size), targets.points.astype(np.int32), targets.weight.repeat(basis.shape[2])
    blocks, basis = jax.device_put((blocks, basis))

    def view(block: Block, layout: Layout) -> tuple[Trial, int]:
        trial = _trial(mesh, basis, index, lags, block, layout)
        most = int(np.isnan(np.asarray(trial.values)).sum((1, 2)).max())
        return trial, most and 4 ** math.ceil(math.log(max(most, 16), 4))  # few sizes, so that few are compiled

    def outcome(logs: np.ndarray, trials: Sequence[tuple[Trial, int]]) -> Float[np.ndarray, "4 value"]:
        """The three rows of `_errors`, and the area, of each value that has a truth."""
        settings = _settings(logs, size, variance)
        rows = np.concatenate([_errors(mesh, index, lags, *settings, trial, most=most) for trial, most in trials], 1)
        known = np.isfinite(np.concatenate([trial.truth for trial, _ in trials]))
        return np.stack([*(row[known] for row in rows), np.broadcast_to(areas, known.shape)[known]])

    def rms(values: np.ndarray, areas: np.ndarray) -> float:
        return float(np.sqrt(np.average(values**2, weights=areas))) + 1e-12

    # Each block is paired with a layout in turn, from few sensors to many, so that the cost stays small.
    ordered = sorted(layouts, key=lambda layout: int(np.sum(layout.active)))
    turns = max(len(blocks), min(len(layouts), 6))
    trials = [view(blocks[i % len(blocks)], ordered[i * len(ordered) // turns]) for i in range(turns)]
    logs = _descend(lambda logs: float(np.mean([np.log(rms(*outcome(logs, [trial])[::3])) for trial in trials])))

    checks = []
    for layout in layouts:
        error, std, plain_std, area = outcome(logs, [view(block, layout) for block in blocks])
        width = np.quantile(np.abs(error) / std, 0.9) / NormalDist().inv_cdf(0.95)
        checks.append((width, rms(error, area) / rms(plain_std, area)))
    return *_settings(logs, size, variance), np.transpose(checks)
