"""From a table with a row for each point (and frame) to fields on a grid."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from jaxtyping import Float, Int

from wr_jax.errors import InputError
from wr_jax.fields import Grid
from wr_jax.io import dialects, names, table, times, units

SPARSEST = 8  # grid points for each point listed, beyond which the points are scattered, not masked


class Frames(NamedTuple):
    field: Float[np.ndarray, "time y x 2"]
    grid: Grid
    times: Float[np.ndarray, "time"] | None  # seconds, or frame numbers if the grid says so
    points: int


def _axis(values: Float[np.ndarray, "row"]) -> tuple[Float[np.ndarray, "level"], Int[np.ndarray, "row"]]:
    """The distinct coordinates, with those that differ only by rounding merged, and each row's index."""
    levels = np.sort(pl.Series(values).unique().to_numpy())
    gaps = np.diff(levels)
    levels = levels[np.append(True, gaps > 1e-3 * gaps.max(initial=0))]
    return levels, np.searchsorted(levels, values, "right") - 1


def read(path: Path) -> Frames:
    lines = table.head(path)
    header, stated, zero_is_masked, moment = dialects.recognise(str(path), lines)
    x, y = header.find(names.X) or "", header.find(names.Y) or ""
    u, v = (header.find([name]) or "" for name in names.components(header.names) or ())
    time, flags = (
        header.find((*times.NAMES[:-1], *names.FRAME, "t")),
        [name for name in dialects.VALID if name in header.names],
    )
    first = dict(zip(header.names, table.split("".join(lines[header.skip :][:1]), header.separator), strict=False))
    texts = [time] if time and times.is_clock(first.get(time, "0")) else []
    rows = table.read(path, header, [x, y, u, v, *flags, *([time] if time and not texts else [])], texts)
    if len(lost := rows.filter(~(pl.col(x).is_finite() & pl.col(y).is_finite()))):
        raise InputError(f"{path}, line {lost[table.LINE][0]}: x or y is missing")
    if time == "t" and not texts and rows.select(x, y).n_unique() == len(rows) and rows[time].n_unique() > 1:
        time = None  # one frame, and T is its temperature
    if stated and not time and stated != len(rows):
        raise InputError(f"{path}: its header promises {stated:,} vectors and it has {len(rows):,}; is it cut short?")

    good = [
        pl.col(u).is_finite(),
        pl.col(v).is_finite(),
        *(dialects.VALID[flag](pl.col(flag)) for flag in flags),
    ]
    if zero_is_masked:
        good.append((pl.col(u) != 0) | (pl.col(v) != 0))
    (x_scale, length_unit), (y_scale, y_unit) = (units.length(header.unit(name)) for name in (x, y))
    (u_scale, speed_unit), (v_scale, v_unit) = (units.speed(header.unit(name)) for name in (u, v))
    if (length_unit, speed_unit) != (y_unit, v_unit):
        raise InputError(f"{path}: x and u are in {length_unit} and {speed_unit}, but y and v in {y_unit} and {v_unit}")
    vectors = rows.select(
        pl.when(*good).then(pl.col(name) * scale).cast(pl.Float32) for name, scale in ((u, u_scale), (v, v_scale))
    ).to_numpy(order="c")

    (xs, column), (ys, row) = _axis(rows[x].to_numpy()), _axis(rows[y].to_numpy())
    counted = time in names.FRAME or (time and header.unit(time).lower().startswith("frame"))
    clock = np.zeros(len(rows)) if not time else rows[time].to_numpy() if counted else times.seconds(header, rows, time)
    moments = np.sort(pl.Series(clock).unique().to_numpy())
    size = len(xs) * len(ys)
    if min(len(xs), len(ys)) < 2 or size * len(moments) > SPARSEST * len(rows):
        raise InputError(
            f"{path}: its points are not on one rectangular grid ({len(xs):,} values of x, {len(ys):,} of y)"
        )
    index = np.searchsorted(moments, clock) * size + row * len(xs) + column
    listed = np.bincount(index, minlength=len(moments) * size).reshape(-1, size)
    if listed.max() > 1:
        first_line, second_line = rows[table.LINE].to_numpy()[index == listed.argmax()][:2]
        raise InputError(f"{path}, line {second_line}: this point is on line {first_line} too, at the same time")
    points, each = int(listed.any(0).sum()), listed.sum(1)
    if each.min() < points:
        raise InputError(
            f"{path}: the frame at {time} {moments[each.argmin()]:g} has {each.min()} of the {points} points; "
            "the file is ragged or cut short (write a missing vector as NaN)"
        )
    field = np.full(listed.size, complex(np.nan, np.nan), np.complex64)
    field[index] = vectors.view(np.complex64)[:, 0]
    if x in names.LONGITUDE:
        (xs, ys), length_unit = units.project(xs, ys), "m"
    timed = not counted and (time or moment is not None)
    try:
        grid = Grid(xs * x_scale, ys * y_scale, length_unit, speed_unit, "s" if timed else "frame")  # type: ignore[arg-type]
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    when = moments if time else None if moment is None else np.array([moment])
    return Frames(field.view(np.float32).reshape(len(moments), *grid.shape, 2), grid, when, points)
