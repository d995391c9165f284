"""Mean speed, gusts, downdraughts and the chance of passing a limit over named areas, for each reporting period.

They come from flow_gp's samples, whatever the model's method: a mean field understates gusts.
"""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import jax
import numpy as np
import polars as pl
from jaxtyping import ArrayLike, Bool, Float, Int
from pydantic import Field, PositiveFloat

from wr_jax._internal.settings import Settings
from wr_jax.data.domain import Box
from wr_jax.errors import InputError
from wr_jax.methods import FlowGP
from wr_jax.model import Model
from wr_jax.sensors.readings import as_readings, as_seconds, from_zero
from wr_jax.site import stuck
from wr_jax.site.bulk import speed_chunks, verdicts
from wr_jax.site.installation import Sensors, with_channels
from wr_jax.site.wind import Site, predictor

GUST_SECONDS, FILLED = 3.0, 0.8  # a gust's window, or a period, is filled if this share of it has data
LONGEST_SILENCE = 10_000  # periods listed for one gap in a log


class Reporting(Settings):
    period: PositiveFloat = 120.0  # seconds
    limit: PositiveFloat | None = None  # on the gust speed
    downdraught_limit: PositiveFloat | None = None
    w_std_limit: PositiveFloat | None = None
    samples: int = Field(default=32, ge=2, le=256)
    seed: int = Field(default=0, ge=0, lt=2**31)


def _running_means(
    chunks: Iterable[np.ndarray], times: Float[np.ndarray, "time"]
) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """For each chunk: its rows, its samples, and their means over the last 3 seconds (NaN if too few rows)."""
    first = np.searchsorted(times, times - GUST_SECONDS * (1 - 1e-6), "right")
    interval = _interval(times)
    interval *= interval <= GUST_SECONDS / 2  # a slower log cannot show a gust, so no window is ever filled
    start, tail = 0, None
    for speeds in chunks:
        rows = slice(start, start := start + len(speeds))
        recent = speeds if tail is None else np.concatenate([tail, speeds])
        offset, known = start - len(recent), np.isfinite(recent[:, :1, :1, :1])
        totals, counts = (np.cumsum(np.insert(x, 0, 0, 0), 0, float) for x in (np.nan_to_num(recent), known))
        total, count = (x[rows.start - offset + 1 :] - x[first[rows] - offset] for x in (totals, counts))
        yield rows, speeds, total / np.where(count * interval > FILLED * GUST_SECONDS - 1e-5, count, np.nan)
        tail = recent[first[start - 1] - offset :]


def _interval(times: Float[np.ndarray, "time"]) -> float:
    return float(np.median(np.diff(times))) if len(times) > 1 else 0.0


class Periods(NamedTuple):
    """The reporting periods that have log rows. They start at whole multiples of their length."""

    starts: Float[np.ndarray, "period"]
    of_row: Int[np.ndarray, "time"]

    def total(self, values: Float[np.ndarray, "time"]) -> Float[np.ndarray, "period"]:
        return np.bincount(self.of_row, values)

    def mean(self, values: Float[np.ndarray, "time"]) -> Float[np.ndarray, "period"]:
        return self.total(values) / np.bincount(self.of_row)


def periods(times: Float[np.ndarray, "time"], length: float) -> Periods:
    return Periods(*np.unique(np.floor((times + 5e-7) / length) * length, return_inverse=True))


def with_silent_periods(table: pl.DataFrame, length: float) -> pl.DataFrame:
    """`area_statistics`' table, with rows for the periods in which the logger wrote nothing."""
    number = (pl.col("start") / length).round().cast(pl.Int64)
    following = number.shift(-1).over("area").clip(upper_bound=number + 1 + LONGEST_SILENCE)
    silent = table.select(
        "area", *(name for name in table.columns if name.endswith("limit")), first=number + 1, end=following
    )
    silent = silent.filter(pl.col("first") < pl.col("end"))
    silent = silent.with_columns(start=pl.int_ranges("first", "end")).explode("start").drop("first", "end")
    silent = silent.with_columns(pl.col("start") * length, rows=0, sensors=0.0, status=pl.lit("no data"))
    order = pl.col("area").cast(pl.Enum(table["area"].unique(maintain_order=True)))
    return pl.concat([table, silent], how="diagonal_relaxed").sort(order, "start")


def _coverage(
    times: Float[np.ndarray, "time"],
    period: Periods,
    length: float,
    usable: Bool[np.ndarray, "time"],
    gusted: Bool[np.ndarray, "time"],
) -> tuple[Bool[np.ndarray, "period"], Bool[np.ndarray, "period"]]:
    """Whether usable rows fill each period, and whether gusts are known for half of what the log spans of it."""
    interval = _interval(times)
    seconds = np.minimum(np.diff(times, append=times[-1] + interval), max(GUST_SECONDS, 1.5 * interval))
    spanned = np.minimum(period.starts + length, times[-1]) - np.maximum(period.starts, times[0] + GUST_SECONDS)
    return period.total(seconds * usable) >= FILLED * length, period.total(seconds * gusted) >= spanned / 2


class _Spread:
    """The standard deviation of w within each period, for each sample and point, as rows arrive in order."""

    def __init__(self) -> None:
        self.period, self.sums = -1, np.zeros(())  # of 1, w and w², over the period that is still open

    def add(
        self, w: Float[np.ndarray, "time sample point"], of_row: Int[np.ndarray, "time"]
    ) -> tuple[Int[np.ndarray, "period"], Float[np.ndarray, "period sample point"]]:
        """The periods that these rows touch, and their figures so far."""
        touched, first = np.unique(of_row, return_index=True)
        known, w = np.isfinite(w), np.nan_to_num(w)
        sums = np.stack([np.add.reduceat(term, first, dtype=float) for term in (known, w, w**2)], 1)
        sums[0] += self.sums if touched[0] == self.period else 0
        self.period, self.sums = touched[-1], sums[-1]
        count = np.where(sums[:, 0] > 1, sums[:, 0], np.nan)
        return touched, np.sqrt(np.maximum(sums[:, 2] / count - (sums[:, 1] / count) ** 2, 0))


def _members(model: Model, areas: Mapping[str, Box], length_scale: float) -> Bool[np.ndarray, "area point"]:
    grid = model.grid.scaled(length_scale)
    inside = np.array([(grid.inside(tuple(box)) & model.seen).ravel() for box in areas.values()])
    for name, members in zip(areas, inside, strict=True):
        if not members.any():
            raise InputError(f"the area {name!r} holds no measured grid point; the roof is {grid.extent}")
    return inside


def _summary(
    name: str,
    samples: Float[np.ndarray, "area period sample"],
    limit: float | None,
    watched: Bool[np.ndarray, "period"],
) -> dict[str, np.ndarray]:
    """A figure's columns: its expectation, its 95th percentile and, given a limit, the chance that it passed that."""
    columns, prefix = (
        {name: samples.mean(2), f"{name}_p95": np.quantile(samples, 0.95, 2)},
        f"{name}_".replace("gust_", ""),
    )
    if limit:
        chance = (samples > limit).mean(2)
        # A part of a period can show that the limit was passed, but not that it held.
        known = np.isfinite(samples[..., 0]) & (watched | (chance >= 0.5))
        columns |= {f"{prefix}limit": np.array(limit), f"{prefix}p_exceed": np.where(known, chance, np.nan)}
    return columns


def area_statistics(
    model: Model,
    points: Sensors,
    values: Float[ArrayLike, "time sensor component"],
    times: Float[ArrayLike, "time"],
    areas: Mapping[str, Box],
    site: Site = Site(),
    reporting: Reporting = Reporting(),
) -> pl.DataFrame:
    """A row for each area and period.

    A gust is the highest 3-second mean of the horizontal speed at any point of the area, and a downdraught that of -w.
    """
    if model.grid.time_unit != "s":
        raise InputError("gusts need a model that knows its time scale; fit it again with --frame-rate")
    limits = {"gust": reporting.limit, "downdraught": reporting.downdraught_limit, "w_std": reporting.w_std_limit}
    if not (has_w := model.prior.channels == 3) and (reporting.downdraught_limit or reporting.w_std_limit):
        raise InputError("a limit on w needs a model that was fitted with w")
    inside, values, times = _members(model, areas, site.length_scale), as_readings(values), as_seconds(times)
    values = with_channels(values, model.prior.channels)
    wanted, method = np.flatnonzero(inside.any(0)), model.method if isinstance(model.method, FlowGP) else FlowGP()
    sampler = predictor(dataclasses.replace(model, method=method, state=model.prior), points, site.replace(ahead=0))
    keys = jax.random.split(jax.random.key(reporting.seed), reporting.samples)
    _, present, calm_or_dead = map(np.asarray, verdicts(sampler, values, times))
    values, present = stuck.without_stuck(values, present), present[:, : values.shape[1]]
    usable, period = present.any(1) & ~calm_or_dead, periods(times, reporting.period)
    chunks = speed_chunks(sampler, values, times, keys, wanted)

    total, count = np.zeros((2, len(areas), len(period.starts)))
    peaks = {name: np.full((*total.shape, reporting.samples), np.nan) for name in (limits if has_w else ["gust"])}
    gusted, spread = np.zeros(len(times), bool), _Spread()
    for rows, samples, means in _running_means(chunks, from_zero(times)):
        means[~usable[rows]], of_row = np.nan, period.of_row[rows]
        gusted[rows] = np.isfinite(means[:, 0, 0, 0])
        if has_w:
            touched, w_std = spread.add(np.where(usable[rows, None, None], samples[:, 1], np.nan), of_row)
        for area, members in enumerate(inside[:, wanted]):
            weights = model.grid.weights[wanted[members]]
            speed = samples[:, 0][..., members].mean(1) @ (weights / weights.sum())
            np.add.at(total[area], of_row, np.nan_to_num(speed))
            np.add.at(count[area], of_row, np.isfinite(speed))
            np.fmax.at(peaks["gust"][area], of_row, means[:, 0][..., members].max(2))
            if has_w:
                np.fmax.at(peaks["downdraught"][area], of_row, np.maximum(-means[:, 1][..., members].min(2), 0))
                peaks["w_std"][area, touched] = w_std[..., members].max(2)

    filled, watched = _coverage(times, period, reporting.period, usable, gusted)
    columns = {
        "area": np.array(list(areas))[:, None],
        "start": period.starts,
        "rows": count.astype(int),
        "mean_speed": total / np.where(count > 0, count, np.nan),
    }
    for name, peak in peaks.items():
        columns |= _summary(name, peak, limits[name], watched)
    columns["sensors"] = period.mean(present.sum(1))
    columns["status"] = np.select(
        [count[0] == 0, period.total(calm_or_dead) > period.total(usable), ~filled],
        ["no data", "calm or dead", "partial"],
        "ok",
    )
    return pl.DataFrame({name: np.broadcast_to(x, count.shape).ravel() for name, x in columns.items()}).fill_nan(None)
