"""Anemometer logs, plain or Campbell TOA5, from a file or a live stream, as u and v along the grid's axes."""

import io
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from jaxtyping import Float

from wr_jax.errors import InputError
from wr_jax.io import table, times, units
from wr_jax.io.sensor_table import QUANTITIES, Sensor

FASTEST = 98.0  # m/s: anything beyond is a logger's code for a fault, such as -99, 99.9 or 7999
MAX_READINGS = 2**28  # rows times sensors


class Log(NamedTuple):
    values: Float[np.ndarray, "time sensor 2"]  # NaN where a sensor is absent
    times: Float[np.ndarray, "time"]
    clock: bool  # the times are seconds since 1970
    compass: bool  # some sensor gave a direction, so the bearing mattered


def _spellings(sensor: Sensor) -> list[list[str]]:
    """What each of the sensor's columns may be called, the proper name first."""
    names = (
        table.label(column or f"{sensor.name}_{q}")[0] for q, column in zip(QUANTITIES, sensor.columns, strict=True)
    )
    return [[name, f"{name}ection", " ".join(name.rsplit("_", 1))] for name in names]


def _header(source: str, lines: Sequence[str], sensors: Sequence[Sensor]) -> table.Header | None:
    """The line that names a time and a sensor's column: a title may well hold a word such as 'date'."""
    columns = {name for sensor in sensors for names in _spellings(sensor) for name in names}
    return table.find_header(source, lines, lambda names: bool({*names} & {*times.NAMES} and {*names} & columns))


def _no_header(source: str, lines: Sequence[str], sensors: Sequence[Sensor]) -> InputError:
    if header := table.find_header(source, lines, lambda names: bool({*names} & {*times.NAMES})):
        _columns(header, sensors[0])  # raises, naming what is missing
    return InputError(f"{source}: no line names a time column (time or timestamp) beside the readings")


def _columns(header: table.Header, sensor: Sensor) -> tuple[bool, list[str]]:
    """Whether the sensor reports speed and direction, and its two columns."""
    wanted, found = [names[0] for names in _spellings(sensor)], [header.find(names) for names in _spellings(sensor)]
    kinds = [True] if any(sensor.columns[2:]) else [False] if any(sensor.columns) else [False, True]
    for polar in kinds:
        if all(pair := found[2 * polar : 2 * polar + 2]):
            return polar, [str(name) for name in pair]
    needs = ", or ".join(" and ".join(wanted[2 * polar : 2 * polar + 2]) for polar in kinds)
    raise InputError(
        f"{header.source}: sensor {sensor.name!r} needs the columns {needs}; it has {', '.join(header.names[:40])}. "
        "The sensors' file can name others, under u_column and v_column, or speed_column and dir_column"
    )


def _vectors(header: table.Header, rows: pl.DataFrame, sensor: Sensor, bearing: float) -> np.ndarray:
    """u + iv in the grid's axes."""

    def speed(name: str) -> np.ndarray:
        factor, unit = units.speed(header.unit(name))
        if unit != "m/s":
            raise InputError(
                f"{header.source}: column {name!r} is in {header.unit(name)!r}, which is not a known unit of speed"
            )
        values = rows[name].to_numpy() * factor
        return np.where(np.abs(values) <= FASTEST, values, np.nan)

    polar, (first, second) = _columns(header, sensor)
    if polar:
        size, degrees = (
            speed(first),
            rows[second].to_numpy() * (180 / np.pi if header.unit(second).lower().startswith("rad") else 1),
        )
        degrees = np.where((degrees >= -360) & (degrees <= 720) & (size >= 0), degrees, np.nan)
        wind = np.where(size == 0, 0, -1j * size * np.exp(-1j * np.radians(degrees - bearing)))  # it blows *from* there
    else:
        wind = speed(first) + 1j * speed(second)
    return np.asarray(wind * np.exp(1j * np.radians(sensor.rotation)), np.complex64)


def _wanted(header: table.Header, sensors: Sequence[Sensor]) -> tuple[list[str], list[str]]:
    """The columns of numbers, and those of the time: one, or a date and a time of day."""
    time = header.find(times.NAMES) or ""
    numbers = dict.fromkeys(name for sensor in sensors for name in _columns(header, sensor)[1])
    return list(numbers), ["date", time] if time == "time" and "date" in header.names else [time]


def _log(
    header: table.Header,
    blocks: Iterable[pl.DataFrame],
    sensors: Sequence[Sensor],
    bearing: float,
    after: float,
) -> Log:
    parts, stamps, names = [], [], _wanted(header, sensors)[1]
    for rows in blocks:
        parts.append(np.stack([_vectors(header, rows, sensor, bearing) for sensor in sensors], 1))
        whole = len(names) > 1 and len(rows) and ":" in rows["time"][0][:3]
        stamps.append(
            rows.select(table.LINE, pl.concat_str(names if whole else names[-1:], separator=" ").alias(names[-1]))
        )
        if sum(part.size for part in parts) > MAX_READINGS:
            raise InputError(f"{header.source}: a log may hold {MAX_READINGS:,} readings; split it")
    if not sum(map(len, parts)):
        raise InputError(f"{header.source}: there are no rows below the header")
    rows = pl.concat(stamps)
    seconds = times.seconds(header, rows, names[-1])
    if (wrong := np.diff(seconds, prepend=after) <= 0).any():
        row, cause = (
            int(wrong.argmax()),
            "repeats" if np.diff(seconds, prepend=after)[wrong][0] == 0 else "runs backwards",
        )
        hint = "; were its fractions of a second lost?" * (cause == "repeats")
        raise InputError(
            f"{header.source}, line {rows[table.LINE][row]}: time {cause}, at {rows[names[-1]][row]}{hint}"
        )
    values = np.concatenate(parts).view(np.float32).reshape(len(rows), -1, 2)
    return Log(
        values,
        seconds,
        times.is_clock(rows[names[-1]][0]),
        any(_columns(header, sensor)[0] for sensor in sensors),
    )


def read_log(path: str | Path, sensors: Sequence[Sensor], bearing: float = 0.0) -> Log:
    """`bearing` is the compass bearing of the grid's +y axis, for sensors that give a direction."""
    head = table.head(Path(path))
    if (header := _header(str(path), head, sensors)) is None:
        raise _no_header(str(path), head, sensors)
    log = _log(header, table.blocks(Path(path), header, *_wanted(header, sensors)), sensors, bearing, -np.inf)
    if not np.isfinite(log.values).any():
        raise InputError(f"{path}: every reading is missing")
    return log


def follow_log(stream: io.BufferedIOBase, sensors: Sequence[Sensor], bearing: float = 0.0) -> Iterator[Log]:
    """Each row of a live feed, as soon as its line ends."""
    source, head, header, last = "standard input", [], None, -np.inf
    for number, line in enumerate(iter(lambda: stream.readline(table.MAX_LINE_BYTES), b""), 1):
        if header is None:
            head.append(table.decode(line))
            header = _header(source, head, sensors)
            if header is None and table.find_numbers(source, head[-1:], 3):
                break
            if header is None or header.skip == number:  # no row yet
                header = None
                if number >= table.HEAD_LINES:
                    break
                continue
        if len(rows := table.parse(header, line, number, *_wanted(header, sensors))):
            yield (log := _log(header, [rows], sensors, bearing, last))
            last = log.times[-1]
    if _header(source, head, sensors) is None:
        raise _no_header(source, head, sensors)
