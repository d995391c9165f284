"""Readings on the real roof to wind fields, as pure functions: many rows at a time, or one."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray
from pydantic import NonNegativeFloat, PositiveFloat

from wr_jax import history, sensors, traces
from wr_jax.backend import take, tuned_jit
from wr_jax.errors import InputError
from wr_jax.flow.prior import SPECTRUM_TICKS
from wr_jax.history import Memory, Window
from wr_jax.methods import Estimate, FlowGP, Method, State
from wr_jax.model import Model
from wr_jax.sensors import Layout, Readings
from wr_jax.settings import Settings
from wr_jax.site import scaling

PAST_ROWS = 512  # history reaches back at most this many rows, live and in bulk alike
CHUNK_VALUES = 2**21
# The default window is this many ticks in a typical wind, and below a share of that wind time stops slowing.
# At the training data's own size, its own speed is typical.
TYPICAL_WIND, WINDOW_TICKS, CALM = 8.0, 1000, 0.1
UNTIMED_WINDOW = 120.0  # seconds, for a model whose training frames had no times


class Site(Settings):
    """How the real roof relates to the training data."""

    length_scale: PositiveFloat = 1.0  # 200 for a model made at 1:200
    speed_scale: PositiveFloat | None = None  # by default, from a trailing window of the readings
    window: PositiveFloat | None = None  # its time constant, in seconds
    noise: NonNegativeFloat = 0.01  # a reading's error, as a share of the wind speed


class Wind(NamedTuple):
    """In the readings' unit. Points that training never measured are NaN."""

    mean: Float[Array, "*time y x 2"]
    std: Float[Array, "*time y x 2"] | None
    unusual: Bool[Array, "*time"]  # the readings are unlike anything in training
    speed_scale: Float[Array, "*time"]
    sensors: Int[Array, "*time"]  # how many were present


class Watched(Method):
    """Any method, with flow_gp's verdict on whether the readings resemble the training data."""

    inner: Method

    @property
    def block(self) -> int:  # type: ignore[override]
        return self.inner.block

    def memory(self, state: State) -> Memory | None:
        return self.inner.memory(state["inner"])

    def prepare(self, state: State, layout: Layout, stride: Int[Array, ""]) -> Any:
        return self.inner.prepare(state["inner"], layout, stride), FlowGP(history=False).prepare(
            state["flow"], layout, stride
        )

    def estimate(self, state: State, plan: Any, window: Window) -> Estimate:
        verdict = FlowGP(history=False).evidence(
            plan[1], window._replace(values=window.values[:, :1], depth=window.depth * 0 + 1)
        )
        return self.inner.estimate(state["inner"], plan[0], window)._replace(fallback=verdict.fallback)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Predictor:
    """A model and the sensors of one site, as a pytree."""

    method: Method = dataclasses.field(metadata={"static": True})
    state: State
    layout: Layout
    expected: scaling.Expected
    blank: Float[Array, "y x 1"]  # 1, or NaN where nothing was measured
    tick: Float[Array, ""]  # site seconds in one of the prior's ticks, at a speed scale of 1
    speed_scale: Float[Array, ""]  # NaN: from the readings
    window: Float[Array, ""]
    calm: Float[Array, ""]


class Past(NamedTuple):
    """All that carries over from one row to the next."""

    readings: Readings  # the last rows, with times counted back from 0
    sums: scaling.Sums
    clock: Float[Array, ""]  # in ticks, for samples


class Live(NamedTuple):
    """The past, and the factorisation for the sensors and sampling rate last seen."""

    past: Past
    group: tuple[Bool[Array, "sensor"], Int[Array, ""]]
    plan: Any


def predictor(model: Model, points: Float[ArrayLike, "sensor 2"], site: Site = Site()) -> Predictor:
    """For sensors at (x, y): the training grid's coordinates times the length scale."""
    learnt, position = model.flow["prior"], model.grid.position(np.asarray(points) / site.length_scale)
    if np.isnan(position).any():
        raise InputError(f"sensor {np.isnan(position).any(1).argmax() + 1} is outside the grid")
    layout = sensors.layout(position, noise=site.noise * float(learnt["speed"]))
    typical = TYPICAL_WIND / max(float(learnt["speed"]), 1e-6) if site.length_scale > 1 else 1.0
    # With no time scale to go by, a vanishing tick makes every row a frame on its own.
    timed = model.grid.time_unit == "s"
    tick = float(learnt["tick"]) * site.length_scale if timed else 1e-12
    window = site.window or (WINDOW_TICKS * tick / typical if timed else UNTIMED_WINDOW)
    method, state = (
        (model.method, model.state)
        if model.state is model.flow
        else (Watched(inner=model.method), {"inner": model.state, "flow": model.flow})
    )
    reals = (
        np.where(model.seen, 1, np.nan)[..., None],
        tick,
        site.speed_scale or np.nan,
        window,
        CALM * min(typical, site.speed_scale or np.inf),
    )
    return Predictor(
        method,
        state,
        layout,
        scaling.expected(learnt, layout),
        *jax.device_put([np.asarray(x, np.float32) for x in reals]),
    )


def _no_past(predictor: Predictor) -> Past:
    count, rows = (
        len(predictor.layout.active),
        0 if predictor.method.memory(predictor.state) is None else PAST_ROWS,
    )
    readings = Readings(np.full((rows, count, 2), np.nan, np.float32), np.zeros(rows, np.float32))  # type: ignore[arg-type]
    return jax.device_put(Past(readings, scaling.no_sums(count), np.float32(0)))  # type: ignore[arg-type]


def _windows(
    predictor: Predictor, past: Past, values: Array, steps: Array
) -> tuple[Past, history.Batch, Float[Array, "time"]]:
    """The new rows, with their history, in the training data's units."""
    sums, scale = scaling.speed_scale(predictor.expected, past.sums, values, steps, predictor.window)
    scale = jnp.where(jnp.isnan(predictor.speed_scale), scale, predictor.speed_scale)
    tick, memory = predictor.tick / jnp.fmax(scale, predictor.calm), predictor.method.memory(predictor.state)
    # Any gap longer than the memory is as good as another, and a short one keeps float32 times exact.
    longest = predictor.tick / predictor.calm * (1 if memory is None else 2 * memory.ticks[-1].astype(jnp.float32) + 2)
    times = jnp.cumsum(jnp.minimum(steps, longest))
    readings = jax.tree.map(lambda *parts: jnp.concatenate(parts), past.readings, Readings(values, times))
    at = len(past.readings.times) + jnp.arange(len(values))
    batch = history.windows(readings, predictor.layout.active, memory and memory._replace(tick=tick), at, PAST_ROWS)
    clock = (past.clock + jnp.cumsum(steps / tick % SPECTRUM_TICKS)) % SPECTRUM_TICKS
    window = Window(
        batch.window.values / jnp.fmax(scale, 1e-9)[:, None, None, None],
        batch.window.depth,
        clock * (1 if memory is None else memory.tick),
    )
    kept = Readings(readings.values[len(values) :], readings.times[len(values) :] - times[-1])
    return Past(kept, sums, clock[-1]), batch._replace(window=window), scale


def _at_site(predictor: Predictor, scale: Float[Array, "time"], field: Float[Array, "time y x 2"]) -> Array:
    return field * scale[:, None, None, None] * predictor.blank[None]


def _wind(predictor: Predictor, estimate: Any, batch: history.Batch, scale: Float[Array, "time"]) -> Wind:
    mean, std = jax.tree.map(functools.partial(_at_site, predictor, scale), (estimate.mean, estimate.std))
    return Wind(mean, std, estimate.fallback > 0.5, scale, batch.present.sum(1))


@tuned_jit
def _winds(predictor: Predictor, past: Past, values: Array, steps: Array) -> tuple[Past, Wind]:
    past, batch, scale = _windows(predictor, past, values, steps)
    return past, _wind(predictor, predictor.method.evaluate(predictor.state, predictor.layout, batch), batch, scale)


@tuned_jit
def _speeds(
    predictor: Predictor, past: Past, values: Array, steps: Array, keys: PRNGKeyArray, points: Array
) -> tuple[Past, Array]:
    past, batch, scale = _windows(predictor, past, values, steps)

    def one(key: PRNGKeyArray) -> Float[Array, "time point"]:
        field = _at_site(predictor, scale, predictor.method.evaluate(predictor.state, predictor.layout, batch, key))
        return jnp.linalg.norm(field.reshape(len(field), -1, 2)[:, points], axis=-1)

    return past, jax.vmap(one, out_axes=1)(keys)


def _in_chunks(
    program: Any, predictor: Predictor, values: np.ndarray, times: np.ndarray, size: int, *extra: Any
) -> Iterator[Any]:
    """One compiled shape for all chunks; the next is computed while the caller handles this one."""
    steps = np.diff(np.asarray(times, float), prepend=-np.inf)
    if np.shape(values) != (len(steps), *predictor.layout.position.shape) or not len(steps):
        raise InputError(f"readings must be {(len(steps), *predictor.layout.position.shape)}, not {np.shape(values)}")
    if not (steps > 0).all():
        raise InputError(f"time does not increase at reading {np.argmin(steps > 0) + 1}")
    size, past, ready = (
        min(max(size, 1), max(256, 1 << (len(steps) - 1).bit_length())),
        _no_past(predictor),
        None,
    )
    for start in range(0, len(steps), size):
        rows = np.minimum(np.arange(start, start + size), len(steps) - 1)
        past, result = program(
            predictor,
            past,
            np.asarray(values[rows], np.float32),
            np.asarray(np.minimum(steps[rows], 1e9), np.float32),
            *extra,
        )
        if ready is not None:
            yield jax.device_get(ready)
        ready = result
    yield take(jax.device_get(ready), slice(len(steps) - start))


def wind_chunks(
    predictor: Predictor,
    values: Float[np.ndarray, "time sensor 2"],
    times: Float[np.ndarray, "time"],
    keep: bool = False,
) -> Iterator[Wind]:
    """The wind at every row of a log of any length, a chunk of rows at a time.

    `keep` saves the traced program for later processes, which is safe for this package's own methods.
    """
    program = traces.kept(_winds, Past, Readings, Wind) if keep else _winds
    return _in_chunks(program, predictor, values, times, CHUNK_VALUES // (2 * predictor.blank.size))


def speed_chunks(
    predictor: Predictor,
    values: np.ndarray,
    times: np.ndarray,
    keys: PRNGKeyArray,
    points: Int[np.ndarray, "point"],
) -> Iterator[Float[np.ndarray, "time sample point"]]:
    """For each key, one possible history of the speed at some grid points."""
    return _in_chunks(_speeds, predictor, values, times, CHUNK_VALUES // (4 * predictor.blank.size), keys, points)


def predict(predictor: Predictor, values: Float[ArrayLike, "time sensor 2"], times: Float[ArrayLike, "time"]) -> Wind:
    """The wind at every row, in memory. Times are seconds, and NaN marks an absent sensor."""
    return jax.tree.map(
        lambda *parts: np.concatenate(parts), *wind_chunks(predictor, np.asarray(values), np.asarray(times))
    )


@jax.jit
def _plan(predictor: Predictor, group: tuple[Array, Array]) -> Any:
    return predictor.method.prepare(predictor.state, predictor.layout._replace(active=group[0]), group[1])


@tuned_jit
def _try_step(predictor: Predictor, live: Live, row: Array) -> tuple[Past, Wind, tuple[Array, Array], Bool[Array, ""]]:
    """A step with the plan at hand; also the group that the row belongs to, and whether the plan is for another."""
    past, batch, scale = _windows(predictor, live.past, row[None, :-1].reshape(1, -1, 2), row[-1:])
    present, stride = batch.present[0], jnp.where(batch.window.depth[0] > 1, batch.stride[0], live.group[1])
    wind = _wind(predictor, predictor.method.estimate(predictor.state, live.plan, batch.window), batch, scale)
    return (
        past,
        take(wind, 0),
        (present, stride),
        (present != live.group[0]).any() | (stride != live.group[1]),
    )


def start(predictor: Predictor) -> Live:
    """What `step` needs before the first row."""
    group = predictor.layout.active, jnp.int32(1)
    return Live(_no_past(predictor), group, _plan(predictor, group))


def step(
    predictor: Predictor, live: Live, values: Float[ArrayLike, "sensor 2"], elapsed: ArrayLike
) -> tuple[Live, Wind]:
    """One row, `elapsed` seconds after the last. Pure, equal to `predict`, and usable inside jit or scan."""
    numpy: Any = jnp if any(isinstance(x, jax.core.Tracer) for x in (values, elapsed)) else np
    if np.shape(values) != predictor.layout.position.shape:
        raise InputError(f"a row of readings must be {predictor.layout.position.shape}, not {np.shape(values)}")
    row = numpy.append(numpy.asarray(values, np.float32), numpy.float32(numpy.minimum(elapsed, 1e9)))
    past, wind, group, stale = _try_step(predictor, live, row)

    def again() -> tuple[Live, Wind]:
        fresh = Live(live.past, group, _plan(predictor, group))
        return fresh._replace(past=past), _try_step(predictor, fresh, row)[1]

    def done() -> tuple[Live, Wind]:
        return live._replace(past=past), wind

    # Branching on the host, where that is possible, saves copying the plan at every row.
    return jax.lax.cond(stale, again, done) if isinstance(stale, jax.core.Tracer) else again() if stale else done()
