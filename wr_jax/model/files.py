"""The model format: JSON notes, and nested dicts of arrays. Earlier formats are brought up to date as they load."""

import dataclasses
import typing
from pathlib import Path
from typing import Any

import jax
import numpy as np

from wr_jax._internal import drafts, storage
from wr_jax.data.cloud import Cloud
from wr_jax.data.domain import Domain
from wr_jax.data.grid import Grid
from wr_jax.errors import InputError
from wr_jax.gp import Prior
from wr_jax.methods import METHODS
from wr_jax.model import format1
from wr_jax.model.fitting import Model, method_named
from wr_jax.sensors import Mesh

FORMAT_VERSION = 2


def _as_dicts(tree: Any) -> Any:
    if not isinstance(tree, tuple):
        return tree
    return {name: _as_dicts(part) for name, part in tree._asdict().items() if part is not None}  # type: ignore[attr-defined]


def _as_tuples(kind: Any, tree: Any) -> Any:
    """A field that was not saved takes its default, so that a later release can add one and keep the format."""
    if not isinstance(tree, dict):
        return tree
    kind = next(iter(typing.get_args(kind)), kind)  # of one that may be None
    kinds = typing.get_type_hints(kind)
    return kind(**{name: _as_tuples(kinds[name], part) for name, part in tree.items()})


def holds_model(path: Path) -> bool:
    """Whether a folder's checkpoints are ours, and not those of some other program that uses orbax."""
    return storage.all_note(path, "format", "method", "settings", "grid")


def save_model(model: Model, path: str | Path, overwrite: bool = False) -> None:
    """Save atomically: if this fails or is killed, a model already at `path` stays whole."""
    path = drafts.local(path)
    drafts.check_free(path, overwrite, holds_model)
    model.check_finite(f"{path}: the model was not saved")
    name = next((name for name, kind in METHODS.items() if type(model.method) is kind), None)
    if name is None:
        raise InputError(f"{path}: only a method listed in wr_jax.METHODS can be saved, as loading looks it up there")
    grid = dataclasses.asdict(model.grid)  # type: ignore[call-overload]
    arrays = {"prior": _as_dicts(model.prior._replace(mesh=None)), "coverage": model.coverage}  # type: ignore[arg-type]
    arrays |= {"places": grid.pop("places")} if "places" in grid else {}
    arrays |= {} if isinstance(model.state, Prior) else {"state": model.state}
    notes = {"format": FORMAT_VERSION, "method": name, "settings": model.method.model_dump(mode="json"), "grid": grid}
    storage.save(path, arrays, notes, overwrite)


def load_model(path: str | Path) -> Model:
    if not storage.exists(path := drafts.local(path)):
        raise InputError(f"{path}: there is no model here; make one with `wr-jax fit`")
    arrays, notes = storage.load(path)
    if not holds_model(path):
        raise InputError(f"{path}: this is a checkpoint, but not a wr_jax model")
    storage.check_version(path, notes["format"], FORMAT_VERSION)
    grid: Domain = Cloud(arrays["places"], **notes["grid"]) if "places" in arrays else Grid(**notes["grid"])
    mesh = Mesh.of(grid, (coverage := np.asarray(arrays["coverage"])) > 0)
    if notes["format"] == 1:
        prior = format1.prior(arrays["flow"], mesh)
    else:
        prior = _as_tuples(Prior, arrays["prior"] | {"mesh": mesh})
    prior, state = jax.device_put((prior, arrays.get("state")))
    return Model(method_named(notes["method"], **notes["settings"]), state or prior, prior, grid, coverage)
