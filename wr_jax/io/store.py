"""NetCDF and Zarr. Both are written a block of frames at a time, Zarr through tensorstore, and read lazily."""

import contextlib
import dataclasses
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from wr_jax._internal import drafts, storage
from wr_jax.data.domain import Domain
from wr_jax.data.fields import Run
from wr_jax.data.grid import Grid
from wr_jax.errors import InputError
from wr_jax.io import arrays, datasets
from wr_jax.io.declared import Declared
from wr_jax.version import __version__

FORMAT_VERSION = 2
CHUNK_VALUES = 2**18
CHANNELS = {
    "u": ("wind along x", "x_wind"),
    "v": ("wind along y", "y_wind"),
    "w": ("upward wind", "upward_air_velocity"),
}
TURBULENCE = {
    "k": ("turbulent kinetic energy", "m2 s-2"),
    "epsilon": ("its rate of dissipation", "m2 s-3"),
    "omega": ("its specific rate of dissipation", "s-1"),
    **{f"{name}_std": (f"standard deviation of {name}", "m s-1") for name in CHANNELS},
}
# CF wants an epoch even for times that have no date. It ignores the capital, which keeps xarray from making them dates.
ELAPSED = "seconds Since 1970-01-01"
MARKERS = ("zarr.json", ".zgroup")

Variables = Mapping[str, tuple[tuple[str, ...], Mapping[str, str]]]  # name: (dimensions, attributes)
Write = Callable[[int, Mapping[str, np.ndarray]], None]  # first frame, and a block of each variable


def is_zarr(path: Path) -> bool:
    return any((path / marker).exists() for marker in MARKERS)


def is_ours(path: Path) -> bool:
    """Whether a folder is a store that wr_jax wrote."""
    return (path / "zarr.json").is_file() and b'"wr_jax_format"' in (path / "zarr.json").read_bytes()


def check_name(path: Path) -> None:
    if path.suffix.lower() not in (".nc", ".zarr"):
        raise InputError(f"{path}: the name must end in .nc or .zarr")


@contextlib.contextmanager
def _zarr(path: Path, sizes: Mapping[str, int], attributes: Mapping[str, Any]) -> Iterator[Callable[..., Any]]:
    import tensorstore

    def create(name: str, dimensions: Sequence[str], dtype: str, attributes: Mapping[str, Any]) -> Any:
        shape = [sizes[dimension] for dimension in dimensions]
        chunk = [max(1, min(shape[0], CHUNK_VALUES // int(np.prod(shape[1:])))), *shape[1:]]
        metadata = {
            "shape": shape,
            "data_type": dtype,
            "dimension_names": list(dimensions),
            "attributes": dict(attributes),
            "fill_value": "NaN" if dtype.startswith("float") else 0,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunk}},
        }
        spec = {
            "driver": "zarr3",
            "kvstore": {"driver": "file", "path": str(path / name)},
            "metadata": metadata,
        }
        # Chunks of NaN are stored too, so that one that is absent is known to be lost.
        return tensorstore.open(spec | {"store_data_equal_to_fill_value": True}, create=True).result()

    path.mkdir()
    (path / "zarr.json").write_text(json.dumps({"zarr_format": 3, "node_type": "group", "attributes": attributes}))
    yield create


@contextlib.contextmanager
def _netcdf(path: Path, sizes: Mapping[str, int], attributes: Mapping[str, Any]) -> Iterator[Callable[..., Any]]:
    import netCDF4

    def create(name: str, dimensions: Sequence[str], dtype: str, attributes: Mapping[str, Any]) -> Any:
        variable = file.createVariable(name, dtype, dimensions, fill_value=False)
        variable.setncatts(dict(attributes))
        return variable

    file = netCDF4.Dataset(path, "w")
    try:
        file.setncatts(dict(attributes))
        for name, size in sizes.items():
            file.createDimension(name, size)
        yield create
    except BaseException:
        with contextlib.suppress(RuntimeError):  # on a full disk this fails too, and would hide the first error
            file.close()
        raise
    file.close()


def _measure(unit: str, si: str, long_name: str, standard_name: str = "") -> dict[str, str]:
    """CF's attributes. It has no pixels, so such a unit goes in `unit_name`."""
    if unit != si:
        return {"long_name": f"{long_name}, in {unit}", "units": "1", "unit_name": unit}
    return {"long_name": long_name, "units": si.replace("m/s", "m s-1")} | (
        {"standard_name": standard_name} if standard_name else {}
    )


def velocity(grid: Domain, name: str, long_name: str, standard_name: str = "") -> Variables:
    notes = _measure(grid.speed_unit, "m/s", long_name, standard_name)
    if isinstance(grid, Grid):
        return {name: (("time", *"zyx"[-len(grid.shape) :]), notes)}
    return {name: (("time", "point"), notes | {"coordinates": " ".join("xyz"[: len(grid.spacing)])})}


def wind(grid: Domain) -> Variables:
    return {name: velocity(grid, name, *CHANNELS[name])[name] for name in grid.channels}


def _axes(
    grid: Domain, times: Float[np.ndarray, "time"], time_units: str | None
) -> dict[str, tuple[Any, dict[str, str]]]:
    clock = {
        "long_name": "time",
        "standard_name": "time",
        "axis": "T",
        "units": str(time_units),
        "calendar": "standard",
    }
    if time_units == ELAPSED:
        clock["comment"] = "seconds on the data's own clock; the date is nominal"
    axes = {"time": (times, clock)} if time_units else {"frame": (times, {"long_name": "frame number", "units": "1"})}
    for name, values in [*zip("xyz", grid.lines if isinstance(grid, Grid) else grid.points.T, strict=False)][::-1]:
        standard = "height" if name == "z" else f"projection_{name}_coordinate"
        notes = _measure(grid.length_unit, "m", f"distance along {name}", standard) | (
            {"positive": "up"} if name == "z" else {}
        )
        axes[name] = np.array(values), notes | ({"axis": name.upper()} if grid.length_unit == "m" else {})
    return axes


@contextlib.contextmanager
def create(
    draft: Path,
    grid: Domain,
    times: Float[np.ndarray, "time"],
    time_units: str | None,
    variables: Variables,
    attributes: Mapping[str, Any],
    path: Path,
    issued: Float[np.ndarray, "time"] | None = None,
) -> Iterator[Write]:
    """The draft of `path`: a CF file of float32 variables over time or, with no `time_units`, over frame numbers.

    A forecast has the time at which each frame was `issued`.
    """
    axes = _axes(grid, times, time_units)
    first = next(iter(axes))
    along = {name: name if name == first or isinstance(grid, Grid) else "point" for name in axes}
    sizes = {along[name]: len(values) for name, (values, _) in axes.items()}
    history = f"written by wr_jax {__version__}"
    attributes = {"Conventions": "CF-1.10", "history": history, "wr_jax_format": FORMAT_VERSION, **attributes}
    backend = _zarr if path.suffix.lower() == ".zarr" else _netcdf
    with contextlib.ExitStack() as opened:
        with drafts.writing(path):
            new = opened.enter_context(backend(draft, sizes, attributes))
            for name, (values, notes) in axes.items():
                new(name, [along[name]], "float64", notes)[:] = np.asarray(values, float)
            if issued is not None:
                clock = {key: axes[first][1][key] for key in ("units", "calendar")}
                named = {"long_name": "time of issue", "standard_name": "forecast_reference_time"}
                new("issued", [first], "float64", clock | named)[:] = issued
            stored = {
                name: new(name, (first, *over[1:]), "float32", notes) for name, (over, notes) in variables.items()
            }

        def write(start: int, block: Mapping[str, np.ndarray]) -> None:
            with drafts.writing(path):
                for name, values in block.items():
                    stored[name][start : start + len(values)] = np.asarray(values, np.float32)

        yield write
        with drafts.writing(path):
            opened.close()


def write_runs(path: Path, runs: Sequence[Run], overwrite: bool = True) -> None:
    """Runs end to end along time. The `runs` attribute gives each one's name, direction, length and clock."""
    grid, index, clocks, end = runs[0].grid, [], [], None
    for run in runs:
        shift = 0.0 if end is None or run.times[0] > end else np.ceil(end - run.times[0]) + 1
        clocks.append(run.times + shift)
        index.append(
            {
                "name": Path(run.name).name,
                "direction": run.direction,
                "frames": len(run),
                "shift": float(shift),
            }
        )
        end = clocks[-1][-1]
    notes, unit = {"title": "velocity fields", "runs": json.dumps(index)}, ELAPSED if grid.time_unit == "s" else None
    variables, extra = dict(wind(grid)), sorted({name for run in runs for name in run.turbulence})
    for name in extra:
        over, described = velocity(grid, name, TURBULENCE[name][0])[name]
        variables[name] = over, {**described, "units": TURBULENCE[name][1] if grid.speed_unit == "m/s" else "1"}
    if turning := any(run.directions is not None for run in runs):
        variables["wind_direction"] = ("time",), {"long_name": "wind direction, as given", "units": "degree"}
    with (
        drafts.staged(path, overwrite) as draft,
        create(draft, grid, np.concatenate(clocks), unit, variables, notes, path) as write,
    ):
        start = 0
        for run in runs:
            if turning:
                write(
                    start, {"wind_direction": np.full(len(run), np.nan) if run.directions is None else run.directions}
                )
            for name in extra:
                write(start, {name: np.broadcast_to(run.turbulence.get(name, np.nan), (len(run), *grid.shape))})
            for chunk in run.chunks():
                write(start, {name: chunk[..., index] for index, name in enumerate(grid.channels)})
                start += len(chunk)


def _check_whole(path: Path, dataset: Any) -> None:
    """A missing Zarr chunk, or the lost end of a classic NetCDF file, would read as fill values without a word."""
    if path.is_file():
        with path.open("rb") as file:
            classic = file.read(3) == b"CDF"
        stored = sum(v.size * np.dtype(v.encoding.get("dtype", v.dtype)).itemsize for v in dataset.variables.values())
        if classic and path.stat().st_size < stored:
            raise InputError(f"it is cut short: {path.stat().st_size:,} bytes cannot hold its {stored:,} of data")
    elif "wr_jax_format" in dataset.attrs:
        for name, variable in dataset.variables.items():
            if len(list((path / name / "c").glob("*"))) < len(variable) / variable.encoding["chunks"][0]:
                raise InputError(f"it is cut short: chunks of {name} are missing")


def open_runs(path: Path, declared: Declared) -> list[Run]:
    import xarray

    with arrays.reading(path):
        options: Any = {"engine": "zarr", "consolidated": False} if path.is_dir() else {"engine": "netcdf4"}
        dataset = xarray.open_dataset(path, decode_times=False, decode_timedelta=False, cache=False, **options)
        storage.check_version(path, dataset.attrs.get("wr_jax_format", 0), FORMAT_VERSION)
        _check_whole(path, dataset)
        if declared.up != "z" and "wr_jax_format" in dataset.attrs:
            raise InputError("wr_jax wrote it, with z up; leave --up out")
        whole = datasets.from_dataset(dataset, str(path), declared)
        index = json.loads(dataset.attrs.get("runs", "[]")) if "wr_jax_format" in dataset.attrs else []
        if not index:
            return [whole]
        if sum(entry["frames"] for entry in index) != len(whole):
            raise InputError(
                "its `runs` attribute no longer matches its frames; remove the attribute to read it as one run"
            )
        runs, start = [], 0
        for entry in index:
            run = whole[start : (start := start + entry["frames"])]
            name = str(path / entry["name"])
            if len(run) == 1:  # turbulence is read only with a lone frame
                lone = datasets.from_dataset(dataset.isel({dataset["u"].dims[0]: [start - 1]}), name, declared)
                run = dataclasses.replace(
                    run, turbulence={k: x for k, x in lone.turbulence.items() if np.isfinite(x).any()}
                )
            times, turning = run.times - entry["shift"], run.directions
            run = dataclasses.replace(run, times=times, name=name, direction=entry["direction"], directions=None)
            runs.append(arrays.directed(run, turning))
        return runs
