"""The predicted wind as a CF-style file, a picture, or lines of JSON."""

import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from wr_jax.fields import Grid, Rectangle
from wr_jax.io import store, times
from wr_jax.io.log import Log
from wr_jax.io.sensor_table import Sensor
from wr_jax.site.live import start, step
from wr_jax.site.wind import Predictor, Wind

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PER_ROW = {
    "unusual": "1 where the readings are unlike anything in training",
    "speed_scale": "wind speed as a multiple of the training data's",
    "sensors": "number of sensors present",
}


def _named(wind: Wind) -> dict[str, Any]:
    fields = {"u": wind.mean[..., 0], "v": wind.mean[..., 1]}
    if wind.std is not None:
        fields |= {"u_std": wind.std[..., 0], "v_std": wind.std[..., 1]}
    return {name: getattr(wind, name) for name in PER_ROW} | fields


def write_wind(path: Path, grid: Grid, log: Log, chunks: Iterator[Wind]) -> None:
    first = next(chunks)
    variables = {
        **store.wind(grid),
        **{name: (("time",), {"long_name": text, "units": "1"}) for name, text in PER_ROW.items()},
    }
    for name in "" if first.std is None else "uv":
        variables |= store.velocity(grid, f"{name}_std", f"standard deviation of {name}")
    origin = log.times[0] // 86400 * 86400 if log.clock else 0
    clock, unit = (
        np.round(log.times - origin, 6 if log.clock else 12),
        f"seconds since {times.stamp(origin)[:10]}" if log.clock else "s",
    )
    with store.create(path, grid, clock, unit, variables, {"title": "wind reconstructed by wr_jax"}) as write:
        row = 0
        for wind in itertools.chain([first], chunks):
            write(row, {name: np.asarray(values, np.float32) for name, values in _named(wind).items()})
            row += len(wind.mean)


def picture(grid: Grid, wind: Wind, sensors: Sequence[Sensor], areas: Iterable[Rectangle], title: str) -> "Figure":
    """One frame: the wind, and its uncertainty if the method has one."""
    from wr_jax import plots

    figure, (axes,) = plots.subplots(1, 1 + (wind.std is not None), plots.map_size(grid, 4.4))
    figure.colorbar(plots.flow(axes[0], grid, np.asarray(wind.mean)), label=f"speed, {grid.speed_unit}", shrink=0.8)
    if wind.std is not None:
        spread = np.sqrt(np.mean(np.square(wind.std), -1))
        figure.colorbar(
            plots.scalar(axes[1], grid, spread, None, "magma"),
            label=f"standard deviation, {grid.speed_unit}",
            shrink=0.8,
        )
    named = {s.name + " (absent)" * (not there): (s.x, s.y) for s, there in zip(sensors, wind.present, strict=True)}
    for axis in axes:
        plots.site_axes(axis, grid, named)
    for axis, area in itertools.product(axes, areas):
        plots.outline(axis, area, linestyle="--")
    figure.suptitle(title + " (readings unlike training)" * bool(wind.unusual))
    return figure


def _plain(values: np.ndarray) -> Any:
    if values.dtype.kind != "f":
        return values.tolist()
    return np.ma.masked_invalid(values.astype(float).round(5)).tolist()


def json_lines(predictor: Predictor, rows: Iterable[Log]) -> Iterator[str]:
    """A JSON object for each row of a live feed. Fields are [y][x] lists, with null where nothing is known."""
    live, last = start(predictor), -np.inf
    for log in rows:
        for values, time in zip(log.values, log.times.tolist(), strict=True):
            live, wind = step(predictor, live, values, time - last)
            named, last = _named(jax.device_get(wind)), time
            row = {name: _plain(value) for name, value in named.items()}
            yield json.dumps({"time": times.stamp(time) if log.clock else time} | row)
