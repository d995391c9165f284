"""The prior from steady CFD: a mean flow for each direction, and its turbulence."""
# The prior is put together from NumPy's arrays, and moved to the device at the end.
# mypy: disable-error-code="arg-type"

import dataclasses
from collections.abc import Sequence

import jax
import numpy as np
from jaxtyping import Float

from wr_jax.data import directions, fields, stencils
from wr_jax.data.fields import Run
from wr_jax.gp import learning, moments, prior
from wr_jax.gp import modes as reduction
from wr_jax.gp.prior import Calibration, Eddies, Hyperparameters, Prior, Regimes
from wr_jax.sensors import Layout, Mesh

# Chosen on the simulated roofs' training runs.
LENGTH, FLATTENED = 1.25, 0.55  # the eddies' size, in gradient lengths; their height, in their width
LIFE, TICK = 3.0, 0.17  # in the times that the mean wind takes to pass an eddy
WRONG = 0.01  # of the eddies' variance: how wrong the mean flow may be
C_MU, DISSIPATION_LENGTH = 0.09, 0.4  # ε = C_μ k ω; the eddies' size, in k^1.5 / ε
UNIFORM = 0.02  # a flow that varies by less than this share of its speed is the same from every direction


def _variance(run: Run) -> Float[np.ndarray, "point channel"]:
    """From standard deviations, or else 2k/3 for each component. NaN where neither is known."""
    given = {name: values.ravel() for name, values in run.turbulence.items()}
    stated = [given[name] ** 2 for name in fields.DEVIATIONS if name in given]
    shared = given["k"] * 2 / 3 if "k" in given else np.mean(stated, 0)
    parts = [given[name] ** 2 if name in given else shared for name in fields.DEVIATIONS[: len(run.grid.channels)]]
    return np.maximum(np.stack(parts, 1), 0)


def _eddy_length(runs: Sequence[Run], modes: reduction.Modes, variance: np.ndarray, seen: np.ndarray) -> float:
    """The distance in which the mean flow changes by as much as it varies, and as the gusts do (a geometric mean).

    ε or ω gives a second opinion, of equal weight, within a factor of 4.
    """
    domain = runs[0].grid
    area, side = domain.weights * seen, float(np.ptp(domain.bounds, axis=0).max())

    def mean(values: Float[np.ndarray, "run point channel"], weights: np.ndarray = area) -> float:
        return float(np.average(values.mean((0, 2)), weights=weights + 1e-30 * seen))

    slope = 0.0
    for (back, forth), spacing in zip(modes.shifts, domain.spacing[1::-1], strict=True):
        air = np.broadcast_to(seen[:, None], modes.means.shape[1:]).astype(np.float32)
        clear = (back.of_variance(air) * forth.of_variance(air))[:, 0] > 0.99
        slope += mean(((forth(modes.means) - back(modes.means)) / (2 * spacing)) ** 2, area * clear) / 2
    spread = mean((modes.means - np.average(modes.means, 1, area)[:, None]) ** 2)
    size = np.sqrt(max(spread, mean(variance) / 4) * mean(variance))
    length = min(LENGTH * np.sqrt(size / (slope + 1e-30)), side / 3)

    stated = []
    for given in (run.turbulence for run in runs):
        if "k" in given and given.keys() & {"epsilon", "omega"}:
            k = given["k"].ravel()
            rate = given["epsilon"].ravel() if "epsilon" in given else C_MU * k * given["omega"].ravel()
            if (good := seen & (k > 0) & (rate > 0)).any():
                stated.append(np.average(np.log(k[good] ** 1.5 / rate[good]), weights=(area * k)[good]))
    if stated:
        length *= np.clip(DISSIPATION_LENGTH * np.exp(np.mean(stated)) / length, 1 / 4, 4) ** 0.5
    return float(length)


def _margins(uniform: bool) -> Float[np.ndarray, "variant"]:
    """Far-apart sensors can hardly tell short eddies from none, so a log must be clear to overrule the geometry.

    A uniform flow has no geometry, and there it must be clear to overrule the sensors' average.
    """
    length, stationary, *_ = prior.VARIANTS.T
    if uniform:
        return 0.12 * ((length > 0.1) | (stationary < 1000))
    return 0.04 * np.abs(np.log(length)).clip(0, 2.5) + 0.02 * (stationary > 1)


def _is_uniform(run: Run) -> bool:
    found = fields.statistics([run])
    return bool(found.mean[found.seen].std(0).max() <= UNIFORM * found.speed)


def _all_round(first: Run) -> list[Run]:
    """A uniform flow stands for every direction."""
    angles = np.arange(0, 360, 22.5)
    turned = np.exp(1j * np.radians(angles - directions.flow_angle(fields.statistics([first]))))
    winds = np.multiply.outer(turned, (field := first.load())[..., 0] + 1j * field[..., 1])
    return [
        dataclasses.replace(
            first,
            field=np.concatenate([np.stack([wind.real, wind.imag], -1), field[..., 2:]], -1),
            direction=float(angle),
            angles="270,ccw",
        )
        for angle, wind in zip(angles, winds, strict=True)
    ]


def learn(runs: Sequence[Run], layouts: Layout, lags: Sequence[float] | None, regimes_apart: bool) -> Prior:
    """Eddies from physics, and as modes only the differences between directions, for a wind that lies between two."""
    runs = _all_round(runs[0]) if (uniform := all(map(_is_uniform, runs))) else runs
    domain, overall = runs[0].grid, fields.statistics(runs)
    modes, seen = reduction.reduce(runs, min(2 * len(runs) + 8, 32)), overall.seen.ravel()
    mesh, (found, components) = Mesh.of(domain, overall.seen), learning.arrange(runs, modes, seen, regimes_apart)

    variances = np.stack([_variance(run) for run in runs])
    known = np.isfinite(variances) & seen[None, :, None]
    variance = float(np.mean(variances[known])) + 1e-8 * overall.speed**2
    variances = np.where(known, np.maximum(variances, 0.01 * variance), variance)
    length = _eddy_length(runs, modes, variances, seen)
    passing = length / max(overall.speed, (3 * variance) ** 0.5)
    tick = max(TICK * passing, 2 * max(lags or [0]) / learning.HORIZON)
    ticks = np.array(learning.TICKS) if lags is None else np.unique(np.round(np.array([0, *lags]) / tick).astype(int))

    rank = len(modes.basis)
    still = moments.Record(1, np.zeros(rank, np.float32), np.zeros((1, rank, rank), np.float32))
    learnt = moments.regime_moments(modes, found, [still] * len(runs), borrow=False)
    eddies = np.stack(
        [np.mean([modes.transforms[image].of_variance(variances[run]) for run, image in r.members], 0) for r in found]
    )
    no_modes = dataclasses.replace(modes, basis=modes.basis[:0])  # here the mean's slope is all that counts
    within_a_cell = min(2.0, 2 * (domain.spacing[:2].mean() / length) ** 2)
    rows = Regimes(
        mean=np.stack([one.mean for one in learnt]),
        lagged_covariance=np.stack([one.tables[0].repeat(learning.HORIZON + 1, 0) for one in learnt]),
        truncation_variance=np.where(seen[None, :, None], 0 * eddies, overall.speed**2),
        position_variance=np.stack([learning.position_variance(one.mean, np.zeros((0, 0)), no_modes) for one in learnt])
        + within_a_cell * eddies,
        stationary=np.array([0.0 if regime.seen else learning.GAP_STATIONARY * variance for regime in found]),
        spectrum=np.zeros((len(found), 2, 1, rank)),
        variance=eddies,
    )
    size, count = np.asarray(mesh.size), len(layouts.active)
    spread = overall.variance.reshape(domain.size, -1) + variances.mean(0)
    speed = float(np.sqrt(overall.speed**2 + len(domain.channels) * variance))
    direction, regime, transform = map(np.array, zip(*components, strict=True))
    steady = Prior(
        mesh,
        modes.basis,
        rows,
        stencils.stacked(modes.transforms),
        regime,
        transform,
        direction,
        Hyperparameters(size, 100.0, 1e-3 * variance, WRONG * variance, prior.STATIONARY_LENGTH * size),
        prior.stationary(overall.mean.reshape(domain.size, -1), spread, speed, mesh),
        Calibration(layouts, np.ones(count), np.ones(count)),
        tick,
        ticks,
        speed,
        reference_speed=runs[0].reference_speed,
        eddies=Eddies(length * np.array([1, 1, FLATTENED]), LIFE * passing / tick, tick, _margins(uniform)),
    )
    return jax.device_put(learning.single_precision(steady))
