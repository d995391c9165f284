"""The one way that trees of arrays reach the disk: orbax, atomically, with no pickle.

A store is a folder of numbered orbax checkpoints, of which the highest is current. A save adds a
complete one before it removes the others, so that a kill at any moment leaves a whole store.
"""

import contextlib
import os
import shutil
import threading
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from wr_jax.errors import InputError, gist

_ORBAX = threading.Lock()  # orbax numbers its operations in a global, so they must not overlap


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextlib.contextmanager
def staged(path: Path) -> Iterator[Path]:
    """A temporary name, which becomes `path` if the block succeeds and is removed if it does not."""
    path = path.absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft, old = (path.with_name(f".{kind}-{uuid.uuid4().hex[:8]}-{path.name}") for kind in ("partial", "old"))
    try:
        yield draft
        if path.is_dir():  # a rename cannot replace a folder
            path.rename(old)
        os.replace(draft, path)
        _remove(old)
    finally:
        _remove(draft)


def check_free(path: Path, overwrite: bool, ours: Callable[[Path], bool] = lambda folder: False) -> None:
    """Refuse to replace anything unasked, and, even if asked, a folder that is not of the kind being written."""
    if path.exists() and not overwrite:
        raise InputError(f"{path}: it exists; choose another name, or pass --overwrite")
    if path.is_dir() and not ours(path) and any(path.iterdir()):
        raise InputError(f"{path}: this is a folder of other things, which is never overwritten")


def check_version(path: Path, found: int, known: int) -> None:
    if found > known:
        raise InputError(
            f"{path}: a newer wr_jax saved it (format {found}; this one reads up to {known}); upgrade wr_jax"
        )


def _versions(path: Path) -> list[Path]:
    return sorted(marker.parent for marker in path.absolute().glob("[0-9]" * 8 + "/_CHECKPOINT_METADATA"))


def exists(path: Path) -> bool:
    return bool(_versions(path))


def _write(path: Path, arrays: dict[str, Any], notes: dict[str, Any]) -> None:
    from orbax.checkpoint import v1 as ocp  # slow to import

    ocp.save(path, arrays, custom_metadata=notes)
    for marker in path.glob("commit_success.txt"):  # it holds our absolute path, and models get shared
        marker.write_text("")


def _read(path: Path) -> tuple[Any, Any]:
    from orbax.checkpoint import v1 as ocp

    return ocp.load(path), ocp.metadata(path).custom_metadata


def _alone(action: Callable[..., Any], *args: Any) -> Any:
    """Under `jax.distributed`, orbax waits for every host to make the same call. A helper process is not a host."""
    with _ORBAX:
        if not jax.distributed.is_initialized():
            return action(*args)
        import loky

        return loky.get_reusable_executor(1, timeout=300, env={"JAX_PLATFORMS": "cpu"}).submit(action, *args).result()


def save(path: Path, arrays: dict[str, Any], notes: dict[str, Any] | None = None) -> None:
    """Save nested dicts of arrays, and JSON `notes` about them."""
    earlier = _versions(path)
    name = f"{int(earlier[-1].name) + 1 if earlier else 1:08d}"
    with staged(path / name if path.exists() else path) as draft:
        _alone(_write, draft if path.exists() else draft / name, jax.tree.map(np.asarray, arrays), notes or {})
    for stale in (*earlier, *path.glob(".partial-*")):
        _remove(stale)


def load(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arrays and notes last saved at `path`."""
    if not exists(path):
        raise InputError(f"{path}: nothing is saved here")
    try:
        return _alone(_read, _versions(path)[-1])
    except Exception as error:  # orbax and tensorstore raise many kinds for a damaged folder
        raise InputError(f"{path}: damaged or incomplete ({gist(error)})") from error
