"""Runs from arrays, which stay where they are, in memory or on disk, until frames are asked for."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from jaxtyping import ArrayLike, Bool, Float

from wr_jax.data.cloud import Cloud
from wr_jax.data.domain import SPATIAL, Domain
from wr_jax.data.fields import Run
from wr_jax.data.grid import Grid
from wr_jax.errors import InputError, gist, naming
from wr_jax.io import codes, times, turbulence, units
from wr_jax.io.declared import Declared
from wr_jax.io.dialects import Rule
from wr_jax.io.header import Column
from wr_jax.io.vectors import FLAT
from wr_jax.sensors.readings import as_seconds


@contextlib.contextmanager
def reading(source: object) -> Iterator[None]:
    """Name the source in whatever goes wrong while a library reads it."""
    with naming(source):
        try:
            yield
        except InputError:
            raise
        except Exception as error:  # zip, HDF5 and Zarr readers each have their own kinds
            raise InputError(f"unreadable or cut short ({gist(error)})") from error


class Packing(NamedTuple):
    """What a NetCDF variable says of its stored numbers, and xarray does not apply. value = stored * scale + offset."""

    scale: float = 1.0
    offset: float = 0.0
    fills: tuple[int, ...] = ()  # stored integers that mean missing, though the file does not say so
    least: float = -np.inf  # valid values
    most: float = np.inf

    def invalid(self, values: Float[np.ndarray, "*any"]) -> Bool[np.ndarray, "*any"]:
        outside = (values < np.float32(self.least)) | (values > np.float32(self.most))
        return outside | np.isin(np.rint((values - self.offset) / self.scale), self.fills) if self.fills else outside


class Component(NamedTuple):
    stored: Any  # [time, *point], in memory or on disk
    factor: float = 1.0  # to m/s
    packing: Packing = Packing()

    def read(self, frames: slice) -> Float[np.ndarray, "time *point"]:
        with np.errstate(over="ignore"):  # -1e300 becomes infinite, and so missing
            values = np.ma.filled(np.asanyarray(self.stored[frames]).astype(np.float32, copy=False), np.nan)
        return values if self.packing == Packing() else np.where(self.packing.invalid(values), np.nan, values)


@dataclasses.dataclass(frozen=True)
class LazyField:
    """Components as stored, looking like [time, *point, component] with ascending axes. Slicing reads nothing."""

    source: str
    components: Sequence[Component]
    flags: Sequence[tuple[Any, Rule]]  # validity variables, each [time, *point], and what is good in them
    order: tuple[slice, ...]
    frames: range

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.frames), *self.components[0].stored.shape[1:], len(self.components)

    def __getitem__(self, frames: slice) -> "LazyField":
        return dataclasses.replace(self, frames=self.frames[frames])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Float[np.ndarray, "time *point component"]:
        field, frames = np.empty(self.shape, np.float32), slice(self.frames.start, self.frames.stop, self.frames.step)
        with reading(self.source):
            parts = [component.read(frames) for component in self.components]
            missing = codes.missing(*parts, factor=abs(self.components[0].factor))
            for flag, good in self.flags:
                missing |= ~good(np.asarray(flag[frames]))
        for index, (values, component) in enumerate(zip(parts, self.components, strict=True)):
            with np.errstate(over="ignore"):
                np.multiply(values[:, *self.order], np.float32(component.factor), out=field[..., index])
        if missing.any():
            field[missing[:, *self.order]] = np.nan
        return field


class Stored(NamedTuple):
    """A run's arrays as a file has them, upright. Each axis or component comes with its unit."""

    components: Sequence[tuple[Component, str]]
    axes: Sequence[tuple[Any, str]]  # a grid's lines or, if the components have one axis besides time, each point's
    times: tuple[Any, str]
    flags: Sequence[tuple[Any, Rule]] = ()
    turbulence: Mapping[str, tuple[Component, str]] = {}  # read only if there is one frame
    directions: Any = None


def _domain(axes: Sequence[np.ndarray], shape: tuple[int, ...], **described: Any) -> tuple[Domain, tuple[slice, ...]]:
    """And the slices that make a grid's axes ascend."""
    if len(shape) == 1 and all(axis.shape == shape for axis in axes):
        flat = len(axes) == 3 and np.ptp(axes[2]) <= FLAT * max(map(np.ptp, axes[:2]))
        return Cloud(np.stack(axes[: 2 if flat else 3], 1), **described), (slice(None),)
    if shape != tuple(size for axis in axes[::-1] for size in axis.shape):
        sizes = " and ".join(f"{name} {axis.shape}" for name, axis in zip("xyz", axes, strict=False))
        raise InputError(
            f"u and v must be [time, y, x], [time, z, y, x] or [time, point]; a frame is {shape}, with {sizes}"
        )
    order = [slice(None, None, -1 if axis[0] > axis[-1] else 1) for axis in axes]
    x, y, *z = (axis[way] for axis, way in zip(axes, order, strict=True))
    return Grid(x, y, z=tuple(*z), **described), tuple(order[::-1])  # type: ignore[arg-type]


def _is_empty(components: Sequence[Component]) -> bool:
    """Whether there is a w with no values, in a frame in which u has some."""
    return (
        len(components) == 3
        and np.isnan(components[2].read(slice(1))).all() > np.isnan(components[0].read(slice(1))).all()
    )


def as_run(name: str, stored: Stored, declared: Declared) -> Run:
    shapes, (t, time_unit) = {tuple(part.stored.shape) for part, _ in stored.components}, stored.times
    if len(shapes) > 1:
        raise InputError(f"its components must have one shape, not {' and '.join(map(str, sorted(shapes)))}")
    lengths, length_remark = units.settle("length", [unit for _, unit in stored.axes], declared.length_unit)
    speeds, speed_remark = units.settle("speed", [unit for _, unit in stored.components], declared.speed_unit)
    axes = [
        np.asarray(axis, float) * units.length(unit)[0] for (axis, _), unit in zip(stored.axes, lengths, strict=True)
    ]
    components = [
        part._replace(factor=part.factor * units.speed(unit)[0])
        for (part, _), unit in zip(stored.components, speeds, strict=True)
    ]
    frames, *shape = shapes.pop()
    if declared.components == "uv" or _is_empty(components):
        components = components[:2]  # so that w masks nothing
    domain, order = _domain(
        axes,
        tuple(shape),
        length_unit=units.length(lengths[0])[1],
        speed_unit=units.speed(speeds[0])[1],
        time_unit="frame" if t is None or time_unit == "frame" else "s",
        channels=SPATIAL[: len(components)],
    )
    remarks: tuple[str, ...] = length_remark, speed_remark
    clock = np.arange(frames) if t is None else np.asarray(t)
    if clock.dtype.kind in "mMO":
        clock = as_seconds(clock - clock[0] if clock.dtype.kind != "O" else clock)
    elif domain.time_unit == "s" and time_unit not in units.UNSTATED:
        clock = clock * units.seconds(time_unit, name)
    elif domain.time_unit == "s" and not declared.time_format and np.abs(clock).max(initial=0) < 1e4:
        remarks += ("Times were read as seconds.",)  # too small to be dates
    elif domain.time_unit == "s":
        clock, remark = times.read_all(name, Column("time", "time"), pl.Series(clock.astype(float)), declared)
        remarks += (remark,)
    given = {role: part.read(slice(1)) for role, (part, _) in stored.turbulence.items() if frames == 1}
    if wrong := [role for role, values in given.items() if values.shape != (1, *shape)]:
        raise InputError(f"{wrong[0]} must have the shape of u, {tuple(shape)}, not {given[wrong[0]].shape[1:]}")
    stated = {role: unit for role, (_, unit) in stored.turbulence.items()}
    given = turbulence.converted(
        {role: x[0][order] for role, x in given.items()}, stated, components[0].factor, declared.up
    )
    field = LazyField(name, components, stored.flags, order, range(frames))
    return directed(Run(field, clock, domain, name, None, remarks, given), stored.directions)


def directed(run: Run, direction: Any) -> Run:
    """With one wind direction, or one for each frame."""
    if direction is None or not (known := np.isfinite(angles := np.asarray(direction, float))).any():
        return run
    if np.ptp(angles[known]) == 0:
        return dataclasses.replace(run, direction=float(angles[known][0]), directions=None)
    return dataclasses.replace(run, directions=angles)


def with_time_axis(values: Any, u: Any, lines: Sequence[Any], t: Any) -> Any:
    """With an axis of one frame added, if `u` has only those of these grid lines, or of scattered points."""
    shape = tuple(np.size(line) for line in lines[::-1])
    gridded = np.shape(u) == shape and all(np.ptp(np.sign(np.diff(line))) == 0 for line in lines)
    return as_array(values)[None] if np.size(t) == 1 and (gridded or np.ndim(u) == 1) else as_array(values)


def as_array(values: Any) -> Any:
    return values if hasattr(values, "shape") else np.asarray(values)


def from_arrays(
    u: Float[ArrayLike, "time *point"],
    v: Float[ArrayLike, "time *point"],
    x: Float[ArrayLike, "x"],
    y: Float[ArrayLike, "y"],
    t: Float[ArrayLike, "time"] | None = None,
    *,
    w: Float[ArrayLike, "time *point"] | None = None,
    z: Float[ArrayLike, "z"] | None = None,
    name: str = "run",
    k: Float[ArrayLike, "*point"] | None = None,
    direction: Float[ArrayLike, "*time"] | None = None,
    length_unit: str = "m",
    speed_unit: str = "m/s",
) -> Run:
    """A run from components over [time, y, x], [time, z, y, x], or [time, point] with coordinates for each point.

    Axes may descend, and missing vectors are NaN or masked. With no `t`, time is in frames. A steady case
    has no time axis, and has `k`. A run that turns has a `direction` for each frame.
    """
    with reading(name):
        lines = [axis for axis in (x, y, z) if axis is not None]

        def framed(part: Any) -> Component:
            return Component(with_time_axis(part, u, lines, t))

        components = [(framed(part), speed_unit) for part in (u, v, w) if part is not None]
        axes, energy = [(line, length_unit) for line in lines], {} if k is None else {"k": (framed(k), "")}
        if energy and components[0][0].stored.shape[0] > 1:
            raise InputError("k is for a steady case, whose u and v have no time axis")
        return as_run(name, Stored(components, axes, (t, "s"), (), energy, direction), Declared())
