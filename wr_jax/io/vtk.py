"""VTK's formats, through PyVista, as samples."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from wr_jax.errors import InputError, gist
from wr_jax.io import names, turbulence
from wr_jax.io.declared import Declared
from wr_jax.io.samples import Samples, in_units, joined

SUFFIXES = (".vtk", ".vtp", ".vtu", ".vts", ".vtr", ".vti")
HIDDEN = {"POINT": 2, "CELL": 32}  # the bit of vtkGhostType that marks what is blanked
SERIES = ".pvd"  # ParaView's list of files and their times


def _named(arrays: Any, declared: Declared) -> dict[str, np.ndarray]:
    renames = {old.lower(): new.lower() for old, new in declared.columns}
    named = {name.lower(): np.asarray(arrays[name]) for name in arrays if name.lower() not in renames.values()}
    return {renames.get(name, name): values for name, values in named.items()}


def _velocities(arrays: Any, declared: Declared) -> dict[str, np.ndarray]:
    """Each vector that may be the velocity, with one put together from scalars as 'u'."""
    named = _named(arrays, declared)
    scalars = {name: values for name, values in named.items() if values.ndim == 1}
    if found := names.components(scalars):
        return {"u": np.stack([scalars[name] for name in found if name in scalars], 1)}
    return {name: x for name, x in named.items() if x.shape[1:] in ((2,), (3,)) and names.FIELD.fullmatch(name)}


def _velocity(mesh: Any, declared: Declared) -> tuple[Any, Float[np.ndarray, "point component"], Any]:
    """The places that carry the velocity, its values, and the other arrays there. Points come before cells."""
    at_points, in_cells = (_velocities(arrays, declared) for arrays in (mesh.point_data, mesh.cell_data))
    every = list(at_points | in_cells)
    found = sorted({*every} & {"u", "velocity"})[:1] or every
    if len(found) != 1:
        listing = ", ".join(found or mesh.array_names) or "no arrays"
        raise InputError(f"which of {listing} is the velocity? Give --column NAME=u, and NAME=v if it is a scalar")
    if found[0] in at_points:
        return mesh.points, at_points[found[0]], mesh.point_data
    return mesh.cell_centers().points, in_cells[found[0]], mesh.cell_data


def _samples(mesh: Any, time: float | None, declared: Declared, wanted: Sequence[str]) -> Samples:
    mesh = mesh.combine() if hasattr(mesh, "n_blocks") else mesh
    time = next((float(mesh.field_data[key][0]) for key in ("TimeValue", "TIME") if key in mesh.field_data), time)
    points, wind, arrays = _velocity(mesh, declared)
    good = np.asarray(arrays.get("vtkValidPointMask", np.ones(len(points)))) != 0
    if "vtkGhostType" in arrays:
        good &= np.asarray(arrays["vtkGhostType"]) & HIDDEN[arrays.association.name] == 0
    points, wind = (np.array(values, float).T for values in (points, wind))
    scalars = {name: values for name, values in _named(arrays, declared).items() if values.ndim == 1}
    channels = dict(zip("uvw", wind, strict=False))
    channels |= {role: scalars[name] for role, name in turbulence.named(scalars).items() if role in wanted}
    found = in_units(dict(zip("xyz", points, strict=True)), channels, good, {}, declared)
    return found._replace(times=None if time is None else np.full(len(good), time), lines=np.arange(len(good)))


def read(path: Path, declared: Declared, wanted: Sequence[str]) -> Samples:
    try:
        import pyvista
    except ImportError:
        raise InputError("VTK files need PyVista: pip install pyvista") from None
    try:
        with pyvista.vtk_verbosity("off"), pyvista.VtkErrorCatcher(raise_errors=True, send_to_logging=False):
            reader, meshes = pyvista.get_reader(path), []
            for time in reader.time_values if path.suffix.lower() == SERIES else [None]:
                if time is not None:
                    reader.set_active_time_value(time)
                meshes.append((reader.read(), time))
    except Exception as error:  # VTK has no kinds of error
        raise InputError(f"unreadable or cut short ({gist(error)})") from error
    return joined([_samples(mesh, time, declared, wanted) for mesh, time in meshes])
