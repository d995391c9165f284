"""Each frame's recent readings, looked up by time.

A method with memory is a pure function of a finite window, so that it gives one answer whether the
readings come live, in chunks or all at once.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from wr_jax.sensors.readings import Readings

TOLERANCE = 0.05  # of a tick: a row this close to the wanted time is taken as it is
GAP = 1.6  # rows further apart than this many sampling intervals have a gap between them


class Memory(NamedTuple):
    """The lags that a method wants: `ticks * tick` seconds, ascending from 0."""

    tick: Float[Array, "*frame"]
    ticks: Int[Array, "lag"]
    later: Int[Array, "lag"] | None = None  # to smooth: as many ticks ahead, from 0


class Window(NamedTuple):
    """Readings for a batch of frames. Lag 0 is the frame itself; absent values are 0."""

    values: Float[Array, "time lag sensor component"]
    depth: Int[Array, "time"]  # how many lags, newest first, are there
    times: Float[Array, "time"]
    belief: Any = None  # on site: what the whole log so far says of the wind, for a method that can use it


def lags(memory: Memory, stride: Int[Array, "*any"]) -> Int[Array, "*any lag"]:
    """The wanted lags in ticks, moved onto distinct rows of a log that has one every `stride` ticks.

    Later ones are negative, and take turns with the earlier.
    """

    def spaced(ticks: Int[Array, "lag"]) -> Int[Array, "*any lag"]:
        ticks, step = jnp.broadcast_to(ticks, (*stride.shape, len(ticks))), stride[..., None]
        order = jnp.broadcast_to(jnp.arange(ticks.shape[-1], dtype=jnp.int32), ticks.shape)
        return step * (order + jnp.maximum.accumulate(ticks // step - order, axis=-1))

    if memory.later is None:
        return spaced(memory.ticks)
    return jnp.stack([spaced(memory.ticks), -spaced(memory.later)], -1).reshape(*stride.shape, -1)[..., 1:]


class Batch(NamedTuple):
    """Windows, and what decides the factorisation that each needs."""

    window: Window
    used: Bool[Array, "time sensor component"]
    stride: Int[Array, "time"]  # the sampling interval, in whole ticks
    options: tuple[Int[Array, "time"], ...] = ()  # further arguments of the method's `prepare`

    @property
    def group(self) -> tuple[Array, ...]:
        return self.used, self.stride, *self.options

    @property
    def present(self) -> Bool[Array, "time sensor"]:
        return self.used.any(-1)


def sensed(
    values: Float[Array, "*any sensor component"], measured: Bool[Array, "sensor component"]
) -> tuple[Float[Array, "*any sensor component"], Bool[Array, "*any sensor component"]]:
    """The readings, with zero for those that are not there; and which are."""
    wanted, finite = jnp.broadcast_to(measured, values.shape), jnp.isfinite(values)
    there = wanted & finite & (finite | ~wanted)[..., :2].all(-1, keepdims=True)  # w is of no use without u and v
    return jnp.where(there, values, 0), there


def windows(
    readings: Readings,
    measured: Bool[Array, "sensor component"],
    memory: Memory | None,
    at: Int[Array, "frame"] | None = None,
    reach: int | None = None,
) -> Batch:
    """The window of every row, or of those in `at`, looking no more than `reach` rows away.

    History stops at the first lag that falls in a gap, or at which a reading now present was absent.
    """
    values, times = readings
    rows = jnp.arange(len(times), dtype=jnp.int32) if at is None else at

    (latest, present), now = sensed(values if at is None else values[at], measured), times[rows]
    ones = jnp.ones(len(now), jnp.int32)
    if memory is None:
        return Batch(Window(latest[:, None], ones, now), present, ones)

    tick = jnp.broadcast_to(memory.tick, now.shape)[:, None]

    def step(rows: Int[Array, "frame lag"]) -> Float[Array, "frame lag"]:
        return jnp.where(rows > 0, (times[rows] - times[rows - 1]) / tick, jnp.inf)

    interval = jnp.maximum(step(rows[:, None]), 1)
    stride = jnp.round(jnp.minimum(interval[:, 0], memory.ticks[-1].astype(times.dtype) + 1)).astype(jnp.int32)
    lag = lags(memory, stride)
    wanted = now[:, None] - lag.astype(times.dtype) * tick
    after = jnp.searchsorted(times, wanted - TOLERANCE * tick, method="compare_all" if len(now) == 1 else "scan")
    after = jnp.where(lag == 0, rows[:, None].astype(after.dtype), jnp.minimum(after, len(times) - 1))
    early = (times[after] - wanted) / tick
    exact = early <= TOLERANCE
    before = jnp.where(exact, after, jnp.maximum(after - 1, 0))
    share = jnp.where(exact, 0, early / jnp.maximum(step(after), TOLERANCE))[..., None, None]
    (newer, in_newer), (older, in_older) = sensed(values[after], measured), sensed(values[before], measured)

    # A lag is used only at the time it stands for: on a row, or between two that are not a gap apart.
    usable = (exact | (step(after) <= GAP * interval)) & (jnp.abs(lag) <= memory.ticks[-1]) & (early >= -2 * TOLERANCE)
    usable &= (in_newer & in_older | ~present[:, None]).all((-2, -1))
    usable &= jnp.maximum(rows[:, None] - before, after - rows[:, None]) < (reach or len(times))
    depth = jnp.where(usable.all(1), usable.shape[1], usable.argmin(1)).astype(jnp.int32)
    kept = (jnp.arange(usable.shape[1], dtype=jnp.int32)[None] < depth[:, None])[..., None, None] & present[:, None]
    past = jnp.where(kept, newer * (1 - share) + older * share, 0)
    # A frame with no history fits any stride, so it borrows one and shares that factorisation.
    return Batch(Window(past, depth, now), present, jnp.where(depth > 1, stride, stride[depth.argmax()]))
