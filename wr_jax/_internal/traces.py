"""Keep traced programs beside JAX's cache of compiled ones, which saves compiling but not tracing.

For a short log, tracing and the imports that it needs take longer than all the rest of `wr-jax predict`.
"""

import contextlib
import functools
import hashlib
import importlib.metadata
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax

from wr_jax._internal import drafts
from wr_jax._internal.backend import quick_jit
from wr_jax.errors import InputError
from wr_jax.version import __version__

TRACED_THROUGH = ("jax", "jaxlib", "flax", "gpjax")
SETTINGS = ("enable_x64", "default_matmul_precision", "default_prng_impl", "threefry_partitionable")
# Taken on import: files that change after that are not the code that runs.
SOURCES = [
    (str(path), path.stat().st_ctime_ns, path.stat().st_mtime_ns)
    for path in sorted(Path(__file__).parents[1].rglob("*.py"))
]


def covers(value: object) -> bool:
    """Whether a change to this object's code would be noticed, so that its traces may be kept."""
    return type(value).__module__.startswith("wr_jax.") and bool(SOURCES)


def _fingerprint(function: Callable[..., Any], args: Any) -> str:
    versions = [__version__, *map(importlib.metadata.version, TRACED_THROUGH)]
    call = function.__qualname__, jax.tree.structure(args), [*map(jax.typeof, jax.tree.leaves(args))]
    settings = [jax.config.values.get(f"jax_{name}") for name in SETTINGS]
    return hashlib.sha256(repr((SOURCES, versions, jax.default_backend(), settings, call)).encode()).hexdigest()


def _trace(function: Callable[..., Any], args: Any) -> Callable[..., Any]:
    leaves, structure = jax.tree.flatten(args)
    flat = jax.jit(lambda *leaves: function(*jax.tree.unflatten(structure, leaves)))
    folder = jax.config.values["jax_compilation_cache_dir"]
    if not folder or "://" in folder or not jax.config.values["jax_enable_compilation_cache"]:
        return flat
    path = Path(folder) / f"{_fingerprint(function, args)}.trace"
    saved = path.read_bytes() if path.exists() else b""
    if hashlib.sha256(saved[32:]).digest() != saved[:32]:
        trace = bytes(jax.export.export(flat)(*leaves).serialize())
        saved = hashlib.sha256(trace).digest() + trace
        with contextlib.suppress(InputError):  # a full disk costs only time
            drafts.write(path, lambda draft: draft.write_bytes(saved))
    return jax.export.deserialize(bytearray(saved[32:])).call


@functools.cache
def _register(kind: type) -> None:
    jax.export.register_namedtuple_serialization(kind, serialized_name=f"{kind.__module__}.{kind.__name__}")


def kept(function: Callable[..., Any], *named_tuples: type) -> Callable[..., Any]:
    """Like `quick_jit`, for calls that all have the shapes of the first. Name the tuples in the result."""
    for kind in named_tuples:
        _register(kind)
    program = None

    def call(*args: Any) -> Any:
        nonlocal program
        program = program or quick_jit(_trace(function, args))
        return program(*jax.tree.leaves(args))

    return call
