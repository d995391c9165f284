"""The wind, or samples of its speed, for a whole log, a chunk of rows at a time."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from wr_jax._internal import traces
from wr_jax._internal.backend import padded_rows, quick_jit, take
from wr_jax.errors import InputError
from wr_jax.gp import wind_state
from wr_jax.methods import FlowGP
from wr_jax.sensors.history import Batch
from wr_jax.sensors.readings import Readings, as_readings, from_zero
from wr_jax.site import stuck
from wr_jax.site.installation import with_channels
from wr_jax.site.wind import (
    PAST_ROWS,
    Observed,
    Past,
    Predictor,
    Wind,
    as_wind,
    at_site,
    new_rows,
    no_past,
    observe,
    speed_scale,
)

CHUNK_VALUES, CHUNK_ROWS, BLOCK_ROWS = 2**21, 2**13, 64

Chunk = Any  # readings and their steps; or, to smooth, some observed rows and those that follow them


def _rows(predictor: Predictor, past: Past, chunk: Chunk) -> tuple[Past, Observed, Batch]:
    past, rows = (past, chunk[0]) if predictor.smooths else observe(predictor, past, *chunk)
    past, batch = new_rows(predictor, past, rows, chunk[1] if predictor.smooths else None)
    return past, rows, batch


@quick_jit
def _winds(predictor: Predictor, past: Past, chunk: Chunk) -> tuple[Past, Wind]:
    past, rows, batch = _rows(predictor, past, chunk)
    always = BLOCK_ROWS * isinstance(
        predictor.method, FlowGP
    )  # its program is slow to compile, and loses nothing by it
    estimate = predictor.method.evaluate(predictor.state, predictor.layout, batch, None, always)
    return past, as_wind(predictor, estimate, rows, batch)


@quick_jit
def _speeds(predictor: Predictor, past: Past, chunk: Chunk, keys: PRNGKeyArray, points: Array) -> tuple[Past, Array]:
    past, rows, batch = _rows(predictor, past, chunk)

    def one(key: PRNGKeyArray) -> Float[Array, "quantity time point"]:
        field = predictor.method.evaluate(predictor.state, predictor.layout, batch, key)
        wind = at_site(predictor, speed_scale(rows, batch), field).reshape(len(field), -1, field.shape[-1])[:, points]
        return jnp.stack([jnp.linalg.norm(wind[..., :2], axis=-1), *jnp.moveaxis(wind[..., 2:], -1, 0)])

    return past, jax.vmap(one)(keys).transpose(2, 1, 0, 3)


@jax.jit
def _verdicts(predictor: Predictor, past: Past, chunk: Chunk) -> tuple[Past, stuck.Verdict]:
    idle, verdict = stuck.judge(past.idle, stuck.channels(chunk[0]), chunk[1], predictor.patience)
    return past._replace(idle=idle), verdict


@quick_jit
def _observed(predictor: Predictor, past: Past, chunk: Chunk) -> tuple[Past, Observed]:
    return observe(predictor, past, *chunk)


def _joined(chunks: Iterable[Any]) -> Any:
    return jax.tree.map(lambda *parts: np.concatenate(parts), *chunks)


class _Log(NamedTuple):
    rows: int
    chunk: Callable[[Int[np.ndarray, "row"]], Chunk]


def _as_read(predictor: Predictor, values: np.ndarray, times: np.ndarray) -> _Log:
    steps, channels = np.minimum(np.diff(from_zero(times), prepend=-np.inf), 1e9), predictor.row_shape[1]
    if with_channels(values[:1], channels).shape[1:] != predictor.row_shape or len(values) != len(steps):
        raise InputError(f"readings must be {(len(steps), *predictor.row_shape)}, not {np.shape(values)}")
    return _Log(
        len(steps),
        lambda rows: (with_channels(np.asarray(values[rows], np.float32), channels), np.float32(steps[rows])),
    )


def _log(predictor: Predictor, values: np.ndarray, times: np.ndarray) -> _Log:
    """To smooth, the wind is first tracked through the whole log from either end."""
    log = _as_read(predictor, values, times)
    if not predictor.smooths:
        return log
    forward = _joined(_in_chunks(_observed, predictor, log, CHUNK_ROWS))
    backwards = _as_read(predictor, forward.values[::-1], -from_zero(times)[::-1])
    backward = take(_joined(_in_chunks(_observed, predictor, backwards, CHUNK_ROWS)).wind, np.s_[::-1])
    whole = forward._replace(wind=wind_state.in_hindsight(forward.wind, backward))
    # Past the end, the last row comes again after a gap.
    whole = _joined([whole, take(whole, np.s_[-1:])._replace(steps=np.full(1, 1e9, np.float32))])

    def chunk(rows: np.ndarray) -> Chunk:
        both = np.minimum(rows[0] + np.arange(len(rows) + PAST_ROWS), log.rows)
        return take(whole, both[: len(rows)]), take(whole, both[len(rows) :])

    return _Log(log.rows, chunk)


def _in_chunks(program: Any, predictor: Predictor, log: _Log, size: int, *extra: Any) -> Iterator[Any]:
    """One compiled shape for all chunks; the next is computed while the caller handles this one."""
    size = min(max(size, 1), CHUNK_ROWS, max(256, 1 << (log.rows - 1).bit_length()))
    past, ready = no_past(predictor), None
    for rows in padded_rows(log.rows, size):
        past, result = program(predictor, past, log.chunk(rows), *extra)
        if ready is not None:
            yield jax.device_get(ready)
        ready = result
    yield take(jax.device_get(ready), slice(log.rows - rows[0]))


def wind_chunks(
    predictor: Predictor,
    values: Float[np.ndarray, "time sensor component"],
    times: Float[np.ndarray, "time"],
    keep: bool = False,
) -> Iterator[Wind]:
    """The wind at every row of a log of any length, a chunk of rows at a time.

    `keep` saves the traced program for later processes, which is safe if `traces.covers` the method.
    """
    program = traces.kept(_winds, Past, Readings, stuck.Idle, wind_state.Filter, Wind) if keep else _winds
    return _in_chunks(program, predictor, _log(predictor, values, times), CHUNK_VALUES // predictor.blank.size)


def speed_chunks(
    predictor: Predictor,
    values: np.ndarray,
    times: np.ndarray,
    keys: PRNGKeyArray,
    points: Int[np.ndarray, "point"],
) -> Iterator[Float[np.ndarray, "time quantity sample point"]]:
    """For each key, one possible history at some points of the horizontal speed and, if there is one, of w."""
    return _in_chunks(
        _speeds, predictor, _log(predictor, values, times), CHUNK_VALUES // (2 * predictor.blank.size), keys, points
    )


def verdicts(
    predictor: Predictor, values: Float[np.ndarray, "time sensor component"], times: Float[np.ndarray, "time"]
) -> stuck.Verdict:
    """Which sensors were alive at each row, judged with the whole log in view."""
    return stuck.in_hindsight(
        stuck.channels(values),
        _joined(_in_chunks(_verdicts, predictor, _as_read(predictor, values, times), CHUNK_ROWS)),
    )


def predict(
    predictor: Predictor, values: Float[ArrayLike, "time sensor component"], times: Float[ArrayLike, "time"]
) -> Wind:
    """The wind at every row, in memory. Times are seconds or datetimes, and NaN marks an absent sensor."""
    return _joined(wind_chunks(predictor, as_readings(values), np.asarray(times)))
