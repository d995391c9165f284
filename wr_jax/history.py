"""Each frame's recent readings, looked up by time.

A method with memory is a pure function of a finite window, so that it gives one answer whether the
readings come live, in chunks or all at once.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from wr_jax.sensors import Readings

TOLERANCE = 0.05  # of a tick: a row this close to the wanted time is taken as it is
GAP = 1.6  # rows further apart than this many sampling intervals have a gap between them


class Memory(NamedTuple):
    """The lags that a method wants: `ticks * tick` seconds, ascending from 0."""

    tick: Float[Array, ""]
    ticks: Int[Array, "lag"]


class Window(NamedTuple):
    """Readings for a batch of frames. Lag 0 is the frame itself; absent values are 0."""

    values: Float[Array, "time lag sensor 2"]
    depth: Int[Array, "time"]  # how many lags, newest first, are there
    times: Float[Array, "time"]


def lags(memory: Memory, stride: Int[Array, "*any"]) -> Int[Array, "*any lag"]:
    """The wanted lags in ticks, moved onto distinct rows of a log that has one every `stride` ticks."""
    ticks = jnp.broadcast_to(memory.ticks, (*stride.shape, len(memory.ticks)))
    order, stride = jnp.broadcast_to(jnp.arange(len(memory.ticks)), ticks.shape), stride[..., None]
    return stride * (order + jnp.maximum.accumulate(ticks // stride - order, axis=-1))


def windows(
    readings: Readings, active: Bool[Array, "sensor"], memory: Memory | None, at: Int[Array, "frame"] | None
) -> tuple[Window, Bool[Array, "frame sensor"], Int[Array, "frame"]]:
    """The window of each frame in `at`, the sensors present in it, and its sampling interval in ticks.

    History stops at the first lag that lies across a gap, or at which a sensor now present was absent.
    """
    values, times = readings
    there = jnp.isfinite(values).all(-1) & active[None]
    values = jnp.where(there[..., None], values, 0)
    rows = slice(None) if at is None else at
    now, present = times[rows], there[rows]
    ones = jnp.ones(len(now), jnp.int32)
    if memory is None:
        return Window(values[rows, None], ones, now), present, ones

    step = jnp.diff(times, prepend=-jnp.inf) / memory.tick
    interval = jnp.maximum(step[rows], 1)
    stride = jnp.round(jnp.minimum(interval, memory.ticks[-1].astype(times.dtype) + 1)).astype(jnp.int32)
    lag = lags(memory, stride)
    wanted = now[:, None] - lag.astype(times.dtype) * memory.tick
    after = jnp.searchsorted(times, wanted - TOLERANCE * memory.tick)
    after = after.at[:, 0].set(jnp.arange(len(times), dtype=after.dtype)[rows])
    early = (times[after] - wanted) / memory.tick
    exact = early <= TOLERANCE
    before = jnp.where(exact, after, jnp.maximum(after - 1, 0))
    share = jnp.where(exact, 0, early / jnp.maximum(step[after], TOLERANCE))[..., None, None]
    past = values[after] * (1 - share) + values[before] * share

    # A lag is usable only at the time it stands for: on a row, or between two that are not a gap apart.
    usable = (exact | (step[after] <= GAP * interval[:, None])) & (lag <= memory.ticks[-1])
    usable &= (there[after] & there[before] | ~present[:, None]).all(-1)
    kept = jnp.cumprod(usable.astype(jnp.int32), 1)
    depth = kept.sum(1)
    past = jnp.where((kept > 0)[..., None, None] & present[:, None, :, None], past, 0)
    # A frame with no history fits any stride, so it borrows one and shares that factorisation.
    stride = jnp.where(depth > 1, stride, stride[depth.argmax()])
    return Window(past, depth, now), present, stride
