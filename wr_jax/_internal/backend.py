"""The few places where a CPU and an accelerator want different programs."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core
from jaxtyping import Int

ACCELERATOR_FACTOR = 64

# TPUs and recent GPUs round float32 matmuls to 8 or 11 bits unless asked not to.
einsum = functools.partial(jnp.einsum, precision="highest")
matmul = functools.partial(jnp.matmul, precision="highest")


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def block_size(on_a_cpu: int) -> int:
    """An accelerator wants large batches, where a CPU wants its cache."""
    return on_a_cpu * (1 if on_cpu() else ACCELERATOR_FACTOR)


@functools.cache
def _compiler_options(quick: bool) -> dict[str, Any]:
    """Keep CPU convolutions on Eigen, which uses every core; XLA's default for them uses one.

    The `quick` emitters compile in 60% of the time, which suits programs of many small steps.
    """
    wanted = {
        "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT,LIBRARY_FUSION_TYPE_REDUCE",
        **({"xla_cpu_use_fusion_emitters": False} if quick else {}),
    }
    known = {}
    for name, value in wanted.items() if on_cpu() else ():
        with contextlib.suppress(jax.errors.JaxRuntimeError):  # they are experimental, and a later XLA may drop them
            jax.jit(jnp.negative, compiler_options={name: value}).lower(0.0).compile()
            known[name] = value
    return known


def _current_trace() -> Any:
    with core.take_current_trace() as trace:
        return trace


@functools.cache
def _outermost_trace() -> Any:
    with jax.core.eval_context():
        return _current_trace()


def tuned_jit(function: Callable[..., Any], quick: bool = False, **options: Any) -> Callable[..., Any]:
    """`jax.jit` with the best compiler options for this machine, unless it is inside a program that sets its own."""
    plain = jax.jit(function, **options)
    tuned = functools.cache(lambda: jax.jit(function, compiler_options=_compiler_options(quick), **options))
    return functools.wraps(function)(
        lambda *args: (tuned() if _current_trace() is _outermost_trace() else plain)(*args)
    )


def quick_jit(function: Callable[..., Any]) -> Callable[..., Any]:
    """`tuned_jit` for a program whose compilation a user waits for."""
    return tuned_jit(function, quick=True)


def one_off_jit(function: Callable[..., Any]) -> Any:
    """`jax.jit` for an outermost call that takes longer to optimise than to run."""
    return jax.jit(function, compiler_options={"xla_backend_optimization_level": 0})


def _mesh(devices: int) -> jax.sharding.Mesh:
    return jax.sharding.Mesh(np.array(jax.local_devices()[:devices]), ("batch",))


def replicated(tree: Any, devices: int) -> Any:
    """A copy on each device, for the shared arguments of `sharded`."""
    return jax.device_put(tree, jax.NamedSharding(_mesh(devices), jax.P()))


def sharded(function: Callable[..., Any], axes: Sequence[int | None], devices: int) -> Callable[..., Any]:
    """A function of a batch, with the batch split over the devices. An argument's axis is 0, or None if shared."""
    specs = tuple(jax.P() if axis is None else jax.P("batch") for axis in axes)
    return jax.shard_map(function, mesh=_mesh(devices), in_specs=specs, out_specs=jax.P("batch"), check_vma=False)


@functools.cache
def _thread_pools() -> Any:
    import scipy.linalg  # noqa: F401 (JAX's LAPACK is SciPy's, and must be loaded to be limited)
    import threadpoolctl

    return threadpoolctl.ThreadpoolController()


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """For small factorisations beside XLA's threads: BLAS's own spin as they wait, which can cost 50 times over."""
    with _thread_pools().limit(limits=1, user_api="blas"):
        yield


def padded_rows(count: int, size: int) -> Int[np.ndarray, "block size"]:
    """0 to `count` in blocks of one size, so that one program serves all. The last repeats its end to fill up."""
    return np.minimum(np.arange(count + -count % size, dtype=np.int32), count - 1).reshape(-1, size)


def map_blocks(function: Callable[[Any], Any], items: Any, size: int) -> Any:
    """Apply a function of a batch to at most `size` items at a time, and join the results."""
    count = len(jax.tree.leaves(items)[0])
    if count <= size:
        return function(items)
    rows = padded_rows(count, -(-count // -(-count // size)))  # equal blocks, so that the padding is least
    results = jax.lax.map(lambda block: function(take(items, block)), rows)
    return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:])[:count], results)


def take(tree: Any, index: Any) -> Any:
    """Index the first axis of every array in a pytree."""
    return jax.tree.map(lambda x: x[index], tree)
