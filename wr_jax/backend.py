"""The few places where a CPU and an accelerator want different programs."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

# TPUs and recent GPUs round float32 matmuls to 8 or 11 bits unless asked not to.
einsum = functools.partial(jnp.einsum, precision="highest")
matmul = functools.partial(jnp.matmul, precision="highest")


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


@functools.cache
def _compiler_options() -> dict[str, Any]:
    """Keep CPU convolutions on Eigen, which uses every core; XLA's default for them uses one."""
    options = {"xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT,LIBRARY_FUSION_TYPE_REDUCE"}
    try:
        jax.jit(jnp.negative, compiler_options=options).lower(0.0).compile()
    except jax.errors.JaxRuntimeError:  # the option is experimental, and a later XLA may drop it
        return {}
    return options if on_cpu() else {}


def tuned_jit(function: Callable[..., Any], **options: Any) -> Any:
    """`jax.jit` with the best compiler options for this machine. Only for outermost calls."""
    return jax.jit(function, compiler_options=_compiler_options(), **options)


def one_off_jit(function: Callable[..., Any]) -> Any:
    """`jax.jit` for an outermost call that takes longer to optimise than to run."""
    return jax.jit(function, compiler_options={"xla_backend_optimization_level": 0})


def one_blas_thread() -> contextlib.AbstractContextManager[Any]:
    """For small factorisations beside XLA's threads: BLAS's own spin as they wait, which can cost 50 times over."""
    import scipy.linalg  # noqa: F401 (JAX's LAPACK is SciPy's, and must be loaded to be limited)
    import threadpoolctl

    return threadpoolctl.threadpool_limits(1, "blas")


def map_blocks(function: Callable[[Any], Any], items: Any, size: int) -> Any:
    """Apply a function of a batch to at most `size` items at a time, and join the results."""
    count = len(jax.tree.leaves(items)[0])
    if count <= size:
        return function(items)
    blocks = -(-count // size)
    size = -(-count // blocks)
    rows = jnp.minimum(jnp.arange(blocks * size), count - 1).reshape(blocks, size)
    results = jax.lax.map(lambda block: function(take(items, block)), rows)
    return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:])[:count], results)


def take(tree: Any, index: Any) -> Any:
    """Index the first axis of every array in a pytree."""
    return jax.tree.map(lambda x: x[index], tree)
