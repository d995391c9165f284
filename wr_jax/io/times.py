"""A column of times, as seconds or as timestamps in any common spelling."""

import datetime
import re

import numpy as np
import polars as pl
from jaxtyping import Float

from wr_jax.errors import InputError
from wr_jax.io import table, units

# The most trusted first: `t` is last, as it is often a temperature.
NAMES = ("time", "timestamp", "datetime", "date time", "date_time", "date/time", "time_s", "seconds", "date", "t")
DATES = {  # by the look of the first one, once tidied
    r"\d{4}-": ["%Y-%m-%d"],
    r"\d{8}\b": ["%Y%m%d"],
    r"\d\d?-\d\d?-\d{4}": ["%d-%m-%Y", "%m-%d-%Y"],
    r"\d\d?-\d\d?-\d\d\b": ["%d-%m-%y", "%m-%d-%y"],
    r"\d\d?-[A-Za-z]+-\d{4}": ["%d-%B-%Y", "%d-%b-%Y"],
    r"\d\d?-[A-Za-z]+-\d\d\b": ["%d-%b-%y"],
    r"[A-Za-z]+-": ["%B-%d-%Y", "%b-%d-%Y"],
}
CLOCKS = (" %H:%M:%S%.f", " %H:%M", " %I:%M:%S%.f %p", " %I:%M %p", "")


def _tidy(text: pl.Series) -> pl.Series:
    """Dashes within the date, one space before the clock, and a point before its fraction."""
    return (
        text.str.replace(r"^(\w+?)[-/., ]+(\w+?)[-/., ]+(\d+)(?:[Tt, ]+|$)", "${1}-${2}-${3} ")
        .str.replace(r"(\d),(\d)", "${1}.${2}")
        .str.replace(r"(?i) ?(z|utc|gmt)$", "+00:00")
        .str.strip_chars()
    )


def _stamps(source: str, text: pl.Series, lines: pl.Series) -> Float[np.ndarray, "row"]:
    tidy = _tidy(text)
    zone = "%#z" if re.search(r":.*[-+]\d\d", tidy[0]) else ""
    dates = [date for shape, dates in DATES.items() if re.match(shape, tidy[0]) for date in dates]
    readings, wrong = [], 0
    for date in dates[:1] if re.match(r"\d+\.\d+\.\d", text[0]) else dates:  # with points, the day comes first
        stamps = tidy.str.to_datetime(date + CLOCKS[0] + zone, time_unit="us", strict=False)
        for clock in CLOCKS[1:]:
            if stamps.has_nulls():
                stamps = stamps.fill_null(tidy.str.to_datetime(date + clock + zone, time_unit="us", strict=False))
        if stamps.has_nulls():
            wrong = max(wrong, stamps.is_null().arg_max() or 0)
        else:
            readings.append(stamps.dt.epoch("us").to_numpy() / 1e6)
    if not readings:
        raise InputError(f"{source}, line {lines[wrong]}: {text[wrong]!r} is neither seconds nor a date and time")
    if any((other != readings[0]).any() for other in readings[1:]):
        raise InputError(
            f"{source}, line {lines[0]}: {text[0]!r} could be day-month or month-day; write dates as 2024-12-31"
        )
    return readings[0]


def is_clock(text: str) -> bool:
    """Whether a cell is a timestamp, and not a number of seconds."""
    return not table.NUMBER.fullmatch(text.strip(' "'))


def seconds(header: table.Header, rows: pl.DataFrame, name: str) -> Float[np.ndarray, "row"]:
    """A time column in seconds; for timestamps, since 1970, and in UTC if they state a zone."""
    column, lines = rows[name], rows[table.LINE]
    if column.dtype == pl.String:
        if is_clock(column[0]):
            return _stamps(header.source, column, lines)
        column = column.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    values = column.to_numpy()
    if not np.isfinite(values).all():
        row = int(np.isfinite(values).argmin())
        raise InputError(f"{header.source}, line {lines[row]}: {rows[name][row]!r} is not a time in seconds")
    if (
        not header.unit(name)
        and 30_000 < values.min() < values.max() < 70_000
        and not np.allclose(values, values.round(4), 0, 1e-7)
    ):
        raise InputError(
            f"{header.source}, line {lines[0]}: {values[0]} could be a spreadsheet's date in days; "
            f"name the column '{name} [d]' if it is, and '{name} [s]' if it is in seconds"
        )
    return values * units.seconds(header.unit(name), header.source)


def stamp(seconds: float) -> str:
    return (datetime.datetime(1970, 1, 1) + datetime.timedelta(seconds=seconds)).isoformat(timespec="milliseconds")
