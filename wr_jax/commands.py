"""The four verbs of `wr-jax`, from files to files. Each checks its outputs' names before it does any work."""

import contextlib
import dataclasses
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from wr_jax import fields, io, model, storage, traces
from wr_jax.backend import take
from wr_jax.errors import InputError
from wr_jax.fields import Rectangle, Run, Symmetry
from wr_jax.io import log as logs
from wr_jax.io import sensor_table, store, table, times
from wr_jax.methods import Method, Monitor
from wr_jax.placement import Constraints
from wr_jax.site import Reporting, Site, Wind, area_statistics, gusts, output, place, predictor
from wr_jax.site.advice import check_on_roof, placement_map
from wr_jax.site.bulk import wind_chunks

PICTURES = (".png", ".pdf", ".svg", ".jpg")
WORTH_A_WORD = 0.1  # of a log's rows


def _describe(runs: Sequence[Run]) -> None:
    grid, coverage = runs[0].grid, fields.statistics(runs).coverage
    print(f"Grid: {grid}.")
    for run in runs:
        rate = f" at {1 / np.median(np.diff(run.times)):.6g} Hz" if len(run) > 1 and grid.time_unit == "s" else ""
        print(
            f"Run {Path(run.name).name}: {len(run):,} frames{rate}"
            + ("" if run.direction is None else f", wind at {run.direction:g} degrees")
        )
    print(f"Missing: {1 - coverage.mean():.1%} of vectors; {(coverage == 0).mean():.1%} of points always.")
    if "px" in grid.length_unit + grid.speed_unit:
        print("The files are in pixels, and stay so.")
    if grid.time_unit == "frame" and len(runs[0]) > 1:
        print("The files hold no times: without --frame-rate, predictions use no sensor history.")


def _check_outputs(
    outputs: Iterable[Path | None], inputs: Iterable[Any], picture: Path | None, overwrite: bool, is_model: bool = False
) -> None:
    taken = [Path(path).resolve() for path in inputs if isinstance(path, str | Path)]
    if picture and picture.suffix.lower() not in PICTURES:
        raise InputError(f"{picture}: a picture's name must end in {', '.join(PICTURES)}")
    for path in filter(None, (*outputs, picture)):
        if any(other.is_relative_to(path.resolve()) for other in taken):
            raise InputError(f"{path}: this command already reads or writes that; choose another name")
        if not is_model and any(path.resolve().is_relative_to(other) for other in taken):
            raise InputError(f"{path}: it is inside a folder that this command reads; write it elsewhere")
        ours = storage.exists if is_model else lambda folder: folder.suffix.lower() == ".zarr" and store.is_zarr(folder)
        storage.check_free(path, overwrite, ours)
        taken.append(path.resolve())


def convert_files(data: Any, out: str | Path, *, frame_rate: float | None = None, overwrite: bool = False) -> None:
    """Any fields that `read_runs` reads, to one Zarr store or NetCDF file."""
    store.check_name(Path(out))
    _check_outputs([Path(out)], data if isinstance(data, list) else [data], None, overwrite)
    runs = io.read_runs(data, frame_rate=frame_rate)
    _describe(runs)
    store.write_runs(Path(out), runs)
    print(f"Wrote {out}.")


def fit_files(
    data: Any,
    out: str | Path,
    method: Method | str = model.DEFAULT_METHOD,
    *,
    symmetry: Symmetry | None = None,
    frame_rate: float | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> None:
    """Fit a model, print its validation error, and save it."""
    from tqdm.auto import tqdm

    _check_outputs([Path(out)], data if isinstance(data, list) else [data], None, overwrite, is_model=True)
    runs = io.read_runs(data, frame_rate=frame_rate, symmetry=symmetry)
    _describe(runs)
    with tqdm(
        total=1,
        bar_format="Training {percentage:3.0f}%|{bar:24}| {elapsed}",
        delay=1,
        mininterval=1,
        leave=False,
    ) as bar:
        monitor = Monitor(progress=lambda share: bar.update(share - bar.n))
        fitted = model.fit(runs, method, seed, monitor)
    errors, speed = model.validation_error(fitted, runs, seed), float(fitted.flow["prior"]["speed"])
    print(f"Validation RMSE with uniform sensors, on the last {fields.VALIDATION_SHARE:.0%} of each run:")
    for count, error in errors.items():
        print(f"{count:4d} sensors  {error:.4g} {fitted.grid.speed_unit}  ({error / (speed or 1):.1%} of the wind)")
    if not all(curve.converged for curve in monitor.curves):
        print("Training used its whole budget before it converged; --set steps=N gives it more.")
    model.save_model(fitted, out, overwrite)
    print(f"Wrote {out}.")


def place_files(
    model_path: str | Path,
    count: int,
    out: str | Path,
    constraints: Constraints = Constraints(),
    site: Site = Site(),
    *,
    installed: str | Path | None = None,
    picture: str | Path | None = None,
    overwrite: bool = False,
) -> None:
    """Write sensors.csv and a map (by default beside it), and print the expected error against the count."""
    out, picture = Path(out), Path(picture or Path(out).with_suffix(".png"))
    _check_outputs([out], [model_path], picture, overwrite)
    fitted, present = model.load_model(model_path), sensor_table.read_sensors(installed) if installed else []
    check_on_roof(installed or "", fitted, present, site)
    advice = place(fitted, count, constraints, site, present)
    with storage.staged(out) as table_draft, storage.staged(picture) as picture_draft:
        sensor_table.write_sensors(table_draft, advice.sensors)
        placement_map(fitted, advice, constraints, site).savefig(picture_draft, dpi=130)
    print(f"At length scale {site.length_scale:g}, the roof is {fitted.grid.scaled(site.length_scale).extent}.")
    print(f"Expected RMSE, in {fitted.grid.speed_unit} at the training speed and as a share of the wind speed:")
    for number, error, share in zip(advice.counts, advice.errors, advice.shares, strict=True):
        print(f"{number:4d} sensors  {error:.4g}  {share:.1%}" + "  <- placed" * int(number == count))
    print(f"Wrote {out} and {picture}.")


def _open_site(
    model_path: str | Path, sensors_path: str | Path, site: Site
) -> tuple[model.Model, list[sensor_table.Sensor]]:
    sensors, fitted = sensor_table.read_sensors(sensors_path), model.load_model(model_path)
    check_on_roof(sensors_path, fitted, sensors, site)
    return fitted, sensors


def _describe_log(sensors: Sequence[sensor_table.Sensor], unusual: np.ndarray, present: np.ndarray) -> None:
    missing, strange = 1 - present.mean(), unusual.mean()
    print(f"{len(unusual):,} rows; {missing:.1%} of readings missing; {strange:.1%} of rows unlike training.")
    for sensor, share in zip(sensors, 1 - present.mean(0), strict=True):
        if share > WORTH_A_WORD:
            print(f"Sensor {sensor.name} is absent, or stuck on one value, in {share:.0%} of rows.")
    if strange > WORTH_A_WORD:
        print(
            "Warning: rows unlike training are less reliable. Check --bearing, that directions are where the wind "
            "comes from, each sensor's rotation and columns, and that the model was trained on this wind direction."
        )


def predict_files(
    model_path: str | Path,
    sensors_path: str | Path,
    readings: str | Path,
    out: str | Path | None = None,
    site: Site = Site(),
    *,
    bearing: float = 0.0,
    areas: Mapping[str, Rectangle] | None = None,
    report: str | Path | None = None,
    reporting: Reporting = Reporting(),
    picture: str | Path | None = None,
    frame: int = -1,
    overwrite: bool = False,
) -> None:
    """From a log to any of: the field at each row (`out`), area statistics (`report`), and a picture of one row."""
    out, report, picture = (Path(path) if path else None for path in (out, report, picture))
    report = report or (out.with_name(f"{out.stem}_areas.csv") if areas and out else None)
    if not (out or report or picture) or bool(areas) != bool(report):
        raise InputError("say what to write: --out FIELD.nc, --picture FRAME.png, or --area with --report AREAS.csv")
    if reporting.limit and not areas:
        raise InputError("--limit is on the gusts over an area; add --area NAME=X0,Y0,X1,Y1")
    if out:
        store.check_name(out)
    _check_outputs([out, report], [model_path, sensors_path, readings], picture, overwrite)
    fitted, sensors = _open_site(model_path, sensors_path, site)
    log, points = logs.read_log(readings, sensors, bearing), sensor_table.points(sensors)
    if not -len(log.times) <= frame < len(log.times):
        raise InputError(f"{readings}: there is no frame {frame}; its rows are frames 0 to {len(log.times) - 1}")
    grid, frame = (
        dataclasses.replace(fitted.grid.scaled(site.length_scale), speed_unit="m/s"),
        frame % len(log.times),
    )
    seen: list[tuple[Any, Any]] = []

    def watched(chunks: Iterable[Wind]) -> Iterator[Wind]:
        for wind in chunks:
            if picture and 0 <= (row := frame - sum(len(flags) for flags, _ in seen)) < len(wind.mean):
                title = times.stamp(log.times[frame]) if log.clock else f"t = {log.times[frame]:g} s"
                output.picture(grid, take(wind, row), sensors, (areas or {}).values(), title).savefig(
                    drafts.enter_context(storage.staged(picture)), dpi=130
                )
            seen.append((wind.unusual, wind.present))
            yield wind

    with contextlib.ExitStack() as drafts:
        rows = area_statistics(fitted, points, log.values, log.times, areas, site, reporting) if areas else None
        chunks = watched(
            wind_chunks(predictor(fitted, points, site), log.values, log.times, traces.covers(fitted.method))
        )
        if out:
            output.write_wind(out, grid, log, chunks)
        for _ in chunks:  # with no field to write, the picture and the counts still need them
            pass
        unusual, present = map(np.concatenate, zip(*seen, strict=True))
        if rows is not None and report:
            rows = gusts.with_period_means(rows, log.times, reporting, unusual=unusual, sensors=present.sum(1))
            rows = rows.with_columns(start=pl.Series(map(times.stamp, rows["start"]))) if log.clock else rows
            rounded = rows.with_columns(pl.col(pl.Float64).exclude("start").round_sig_figs(5))
            table.write(drafts.enter_context(storage.staged(report)), rounded)
    _describe_log(sensors, unusual, present)
    if rows is not None and rows["gust"].has_nulls():
        print(
            f"Gusts are left empty where the log is too thin: they need rows at most {gusts.GUST_SECONDS / 2} s apart."
        )
    if log.compass:
        print(f"Directions were read with the grid's +y axis at a bearing of {bearing:g} degrees.")
    print(f"Wrote {', '.join(str(path) for path in (out, report, picture) if path)}.")


def follow(model_path: str | Path, sensors_path: str | Path, site: Site = Site(), *, bearing: float = 0.0) -> None:
    """Read a live log on standard input, and print a line of JSON for each row."""
    fitted, sensors = _open_site(model_path, sensors_path, site)
    rows = logs.follow_log(sys.stdin.buffer, sensors, bearing)  # type: ignore[arg-type]
    for line in output.json_lines(predictor(fitted, sensor_table.points(sensors), site), rows):
        print(line, flush=True)
