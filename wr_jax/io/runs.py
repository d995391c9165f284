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

from wr_jax import symmetry as symmetries
from wr_jax.errors import InputError
from wr_jax.fields import Run, Symmetry
from wr_jax.io import arrays, store, vectors

TABLES = (".csv", ".tsv", ".txt", ".dat", ".vec", ".v3d", ".tec")
ARRAYS = (".npz", ".nc", ".nc4", ".cdf", ".zarr")
NOT_DATA = re.compile(r"[._~]|(readme|licen[cs]e|requirements|notes?)\b", re.IGNORECASE)
MAX_FOLDER_VALUES = 2**31  # of a run that is a folder of frames, which is held in memory


def direction_in(name: str) -> float | None:
    """The wind direction in a name such as `45deg_2.npz`. The paper's CSVs write 22.5 as `22deg`."""
    match = re.search(r"(?:(?<![^\W_])(-))?(\d+(?:[.,]\d+)?)[ _]?(?:deg|°)", name, re.IGNORECASE)
    if not match:
        return None
    degrees = float((match[1] or "") + match[2].replace(",", "."))
    return 22.5 if degrees == 22 and name.lower().endswith(".csv") else degrees


def _run_of_frames(name: Path, paths: Sequence[Path], first: vectors.Frames) -> Run:
    """A file for each frame. Times that the files state are used only if they increase."""
    if len(paths) * first.field.size > MAX_FOLDER_VALUES:
        raise InputError(f"{name}: a folder of frames may hold {MAX_FOLDER_VALUES:,} values; split it into runs")
    field, times = np.empty((len(paths), *first.field.shape[1:]), np.float32), []
    for index, frame in enumerate(itertools.chain([first], map(vectors.read, paths[1:]))):
        if not frame.grid.matches(first.grid) or frame.points != first.points or len(frame.field) > 1:
            raise InputError(
                f"{paths[index]}: not a frame on the grid of {paths[0].name}: it has "
                f"{len(frame.field)} x {frame.points:,} vectors on {frame.grid}, "
                f"against 1 x {first.points:,} on {first.grid}"
            )
        field[index] = frame.field[0]
        times.append(np.nan if frame.times is None else frame.times[0])
    if np.isfinite(times).all() and (np.diff(times) > 0).all():
        return Run(field, np.array(times), first.grid, str(name))
    return Run(field, np.arange(len(field)), dataclasses.replace(first.grid, time_unit="frame"), str(name))


def _from_tables(folder: Path, paths: Sequence[Path]) -> Iterator[Run]:
    """Each file is a run if the first holds several frames, and otherwise each is a frame."""
    first = vectors.read(paths[0])
    if len(first.field) > 1:
        for path, frames in zip(paths, itertools.chain([first], map(vectors.read, paths[1:])), strict=True):
            yield Run(frames.field, np.zeros(1) if frames.times is None else frames.times, frames.grid, str(path))
    elif len({direction_in(path.name) for path in paths}) > 1:
        raise InputError(f"{folder}: its frames name several wind directions; put each run in a folder of its own")
    else:
        run = _run_of_frames(folder, paths, first)
        yield dataclasses.replace(run, direction=direction_in(paths[0].name))


def _from_path(path: Path) -> Iterator[Run]:
    suffix = path.suffix.lower()
    if not path.exists():
        raise InputError(f"{path}: there is no such file or folder")
    if suffix == ".npz":
        with arrays.reading(path), np.load(path) as archive:
            run = arrays.from_mapping(archive, str(path))
        yield dataclasses.replace(run, field=run.load())
    elif suffix in ARRAYS or store.is_zarr(path):
        yield from store.open_runs(path)
    elif path.is_file():
        yield from _from_tables(path, [path])
    else:
        inside = natsorted((p for p in path.iterdir() if not NOT_DATA.match(p.name)), key=lambda p: p.name.lower())
        whole = [p for p in inside if p.suffix.lower() in ARRAYS]
        tables = [p for p in inside if p.suffix.lower() in TABLES and not p.is_dir()]
        folders = [path / "dataset"] if (path / "dataset").is_dir() else [p for p in inside if p.is_dir()]
        if tables:
            yield from _from_tables(path, tables)
        for part in whole if whole or tables else filter(_holds_data, folders):
            yield from _from_path(part)


def _holds_data(folder: Path) -> bool:
    return any(path.suffix.lower() in (*TABLES, *ARRAYS) for path in folder.iterdir())


def _from_anything(data: Any) -> Iterator[Run]:
    if isinstance(data, Run):
        yield data
    elif isinstance(data, str | os.PathLike):
        for run in _from_path(Path(data)):
            named = direction_in(Path(run.name).name)
            yield dataclasses.replace(run, direction=named) if run.direction is None else run
    elif hasattr(data, "data_vars"):
        yield arrays.from_dataset(data, "dataset")
    elif isinstance(data, Mapping):
        yield arrays.from_mapping(data, "arrays")
    elif isinstance(data, list | tuple):
        yield from itertools.chain.from_iterable(map(_from_anything, data))
    else:
        raise InputError(
            f"fields are a path, a Run, a Dataset, a dict of arrays or a list of those, not {type(data).__name__}"
        )


def _check_distinct(runs: Sequence[Run]) -> None:
    """A copy of a run, such as its conversion beside it, would put the same frames in training and in the test."""
    seen: dict[Any, Run] = {}
    for run in runs:
        if len(run) == 1 and len(runs) > 1:
            raise InputError(
                f"{run.name}: it holds one frame; give the folder of text exports, or one file for each run"
            )
        mark = run.direction, len(run), np.nan_to_num(run.take(np.array([0, len(run) // 2]))).round(4).tobytes()
        if (first := seen.setdefault(mark, run)) is not run:
            raise InputError(f"{run.name}: it holds the same frames as {first.name}; remove one of the two")


def read_runs(data: Any, *, frame_rate: float | None = None, symmetry: Symmetry | None = None) -> list[Run]:
    """Read a path, an xarray Dataset, a dict of arrays, a Run, or a list of those.

    `frame_rate`, in Hz, times the frames of files that hold no times. `symmetry` declares the flow's.
    """
    runs = list(_from_anything(data))
    if not runs:
        raise InputError(f"{data}: found no runs; expected files ending in {', '.join((*ARRAYS, *TABLES))}")
    if frame_rate is not None and not 0 < frame_rate < np.inf:
        raise InputError(f"the frame rate must be positive, not {frame_rate}")
    if frame_rate and all(run.grid.time_unit == "s" for run in runs):
        raise InputError(f"{runs[0].name}: it has its own times, so it takes no frame rate")
    for index, run in enumerate(runs):
        if frame_rate and run.grid.time_unit == "frame":
            runs[index] = run = dataclasses.replace(
                run, times=run.times / frame_rate, grid=dataclasses.replace(run.grid, time_unit="s")
            )
        if not run.grid.matches(runs[0].grid):
            raise InputError(f"{run.name}: its grid ({run.grid}) is not that of {runs[0].name} ({runs[0].grid})")
    _check_distinct(runs)
    grid = dataclasses.replace(runs[0].grid, symmetry=symmetry or runs[0].grid.symmetry)
    with arrays.reading(runs[0].name):
        symmetries.group(grid)
    return [dataclasses.replace(run, grid=grid) for run in runs]


def rooftop_runs(symmetry: Symmetry = "square") -> list[Run]:
    """The bundled data: eight simulated (not measured) runs over a square roof, at 0, 22.5 and 45 degrees."""
    with resources.as_file(resources.files("wr_jax") / "data" / "rooftop_les") as folder:
        return read_runs(folder, symmetry=symmetry)
