"""What the two command lines share. Only a program, never an import, may change the process's settings."""

import atexit
import gc
import os
import sys
from collections.abc import Callable
from pathlib import Path

import jax

from wr_jax.backend import one_blas_thread
from wr_jax.errors import InputError, gist


def _cache_compiled_programs() -> None:
    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "wr_jax"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:  # a read-only home costs only time
        return
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def join(coordinator: str | None, hosts: int | None, host: int | None) -> None:
    """Join other hosts through `jax.distributed`, which finds them itself on a TPU pod or under Slurm or MPI."""
    jax.config.update("jax_enable_preemption_service", False)  # it would swallow SIGTERM, and a study can resume
    try:
        jax.distributed.initialize(coordinator, hosts, host, cluster_detection_method=coordinator and "deactivate")
    except ValueError as error:
        raise InputError(f"no other hosts found ({gist(error)}); give --coordinator, --hosts and --host") from error


def run(action: Callable[[], object]) -> int:
    """Do the action, turning bad input into one line on standard error. Returns the exit status."""
    _cache_compiled_programs()
    atexit.register(gc.freeze)  # spares the exit a last, slow collection of JAX's objects
    try:
        with one_blas_thread():
            action()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, OSError) as error:
        named = isinstance(error, OSError) and error.filename
        print("error:", f"{error.filename}: {error.strerror}" if named else error, file=sys.stderr)  # type: ignore[union-attr]
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
