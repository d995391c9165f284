"""From samples, each at its own point and time, to fields on a grid or on scattered points."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from jaxtyping import Float, Int

from wr_jax.data.cloud import Cloud
from wr_jax.data.domain import SPATIAL, Domain
from wr_jax.data.fields import TURBULENCE
from wr_jax.data.grid import Grid
from wr_jax.errors import InputError, naming
from wr_jax.io import samples as exports
from wr_jax.io import vtk
from wr_jax.io.declared import Declared
from wr_jax.io.samples import Samples

SPARSEST = 8  # grid points for each point listed, beyond which the points are scattered, not masked
TOGETHER = 0.3  # of neighbouring pairs with a point listed, the least share with both; else the points are scattered
ROUNDING = 1e-3
FLAT = 1e-4  # of the width: a spread of heights that is only rounding


class Frames(NamedTuple):
    field: Float[np.ndarray, "time *point channel"]
    grid: Domain
    times: Float[np.ndarray, "time"] | None  # seconds, or frame numbers if the grid says so
    points: int
    remarks: tuple[str, ...]
    turbulence: dict[str, Float[np.ndarray, "*point"]]  # of the first frame
    directions: Float[np.ndarray, "time"] | None


def _axis(
    values: Float[np.ndarray, "row"], rounding: float
) -> tuple[Float[np.ndarray, "level"], Int[np.ndarray, "row"]]:
    """The distinct coordinates, merged where they differ by this share of the widest gap, and each row's index."""
    levels = np.sort(pl.Series(values).unique().to_numpy())
    gaps = np.diff(levels)
    levels = levels[np.append(True, gaps > rounding * gaps.max(initial=0))]
    return levels, np.searchsorted(levels, values, "right") - 1


class Lattice(NamedTuple):
    lines: Sequence[Float[np.ndarray, "line"]]
    point: Int[np.ndarray, "row"]
    rows: Int[np.ndarray, "*point"]  # how many are at each point


def _lattice(places: Sequence[np.ndarray], frames: int, rounding: float = ROUNDING) -> Lattice | None:
    """The grid that the rows fill, but for holes such as solids and masks make."""
    lines, indices = zip(*(_axis(values, rounding) for values in places), strict=True)
    sizes, count = [len(line) for line in lines], len(places[0])
    if min(sizes) < 2 or math.prod(sizes) * frames > SPARSEST * count or 2 * max(sizes) * frames > count + frames:
        return None
    point = sum((index * math.prod(sizes[:axis]) for axis, index in enumerate(indices) if axis), indices[0])
    rows = np.bincount(point, minlength=math.prod(sizes)).reshape(sizes[::-1])
    if rows.max() > frames and rounding:  # lines that were merged are those of a finely graded mesh
        return _lattice(places, frames, 0.0)
    side_by_side = ((rows[..., 1:] > 0) & (rows[..., :-1] > 0)).sum() / np.count_nonzero(rows[..., 1:] + rows[..., :-1])
    return Lattice(lines, point, rows) if side_by_side > TOGETHER else None


def _is_sheet(places: Sequence[np.ndarray], frames: int) -> bool:
    """Whether z hardly varies, or is that of one smooth surface over a grid, such as one that follows the roof."""
    if np.ptp(places[2]) <= FLAT * max(map(np.ptp, places[:2])):
        return True
    if not (plan := _lattice(places[:2], frames)) or plan.rows.max() > frames:
        return False
    heights = np.full(plan.rows.shape, np.nan)
    heights.flat[plan.point] = places[2]
    slopes = np.diff(heights, axis=1) / np.diff(plan.lines[0]), np.diff(heights.T, axis=1) / np.diff(plan.lines[1])
    return all(np.mean(np.abs(slope) > 1) < 0.1 for slope in slopes)


def _domain(samples: Samples, frames: int, **described: Any) -> tuple[Domain, Int[np.ndarray, "row"]]:
    """A grid if the points lie on one, and otherwise a cloud; and each row's point."""
    places = list(samples.points.values())
    if len(places) == 3 and _is_sheet(places, frames):
        places.pop()
    if found := _lattice(places, frames):
        return Grid(*found.lines[:2], z=tuple(*found.lines[2:]), **described), found.point  # type: ignore[arg-type, misc]
    rows = pl.DataFrame(dict(zip("xyz", places, strict=False))) + 0.0
    distinct = rows.unique().sort(rows.columns[::-1])  # sorted, so that their order in the file does not matter
    index = rows.join(distinct.with_row_index(), rows.columns, maintain_order="left")["index"]
    return Cloud(distinct.to_numpy(), **described), index.to_numpy().astype(int)


def _frames(path: Path, samples: Samples) -> Frames:
    clock = np.zeros(len(samples.lines)) if samples.times is None else samples.times
    moments, timed = np.sort(pl.Series(clock).unique().to_numpy()), samples.times is not None and not samples.counted
    units = {
        "length_unit": samples.length_unit,
        "speed_unit": samples.speed_unit,
        "time_unit": "s" if timed else "frame",
    }
    domain, point = _domain(
        samples, len(moments), channels=tuple(name for name in samples.channels if name in SPATIAL), **units
    )
    if domain.size * len(moments) > SPARSEST * len(point):
        raise InputError("its points differ from one time to the next")
    index = np.searchsorted(moments, clock) * domain.size + point
    listed = np.bincount(index, minlength=len(moments) * domain.size).reshape(-1, domain.size)
    field = np.full((listed.size, len(samples.channels)), np.nan, np.float32)
    for channel, values in enumerate(samples.channels.values()):
        field[index, channel] = values
    if listed.max() > 1:  # as where two blocks of a mesh meet, which is harmless if they agree
        given = np.stack(list(samples.channels.values()), 1)
        if len(wrong := np.flatnonzero(~np.isclose(field[index], given, 1e-4, 1e-6, equal_nan=True).all(1))):
            first, second = samples.lines[index == index[wrong[0]]][[0, -1]]
            raise InputError(f"{path}, line {second}: this point is on line {first} too, at the same time")
    points, each = int(listed.any(0).sum()), np.count_nonzero(listed, 1)
    if each.min() < points:
        raise InputError(
            f"the frame at {moments[each.argmin()]:g} has {each.min()} of the {points} points; "
            "the file is ragged or cut short (write a missing vector as NaN)"
        )
    when = None if samples.times is None else moments
    field, count = field.reshape(len(moments), *domain.shape, -1), len(domain.channels)
    others = {name: field[0, ..., channel] for channel, name in [*enumerate(samples.channels)][count:]}
    directions = None
    if samples.directions is not None:  # one that differs within a frame is each vector's own
        (directions := np.empty(len(moments)))[index // domain.size] = samples.directions
        directions = directions if np.array_equal(directions[index // domain.size], samples.directions, True) else None
    return Frames(field[..., :count], domain, when, points, samples.remarks, others, directions)


def read(path: Path, declared: Declared, others: Sequence[str] = (), steady: bool = False) -> Frames:
    """`others` name files beside it that hold more points of the same frame. A `steady` one has its turbulence."""
    parts, wanted = [], SPATIAL + TURBULENCE * steady
    for one in (path, *map(path.with_name, others)):
        with naming(one):
            parts.append(
                (vtk.read if one.suffix.lower() in (*vtk.SUFFIXES, vtk.SERIES) else exports.read)(one, declared, wanted)
            )
    with naming(path):
        return _frames(path, exports.joined(parts))
