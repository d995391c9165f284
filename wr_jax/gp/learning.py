"""Learn the prior from time-resolved runs."""
# The prior is put together from NumPy's arrays, and moved to the device at the end.
# mypy: disable-error-code="arg-type"

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from wr_jax._internal.backend import one_blas_thread, take
from wr_jax.data import directions, fields, stencils, symmetry
from wr_jax.data.domain import spread_out
from wr_jax.data.fields import Run
from wr_jax.errors import InputError
from wr_jax.gp import modes as reduction
from wr_jax.gp import moments, prior, regimes, tuning
from wr_jax.gp.prior import SPECTRUM_TICKS, Calibration, Prior, Regimes
from wr_jax.sensors import Layout, Mesh

TICKS = (0, 1, 2, 4, 8)  # the default lags
HORIZON = 32  # ticks of lagged covariance that are kept
HALVING = 12  # a tick is the most frames for which correlation takes this many ticks to halve
RANKS = {2: 192, 3: 320}  # the default number of modes, by channels
MAX_TICKS, MAX_REGIMES = 48, 72
FOLDS, MAX_BLOCKS, TARGET_POINTS = 3, 12, 256
GAP_STATIONARY = 0.1  # of the flow's variance: how wrong a regime between two measured ones may be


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
                history = runs[index].take(wanted).reshape(-1, *learnt.mean.shape)[back.reshape(rows.shape)]
                blocks.append(tuning.Block(learnt.mean, learnt.tables, learnt.truncation_variance, history))
    if not blocks:
        raise InputError(f"{runs[0].name}: too short, or too broken by gaps, to validate lags of {lags[-1]} ticks on")
    return blocks


def position_variance(
    mean: Float[np.ndarray, "point channel"], covariance: Float[np.ndarray, "mode mode"], modes: reduction.Modes
) -> Float[np.ndarray, "point channel"]:
    """The mean squared change in a reading when its sensor sits up to a cell away along x and along y."""
    total, both = np.zeros_like(mean), np.concatenate([mean[None], modes.basis])
    for shift in (shift for pair in modes.shifts for shift in pair):
        change = shift(both) - both
        total += (change[0] ** 2 + (np.tensordot(covariance, change[1:], 1) * change[1:]).sum(0)) / 3
    return total


def _spectrum(regime: regimes.Regime, modes: reduction.Modes, step: int) -> Float[np.ndarray, "2 frequency mode"]:
    """Fourier amplitudes of one of the regime's runs: with random phases, they make flows like it."""
    run, turn = regime.members[0]
    series = modes.coefficients[run][::step][:SPECTRUM_TICKS] @ modes.turns[turn]
    window = np.sin(np.linspace(0, np.pi, len(series) + 2)[1:-1, None]) ** 0.5  # no jump where the series wraps
    amplitude = np.fft.rfft(series * window, SPECTRUM_TICKS, axis=0)[:-1] / np.sqrt(
        SPECTRUM_TICKS * (window**2).sum() / 2
    )
    return np.stack([amplitude.real, amplitude.imag])


def single_precision(tree: Any) -> Any:
    kinds = {"f": np.float32, "i": np.int32, "b": bool}
    return jax.tree.map(lambda x: np.asarray(x, kinds[np.asarray(x).dtype.kind]), tree)


def arrange(
    runs: Sequence[Run], modes: reduction.Modes, seen: Bool[np.ndarray, "point"], apart: bool
) -> tuple[list[regimes.Regime], list[regimes.Component]]:
    domain = runs[0].grid
    u, v = np.average(modes.means[:, seen, :2], 1, domain.weights[seen]).T
    angles = directions.headings(runs, np.degrees(np.arctan2(v, u)).tolist())
    found, components = regimes.find(angles, [run.direction if apart else 0.0 for run in runs], symmetry.group(domain))
    if len(components) > MAX_REGIMES:
        raise InputError(f"the runs make {len(components)} wind regimes, and the limit is {MAX_REGIMES}")
    return found, components


def learn(runs: Sequence[Run], layouts: Layout, rank: int, lags: Sequence[float] | None, regimes_apart: bool) -> Prior:
    runs = directions.by_sector(runs)
    fields.check_unsteady(runs)
    fields.hold_out(runs)  # refuses runs that are too short
    domain, overall = runs[0].grid, fields.statistics(runs)
    modes = reduction.reduce(runs, rank or RANKS[len(domain.channels)])
    mesh, seen = Mesh.of(domain, overall.seen), overall.seen.ravel()
    interval = max(float(np.median(np.diff(run.times))) for run in runs)
    tick, ticks = _lags(runs, modes, interval, lags)
    found, components = arrange(runs, modes, seen, regimes_apart)

    pairs = [np.stack([moments.earlier(run.times, tick, k) for k in range(ticks[-1] + 1)]) for run in runs]
    records = [moments.record(c, p, np.ones(len(c), bool)) for c, p in zip(modes.coefficients, pairs, strict=True)]
    energy = np.mean([np.trace(record.table[0]) for record in records])
    variance = energy / (len(domain.channels) * domain.weights[seen].sum()) + 1e-8 * overall.speed**2 + 1e-12
    kept, stands_for = spread_out(domain.cells[seen], TARGET_POINTS)
    targets = tuning.Targets(np.flatnonzero(seen)[kept], np.bincount(stands_for, domain.weights[seen]))
    each = [take(jax.device_get(layouts), index) for index in range(len(layouts.active))]
    blocks = _blocks(runs, modes, found, pairs, ticks)
    with one_blas_thread():
        hyperparameters, weights, checks = tuning.tune(mesh, modes.basis, targets, ticks, blocks, each, variance)

    later, everything = range(ticks[-1] + 1, max(HORIZON, 2 * ticks[-1]) + 1), []
    for run, c, near in zip(runs, modes.coefficients, records, strict=True):
        distant = moments.record(
            c, np.stack([moments.earlier(run.times, tick, k) for k in later]), np.ones(len(c), bool)
        )
        everything.append(near._replace(table=np.concatenate([near.table, distant.table])))
    learnt = moments.regime_moments(modes, found, everything)
    tables = [np.tensordot(weights, one.tables, 1) for one in learnt]
    unseen = np.where(seen, 0, overall.speed**2)[:, None]  # a sensor there says little
    rows = Regimes(
        mean=np.stack([one.mean for one in learnt]),
        lagged_covariance=np.stack([table[: later[0]] for table in tables]),
        truncation_variance=np.stack([one.truncation_variance + unseen for one in learnt]),
        position_variance=np.stack(
            [position_variance(one.mean, t[0], modes) for one, t in zip(learnt, tables, strict=True)]
        ),
        stationary=np.array([0.0 if regime.seen else GAP_STATIONARY * variance for regime in found]),
        spectrum=np.stack([_spectrum(regime, modes, round(tick / interval)) for regime in found]),
        distant_covariance=np.stack([table[later[0] :] for table in tables]),
    )
    mean, variances = (part.reshape(domain.size, -1) for part in (overall.mean, overall.variance))
    direction, regime, transform = map(np.array, zip(*components, strict=True))
    whole = Prior(
        mesh,
        modes.basis,
        rows,
        stencils.stacked(modes.transforms),
        regime,
        transform,
        direction,
        hyperparameters,
        prior.stationary(mean, variances, overall.speed, mesh),
        Calibration(layouts, *checks),
        tick,
        ticks,
        overall.speed,
        runs[0].reference_speed,
    )
    return jax.device_put(single_precision(whole))
