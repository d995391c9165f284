"""Mean speed, gusts and the chance of exceeding a limit over named areas, for each reporting period.

They come from flow_gp's samples, whatever the model's method: a mean field understates gusts.
"""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping

import jax
import numpy as np
import polars as pl
from jaxtyping import ArrayLike, Float
from pydantic import Field, PositiveFloat

from wr_jax.errors import InputError
from wr_jax.fields import Rectangle
from wr_jax.methods import FlowGP
from wr_jax.model import Model
from wr_jax.settings import Settings
from wr_jax.site.bulk import speed_chunks
from wr_jax.site.wind import Site, predictor

GUST_SECONDS, FILLED = 3.0, 0.8  # a gust's window counts if this share of its rows is there


class Reporting(Settings):
    period: PositiveFloat = 120.0  # seconds
    limit: PositiveFloat | None = None  # on the gust speed
    samples: int = Field(default=32, ge=2, le=256)
    seed: int = Field(default=0, ge=0, lt=2**31)


def _running_means(
    chunks: Iterable[np.ndarray], times: Float[np.ndarray, "time"]
) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """For each chunk: its rows, its speeds, and their means over the last 3 seconds (NaN if too few rows)."""
    first = np.searchsorted(times, times - GUST_SECONDS * (1 - 1e-6), "right")
    interval = np.median(np.diff(times)) if len(times) > 1 else 0.0
    interval *= interval <= GUST_SECONDS / 2  # a slower log cannot show a gust, so no window is ever filled
    start, tail = 0, None
    for speeds in chunks:
        rows = slice(start, start := start + len(speeds))
        recent = speeds if tail is None else np.concatenate([tail, speeds])
        offset, known = start - len(recent), np.isfinite(recent[:, :1, :1])
        totals, counts = (np.cumsum(np.insert(x, 0, 0, 0), 0, float) for x in (np.nan_to_num(recent), known))
        total, count = (x[rows.start - offset + 1 :] - x[first[rows] - offset] for x in (totals, counts))
        yield rows, speeds, total / np.where(count * interval >= FILLED * GUST_SECONDS, count, np.nan)
        tail = recent[first[start - 1] - offset :]


def _periods(times: Float[np.ndarray, "time"], reporting: Reporting) -> tuple[np.ndarray, np.ndarray]:
    """Their starts, at whole multiples of the period, and which one each row is in."""
    return np.unique(np.floor(times / reporting.period + 1e-9) * reporting.period, return_inverse=True)


def with_period_means(
    table: pl.DataFrame, times: np.ndarray, reporting: Reporting, **per_row: np.ndarray
) -> pl.DataFrame:
    """`area_statistics`' table, with a column for the mean of each of `per_row` over the period."""
    starts, period = _periods(times, reporting)
    means = {name: np.bincount(period, values) / np.bincount(period) for name, values in per_row.items()}
    return table.join(pl.DataFrame({"start": starts} | means), "start", maintain_order="left")


def area_statistics(
    model: Model,
    points: Float[ArrayLike, "sensor 2"],
    values: Float[ArrayLike, "time sensor 2"],
    times: Float[ArrayLike, "time"],
    areas: Mapping[str, Rectangle],
    site: Site = Site(),
    reporting: Reporting = Reporting(),
) -> pl.DataFrame:
    """A row for each area and period. A gust is the highest 3-second mean speed at any grid point of the area."""
    if model.grid.time_unit != "s":
        raise InputError("gusts need a model that knows its time scale; fit it again with --frame-rate")
    inside = np.array(
        [model.grid.inside(tuple(np.divide(area, site.length_scale))) & model.seen for area in areas.values()]
    )
    inside, extent = inside.reshape(len(areas), -1), model.grid.scaled(site.length_scale).extent
    for name, members in zip(areas, inside, strict=True):
        if not members.any():
            raise InputError(f"the area {name!r} holds no measured grid point; the roof is {extent}")
    wanted, times = np.flatnonzero(inside.any(0)), np.asarray(times, float)
    method = model.method if model.is_flow else FlowGP()
    sampler = predictor(dataclasses.replace(model, method=method, state=model.flow), points, site)
    keys = jax.random.split(jax.random.key(reporting.seed), reporting.samples)

    starts, period = _periods(times, reporting)
    total, count = np.zeros((2, len(areas), len(starts)))
    gust = np.full((len(areas), len(starts), reporting.samples), np.nan)
    for rows, speeds, means in _running_means(speed_chunks(sampler, np.asarray(values), times, keys, wanted), times):
        for area, members in enumerate(inside[:, wanted]):
            speed = speeds[..., members].mean((1, 2))
            np.add.at(total[area], period[rows], np.nan_to_num(speed))
            np.add.at(count[area], period[rows], np.isfinite(speed))
            np.fmax.at(gust[area], period[rows], means[..., members].max(2))

    columns = {
        "area": np.repeat(list(areas), len(starts)),
        "start": np.tile(starts, len(areas)),
        "rows": count.astype(int),
        "mean_speed": total / np.where(count > 0, count, np.nan),
        "gust": gust.mean(2),
        "gust_p95": np.quantile(gust, 0.95, 2),
    }
    if reporting.limit:
        columns["limit"] = np.full(count.shape, reporting.limit)
        columns["p_exceed"] = np.where(np.isnan(gust[..., 0]), np.nan, (gust > reporting.limit).mean(2))
    return pl.DataFrame({name: column.ravel() for name, column in columns.items()}).fill_nan(None)
