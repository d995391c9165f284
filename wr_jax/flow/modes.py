"""Training runs reduced to coefficients on one spatial basis, so that all else is independent of the grid."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jaxtyping import Array, ArrayLike, Float

from wr_jax import fields, symmetry
from wr_jax.backend import matmul
from wr_jax.fields import Run

BASIS_FRAMES, BASIS_VALUES = 4096, 2**26


def fill(values: Float[np.ndarray, "time y x 2"], width: float) -> Float[np.ndarray, "time y x 2"]:
    """Missing values from a Gaussian average of their neighbours in space; zero far from any."""
    known = np.isfinite(values)
    if known.all():
        return values
    zeroed, weights = np.where(known, values, 0), known.astype(values.dtype)
    total, weight = (
        scipy.ndimage.gaussian_filter(x, width, axes=(1, 2), radius=round(4 * width)) for x in (zeroed, weights)
    )
    return np.where(known, values, total / (weight + 1e-3))


def shifted(field: Float[np.ndarray, "batch y x 2"], step: int, axis: int) -> Float[np.ndarray, "batch y x 2"]:
    """The field moved by one cell, continued in a straight line past its edge."""
    widths = [(1, 1) if a == axis else (0, 0) for a in range(4)]
    padded = np.pad(field, widths, mode="reflect", reflect_type="odd")
    return padded.take(np.arange(field.shape[axis]) + 1 + step, axis)


@dataclasses.dataclass(frozen=True)
class Modes:
    basis: Float[np.ndarray, "mode y x 2"]  # orthonormal
    group: list[symmetry.Transform]
    means: Float[np.ndarray, "run y x 2"]
    leftover: Float[np.ndarray, "run y x 2"]  # variance that the basis misses
    coefficients: list[Float[np.ndarray, "time mode"]]  # about each run's mean

    def project(self, field: Float[np.ndarray, "batch y x 2"]) -> Float[np.ndarray, "batch mode"]:
        return field.reshape(len(field), -1) @ self.basis.reshape(len(self.basis), -1).T

    def expand(self, coefficients: Float[np.ndarray, "batch mode"]) -> Float[np.ndarray, "batch y x 2"]:
        return np.tensordot(coefficients, self.basis, 1)


@functools.partial(jax.jit, static_argnums=1)
def pod(snapshots: Float[ArrayLike, "frame entry"], modes: int) -> Float[Array, "mode entry"]:
    """The leading orthonormal modes of centred snapshots, from the smaller of their two Gram matrices."""
    snapshots = jnp.asarray(snapshots)
    if snapshots.shape[0] >= snapshots.shape[1]:
        return jnp.linalg.eigh(matmul(snapshots.T, snapshots))[1].T[::-1][:modes]
    weights = jnp.linalg.eigh(matmul(snapshots, snapshots.T))[1].T[::-1][:modes]
    return jnp.linalg.qr(matmul(weights, snapshots).T)[0].T


def reduce(runs: Sequence[Run], rank: int) -> Modes:
    """Three passes over the runs, a chunk at a time: means, basis, coefficients."""
    grid, group = runs[0].grid, symmetry.group(runs[0].grid)
    moments = [fields.statistics([run]) for run in runs]
    means = np.stack([np.where(m.seen[..., None], m.mean, np.nan) for m in moments]).astype(np.float32)
    means = fill(means, 2.0)

    def anomalies(run: Run, mean: np.ndarray) -> Iterator[np.ndarray]:
        return (fill(chunk - mean, 0.7) for chunk in run.chunks())

    # Thinned frames, each under the next transform in turn, and the means: regimes differ by those.
    step = -(
        -sum(map(len, runs))
        * len(group)
        // max(2 * rank, min(BASIS_FRAMES * len(group), BASIS_VALUES // (2 * grid.size)))
    )
    snapshots = [
        transform.field(chunk)
        for run, mean in zip(runs, means, strict=True)
        for index, transform in enumerate(group)
        for chunk in (
            mean[None],
            *anomalies(run[min(index * step // len(group), len(run) - 1) :: step], mean),
        )
    ]
    basis = np.asarray(pod(np.concatenate(snapshots).reshape(-1, 2 * grid.size), rank))
    modes = Modes(basis.reshape(-1, *grid.shape, 2), group, means, np.zeros_like(means), [])
    for run, mean, leftover in zip(runs, means, modes.leftover, strict=True):
        parts = []
        for chunk in anomalies(run, mean):
            parts.append(modes.project(chunk))
            leftover += ((chunk - modes.expand(parts[-1])) ** 2).sum(0) / len(run)
        modes.coefficients.append(np.concatenate(parts))
    return modes
