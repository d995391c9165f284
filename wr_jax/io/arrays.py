"""Runs from arrays: NumPy's, and the labelled ones of NetCDF, Zarr and xarray."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import ArrayLike, Float

from wr_jax.errors import InputError, gist
from wr_jax.fields import Grid, Run
from wr_jax.io import names, times, units


@contextlib.contextmanager
def reading(source: object) -> Iterator[None]:
    """Name the source in whatever goes wrong while a library reads it."""
    try:
        yield
    except InputError as error:
        raise InputError(str(error) if str(error).startswith(str(source)) else f"{source}: {error}") from None
    except Exception as error:  # zip, HDF5 and Zarr readers each have their own kinds
        raise InputError(f"{source}: unreadable or cut short ({gist(error)})") from error


@dataclasses.dataclass(frozen=True)
class LazyField:
    """u and v as they are stored, looking like [time, y, x, 2] with ascending axes. Slicing reads nothing."""

    source: str
    components: Sequence[Any]  # each [time, y, x]
    scales: Sequence[float]
    order: tuple[slice, slice]
    frames: range

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.frames), *self.components[0].shape[1:], 2

    def __getitem__(self, frames: slice) -> "LazyField":
        return dataclasses.replace(self, frames=self.frames[frames])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Float[np.ndarray, "time y x 2"]:
        field, frames = (
            np.empty(self.shape, np.float32),
            slice(self.frames.start, self.frames.stop, self.frames.step),
        )
        with reading(self.source):
            for index, (stored, scale) in enumerate(zip(self.components, self.scales, strict=True)):
                values = np.ma.filled(np.asanyarray(stored[frames]).astype(np.float32, copy=False), np.nan)
                np.multiply(values[:, *self.order], np.asarray(scale, np.float32), out=field[..., index])
        if not np.isfinite(field).all():
            field[~(np.isfinite(field[..., 0]) & np.isfinite(field[..., 1]))] = np.nan
        return field


def from_arrays(
    u: Float[ArrayLike, "time y x"],
    v: Float[ArrayLike, "time y x"],
    x: Float[ArrayLike, "x"],
    y: Float[ArrayLike, "y"],
    t: Float[ArrayLike, "time"] | None = None,
    *,
    name: str = "run",
    direction: float | None = None,
    length_unit: str = "m",
    speed_unit: str = "m/s",
) -> Run:
    """A run from arrays; axes may descend, and missing vectors are NaN or masked. With no `t`, time is in frames."""
    with reading(name):
        stored = [part if hasattr(part, "shape") else np.asarray(part) for part in (u, v)]
        x, y = np.asarray(x, float), np.asarray(y, float)
        if stored[0].shape != stored[1].shape or stored[0].shape[1:] != (*y.shape, *x.shape):
            raise InputError(
                f"u {stored[0].shape} and v {stored[1].shape} must be [time, y, x], with y {y.shape} and x {x.shape}"
            )
        rows, columns = (slice(None, None, -1 if axis[0] > axis[-1] else 1) for axis in (y, x))
        (metres, length_unit), (scale, speed_unit) = units.length(length_unit), units.speed(speed_unit)
        grid = Grid(x[columns] * metres, y[rows] * metres, length_unit, speed_unit, "frame" if t is None else "s")  # type: ignore[arg-type]
        field = LazyField(name, stored, (scale, scale), (rows, columns), range(stored[0].shape[0]))
        clock = np.arange(field.shape[0]) if t is None else np.asarray(t)
        if clock.dtype.kind in "mM":
            clock = (clock - clock[0]) / np.timedelta64(1, "s")
        return Run(field, clock, grid, name, direction)


def from_mapping(arrays: Mapping[str, Any], name: str) -> Run:
    """From an `.npz` or a dict, with u, v, x, y and, if there are times, t."""
    keys = {key.lower(): key for key in arrays}
    axes = [next((keys[key] for key in choices if key in keys), None) for choices in (names.X, names.Y, times.NAMES)]
    pair = names.components(list(keys))
    if not pair or None in axes[:2]:
        raise InputError(f"{name}: it needs the arrays u, v, x, y and t, and has {', '.join(arrays) or 'none'}")
    u, v, x, y = (arrays[str(key)] for key in (keys[pair[0]], keys[pair[1]], *axes[:2]))
    if str(axes[0]).lower() in names.LONGITUDE:
        x, y = units.project(x, y)
    return from_arrays(u, v, x, y, arrays[axes[2]] if axes[2] else None, name=name)


def _dimension(dataset: Any, component: Any, choices: Sequence[str]) -> Any:
    """The coordinate of `component` that has one of these names."""
    found = {str(key).lower(): array for key, array in dataset.variables.items() if array.ndim == 1}
    return next((found[key] for key in choices if key in found and found[key].dims[0] in component.dims), None)


def from_dataset(dataset: Any, name: str) -> Run:
    """From an xarray Dataset, read lazily. Longitude and latitude become metres about the centre."""
    with reading(name):
        variables = {str(key).lower(): array for key, array in dataset.data_vars.items()}
        variables = {str(a.attrs.get("standard_name")): a for a in variables.values()} | variables
        if not (pair := names.components(list(variables))):
            raise InputError(f"found no u and v among {', '.join(map(str, dataset.data_vars)) or 'no variables'}")
        u, v = (
            variables[key].squeeze(
                [d for d, n in variables[key].sizes.items() if n == 1 and str(d).lower() not in times.NAMES]
            )
            for key in pair
        )
        x, y = (_dimension(dataset, u, choices) for choices in (names.X, names.Y))
        if x is None or y is None or x.dims == y.dims or u.ndim > 3 or set(u.dims) != set(v.dims):
            raise InputError(f"u and v must both be over time and one-dimensional x and y, not {u.dims} and {v.dims}")
        u, v = (
            part.variable.set_dims({"time": 1, **part.sizes}) if part.ndim == 2 else part.variable for part in (u, v)
        )
        u, v = (part.transpose(..., y.dims[0], x.dims[0]) for part in (u, v))
        t = _dimension(dataset, u, (*times.NAMES, str(u.dims[0]).lower()))
        counted = t is None or u.dims[0] in names.FRAME or t.attrs.get("units") == "frame"
        clock = None if t is None else t.values
        if not counted and t.dtype.kind not in "mM":
            clock = t.values.astype(float) * units.seconds(t.attrs.get("units", ""), name)
        stated = [str(array.attrs.get("units", "")) for array in (x, y, u, v)]
        if stated[0].startswith("deg") or any(
            x is v for k, v in dataset.variables.items() if str(k).lower() in names.LONGITUDE
        ):
            x, y = units.project(x.values, y.values)
            stated[:2] = "m", "m"
        if units.length(stated[0]) != units.length(stated[1]) or units.speed(stated[2]) != units.speed(stated[3]):
            raise InputError(f"x and y, and u and v, must share their units, which are {', '.join(stated)}")
        direction = dataset.attrs.get("wind_direction")
        run = from_arrays(
            u,
            v,
            x,
            y,
            clock,
            name=name,
            direction=None if direction is None else float(direction),
            length_unit=stated[0],
            speed_unit=stated[2],
        )
        return dataclasses.replace(run, grid=dataclasses.replace(run.grid, time_unit="frame")) if counted else run
