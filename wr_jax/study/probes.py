"""The smaller experiments on one fitted method: averaging, example fields, and what inference costs."""

import functools
import time
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from wr_jax import metrics, sensors
from wr_jax._internal.backend import take, tuned_jit
from wr_jax.methods import Method, State
from wr_jax.sensors import Layout, Readings, history
from wr_jax.study.config import Study
from wr_jax.study.design import Design, needed
from wr_jax.study.scoring import memory_span

ORDERS = ("pre", "post")


@functools.cache
def _program(method: Method) -> Any:
    return tuned_jit(lambda *args: method.reconstruct(*args).mean)


def stretches(study: Study, design: Design) -> tuple[Int[np.ndarray, "stretch frame"], list[int]]:
    """Stretches of consecutive frames from each direction's first test run, and the windows that fit in them."""
    starts = np.unique(design.direction, return_index=True)[1]
    ends = np.append(np.flatnonzero(np.isinf(design.steps)), len(design.steps))
    lengths = ends[np.searchsorted(ends, starts, "right")] - starts
    windows = [window for window in study.windows if window <= lengths.min()]
    size = max(windows, default=1)
    blocks = min(study.averaging_blocks, lengths.min() // size)
    first = starts[:, None] + (lengths[:, None] - blocks * size) // 2 + np.arange(blocks) * size
    return first.reshape(-1, 1) + np.arange(size), windows


def _window_means(values: Float[np.ndarray, "stretch frame *rest"], window: int) -> Float[np.ndarray, "mean *rest"]:
    values = values[:, : values.shape[1] // window * window].reshape(-1, window, *values.shape[2:])
    with np.errstate(invalid="ignore"):
        return np.asarray(np.nansum(values, 1) / np.isfinite(values).sum(1), np.float32)


def _call(method: Method, state: State, study: Study, design: Design, layout: Layout) -> tuple[Any, ...]:
    """One call's arguments: the stretches with their history, then each window's mean readings, far apart."""
    frames, windows = stretches(study, design)
    span = memory_span(method, state)
    rows, times = needed(design, frames.ravel(), span)
    values, at = np.asarray(sensors.read(design.field[rows], layout)), np.searchsorted(rows, frames)
    values = np.concatenate([values, *(_window_means(values[at], window) for window in windows)])
    later = np.arange(len(rows), len(values))
    times = np.append(times, times[-1] + (later - len(rows) + 1) * (2 * span + times[0]))
    return state, layout, Readings(jnp.asarray(values), jnp.asarray(times)), np.append(at, later)


def averaging(method: Method, state: State, study: Study, design: Design) -> dict[str, Any]:
    """For the first placement's layouts: scores of window means [count, window, order, metric], and one frame each."""
    frames, windows = stretches(study, design)
    truth = [_window_means(design.field[frames], window) for window in windows]
    edges = np.cumsum([0, *map(len, truth)])
    scores, examples = (
        np.zeros((len(study.sensor_counts), len(windows), len(ORDERS), len(metrics.ACCURACY))),
        [],
    )
    for index in range(len(study.sensor_counts)):
        mean = np.asarray(_program(method)(*_call(method, state, study, design, take(design.layouts, index))))
        each = mean[: frames.size].reshape(*frames.shape, *mean.shape[1:])
        examples.append(each[0, -1])
        if windows:
            post = np.concatenate([_window_means(each, window) for window in windows])
            for order, guess in enumerate((mean[frames.size :], post)):
                parts = jax.device_get(_tally(np.concatenate(truth), guess))
                with np.errstate(invalid="ignore"):
                    pooled = metrics.finish({name: np.add.reduceat(part, edges[:-1]) for name, part in parts.items()})  # type: ignore[misc]
                scores[index, :, order] = np.stack([pooled[name] for name in metrics.ACCURACY], 1)
    return {"examples": np.stack(examples)} | ({"averaging": scores} if windows else {})


_tally = jax.jit(metrics.tally)


def costs(method: Method, state: State, study: Study, design: Design) -> dict[str, float]:
    """Parameters, and FLOPs and milliseconds a frame, with the most sensors. Time it while nothing else runs."""
    args = _call(method, state, study, design, take(design.layouts, int(np.argmax(study.sensor_counts))))
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        _program(method)(*args).block_until_ready()
        seconds.append(time.perf_counter() - start)

    def one_frame(state: State, layout: Layout, readings: Readings, at: Any) -> Any:
        batch = history.windows(readings, layout.rows(2), method.memory(state), at[:1])
        return method.prepare(state, layout, batch.stride[0]), batch.window

    lowered = jax.jit(method.estimate).lower(state, *jax.eval_shape(one_frame, *args))
    analysis: Any = lowered.cost_analysis() or lowered.compile().cost_analysis()
    return {
        "parameters": method.parameters(state),
        "mflop_per_frame": analysis.get("flops", 0) / 1e6,
        "ms_per_frame": 1e3 * min(seconds) / len(args[-1]),
    }
