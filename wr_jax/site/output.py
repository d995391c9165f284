"""The predicted wind as a CF file, a report, or lines of JSON."""

import contextlib
import itertools
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
import polars as pl
from jaxtyping import Bool, Float

from wr_jax._internal import drafts
from wr_jax.data.domain import SPATIAL, Domain
from wr_jax.io import store, times
from wr_jax.io.log import Log
from wr_jax.io.stamps import DAY
from wr_jax.site import gusts
from wr_jax.site.live import start, step
from wr_jax.site.wind import Predictor, Site, Wind

PER_ROW = {
    "unusual": "1 where the readings are unlike anything in training",
    "speed_scale": "wind speed as a multiple of the training data's",
    "sensors": "number of sensors present",
    "calm_or_dead": "1 where every sensor has long given exact zeros",
}
APPROACHING = {
    "wind_speed": ("speed of the approaching wind", "m s-1"),
    "wind_speed_std": ("standard deviation of that speed", "m s-1"),
    "wind_direction": ("compass bearing that the approaching wind comes from", "degree"),
    "wind_direction_std": ("standard deviation of that bearing", "degree"),
}


def _named(wind: Wind, bearing: float) -> dict[str, Any]:
    channels = SPATIAL[: wind.mean.shape[-1]]
    fields = {name: wind.mean[..., index] for index, name in enumerate(channels)}
    if wind.std is not None:
        fields |= {f"{name}_std": wind.std[..., index] for index, name in enumerate(channels)}
    wind = wind._replace(wind_direction=(wind.wind_direction + bearing) % 360)
    return {name: getattr(wind, name) for name in (*PER_ROW, *APPROACHING)} | fields


@contextlib.contextmanager
def wind_file(
    path: Path, grid: Domain, log: Log, chunks: Iterator[Wind], site: Site, bearing: float, overwrite: bool
) -> Iterator[None]:
    """Writes every chunk. The file takes its name when the block ends."""
    first = next(chunks)
    variables = {
        **store.wind(grid),
        **{name: (("time",), {"long_name": text, "units": "1"}) for name, text in PER_ROW.items()},
        **{name: (("time",), {"long_name": text, "units": unit}) for name, (text, unit) in APPROACHING.items()},
    }
    for name in () if first.std is None else grid.channels:
        variables |= store.velocity(grid, f"{name}_std", f"standard deviation of {name}")
    title = f"wind forecast {site.ahead:g} s ahead by wr_jax" if site.ahead else "wind reconstructed by wr_jax"
    clock, unit, notes = (
        log.times,
        store.ELAPSED,
        {"title": title + (", smoothed with later readings" if site.smooth else "")},
    )
    if log.clock:  # from the first row's midnight, in its zone
        ahead = np.nan_to_num(offset := log.offsets[0])
        origin = (log.times[0] + ahead) // DAY * DAY - ahead
        midnight = times.stamp(origin, offset)
        clock, unit = np.round(log.times - origin, 6), f"seconds since {midnight[:10]} 00:00:00{midnight[23:]}"
        valid = log._replace(times=log.times + site.ahead)
        notes |= {"time_coverage_start": str(valid.stamp(0)), "time_coverage_end": str(valid.stamp(-1))}
    with drafts.staged(path, overwrite) as draft:
        with store.create(
            draft, grid, clock + site.ahead, unit, variables, notes, path, clock if site.ahead else None
        ) as write:
            row = 0
            for wind in itertools.chain([first], chunks):
                write(row, _named(wind, bearing))
                row += len(wind.mean)
        yield


def area_report(
    rows: pl.DataFrame, log: Log, local: Float[np.ndarray, "time"], unusual: Bool[np.ndarray, "time"], period: float
) -> pl.DataFrame:
    """`area_statistics`' table as it is written. `local` are the times that it was given."""
    found = gusts.periods(local, period)
    shares = pl.Series("unusual", found.mean(unusual)[np.searchsorted(found.starts, rows["start"])])
    rows = gusts.with_silent_periods(rows.clone().insert_column(rows.get_column_index("sensors"), shares), period)
    rows = rows.with_columns(pl.col(pl.Float64).exclude("start").round_sig_figs(5))
    if not log.clock:
        return rows
    offsets = log.offsets[np.minimum(np.searchsorted(local, rows["start"]), len(local) - 1)]
    return rows.with_columns(start=pl.Series(map(times.stamp, rows["start"] - np.nan_to_num(log.offsets[0]), offsets)))


def _plain(values: np.ndarray) -> Any:
    if values.dtype.kind != "f":
        return values.tolist()
    return np.ma.masked_invalid(values.astype(float).round(5)).tolist()


def json_lines(predictor: Predictor, rows: Iterable[Log], ahead: float = 0.0, bearing: float = 0.0) -> Iterator[str]:
    """A JSON object for each row of a live feed. Fields are nested lists, with null where nothing is known."""
    live, last = start(predictor), -np.inf
    for log in rows:
        for index, (values, time) in enumerate(zip(log.values, log.times.tolist(), strict=True)):
            # Time goes back only after a row that proved wild once it had been printed.
            live, wind = step(predictor, live, values, round(time - last, 6) if time > last else np.inf)
            named, last = _named(jax.device_get(wind), bearing), time
            row = {name: _plain(value) for name, value in named.items()}
            when = {"time": log._replace(times=log.times + ahead).stamp(index)}
            when |= {"issued": log.stamp(index)} if ahead else {}
            yield json.dumps(when | {"skipped": log.skipped} | row)
