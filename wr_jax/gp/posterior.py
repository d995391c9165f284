"""Gaussian conditioning: `condition` once for a set of sensors, then `innovations` and `mean` for each frame."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from wr_jax._internal import linalg
from wr_jax._internal.backend import matmul
from wr_jax.gp.covariance import ROUNDING, Joint

FREEDOM = 20.0  # The process is Student-t: gusty spells, with larger innovations, get wider intervals


class Posterior(NamedTuple):
    mean_y: Float[Array, "reading"]
    mean_f: Float[Array, "entry"]
    whiten: Float[Array, "lag*reading lag*reading"]  # W
    gain: Float[Array, "lag*reading entry"]  # G
    log_scale: Float[Array, "lag"]  # half the log determinant of k_yy, for the first 1, 2, ... lags
    variance: Float[Array, "lag entry"]  # of the field, given as many

    def innovations(
        self, values: Float[Array, "time lag reading"], depth: Int[Array, "time"]
    ) -> Float[Array, "time lag reading"]:
        """z, from the first `depth` lags of each frame; zero after them. Readings that are not used must be zero."""
        whitened = matmul((values - self.mean_y[None, None]).reshape(len(values), -1), self.whiten.T)
        there = jnp.arange(values.shape[1], dtype=jnp.int32)[None] < depth[:, None]
        return jnp.where(there[..., None], whitened.reshape(values.shape), 0)

    def first_innovations(self, values: Float[Array, "time reading"]) -> Float[Array, "time reading"]:
        """Those of the first lag alone."""
        return matmul(values - self.mean_y[None], self.whiten[: len(self.mean_y), : len(self.mean_y)].T)

    def mean(self, innovations: Float[Array, "time lag reading"]) -> Float[Array, "time entry"]:
        return self.mean_f[None] + matmul(innovations.reshape(len(innovations), -1), self.gain)


def condition(joint: Joint) -> Posterior:
    """With k_yy = L Lᵀ, W = L⁻¹, the gain G = W k_yf, and innovations z = W (y - mean_y):

        E[f | y]   = mean_f + Gᵀ z
        var[f | y] = k_ff - Σᵢ Gᵢ²
        log p(y)   = -|z|² / 2 - Σᵢ log Lᵢᵢ + constant

    W is lower triangular, so the first few lags alone are its leading rows: a short history needs no new factor.
    """
    lags = len(joint.k_yy) // len(joint.mean_y)
    whiten, logs = linalg.whitening(joint.k_yy)
    gain = matmul(whiten, joint.k_yf)
    explained = (gain**2).reshape(lags, -1, gain.shape[1]).sum(1).cumsum(0)
    variance = jnp.maximum(joint.k_ff[None] - explained, ROUNDING * joint.k_ff[None])
    return Posterior(joint.mean_y, joint.mean_f, whiten, gain, logs.reshape(lags, -1).sum(1).cumsum(), variance)


def without(
    posterior: Posterior,
    innovations: Float[Array, "time lag reading"],
    missing: Bool[Array, "time lag reading"],
    most: int,
) -> tuple[Float[Array, "time lag reading"], Float[Array, "time entry"]]:
    """Innovations and variance, given every lag, had up to `most` readings of each frame not been made.

    Those readings can move z only along their columns of W. With Q an orthonormal basis of these, z loses Q Qᵀ z, and
    the variance regains Σ (Qᵀ G)². No frame needs a factor of k_yy of its own.
    """

    def one(frame: tuple[Array, Array]) -> tuple[Array, Array]:
        whitened, absent = (part.ravel() for part in frame)
        rows = jnp.nonzero(absent, size=most, fill_value=len(absent))[0]
        columns = posterior.whiten.T.at[rows].get(mode="fill", fill_value=0)
        columns /= jnp.linalg.norm(columns, axis=1, keepdims=True) + 1e-30
        padding = jnp.diag(jnp.where(rows == len(absent), jnp.float32(1), 1e-6))
        basis = matmul(linalg.whitening(matmul(columns, columns.T) + padding)[0], columns)
        kept = whitened - matmul(matmul(basis, whitened), basis)
        return kept.reshape(frame[0].shape), posterior.variance[-1] + (matmul(basis, posterior.gain) ** 2).sum(0)

    return jax.lax.map(one, (innovations, missing)) if most else (innovations, posterior.variance[-1:])


def student_scale(squares: Array, count: Array) -> Array:
    """(freedom + |z|²) / (freedom + n): the factor on the variance, given the sum of n squared innovations."""
    return (FREEDOM + squares) / (FREEDOM + count)


def log_evidence(squares: Array, count: Array, log_scale: Array) -> Array:
    """The Student-t's log density, but for a term that depends on n alone."""
    return -log_scale - (FREEDOM + count) / 2 * jnp.log1p(squares / FREEDOM)
