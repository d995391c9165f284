"""Turbulence as physics suggests it, from a mean flow and its variance alone.

Eddies of one size are carried by the mean flow (Taylor, Proc. R. Soc. A 164, 1938) and conserve mass (von Kármán and
Howarth, the same volume). Larger ones make the whole flow gust and veer.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from wr_jax._internal.backend import einsum
from wr_jax.gp.prior import SPECTRUM_TICKS, Eddies, Regime
from wr_jax.sensors import Mesh, Operator

CONVECTION, BULK = 0.9, 0.7  # eddies move at this share of a blend that is so much the bulk wind, and the rest local
SOLENOIDAL = 0.9  # 1 has no divergence at all
GUST, VEER, LARGE = 0.2, 0.2, 1.7  # the large eddies' variances, in the mean variance; their size, in the small ones'
WAVES = 256


class Covariances(NamedTuple):
    k_yy: Float[Array, "lag*reading lag*reading"]
    k_yf: Float[Array, "lag*reading entry"]
    k_ff: Float[Array, "entry"]


def _in_space(vectors: Float[Array, "place some"]) -> Float[Array, "place 3"]:
    return jnp.pad(vectors, ((0, 0), (0, 3 - vectors.shape[1])))


def _average(values: Float[Array, "point channel"], mesh: Mesh) -> Float[Array, "1 channel"]:
    return jnp.mean(values, 0, keepdims=True, where=mesh.seen[:, None])


def _drift(wind: Float[Array, "place channel"], regime: Regime, eddies: Eddies, mesh: Mesh) -> Float[Array, "place 3"]:
    """How far eddies move in a tick. On a plane they stay in it."""
    velocity = CONVECTION * (BULK * _average(regime.mean, mesh) + (1 - BULK) * wind)
    return _in_space(velocity[:, : mesh.points.shape[1]]) * eddies.tick


def _correlations(square: Array) -> tuple[Array, Array]:
    """f, the mean of Matérn 3/2 and 5/2, and g = -f' / 2r."""
    a, b = (jnp.sqrt(order * square + 1e-12) for order in (5, 3))
    smooth, rough = jnp.exp(-a) / 2, jnp.exp(-b) / 2
    return (1 + a + a**2 / 3) * smooth + (1 + b) * rough, 5 / 6 * (1 + a) * smooth + 1.5 * rough


def covariances(
    regime: Regime, eddies: Eddies, mesh: Mesh, sensors: Operator, lags: Int[Array, "lag"], targets: Array | None
) -> Covariances:
    """What a sensor read k ticks ago is now at x + k drift. With r the offset between two such places over the
    eddies' length, s the standard deviation, and f and g taken at √(r² + (Δk / life)²):

        cov_ab = s_a s_b' (f δ_ab + g (r_a r_b - r² δ_ab))  +  f_large (gust ū_a ū_b' + veer ū⊥_a ū⊥_b')

    Moving the places, not their offset, keeps this positive definite in any mean flow.
    """
    assert regime.variance is not None
    wanted = slice(None) if targets is None else targets
    (wind,), count, channels = sensors.around(regime.mean[None]), len(lags) * len(sensors.axes), regime.mean.shape[1]
    ticks = lags.astype(jnp.float32).repeat(len(wind))

    def both(at_sensors: Array, at_points: Array) -> Array:
        return jnp.concatenate([*[at_sensors] * len(lags), at_points[wanted]])

    places = both(_in_space(sensors.points), _in_space(mesh.points))
    places = places.at[:count].add(ticks[:, None] * jnp.tile(_drift(wind, regime, eddies, mesh), (len(lags), 1)))
    offset = (places[:count, None] - places[None]) / eddies.length[None, None]
    age = (ticks[:, None] - jnp.pad(ticks, (0, len(places) - count))[None]) / eddies.life
    square = (offset**2).sum(-1)
    (f, g), large = _correlations(square + age**2), _correlations((square + age**2) / LARGE**2)[0]

    std = jnp.sqrt(both(sensors.variance(regime.variance), regime.variance) + 1e-30)
    energy = _average(regime.variance, mesh).mean() / (_average(regime.mean**2, mesh).sum() + 1e-30)
    along = both(wind, regime.mean) * jnp.sqrt(energy)
    across = _in_space(along[:, 1::-1] * jnp.float32([[-1, 1]]))[:, :channels]
    patterns = jnp.stack([GUST**0.5 * along, VEER**0.5 * across])

    axes, offset = jnp.tile(sensors.axes, (len(lags), 1, 1)), offset[..., :channels]
    scaled = axes * std[:count, None]
    k = scaled[:, :, None] * (f - SOLENOIDAL * g * square)[:, None, :, None]
    k += SOLENOIDAL * (scaled[:, :, None] * offset[:, None]).sum(-1, keepdims=True) * (g[..., None] * offset)[:, None]
    seen = einsum("yac,jyc->jya", axes, patterns[:, :count])
    k = k * std[None, None] + large[:, None, :, None] * einsum("jya,jpc->yapc", seen, patterns)
    k_yy = (k[:, :, :count, None] * axes[None, None]).sum(-1).reshape(count * channels, -1)
    k_ff = (std**2 + (patterns**2).sum(0))[count:].ravel()
    return Covariances(k_yy, k[:, :, count:].reshape(count * channels, -1), k_ff)


def waves(
    regime: Regime, eddies: Eddies, mesh: Mesh
) -> tuple[Float[Array, "wave"], Float[Array, "2*wave point channel"]]:
    """Plane waves that, with random phases, make such eddies (Kraichnan, Phys. Fluids 13, 1970).

    Their frequencies, in turns over `SPECTRUM_TICKS`, and their real, then imaginary amplitudes.
    """
    assert regime.variance is not None
    keys = jax.random.split(jax.random.key(0), 3)
    # A Matérn kernel's spectrum is a Student-t. Conserving mass weighs it by the wavenumber squared, as two more
    # dimensions would.
    numbers = jax.random.normal(keys[0], (WAVES, 6), jnp.float32)
    numbers /= jnp.sqrt((jax.random.normal(keys[1], (WAVES, 4), jnp.float32) ** 2).mean(1, keepdims=True))
    five, three = (jnp.linalg.norm(numbers[:, :count], axis=1, keepdims=True) for count in (5, 3))
    numbers = jnp.concatenate([numbers[:, :3] * five / three, numbers[:, 5:]], 1)
    swing = jnp.cross(numbers[:, :3], jax.random.normal(keys[2], (WAVES, 3), jnp.float32))
    swing = (swing / jnp.linalg.norm(swing, axis=1, keepdims=True))[:, : regime.mean.shape[1]]
    number = numbers[:, :3] / eddies.length[None]
    rate = numbers[:, 3] / eddies.life - (number * _drift(_average(regime.mean, mesh), regime, eddies, mesh)).sum(1)
    phase = einsum("wa,pa->wp", number, _in_space(mesh.points))
    size = swing[:, None] * jnp.sqrt(regime.variance * 3 / WAVES)[None]
    turns = jnp.round(rate * SPECTRUM_TICKS / (2 * jnp.pi))
    return turns, jnp.concatenate([wave(phase)[..., None] * size for wave in (jnp.cos, jnp.sin)])
