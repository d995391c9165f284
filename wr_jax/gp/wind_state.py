"""The approaching wind's direction and speed, tracked from row to row.

A row of readings is y = s (μ(θ) + gusts), with μ interpolated between the prior's directions. A hidden Markov filter
follows θ, and given that a Kalman filter follows s. Each runs at several rates of drift, which are weighed by how well
they have been predicting: a steady wind is averaged for long, and a turning one is followed closely.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from wr_jax._internal.backend import einsum, matmul, take
from wr_jax.data.directions import turn
from wr_jax.gp import mixture
from wr_jax.gp.compass import DIRECTIONS, STEP, Compass, Fit
from wr_jax.gp.posterior import log_evidence
from wr_jax.gp.prior import VARIANTS

VEERING = np.array([0.01, 0.4, 4.0], np.float32)  # variance that the direction gains in a tick, in degrees²
SURGING = np.array([1e-7, 4e-6, 6e-5], np.float32)  # and the speed, relative to itself
SUDDEN_TURN = 20.0  # degrees of drift between two rows after which the direction may be any
JUMP = 9.0  # log odds against a sudden change of speed at any row
MEMORY = 100.0  # independent rows over which rates and variants are compared
SILENCE = 5000.0  # ticks between two rows after which tracking starts afresh
UNKNOWN = 1e4  # the variance of a speed of which nothing is known
SIZE = 0.05  # how much the size of the gusts says of the speed, beside the mean flow
SCEPTICISM = 10.0  # independent readings that a steady prior's own variance is worth


class Filter(NamedTuple):
    """What carries over from one row to the next."""

    chance: Float[Array, "rate direction"]
    speed: Float[Array, "3 rate"]  # s²; the variance of s, relative to itself; and the last row's own s²
    veer_score: Float[Array, "rate"]  # decaying sum of the log predictive density
    surge_score: Float[Array, "rate"]
    misfit: Float[Array, "3 variant"]  # decaying sums of readings, |z|² and log scale
    unbegun: Float[Array, ""]  # infinite before the first row, which follows no other whatever the caller says


def start() -> Filter:
    rates = len(VEERING)
    chance, speed = np.full((rates, len(DIRECTIONS)), STEP / 360), np.full((3, rates), UNKNOWN)
    parts = chance, speed, np.zeros(rates), np.zeros(rates), np.zeros((3, len(VARIANTS))), np.inf
    return jax.tree.map(np.float32, Filter(*parts))  # type: ignore[arg-type]


class WindState(NamedTuple):
    direction: Float[Array, "time"]  # degrees towards, from +x to +y
    direction_std: Float[Array, "time"]
    scale: Float[Array, "time"]  # s: the speed, over that in training
    scale_std: Float[Array, "time"]  # relative to s
    drift: Float[Array, "time 2"]  # variance gained in a tick: by the direction in radians², and by the speed
    jumped: Bool[Array, "time"]  # the speed changed at once, so that earlier rows are of another wind
    unusual: Bool[Array, "time"]
    variant: Int[Array, "time"]
    belief: mixture.Belief


class _Rows(NamedTuple):
    """How rows fit one Gaussian, whatever the speed. The fields are those of `compass.Fit`, and broadcast."""

    own_own: Float[Array, "*any"]
    own_mean: Float[Array, "*any"]
    mean_mean: Float[Array, "*any"]
    log_scale: Float[Array, "*any"]
    readings: Float[Array, "*any"]  # n

    def misfit(self, square: Array) -> Array:
        """|z|², at a speed of √square."""
        return jnp.maximum(self.own_own / square - 2 * self.own_mean * jax.lax.rsqrt(square) + self.mean_mean, 0)

    def evidence(self, square: Array, amplitude: Array | float = 1.0) -> Array:
        log_scale = self.log_scale + self.readings / 2 * jnp.log(square * amplitude)
        return log_evidence(self.misfit(square) / amplitude, self.readings, log_scale)

    @property
    def square(self) -> Array:
        """s², from a row alone: with c = μᵀPμ, E (yᵀPμ)² / c = s² (c + 1), and E yᵀPy = s² (c + n)."""
        along, c = jnp.maximum(self.own_mean, 0) ** 2 / (self.mean_mean + 1e-9), self.mean_mean
        return (along + SIZE * self.own_own) / (c + 1 + SIZE * (c + self.readings)) + 1e-24

    @property
    def information(self) -> Array:
        """One over the variance of that s, relative to itself."""
        return self.mean_mean + SIZE * self.readings + 1e-9


class _Clock(NamedTuple):
    ticks: Float[Array, "time"]  # since the row before
    worth: Float[Array, "time"]  # rows closer than the gusts' correlation time count for that fraction of one
    decay: Float[Array, "time"]  # of the rates' scores


def _decaying_sums(sums: Array, terms: Float[Array, "time *any"], decay: Float[Array, "time"]) -> tuple[Array, Array]:
    return jax.lax.scan(lambda sums, row: ((total := sums * row[1] + row[0]), total), sums, (terms, decay))


def _directions(
    past: Filter, evidence: Float[Array, "time direction"], clock: _Clock
) -> tuple[Filter, Float[Array, "time direction"], Float[Array, "time"]]:
    """Diffuse, then weigh. The chance of each direction, and the rate of drift."""
    variance = clock.ticks[:, None, None] * VEERING[None, :, None]
    spread, anywhere = jnp.minimum(variance / (2 * STEP**2), 1 / 3), -jnp.expm1(-((variance / SUDDEN_TURN**2) ** 2))
    likelihood = jnp.exp(clock.worth[:, None] * (evidence - evidence.max(1, keepdims=True))) + 1e-20

    def row(chance: Array, given: tuple[Array, Array, Array]) -> tuple[Array, Any]:
        spread, anywhere, likelihood = given
        chance += spread * (jnp.roll(chance, 1, 1) + jnp.roll(chance, -1, 1) - 2 * chance)
        chance = ((1 - anywhere) * chance + (anywhere + 1e-7) * (STEP / 360)) * likelihood[None]
        density = chance.sum(1, keepdims=True)
        return chance / density, (chance / density, density[:, 0])

    chance, (chances, density) = jax.lax.scan(row, past.chance, (spread, anywhere, likelihood))
    score, scores = _decaying_sums(past.veer_score, jnp.log(density), clock.decay)
    rates = jax.nn.softmax(scores)
    return past._replace(chance=chance, veer_score=score), (rates[..., None] * chances).sum(1), matmul(rates, VEERING)


def _speeds(
    past: Filter, rows: _Rows, clock: _Clock, surging: Float[Array, "time rate"]
) -> tuple[Filter, Float[Array, "time"], Float[Array, "time"], Float[Array, "time"], Bool[Array, "time"]]:
    """A Kalman filter of s², which jumps at a row that its own speed explains far better than the filter's does.

    A gust that the row before was in is taken to go on through the jump. Gives s, its relative variance, its rate of
    drift, and the jumps.
    """

    def row(state: Array, given: tuple[_Rows, Array, Array, Array, Array]) -> tuple[Array, Any]:
        fit, own, best, worth, drift = given
        square, variance, heard = state[0], state[1] + drift, worth > 0
        jumped, unknown = heard & (best - fit.evidence(square[-1]) > JUMP), variance > UNKNOWN / 10
        gust = 1 + 3 * (1 - worth) * jax.lax.rsqrt(fit.information + 1)
        square = jnp.where(jumped | (heard & unknown), own * jnp.clip(square / state[2], 1 / gust, gust), square)
        variance, precision = jnp.where(jumped & ~unknown, 1 / (fit.information + 1), variance), fit.information * worth
        kept = 1 / (1 + variance * precision)
        score = (jnp.log(kept) - (jnp.sqrt(own / square) - 1) ** 2 * precision * kept) / 2
        state = jnp.stack([square * kept + own * (1 - kept), variance * kept, jnp.where(heard, own, state[2])])
        return state, (state[:2], jnp.where(heard, score, 0), jumped)

    given = (
        rows,
        rows.square,
        rows.evidence(rows.square),
        clock.worth,
        jnp.minimum(surging * clock.ticks[:, None], UNKNOWN),
    )
    speed, (speeds, scores, jumped) = jax.lax.scan(row, past.speed, given)
    score, scores = _decaying_sums(past.surge_score, scores, clock.decay)
    rates, each = jax.nn.softmax(scores), jnp.sqrt(speeds[:, 0])
    scale = (rates * each).sum(1)
    variance = (rates * (speeds[:, 1] + (each / scale[:, None] - 1) ** 2)).sum(1)
    return past._replace(speed=speed, surge_score=score), scale, variance, matmul(rates, SURGING), jumped


def _adapt(
    past: Filter, rows: _Rows, square: Float[Array, "time 1"], clock: _Clock, margins: Float[Array, "variant"]
) -> tuple[Filter, Int[Array, "time"], Float[Array, "time"]]:
    """The variant, and the factor A on its variance, with the greatest marginal likelihood over the recent log:

    A = (n₀ + Σ |z|²) / (n₀ + Σ n)        log p = -Σ log scale - (n₀ + Σ n) / 2 log A
    """
    misfit = jnp.minimum(rows.misfit(square), 50 * rows.readings)  # one wild row must not linger
    terms = jnp.stack([rows.readings, misfit, rows.log_scale], 1) * clock.worth[:, None, None]
    sums, so_far = _decaying_sums(past.misfit, terms, 1 - clock.worth / MEMORY)
    readings, squares, log_scales = so_far.swapaxes(0, 1)
    amplitude = (SCEPTICISM + squares) / (SCEPTICISM + readings)
    score = -log_scales - (SCEPTICISM + readings) / 2 * jnp.log(amplitude)
    variant = (score - (3 * SCEPTICISM + readings) * margins[None]).argmax(1).astype(jnp.int32)
    return past._replace(misfit=sums), variant, jnp.take_along_axis(amplitude, variant[:, None], 1)[:, 0]


def _unusual(compass: Compass, fits: Fit, rows: _Rows, square: Float[Array, "time"], amplitude: Array) -> Array:
    """Whether the rivals of `mixture` explain a row better than the directions that the prior knows."""
    count, known = rows.readings[:, 0], 1 - compass.share[None, :, -2]
    usual = jax.nn.logsumexp(rows.evidence(square[:, None], amplitude[:, None]), 1, known / known.sum())
    stationary = fits.own_own[:, 0, -1] / square, fits.log_scale[:, 0, -1]
    rivals = mixture.rivals(*stationary, fits.size / square, compass.speed, count) - count / 2 * jnp.log(square)
    return mixture.STRANGE + rivals > usual


def track(
    compass: Compass,
    past: Filter,
    fits: Fit,
    count: Float[Array, "time"],
    steps: Float[Array, "time"],
    pace: Callable[[Array], Array],
    window: Float[Array, ""],
    fixed: Float[Array, ""],
) -> tuple[Filter, WindState]:
    """From rows of `count` readings, `steps` seconds apart. `pace(s)` gives the ticks in a second.

    `window`, the speed's time constant in seconds, and `fixed`, the speed itself, are NaN unless the user sets them.
    """
    own_own, log_scale = (einsum("tvk,dk->tvd", part, compass.share) for part in (fits.own_own, fits.log_scale))
    counts = jnp.broadcast_to(count[:, None, None], own_own.shape)
    variants = _Rows(own_own, fits.own_mean, fits.mean_mean, log_scale, counts)
    rows, heard = take(variants, np.s_[:, 0]), fits.size > 1e-20
    alone = rows.evidence(rows.square)

    per_second = pace(jnp.sqrt(jnp.take_along_axis(rows.square, alone.argmax(1)[:, None], 1)[:, 0]))
    ticks = (steps * per_second).at[0].add(past.unbegun)
    worth = jnp.where(heard, jnp.minimum(ticks / compass.correlation_ticks, 1), 0)
    clock = _Clock(jnp.where(ticks > SILENCE, 1e11, ticks), worth, jnp.where(ticks > SILENCE, 0, 1 - worth / MEMORY))
    past, chance, veering = _directions(past._replace(unbegun=jnp.float32(0)), alone, clock)

    # After a sudden turn the filter lags, and the speed must not suffer from that.
    sharp = jax.nn.softmax(jnp.log(chance + 1e-6) + (1 - worth[:, None]) * alone / 2)
    likely = jax.tree.map(lambda part: (sharp * part).sum(1), rows)
    asked = (compass.correlation_ticks / likely.information / (window * per_second) ** 2)[:, None]
    surging = jnp.where(jnp.isnan(asked) | ~heard[:, None], SURGING[None], asked)
    past, scale, variance, surging, jumped = _speeds(past, likely, clock, surging)
    free = jnp.isnan(fixed)
    scale = jnp.where(free, jnp.where(heard, scale, 0), fixed)

    square, variant, amplitude = scale**2 + 1e-24, jnp.zeros(len(count), jnp.int32), jnp.ones_like(count)
    if compass.margins is not None:
        likely = jax.tree.map(lambda part: einsum("tvd,td->tv", part[:, 1:], chance), variants)
        past, variant, amplitude = _adapt(past, likely, square[:, None], clock, compass.margins)
        rows = take(variants, (jnp.arange(len(count), dtype=jnp.int32), variant + 1))

    x, y = matmul(chance, np.stack([np.cos(np.radians(DIRECTIONS)), np.sin(np.radians(DIRECTIONS))], 1)).T
    direction, doubt = jnp.degrees(jnp.arctan2(y, x)), matmul(chance, compass.doubt)
    variance = 2 * variance + jnp.radians(doubt) ** 2  # independent rows are two correlation times apart
    return past, WindState(
        direction,
        jnp.sqrt((chance * turn(direction[:, None], DIRECTIONS[None]) ** 2).sum(1) + doubt**2),
        scale,
        jnp.where(free, jnp.sqrt(jnp.minimum(variance, 1)), 0),
        jnp.stack([veering * (np.pi / 180) ** 2, surging], 1),
        jumped & free,
        heard & _unusual(compass, fits, rows, square, amplitude),
        variant,
        mixture.Belief(matmul(chance, compass.components), amplitude),
    )


def in_hindsight(forward: WindState, backward: WindState) -> WindState:
    """Two filters that came from either end of a log, weighed by their precisions.

    They share the row itself and the model's errors, so the spreads are those of covariance intersection.
    """

    def share(ours: Float[Array, "time"], theirs: Float[Array, "time"]) -> Float[Array, "time"]:
        return (ours**2 + 1e-12) / (ours**2 + theirs**2 + 2e-12)

    def spread(ours: Float[Array, "time"], theirs: Float[Array, "time"]) -> Float[Array, "time"]:
        return ours * ((1 - theirs) / ((1 - theirs) ** 2 + theirs**2)) ** 0.5

    veer, surge = share(forward.direction_std, backward.direction_std), share(forward.scale_std, backward.scale_std)
    components = forward.belief.components + veer[:, None] * (backward.belief.components - forward.belief.components)
    return forward._replace(
        direction=forward.direction + veer * turn(forward.direction, backward.direction),
        direction_std=spread(forward.direction_std, veer),
        scale=forward.scale + surge * (backward.scale - forward.scale),
        scale_std=spread(forward.scale_std, surge),
        belief=forward.belief._replace(components=components),
    )
