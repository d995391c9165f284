"""A regime's mean, and its covariances across time lags, from the coefficients of its runs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from wr_jax.data.stencils import Resampling
from wr_jax.gp.modes import Modes
from wr_jax.gp.regimes import Image, Regime

VEER = 1 / 24  # a wind spread evenly to halfway towards a neighbour has this share of their difference squared

Table = Float[np.ndarray, "tick mode mode"]  # table[k] = E c(t) c(t - k ticks)ᵀ


def earlier(times: Float[np.ndarray, "time"], tick: float, ticks: int) -> Int[np.ndarray, "time"]:
    """For each frame, the one so many ticks before it, or -1.

    Frames are counted on the run's own regular clock, with gaps left empty: jitter would make the lags inconsistent.
    """
    interval = np.median(np.diff(times))
    slots = np.append(0, np.maximum(np.round(np.diff(times) / interval), 1).cumsum())
    wanted = slots - ticks * max(1, round(tick / interval))
    rows = np.searchsorted(slots, wanted)
    return np.where(slots[rows] == wanted, rows, -1)


class Record(NamedTuple):
    """What the chosen frames of one run say."""

    frames: int
    centre: Float[np.ndarray, "mode"]
    table: Table


def record(
    coefficients: Float[np.ndarray, "time mode"],
    pairs: Int[np.ndarray, "tick time"],
    use: Bool[np.ndarray, "time"],
) -> Record:
    """Every lag is divided by the same count, which keeps the stacked covariance positive."""
    centre = coefficients[use].mean(0)
    series = np.where(use[:, None], coefficients - centre, 0)
    padded = np.concatenate([series, np.zeros_like(series[:1])])
    return Record(int(use.sum()), centre, np.stack([series.T @ padded[rows] for rows in pairs]) / np.float32(use.sum()))


class Moments(NamedTuple):
    mean: Float[np.ndarray, "point channel"]
    truncation_variance: Float[np.ndarray, "point channel"]
    # Four estimates of one table, for tuning to weigh: from the regime's own runs, from its
    # neighbours', and from its own moved by a cell along y and along x.
    tables: Float[np.ndarray, "4 tick mode mode"]


def regime_moments(
    modes: Modes, regimes: Sequence[Regime], records: Sequence[Record], borrow: bool = True
) -> list[Moments]:
    """Unless they `borrow`, regimes have the first of their tables alone."""
    turns = modes.turns

    def mean_of(image: Image) -> np.ndarray:
        return modes.transforms[image.transform](modes.means[image.run] + modes.expand(records[image.run].centre))

    def pool(images: Sequence[Image], centre: np.ndarray | None = None) -> tuple[np.ndarray, Table, Table]:
        """The images' mean, their average table, and the spread of their means about `centre`."""
        weights = np.asarray([records[image.run].frames for image in images], np.float32)
        weights /= weights.sum()
        means, table = np.stack([mean_of(image) for image in images]), np.zeros_like(records[0].table)
        for turn in {image.transform for image in images}:
            part = sum(
                w * records[image.run].table
                for w, image in zip(weights, images, strict=True)
                if image.transform == turn
            )
            table += turns[turn].T @ part @ turns[turn] if turn else part
        mean = np.tensordot(weights, means, 1)
        offsets = modes.project(means - (mean if centre is None else centre))
        return mean, table, (offsets.T * weights) @ offsets

    def one(regime: Regime) -> Moments:
        mean, own, spread = pool(regime.members)
        near = own
        if regime.neighbours:
            _, near, apart = pool(regime.neighbours, mean)
            spread += 2 * VEER * apart

        truncated = [modes.transforms[turn].of_variance(modes.truncation_variance[run]) for run, turn in regime.members]
        if not borrow:
            return Moments(mean, np.mean(truncated, 0), own[None] + spread)

        def deviation(basis: np.ndarray) -> np.ndarray:
            variance = np.maximum((np.tensordot(own[0], basis, 1) * basis).sum(0), 0)
            return np.sqrt(variance + 0.01 * variance.mean() + 1e-20)  # a still or unmeasured point has none

        std = deviation(modes.basis)

        def moved(shift: Resampling) -> Table:
            """Nearby points share their correlations, not their variance."""
            basis = shift(modes.basis / std)
            change = modes.project(basis * std / deviation(basis))
            return change.T @ own @ change

        tables = np.stack([own, near, *((moved(back) + moved(forth)) / 2 for back, forth in modes.shifts)])
        return Moments(mean, np.mean(truncated, 0), tables + spread)

    return [one(regime) for regime in regimes]
