"""A text export as samples: a place, a time and the values there, in metres and seconds, before any grid."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from jaxtyping import Bool, Float, Int

from wr_jax.data.domain import SPATIAL
from wr_jax.errors import InputError
from wr_jax.io import codes, dialects, names, table, times, turbulence, units
from wr_jax.io import header as headers
from wr_jax.io.declared import Declared, upright
from wr_jax.io.dialects import Dialect
from wr_jax.io.header import Header

WORDS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
GOOD_STATUS = ("valid", "ok", "good")
PROBE = re.compile(r"#\s*Probe\s+\d+\s*\(([^()]*)\)(.*)")


class Samples(NamedTuple):
    points: dict[str, Float[np.ndarray, "row"]]  # x, y and, if there is one, z
    channels: dict[str, Float[np.ndarray, "row"]]  # those wanted that there are; all NaN where a vector is missing
    times: Float[np.ndarray, "row"] | None  # seconds, or frame numbers if `counted`
    lines: Int[np.ndarray, "row"]
    length_unit: str
    speed_unit: str
    remarks: tuple[str, ...]
    counted: bool = False
    directions: Float[np.ndarray, "row"] | None = None


def in_units(
    points: Mapping[str, np.ndarray],
    channels: Mapping[str, np.ndarray],
    good: Bool[np.ndarray, "row"],
    stated: Mapping[str, str],
    declared: Declared,
) -> Samples:
    """Without times or lines."""
    vertical = channels.get("w", np.zeros(1))
    if declared.up == "z" and (declared.components == "uv" or np.isnan(vertical).all() > np.isnan(channels["u"]).all()):
        channels = {role: values for role, values in channels.items() if role != "w"}  # so that it masks nothing
    velocity = [role for role in channels if role in SPATIAL]
    lengths, length_remark = units.settle("length", [stated.get(role, "") for role in points], declared.length_unit)
    speeds, speed_remark = units.settle("speed", [stated.get(role, "") for role in velocity], declared.speed_unit)
    factors = {role: units.speed(unit)[0] for role, unit in zip(velocity, speeds, strict=True)}
    good = good & ~codes.missing(*(channels[role] for role in velocity), factor=factors["u"])

    def converted(values: np.ndarray, factor: float, kept: Any = True) -> np.ndarray:
        values = values if np.all(kept) else np.where(kept, values, np.nan)
        return values if factor == 1 else values * factor

    places = upright(
        [converted(at, units.length(unit)[0]) for at, unit in zip(points.values(), lengths, strict=True)], declared.up
    )
    winds = upright([converted(channels[role], factors[role], good) for role in velocity], declared.up)
    energy = turbulence.converted(
        {r: x for r, x in channels.items() if r not in SPATIAL}, stated, factors["u"], declared.up
    )
    return Samples(
        {role: at if sign > 0 else 0.0 - at for role, (at, sign) in zip(points, places, strict=True)},
        {role: x if sign > 0 else -x for role, (x, sign) in zip(velocity, winds, strict=True)} | energy,
        None,
        np.zeros(0, int),
        units.length(lengths[0])[1],
        units.speed(speeds[0])[1],
        (length_remark, speed_remark),
    )


def joined(parts: Sequence[Samples]) -> Samples:
    first = parts[0]
    if (
        len({(*part.points, *part.channels, part.length_unit, part.speed_unit, part.times is None) for part in parts})
        > 1
    ):
        raise InputError("its parts differ in their columns or units")
    if len(parts) == 1:
        return first
    return first._replace(
        points={axis: np.concatenate([part.points[axis] for part in parts]) for axis in first.points},
        channels={name: np.concatenate([part.channels[name] for part in parts]) for name in first.channels},
        times=None if first.times is None else np.concatenate([np.asarray(part.times) for part in parts]),
        lines=np.concatenate([part.lines for part in parts]),
    )


def _probes(path: Path, declared: Declared, wanted: Sequence[str]) -> Samples:
    """OpenFOAM's probes: a comment for each point, then for each time a row of (u v w)."""
    places, rows, numbers = [], list[np.ndarray](), []
    with path.open(errors="replace", encoding="utf-8-sig") as file:
        for number, line in enumerate(file, 1):
            if (probe := PROBE.match(line)) and not rows:
                places.append((probe[1].split(), "not found" in probe[2].lower()))
            elif line.strip() and not line.startswith("#"):
                if not rows and line.count("(") < len(places):  # those outside the mesh may have no column
                    places = [place for place in places if not place[1]]
                if line.count(")") != len(places) or len(cells := re.sub("[()]", " ", line).split()) != 1 + 3 * len(
                    places
                ):
                    raise InputError(f"{path}, line {number}: not a time and {len(places)} vectors, one for each probe")
                try:
                    rows.append(np.array(cells, float))
                except ValueError as error:
                    raise InputError(f"{path}, line {number}: {error}") from None
                numbers.append(number)
    if not rows:
        raise InputError("there are no rows below the header")
    values, at = np.stack(rows), np.tile(np.array([place for place, _ in places], float), (len(rows), 1))
    channels = {role: values[:, 1 + index :: 3].ravel() for index, role in enumerate("uvw") if role in wanted}
    samples = in_units(dict(zip("xyz", at.T, strict=True)), channels, np.ones(len(at), bool), {}, declared)
    return samples._replace(times=values[:, 0].repeat(len(places)), lines=np.repeat(numbers, len(places)))


def _valid(dialect: Dialect, rows: pl.DataFrame, flags: Sequence[int], first: Sequence[str]) -> tuple[np.ndarray, list]:
    """Which vectors the validity columns allow, and a remark on each such column."""
    good, remarks = np.ones(len(rows), bool), []
    for index in flags:
        name, column = dialect.header.columns[index].name, rows[str(index)]
        if column.dtype == pl.String:
            words = column.str.to_lowercase()
            status = (
                words.is_in(GOOD_STATUS).not_() if "status" in name else words.replace_strict(WORDS, default=np.nan)
            )
            if (column := status.cast(pl.Float64)).is_nan().any():
                raise InputError(
                    f"column {name!r} holds {words[column.is_nan().arg_max() or 0]!r}, and not true or false"
                )
        values = column.to_numpy()
        good &= np.isfinite(values) | np.isnan(values).all() | name.isdigit()
        rule = dialect.valid.get(name) or dialects.unnamed_rule(index + 1, values, "".join(first[index : index + 1]))
        good &= rule(values) if rule else True
        remarks.append(f"Vectors that column {name!r} marks are missing." if rule else f"Column {name} was not used.")
    return good, remarks


def _times(header: Header, rows: pl.DataFrame, index: int, declared: Declared) -> tuple[np.ndarray, str]:
    """Each distinct time is read once."""
    column = rows[str(index)]
    distinct = column.unique(maintain_order=True)
    seconds, remark = times.read_all(header.source, header.columns[index], distinct, declared, rows[table.LINE][0])
    if np.isnan(seconds).any():
        wrong = int(np.isnan(seconds).argmax())
        line = rows.filter(column == distinct[wrong])[table.LINE][0]
        raise InputError(f"{header.source}, line {line}: {distinct[wrong]!r} is not a time; see --time-format")
    if column.dtype.is_float() and (seconds == distinct.to_numpy()).all():
        return column.to_numpy(), remark
    return column.replace_strict(distinct, seconds, return_dtype=pl.Float64).to_numpy(), remark


def read(path: Path, declared: Declared, wanted: Sequence[str] = SPATIAL) -> Samples:
    """`wanted` are channels among u, v, w and `fields.TURBULENCE`."""
    lines = headers.head(path)
    if lines and PROBE.match(lines[0]):
        return _probes(path, declared, wanted)
    dialect = dialects.recognise(path, lines, declared.columns)
    header = dialect.header
    roles = {role: found for role, found in dialects.roles(header).items() if role in ("x", "y", "z", *wanted)}
    time = header.find((*times.NAMES[:-1], *names.FRAME, "t"), "time")
    flags = [i for i, name in enumerate(header.names) if name in dialect.valid or (dialect.unnamed and name.isdigit())]
    if dialect.unnamed and any(header.names[index].isdigit() for index in flags) and len(header.names) > 6:
        raise InputError(f"it has {len(header.names)} columns with no names; name each, as in --column 5=unused")
    rows_below = (headers.split(line, header.separator) for line in lines[len(header.above) :] if line[0] != "#")
    first = next(filter(None, rows_below), [])
    others = [*flags, *([] if time is None else [time])]
    texts = [
        index for index in others if not all(map(headers.NUMBER.fullmatch, filter(None, first[index : index + 1])))
    ]
    texts += [time] if time is not None and time not in texts and "%" in declared.time_format else []
    veer = None if time is None else header.find(names.DIRECTION, "angle")
    others += [veer] if veer is not None and headers.NUMBER.fullmatch("".join(first[veer : veer + 1])) else []
    rows = table.read(path, header, {*others, *(i for found in roles.values() for i in found)} - {*texts}, texts)

    values = {role: rows[str(found[0])].to_numpy() for role, found in roles.items()}
    for role, found in roles.items():  # Fluent repeats the coordinates
        if not all(np.array_equal(rows[str(index)], values[role], equal_nan=True) for index in found[1:]):
            raise InputError(
                f"there are two columns named {header.names[found[0]]!r}; give --column {found[1] + 1}=unused"
            )
    if "z" in values and np.isnan(values["z"]).all():
        del values["z"], roles["z"]
    if not (placed := np.isfinite(values["x"] + values["y"] + values.get("z", 0))).all():
        raise InputError(f"{path}, line {rows[table.LINE][int(placed.argmin())]}: a coordinate is missing")
    axes = [role for role in roles if role in "xyz"]
    if time is not None and header.names[time] == "t" and time not in texts:
        one_frame = rows.select(str(roles[axis][0]) for axis in axes).n_unique() == len(rows)
        unit = header.columns[time].stated("time")
        if (one_frame and rows[str(time)].n_unique() > 1) or (unit not in units.UNSTATED and not units.kind(unit)):
            time = None  # T is a temperature
    if dialect.points and time is None and dialect.points != len(rows):
        raise InputError(f"its header promises {dialect.points:,} vectors and it has {len(rows):,}; is it cut short?")

    good, remarks = _valid(dialect, rows, flags, first)
    if dialect.unnamed and header.names[-1].isdigit() and not declared.columns and not np.ptp(values["u"]):
        raise InputError("its third column is constant, so it may be z; name the columns, as in --column 3=z")
    if dialect.zero_is_masked:
        good &= (values["u"] != 0) | (values["v"] != 0)
        remarks.append("Vectors of exactly (0, 0) are missing, as DaVis means them.")
    if dialect.unnamed:
        remarks.insert(0, f"No line names the columns, so they were read as {', '.join(header.names)}; see --column.")
    points = {axis: values.pop(axis) for axis in axes}
    stated = {role: header.unit(found[0], "length" if role in "xyz" else "speed") for role, found in roles.items()}
    stated |= {
        role: header.columns[roles[role][0]].unit or header.columns[roles[role][0]].below
        for role in roles.keys() - {*"xyzuvw"}
    }
    if header.names[roles["x"][0]] in names.LONGITUDE:
        points["x"], points["y"] = units.project(points["x"], points["y"])
        stated |= {"x": "m", "y": "m"}
    if "k" in wanted and path.name.startswith("U") and "k" not in values:
        values |= turbulence.beside(path, len(rows))
    samples, counted = in_units(points, values, good, stated, declared), False
    if time is None:
        clock = None if dialect.time is None else np.full(len(rows), dialect.time)
    elif counted := header.names[time] in names.FRAME or header.columns[time].stated("time").lower().startswith(
        "frame"
    ):
        if time in texts or not np.isfinite(clock := rows[str(time)].to_numpy()).all():
            raise InputError(f"column {header.names[time]!r} must number every row's frame")
    else:
        clock, remark = _times(header, rows, time, declared)
        remarks.append(remark)
    if veer is not None and veer in others:
        samples = samples._replace(directions=rows[str(veer)].to_numpy() * units.degrees(header.unit(veer, "angle")))
    lines_of_rows = rows[table.LINE].to_numpy()
    return samples._replace(times=clock, lines=lines_of_rows, remarks=(*samples.remarks, *remarks), counted=counted)
