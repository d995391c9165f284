"""Learn the flow's prior: a Gaussian over space and time for each wind regime."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from wr_jax import fields, sensors
from wr_jax.backend import one_blas_thread, take
from wr_jax.errors import InputError
from wr_jax.fields import Run
from wr_jax.flow import covariance, moments, regimes, tuning
from wr_jax.flow import modes as reduction
from wr_jax.flow.covariance import Shape
from wr_jax.sensors import Layout

Prior = dict[str, Any]  # a pytree of arrays, described where `learn` builds it

TICKS = (0, 1, 2, 5, 10)  # the default lags
HALVING = 12  # a tick is the most frames for which correlation takes this many ticks to halve
RANK, MAX_TICKS, MAX_REGIMES = 192, 48, 72
FOLDS, MAX_BLOCKS, TARGET_POINTS, SPECTRUM_TICKS = 3, 12, 256, 512
GAP_STATIONARY = 0.1  # of the flow's variance: how wrong a regime between two measured ones may be


def spread_out(usable: Bool[np.ndarray, "y x"], at_most: int) -> Int[np.ndarray, "point"]:
    """Flat indices of the usable points; if there are too many, the most central of each block of cells."""
    cells = np.argwhere(usable)
    for step in range(1, max(usable.shape) + 1):
        central = np.argsort(((cells % step - (step - 1) / 2) ** 2).sum(1), kind="stable")
        _, first = np.unique((cells // step @ [usable.shape[1], 1])[central], return_index=True)
        if len(first) <= at_most:
            break
    return np.flatnonzero(usable)[central[first]]


def _lags(
    runs: Sequence[Run], modes: reduction.Modes, interval: float, seconds: Sequence[float] | None
) -> tuple[float, Int[np.ndarray, "lag"]]:
    """The tick in seconds, a whole number of frames, and the lags in ticks."""

    def correlation(frames: int) -> float:
        pairs = [
            (c, moments.earlier(run.times, interval, frames)) for run, c in zip(runs, modes.coefficients, strict=True)
        ]
        return sum(np.vdot(c[rows >= 0], c[rows[rows >= 0]]) for c, rows in pairs) / (
            sum(np.vdot(c, c) for c, _ in pairs) + 1e-30
        )

    if seconds is not None:
        frames = np.round(np.array([0, *seconds]) / interval).astype(int)
        step = max(1, int(np.gcd.reduce(frames)), -(-frames.max() // MAX_TICKS))
        return step * interval, np.unique(np.round(frames / step).astype(np.int32))
    step, shortest = 1, min(map(len, runs))
    while 20 * (step + 1) * TICKS[-1] < shortest and correlation(HALVING * (step + 1)) > 0.5:
        step += max(1, step // 4)
    ticks = [tick for tick in TICKS if 10 * tick * step < shortest] if correlation(1) > 0.2 else [0]
    return step * interval, np.asarray(ticks, np.int32)


def _blocks(
    runs: Sequence[Run],
    modes: reduction.Modes,
    found: Sequence[regimes.Regime],
    pairs: Sequence[np.ndarray],
    lags: np.ndarray,
) -> list[tuning.Block]:
    """Validation blocks at the end, start and middle of the runs, each with a gap around it."""
    seen, blocks = [regime for regime in found if regime.seen], []
    share, gap = fields.VALIDATION_SHARE, fields.VALIDATION_GAP
    for start in (1 - share, 0.0, (1 - share) / 2)[: max(1, min(FOLDS, MAX_BLOCKS // len(seen)))]:
        places = [(np.arange(len(run)) + 0.5) / len(run) - start for run in runs]
        records = [
            moments.record(c, p, (at < -gap) | (at > share + gap))
            for c, p, at in zip(modes.coefficients, pairs, places, strict=True)
        ]
        for regime, learnt in zip(seen, moments.regime_moments(modes, seen, records), strict=True):
            index = max(
                (image.run for image in regime.members if image.transform == 0),
                key=lambda run: len(runs[run]),
            )
            rows = pairs[index][lags].T[(places[index] >= 0) & (places[index] <= share)]
            if len(rows := rows[(rows >= 0).all(1)]):
                rows = rows[np.linspace(0, len(rows) - 1, tuning.TRIAL_FRAMES).astype(int)]
                wanted, back = np.unique(rows, return_inverse=True)
                history = runs[index].take(wanted)[back.reshape(rows.shape)]
                blocks.append(tuning.Block(learnt.tables, learnt.leftover, history - learnt.mean))
    if not blocks:
        raise InputError(f"{runs[0].name}: too short, or too broken by gaps, to validate lags of {lags[-1]} ticks on")
    return blocks


def _slack(mean: np.ndarray, table: np.ndarray, modes: reduction.Modes) -> Float[np.ndarray, "y x 2"]:
    """The mean squared change in a reading when its sensor sits up to a cell away along each axis."""
    total = np.zeros_like(mean)
    for step in (-1, 1):
        for axis in (1, 2):
            both = np.concatenate([mean[None], modes.basis])
            change = reduction.shifted(both, step, axis) - both
            total += (change[0] ** 2 + (np.tensordot(table, change[1:], 1) * change[1:]).sum(0)) / 3
    return total


def _spectrum(regime: regimes.Regime, modes: reduction.Modes, step: int) -> Float[np.ndarray, "2 frequency mode"]:
    """Fourier amplitudes of one of the regime's runs: with random phases, they make flows like it."""
    run, turn = regime.members[0]
    series = modes.coefficients[run][::step][:SPECTRUM_TICKS] @ modes.project(modes.group[turn].field(modes.basis))
    window = np.sin(np.linspace(0, np.pi, len(series) + 2)[1:-1, None]) ** 0.5  # no jump where the series wraps
    amplitude = np.fft.rfft(series * window, SPECTRUM_TICKS, axis=0)[:-1] / np.sqrt(
        SPECTRUM_TICKS * (window**2).sum() / 2
    )
    return np.stack([amplitude.real, amplitude.imag])


def learn(
    runs: Sequence[Run],
    layouts: Layout,
    rank: int = RANK,
    lags: Sequence[float] | None = None,
    regimes_apart: bool = True,
) -> Prior:
    """`lags` are in seconds: by default they follow the flow's correlation time, and `()` means none."""
    fields.hold_out(runs)  # refuses runs that are too short
    grid, overall = runs[0].grid, fields.statistics(runs)
    modes = reduction.reduce(runs, rank)
    interval = max(float(np.median(np.diff(run.times))) for run in runs)
    tick, ticks = _lags(runs, modes, interval, lags)
    labels = [run.direction if regimes_apart else 0.0 for run in runs]
    found, components = regimes.find(modes.means[:, overall.seen].mean(1), labels, modes.group)
    if len(components) > MAX_REGIMES:
        raise InputError(f"the runs make {len(components)} wind regimes, and the limit is {MAX_REGIMES}")

    pairs = [np.stack([moments.earlier(run.times, tick, k) for k in range(ticks[-1] + 1)]) for run in runs]
    records = [moments.record(c, p, np.ones(len(c), bool)) for c, p in zip(modes.coefficients, pairs, strict=True)]
    variance = (
        np.mean([np.trace(r.table[0]) for r in records]) / (2 * overall.seen.sum()) + 1e-8 * overall.speed**2 + 1e-12
    )
    each = [take(jax.device_get(layouts), i) for i in range(len(layouts.active))]
    blocks = _blocks(runs, modes, found, pairs, ticks)
    with one_blas_thread():
        shape, weights, checks = tuning.tune(
            modes.basis, spread_out(overall.seen, TARGET_POINTS), ticks, blocks, each, variance
        )

    learnt = moments.regime_moments(modes, found, records)
    tables = [np.tensordot(weights, one.tables, 1) for one in learnt]
    unseen = np.where(overall.seen, 0, overall.speed**2)[..., None]  # a sensor there says little
    codes = np.arange(1, 2 * grid.size + 1).reshape(*grid.shape, 2)
    reals = {
        "basis": modes.basis,
        "tick": tick,
        "speed": overall.speed,
        "shape": shape._asdict(),
        "regimes": {  # each array has a row for each regime
            "mean": [one.mean for one in learnt],
            "table": tables,
            "leftover": [one.leftover + unseen for one in learnt],
            "slack": [_slack(one.mean, table[0], modes) for one, table in zip(learnt, tables, strict=True)],
            "doubt": [0 if regime.seen else GAP_STATIONARY * variance for regime in found],
            "spectrum": [_spectrum(regime, modes, round(tick / interval)) for regime in found],
        },
        **checks,
    }
    whole = {
        "ticks": ticks,
        "regime": [component.regime for component in components],
        "transform": [component.transform for component in components],
        "sources": [transform.field(codes) for transform in modes.group],  # signed: where each entry comes from
    }
    return {
        **jax.tree.map(lambda x: jnp.asarray(np.asarray(x), jnp.float32), reals, is_leaf=lambda x: isinstance(x, list)),
        **{name: jnp.asarray(np.asarray(values), jnp.int32) for name, values in whole.items()},  # type: ignore[arg-type]
        "layouts": layouts._asdict(),
    }


class View(NamedTuple):
    """One component of the prior: a regime under a transform."""

    basis: Float[Array, "mode y x 2"]
    mean: Float[Array, "y x 2"]
    leftover: Float[Array, "y x 2"]
    slack: Float[Array, "y x 2"]
    table: Float[Array, "tick mode mode"]
    shape: Shape


def view(prior: Prior, component: Int[Array, ""] | int) -> View:
    regime, sources = (
        take(prior["regimes"], prior["regime"][component]),
        prior["sources"][prior["transform"][component]],
    )

    def turned(field: Float[Array, "batch y x 2"]) -> Array:
        return field.reshape(len(field), -1)[:, jnp.abs(sources) - 1] * jnp.sign(sources)[None].astype(jnp.float32)

    mean, leftover, slack = turned(jnp.stack([regime["mean"], regime["leftover"], regime["slack"]]))
    shape = Shape(**prior["shape"])
    shape = shape._replace(stationary=shape.stationary + regime["doubt"])
    return View(turned(prior["basis"]), mean, jnp.abs(leftover), jnp.abs(slack), regime["table"], shape)


def sensed(
    view: View, layout: Layout, where: covariance.Geometry, lags: Int[Array, "lag"], points: Any = slice(None)
) -> tuple[Float[Array, "reading"], Callable[[Array], covariance.Joint]]:
    """The mean at the sensors, and their covariance with the field at `points`, given each reading's share of slack."""
    basis, own = (x.reshape(len(x), -1, 2)[:, points].reshape(len(x), -1) for x in (view.basis, view.leftover[None]))
    part = covariance.learnt(view.table, covariance.at_sensors(view.basis, layout), basis, lags)
    mean, leftover, slack = covariance.at_sensors(jnp.stack([view.mean, view.leftover, view.slack]), layout)
    white, noise = jnp.concatenate([leftover, own[0]]), jnp.full_like(slack, layout.noise**2)
    return mean, lambda drift: covariance.joint(part, where, view.shape, white, noise, drift * slack)


def width(prior: Prior, layout: Layout) -> Float[Array, ""]:
    """The validated factor on the standard deviation, for the most similar layout."""
    return prior["width"][sensors.closest(Layout(**prior["layouts"]), layout)]
