"""Runs from named arrays: NetCDF, Zarr and xarray, and the dicts of `.npz` files."""

import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from wr_jax.data.fields import Run
from wr_jax.errors import InputError
from wr_jax.io import codes, names, times, turbulence, units
from wr_jax.io.arrays import Component, Packing, Stored, as_run, directed, reading, with_time_axis
from wr_jax.io.declared import Declared, upright
from wr_jax.io.dialects import VALID, Rule

FLAGS = ("valid", "isvalid", "is_valid", "isnan", "vtkvalidpointmask", "chc", "status")  # a `mask` may mean either
GOOD_MEANINGS = r"(?:quality_|probably_)?good|valid|ok|pass|not_evaluated|no_qc"
CF_AXES = {  # the standard names, and units, by which CF knows an axis besides its `axis`
    "x": ("projection_x_coordinate", "grid_longitude", "longitude", "degrees_east", "degree_east"),
    "y": ("projection_y_coordinate", "grid_latitude", "latitude", "degrees_north", "degree_north"),
    "z": ("height", "altitude"),
    "t": ("time",),
}


def _packing(variable: Any) -> Packing:
    import netCDF4

    stored, attrs = np.dtype(variable.encoding.get("dtype", variable.dtype)), variable.attrs
    scale, offset = (
        float(variable.encoding.get(key, usual)) for key, usual in (("scale_factor", 1), ("add_offset", 0))
    )
    declared = any(variable.encoding.get(key) is not None for key in ("_FillValue", "_Unsigned"))
    whole = stored.kind in "iu" and stored.itemsize > 1 and not declared
    fills = (int(netCDF4.default_fillvals[stored.str[1:]]), *codes.PACKED) if whole else ()
    given = attrs.get("valid_range", [attrs.get("valid_min", -np.inf), attrs.get("valid_max", np.inf)])
    given = given.replace(",", " ").split() if isinstance(given, str) else given
    # CF gives the range in stored numbers, but a float beside stored integers is in the values' unit.
    packed = stored.kind == "f" or any(np.asarray(end).dtype.kind in "iu" for end in given)
    ends, slack = np.array(given, float), abs(scale) / 2 * (stored.kind != "f")
    least, most = sorted(ends * scale + offset if packed else ends)
    return Packing(scale, offset, fills, least - slack, most + slack)


def _by_name(variables: Mapping[Any, Any], declared: Declared) -> dict[str, Any]:
    """Each variable's key, by its name in lower case, or by the name that the user gives it."""
    keys = {str(key).lower(): key for key in variables}
    for old, _ in declared.columns:
        if old.lower() not in keys:
            raise InputError(f"--column names {old!r}, and the variables are {', '.join(map(str, variables))}")
    renamed = {new.lower(): keys[old.lower()] for old, new in declared.columns}
    return {name: key for name, key in keys.items() if key not in renamed.values()} | renamed


def from_mapping(arrays: Mapping[str, Any], name: str, declared: Declared) -> Run:
    """From an `.npz` or a dict, with u, v, x, y and, if there are such, w, z and t."""
    with reading(name):
        keys = _by_name(arrays, declared)
        usual = (*names.AXES.values(), times.NAMES)
        x, y, z, t = (next((one for one in choices if one in keys), None) for choices in usual)
        if not (velocities := names.components(keys)) or not x or not y:
            raise InputError(f"it needs the arrays u, v, x, y and t, and has {', '.join(arrays) or 'none'}")
        u, clock = arrays[keys[velocities[0]]], arrays[keys[t]] if t else None
        lines = [np.asarray(arrays[keys[key]], float) for key in (x, y, z) if key]
        lines = [line for index, line in enumerate(lines) if index < 2 or line.size > 1]

        def framed(key: str) -> Any:
            return with_time_axis(u if key == velocities[0] else arrays[keys[key]], u, lines, clock)

        parts = [framed(key) for key in velocities if key in keys]
        energy = {role: framed(key) for role, key in turbulence.named(keys).items() if parts[0].shape[0] == 1}
        direction = next((np.squeeze(arrays[keys[key]]) for key in names.DIRECTION if key in keys), None)
        flags = [(np.broadcast_to(arrays[keys[key]], parts[0].shape), VALID[key]) for key in FLAGS if key in keys]
        lines = lines[:2] if parts[0].ndim == 3 else lines
        lines[:2], unit = (units.project(*lines[:2]), "m") if x in names.LONGITUDE else (lines[:2], "")
        if declared.up == "y" and parts[0].ndim == 4:
            energy = {role: part.swapaxes(1, 2) for role, part in energy.items()}
            parts, flags = (
                [part.swapaxes(1, 2) for part in parts],
                [(flag.swapaxes(1, 2), good) for flag, good in flags],
            )
        stored = Stored(
            [(Component(part, sign), "") for part, sign in upright(parts, declared.up)],
            [(sign * line + 0.0, unit) for line, sign in upright(lines, declared.up)],
            (None if clock is None else np.atleast_1d(clock), ""),
            flags,
            {role: (Component(part), "") for role, part in energy.items()},
            direction if direction is not None and direction.shape in ((), parts[0].shape[:1]) else None,
        )
        return as_run(name, stored, declared)


def _coordinate(variables: Mapping[str, Any], dimensions: Sequence[Any], axis: str) -> tuple[str, Any]:
    """The variable along one of these dimensions that CF's attributes, or else its name, make this axis."""
    found = {name: array for name, array in variables.items() if array.ndim == 1 and array.dims[0] in dimensions}
    usual = [name for name in (times.NAMES if axis == "t" else names.AXES[axis]) if name in found]
    marked = [
        name
        for name, array in found.items()
        if str(array.attrs.get("axis")).lower() == axis
        or any(str(array.attrs.get(key)) in CF_AXES[axis] for key in ("standard_name", "units"))
    ]
    free = [name for name in usual if str(found[name].attrs.get("axis", axis)).lower() in (axis, "z")]
    return next(((name, found[name]) for name in (*free, *marked)), ("", None))


def _unit(variable: Any) -> str:
    return str(variable.attrs.get("unit_name") or variable.attrs.get("units") or variable.attrs.get("unit") or "")


def _flags(variables: Mapping[str, Any], u: Any) -> Iterator[tuple[Any, Rule]]:
    """Validity variables: those that CF's attributes explain, and those with a telling name."""
    ancillary = str(u.attrs.get("ancillary_variables", "")).lower().split()
    for name, flag in variables.items():
        meanings = str(flag.attrs.get("flag_meanings", "")).lower().split()
        pairs = zip(np.atleast_1d(flag.attrs.get("flag_values", [])), meanings, strict=False)
        good = [value for value, meaning in pairs if re.match(GOOD_MEANINGS, meaning)]
        if good and name in (*ancillary, *FLAGS):
            yield flag, functools.partial(np.isin, test_elements=good)
        elif name in FLAGS:
            yield flag, VALID[name]


def _stored(variables: Mapping[str, Any], parts: Sequence[Any], declared: Declared) -> Stored:
    """Finds the axes of a dataset's components, and puts their dimensions in our order."""
    u = parts[0]
    long = [dimension for dimension, size in u.sizes.items() if size > 1]
    if len(parts) == 3 and {dimension for dimension, size in parts[2].sizes.items() if size > 1} != {*long}:
        if parts[2].ndim == u.ndim and declared.components != "uv":
            raise InputError(
                f"w is over {parts[2].dims}, and u over {u.dims}; put them on one grid, or give --components uv"
            )
        parts = parts[:2]
    (x_name, x), (_, y), (_, z) = (
        _coordinate(variables, u.dims if axis == "y" == declared.up else long, axis) for axis in "xyz"
    )
    if x is None or y is None or {*u.dims} != {*parts[1].dims}:
        raise InputError(
            f"u and v must both be over time and one-dimensional x and y, not {u.dims} and {parts[1].dims}"
        )
    axes = [(axis.dims[0], axis.values, _unit(axis)) for axis in (x, y, z) if axis is not None]
    if z is not None and str(z.attrs.get("positive")).lower() == "down":
        axes[2] = z.dims[0], -z.values, _unit(z)
    if axes[0][2].startswith("deg") or x_name in names.LONGITUDE:
        axes[:2] = [(axis[0], at, "m") for axis, at in zip(axes, units.project(x.values, y.values), strict=False)]
    axes = [
        (dimension, sign * np.asarray(at, float) + 0.0, unit)
        for (dimension, at, unit), sign in upright(axes, declared.up)
    ]
    axes = axes[:2] if len(axes) == 3 and axes[2][0] not in long else axes  # one plane, with y up
    space = list(dict.fromkeys(dimension for dimension, _, _ in axes[::-1]))
    others = [dimension for dimension in u.dims if dimension not in space]
    t = _coordinate(variables, [d for d in others if d in long] or others, "t")[1]
    along = next((d for d in others if d in long), "time" if t is None else t.dims[0])
    if len({*long} - {*space}) > 1 or str(along).lower() in (*names.AXES["z"], "level", "depth"):
        raise InputError(f"u is over {u.dims}, and its heights have no coordinate; name it, as in --column NAME=z")
    t = variables.get(str(along).lower()) if t is None and along in others else t

    veers = (variables[name] for name in names.DIRECTION if name in variables)
    veer = next((array for array in veers if array.dims in ((), (along,)) and array.dtype.kind in "fiu"), None)

    def framed(array: Any) -> Any:
        sizes = {dimension: u.sizes.get(dimension, 1) for dimension in (along, *space)}
        array = array.squeeze([dimension for dimension in array.dims if dimension not in sizes])
        return (array if array.ndim == len(sizes) else array.set_dims(sizes)).transpose(*sizes)

    return Stored(
        [(Component(framed(part), sign, _packing(part)), _unit(part)) for part, sign in upright(parts, declared.up)],
        [(at, unit) for _, at, unit in axes],
        (None, "") if t is None else (t.values, "frame" if str(along).lower() in names.FRAME else _unit(t)),
        [(framed(flag), good) for flag, good in _flags(variables, u) if {*flag.dims} <= {*u.dims}],
        {
            role: (Component(framed(variables[name]), packing=_packing(variables[name])), _unit(variables[name]))
            for role, name in turbulence.named(variables).items()
            if {*variables[name].dims} <= {*u.dims} and variables[name].dims != (name,)
        },
        None if veer is None else veer.values * units.degrees(_unit(veer)),
    )


def from_dataset(dataset: Any, name: str, declared: Declared) -> Run:
    """From an xarray Dataset, read lazily. Longitude and latitude become metres about the centre."""
    import xarray

    with reading(name):
        if any({"scale_factor", "_FillValue", "missing_value"} & v.attrs.keys() for v in dataset.variables.values()):
            dataset = xarray.decode_cf(dataset, decode_times=False, decode_timedelta=False)
        variables = {new: dataset.variables[key] for new, key in _by_name(dataset.variables, declared).items()}
        fields = {key: array for key, array in variables.items() if array.ndim}
        fields = {str(array.attrs.get("standard_name")): array for array in fields.values()} | fields
        if not (velocities := names.components(fields)):
            listing = ", ".join(map(str, dataset.data_vars)) or "no variables"
            raise InputError(f"found no u and v among {listing}; name them, as in --column NAME=u")
        run, direction = (
            as_run(name, _stored(variables, [fields[k] for k in velocities if k in fields], declared), declared),
            dataset.attrs.get("wind_direction"),
        )
        return directed(run, direction)
