"""Random flows that fit the readings, coherent in space and time."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from wr_jax._internal.backend import einsum, matmul, take
from wr_jax.gp import eddies
from wr_jax.gp.mixture import Evidence, Mixture, weighted_sum
from wr_jax.gp.prior import SPECTRUM_TICKS, Prior


def _phases(
    turns: Float[Array, "wave"], ticks: Float[Array, "time"]
) -> tuple[Float[Array, "time wave"], Float[Array, "time wave"]]:
    phase = 2 * jnp.pi * turns[None] / SPECTRUM_TICKS * (ticks % SPECTRUM_TICKS)[:, None]
    return jnp.cos(phase), jnp.sin(phase)


def _waves(
    prior: Prior, component: Int[Array, ""]
) -> tuple[Float[Array, "wave"], Float[Array, "2*wave point channel"]]:
    """Frequencies, in turns over `SPECTRUM_TICKS`; and real, then imaginary amplitudes."""
    regime = prior.component(component)[0]
    if prior.eddies is not None:
        return eddies.waves(regime, prior.eddies, prior.mesh)
    spectrum = prior.regimes.spectrum[prior.regime[component]]
    amplitude = einsum("wm,mpc->wpc", spectrum.reshape(-1, spectrum.shape[2]), regime.basis)
    return jnp.arange(spectrum.shape[1], dtype=jnp.float32), amplitude


def unit_errors(
    key: PRNGKeyArray, prior: Prior, mixture: Mixture, found: Evidence, times: Float[Array, "time"]
) -> Float[Array, "time entry"]:
    """The error g - E[g | H g] that the estimator makes on a random flow g, scaled to unit variance (Matheron's rule).

    g(t) = Re Σ ξ(ω) A(ω) exp(iωt), with A the regime's spectrum and ξ complex normal. So a sample is a function of
    time, and needs no state.
    """
    weight = found.weight.reshape(-1, 2, len(times)).sum(1)

    def term(component: Int[Array, ""]) -> Float[Array, "time entry"]:
        (turns, flow), part = _waves(prior, component), take(mixture.parts, 2 * component)
        cos_lag, sin_lag = (wave.T[..., None] for wave in _phases(turns, -mixture.lags.astype(jnp.float32)))
        cos, sin = _phases(turns, times / prior.tick)
        real, imaginary = mixture.sensors(flow).reshape(2, len(turns), 1, -1)
        lagged = jnp.concatenate([real * cos_lag - imaginary * sin_lag, real * sin_lag + imaginary * cos_lag])
        innovations = part.innovations(lagged + part.mean_y[None, None], jnp.full(len(lagged), mixture.known))
        error = flow.reshape(len(flow), -1) - (part.mean(innovations) - part.mean_f[None])
        a, b = jax.random.normal(jax.random.fold_in(key, component), (2, 1, cos.shape[1]), jnp.float32)
        signal = jnp.concatenate([a * cos - b * sin, -(a * sin + b * cos)], 1)
        unit = matmul(signal, error / jnp.sqrt((error**2).sum(0, keepdims=True) + 1e-30))
        return jnp.sqrt(weight[component])[:, None] * unit

    return weighted_sum(term, weight, jnp.zeros((len(times), mixture.parts.mean_f.shape[1]), jnp.float32))
