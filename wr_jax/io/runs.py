"""The one way in for fields: a file, a folder, or arrays, to a list of runs on one grid."""

import dataclasses
import itertools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
from natsort import natsorted

from wr_jax._internal import drafts
from wr_jax.data import fields
from wr_jax.data import symmetry as symmetries
from wr_jax.data.directions import Convention
from wr_jax.data.domain import Symmetry
from wr_jax.data.fields import Run
from wr_jax.errors import InputError
from wr_jax.io import arrays, binary, datasets, store, turbulence, vectors, vtk
from wr_jax.io.declared import Declared
from wr_jax.io.header import NUMBER

TABLES = (".csv", ".tsv", ".txt", ".dat", ".vec", ".v3d", ".tec", ".tab", *vtk.SUFFIXES)
SURFACES = (".raw", ".xy")  # OpenFOAM's. Cameras write .raw too, so these count only where there is nothing else
ARRAYS = (".npz", ".nc", ".nc4", ".cdf", ".zarr")
SCALAR = re.compile("(?:p|k|epsilon|omega|nut)_")  # its files of other fields
NOT_DATA = re.compile(r"[._~]|(readme|licen[cs]e|requirements|notes?)\b", re.IGNORECASE)
MAX_FOLDER_VALUES = 2**31  # of a run that is a folder of frames, which is held in memory


def direction_in(name: str) -> float | None:
    """The wind direction in a name such as `45deg_2.npz`. The paper's CSVs write 22.5 as `22deg`."""
    match = re.search(r"(?:(?<![^\W_])(-))?(\d+(?:[.,]\d+)?)[ _]?(?:deg|°)", name, re.IGNORECASE)
    if not match:
        return None
    degrees = float((match[1] or "") + match[2].replace(",", "."))
    return 22.5 if degrees == 22 and name.lower().endswith(".csv") else degrees


def _run_of_frames(
    name: Path, paths: Sequence[Path], first: vectors.Frames, declared: Declared, others: Sequence[str] = ()
) -> Run:
    """A file for each frame. Times that the files state are used only if they increase."""
    if len(paths) * first.field.size > MAX_FOLDER_VALUES:
        raise InputError(f"{name}: a folder of frames may hold {MAX_FOLDER_VALUES:,} values; split it into runs")
    field, times = np.empty((len(paths), *first.field.shape[1:]), np.float32), []
    remarks = dict.fromkeys(first.remarks)
    for index, frame in enumerate(
        itertools.chain([first], (vectors.read(path, declared, others) for path in paths[1:]))
    ):
        if not frame.grid.matches(first.grid) or frame.points != first.points or len(frame.field) > 1:
            raise InputError(
                f"{paths[index]}: not a frame on the grid of {paths[0].name}: it has "
                f"{len(frame.field)} x {frame.points:,} vectors on {frame.grid}, "
                f"against 1 x {first.points:,} on {first.grid}"
            )
        field[index] = frame.field[0]
        times.append(np.nan if frame.times is None else frame.times[0])
        remarks |= dict.fromkeys(frame.remarks)
    if np.isfinite(times).all() and (np.diff(times) > 0).all():
        return Run(field, np.array(times), first.grid, str(name), None, (*remarks,))
    grid = first.grid.replace(time_unit="frame")
    return Run(field, np.arange(len(field)), grid, str(name), None, (*remarks,))


def _as_run(path: Path, frames: vectors.Frames) -> Run:
    times = np.zeros(1) if frames.times is None else frames.times
    run = Run(frames.field, times, frames.grid, str(path), None, frames.remarks, frames.turbulence)
    return arrays.directed(run, frames.directions)


def _from_tables(folder: Path, paths: Sequence[Path], declared: Declared) -> Iterator[Run]:
    """Each file is a run if the first holds several frames, a steady case if its direction is its own, or a frame."""
    first, directions = vectors.read(paths[0], declared), [direction_in(path.name) for path in paths]
    if len(first.field) > 1:
        yield _as_run(paths[0], first)
        yield from (_as_run(path, vectors.read(path, declared)) for path in paths[1:])
    elif len(paths) == 1:
        run = _run_of_frames(folder, paths, first := vectors.read(paths[0], declared, steady=True), declared)
        yield dataclasses.replace(run, direction=directions[0], turbulence=first.turbulence)
    elif len({*directions}) == 1:
        yield dataclasses.replace(_run_of_frames(folder, paths, first, declared), direction=directions[0])
    elif len({*directions} - {None}) == len(paths):
        yield from (_as_run(path, vectors.read(path, declared, steady=True)) for path in paths)
    else:
        odd = next(
            path for path, one in zip(paths, directions, strict=True) if one is None or directions.count(one) > 1
        )
        raise InputError(
            f"{folder}: its frames name several wind directions; put each run in a folder of its own. "
            f"If they are steady cases, {odd.name} needs a direction of its own, as in 30deg"
        )


def _in_time_folder(path: Path) -> bool:
    return path.suffix.lower() in (*SURFACES, *vtk.SUFFIXES) and bool(NUMBER.fullmatch(path.parent.name))


def _from_surfaces(paths: Sequence[Path], declared: Declared) -> Run:
    """OpenFOAM's sampled surfaces: a folder for each time, named by it, with a file for each field and surface.

    Several surfaces, as at several heights, make one field.
    """
    folder, found = paths[0].parents[1], sorted({path.name for path in paths})
    velocity = [name for name in found if name.startswith("U_")] or [n for n in found if n.startswith("U")] or found
    if len({name.split("_")[0] for name in velocity}) > 1 and velocity[0].startswith("U"):
        raise InputError(f"{folder}: it holds {', '.join(velocity)}; give one of them, as in {folder}/*/{velocity[0]}")
    timed = sorted((float(path.parent.name.replace(",", ".")), path) for path in paths if path.name == velocity[0])
    times, paths = zip(*timed, strict=True)
    first = vectors.read(paths[0], declared, velocity[1:], steady=len(paths) == 1)
    run = _run_of_frames(folder, paths, first, declared, velocity[1:])
    return dataclasses.replace(
        run, times=np.array(times), grid=run.grid.replace(time_unit="s"), turbulence=first.turbulence
    )


def _inside(folder: Path) -> list[Path]:
    return natsorted((path for path in folder.iterdir() if not NOT_DATA.match(path.name)), key=lambda p: p.name.lower())


def _from_folder(folder: Path, declared: Declared) -> Iterator[Run]:
    inside = _inside(folder)
    files, folders = [p for p in inside if not p.is_dir()], [p for p in inside if p.is_dir()]
    whole = [path for path in inside if path.suffix.lower() in ARRAYS]
    series = [path for path in files if path.suffix.lower() == vtk.SERIES]  # which lists the files beside it
    tables = series or [path for path in files if path.suffix.lower() in TABLES]
    if not whole and not tables:
        if surfaces := [path for path in folder.glob("*/*") if _in_time_folder(path)]:
            yield _from_surfaces(surfaces, declared)
            return
        tables = [p for p in files if _is_probes(p) or (p.suffix.lower() in SURFACES and not SCALAR.match(p.name))]
    if tables:
        yield from _from_tables(folder, tables, declared)
    folders = [folder / "dataset"] if (folder / "dataset").is_dir() else [*filter(_holds_data, folders)]
    for part in whole if whole or tables else folders:
        yield from _from_path(part, declared)


def _holds_data(folder: Path) -> bool:
    """Itself, or as an OpenFOAM case does, a few folders down."""
    if any(path.suffix.lower() in (*TABLES, *ARRAYS) for path in folder.iterdir()):
        return True
    below = itertools.chain.from_iterable(folder.glob("*/" * depth + "*") for depth in range(4))
    return any(_in_time_folder(path) or _is_probes(path) for path in below)


def _is_probes(path: Path) -> bool:
    if path.name != "U" or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(7) == b"# Probe"


def _from_path(path: Path, declared: Declared) -> Iterator[Run]:
    suffix = path.suffix.lower()
    if not path.exists():
        raise InputError(f"{path}: there is no such file or folder")
    if suffix == ".npz":
        with arrays.reading(path), np.load(path) as archive:
            run = datasets.from_mapping(archive, str(path), declared)
        yield dataclasses.replace(run, field=run.load())
    elif suffix in ARRAYS or store.is_zarr(path):
        yield from store.open_runs(path, declared)
    elif path.is_file():
        yield from _from_tables(path, [path], declared)
    else:
        yield from _from_folder(path, declared)


def _with_direction(run: Run, given: Path) -> Run:
    """From the run's name or, for one inside an OpenFOAM case, that of a folder up to the one given."""
    path = Path(run.name)
    cases = (parent for parent in path.parents if "postProcessing" in path.parts or path.name == "U")
    named = (direction_in(one.name) for one in (path, *cases) if one.is_relative_to(given) or one == path)
    return (
        run
        if run.direction is not None
        else dataclasses.replace(run, direction=next((angle for angle in named if angle is not None), None))
    )


def _from_anything(data: Any, declared: Declared) -> Iterator[Run]:
    if isinstance(data, Run):
        yield data
    elif isinstance(data, str | os.PathLike):
        yield from (_with_direction(run, Path(data)) for run in _from_path(drafts.local(data), declared))
    elif hasattr(data, "data_vars"):
        yield datasets.from_dataset(data, "dataset", declared)
    elif isinstance(data, Mapping):
        yield datasets.from_mapping(data, "arrays", declared)
    elif isinstance(data, list | tuple):
        if len(data) > 1 and all(isinstance(one, str | os.PathLike) and _in_time_folder(Path(one)) for one in data):
            for case, paths in itertools.groupby(sorted(map(drafts.local, data)), lambda path: path.parents[1]):
                yield _with_direction(_from_surfaces([*paths], declared), Path(case.anchor))
        else:
            yield from itertools.chain.from_iterable(_from_anything(one, declared) for one in data)
    else:
        raise InputError(
            f"fields are a path, a Run, a Dataset, a dict of arrays or a list of those, not {type(data).__name__}"
        )


def _no_runs(data: Any) -> InputError:
    """Naming any file there that we know and cannot read."""
    paths = [Path(one) for one in (data if isinstance(data, list | tuple) else [data])]
    inside = (path for folder in paths for pattern in ("*", "*/*") for path in folder.glob(pattern))
    path = min((p for p in inside if p.suffix.lower() in binary.BY_SUFFIX), key=binary.rank, default=None)
    if path:
        return binary.unreadable(path, "")
    expected = ", ".join((*ARRAYS, *TABLES))
    return InputError(f"{', '.join(map(str, paths))}: found no runs; expected files ending in {expected}")


def _has_w(run: Run) -> bool:
    """Planar PIV and two-dimensional CFD often write a w that is zero throughout."""
    return len(run.grid.channels) == 3 and any(np.nan_to_num(chunk[..., 2]).any() for chunk in run.chunks())


def _check_distinct(runs: Sequence[Run]) -> None:
    """A copy of a run, such as its conversion beside it, would put the same frames in training and in the test."""
    seen: dict[Any, Run] = {}
    for run in runs:
        if len(run) == 1 and len(runs) > 1 and run.direction is None and not run.steady:
            raise InputError(
                f"{run.name}: it holds one frame; give the folder of text exports, or one file for each run"
            )
        mark = run.direction, len(run), np.nan_to_num(run.take(np.array([0, len(run) // 2]))).round(4).tobytes()
        if (first := seen.setdefault(mark, run)) is not run:
            raise InputError(f"{run.name}: it holds the same frames as {first.name}; remove one of the two")


def read_runs(
    data: Any,
    *,
    frame_rate: float | None = None,
    symmetry: Symmetry | None = None,
    level: float | None = None,
    turbulence_intensity: float | None = None,
    reference_speed: float | None = None,
    angles: str | None = None,
    **declared: Any,
) -> list[Run]:
    """Read a path, an xarray Dataset, a dict of arrays, a Run, or a list of those.

    `frame_rate`, in Hz, times the frames of files that hold no times. `symmetry` declares the flow's. `level` picks
    one plane of a grid with heights. `turbulence_intensity` is for steady cases that give no k, as a share of
    `reference_speed`, the approaching wind's. `angles` says how directions are counted, as in "0,cw". The other
    keywords say what a file does not, and are the fields of `Declared`.
    """
    runs = list(_from_anything(data, Declared(**declared)))
    if not runs:
        raise _no_runs(data)
    runs = runs if level is None else [fields.at_level(run, level) for run in runs]
    if declared.get("components") == "uv" or not any(map(_has_w, runs)):
        runs = [fields.horizontal(run) for run in runs]
    if declared.get("up") == "y":
        runs[0] = dataclasses.replace(
            runs[0], remarks=(*runs[0].remarks, "y is up, so x, y and z here are its x, -z and y.")
        )
    runs = turbulence.as_cases(runs, turbulence_intensity, reference_speed)
    if angles:
        Convention.parse(angles)
    if frame_rate is not None and not 0 < frame_rate < np.inf:
        raise InputError(f"the frame rate must be positive, not {frame_rate}")
    if frame_rate and all(run.grid.time_unit == "s" for run in runs):
        raise InputError(f"{runs[0].name}: it has its own times, so it takes no frame rate")
    for index, run in enumerate(runs):
        if frame_rate and run.grid.time_unit == "frame":
            runs[index] = run = dataclasses.replace(
                run, times=run.times / frame_rate, grid=run.grid.replace(time_unit="s")
            )
        if not run.grid.matches(runs[0].grid):
            raise InputError(f"{run.name}: its grid ({run.grid}) is not that of {runs[0].name} ({runs[0].grid})")
    _check_distinct(runs)
    grid = runs[0].grid.replace(symmetry=symmetry or runs[0].grid.symmetry)
    with arrays.reading(runs[0].name):
        symmetries.group(grid)
    return [dataclasses.replace(run, grid=grid, angles=angles or run.angles) for run in runs]


def rooftop_runs(symmetry: Symmetry = "square") -> list[Run]:
    """The bundled data: eight simulated (not measured) runs over a square roof, at 0, 22.5 and 45 degrees."""
    with resources.as_file(resources.files("wr_jax") / "data" / "rooftop_les") as folder:
        return read_runs(folder, symmetry=symmetry)
