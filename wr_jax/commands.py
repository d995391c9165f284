"""The four verbs of `wr-jax`, from files to files. Each checks its outputs' names before it does any work."""

import contextlib
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from wr_jax import io, model
from wr_jax._internal import drafts, traces
from wr_jax._internal.backend import take
from wr_jax.data import directions, fields
from wr_jax.data.domain import Box
from wr_jax.data.fields import Run
from wr_jax.errors import InputError, naming, say
from wr_jax.io import log as logs
from wr_jax.io import sensor_table, store, table
from wr_jax.methods import Method, Monitor
from wr_jax.placement import Constraints
from wr_jax.site import Reporting, Site, Wind, area_statistics, gusts, output, place, predictor
from wr_jax.site.bulk import wind_chunks
from wr_jax.site.installation import site_layout

PICTURES = (".png", ".pdf", ".svg", ".jpg")
WIDE_GAP = 46.0  # degrees
WORTH_A_WORD = 0.1  # of a log's rows


def _describe(runs: Sequence[Run]) -> None:
    grid, coverage = runs[0].grid, fields.statistics(runs).coverage
    say(f"Grid: {grid}.")
    for run in runs:
        rate = f" at {1 / np.median(np.diff(run.times)):.6g} Hz" if len(run) > 1 and grid.time_unit == "s" else ""
        kind = f"steady, with {', '.join(run.turbulence)}" if run.steady else f"{len(run):,} frames{rate}"
        wind = "" if run.direction is None else f", wind at {run.direction:g} degrees"
        say(f"Run {Path(run.name).name}: {kind}{wind if run.directions is None else ', in a wind that turns'}")
    say(*dict.fromkeys(remark for run in runs for remark in run.remarks))
    say(f"Missing: {1 - coverage.mean():.1%} of vectors; {(coverage == 0).mean():.1%} of points always.")
    if "px" in grid.length_unit + grid.speed_unit:
        say("The files are in pixels, and stay so.")
    if grid.time_unit == "frame" and len(runs[0]) > 1:
        say("The files hold no times: without --frame-rate, predictions use no sensor history.")


def _check_outputs(
    outputs: Iterable[Path | None], inputs: Iterable[Any], picture: Path | None, overwrite: bool, is_model: bool = False
) -> None:
    taken = [Path(path).resolve() for path in inputs if isinstance(path, str | Path)]
    if picture and picture.suffix.lower() not in PICTURES:
        raise InputError(f"{picture}: a picture's name must end in {', '.join(PICTURES)}")
    for path in filter(None, (*outputs, picture)):
        drafts.local(path)
        if any(other.is_relative_to(path.resolve()) for other in taken):
            raise InputError(f"{path}: this command already reads or writes that; choose another name")
        if not is_model and any(path.resolve().is_relative_to(other) for other in taken):
            raise InputError(f"{path}: it is inside a folder that this command reads; write it elsewhere")
        ours = model.holds_model if is_model else store.is_ours
        drafts.check_free(path, overwrite, ours if is_model or path.suffix.lower() == ".zarr" else lambda folder: False)
        taken.append(path.resolve())


def convert_files(data: Any, out: str | Path, *, overwrite: bool = False, **reading: Any) -> None:
    """Any fields that `read_runs` reads, to one Zarr store or NetCDF file. `reading` are its keywords."""
    store.check_name(drafts.local(out))
    _check_outputs([Path(out)], data if isinstance(data, list) else [data], None, overwrite)
    runs = io.read_runs(data, **reading)
    _describe(runs)
    store.write_runs(Path(out), runs, overwrite)
    say(f"Wrote {out}.")


def fit_files(
    data: Any,
    out: str | Path,
    method: Method | str = model.DEFAULT_METHOD,
    *,
    seed: int = 0,
    overwrite: bool = False,
    **reading: Any,
) -> None:
    """Fit a model, print its validation error, and save it. `reading` are the keywords of `read_runs`."""
    from tqdm.auto import tqdm

    _check_outputs([drafts.local(out)], data if isinstance(data, list) else [data], None, overwrite, is_model=True)
    method = model.method_named(method) if isinstance(method, str) else method
    runs = method.usable(io.read_runs(data, **reading))
    _describe(runs)
    runs = directions.by_sector(runs)
    say(*directions.remarks(runs))
    with tqdm(
        total=1,
        bar_format="Training {percentage:3.0f}%|{bar:24}| {elapsed}",
        delay=1,
        mininterval=1,
        leave=False,
        disable=None,  # unless on a terminal
    ) as bar:
        monitor = Monitor(progress=lambda share: bar.update(share - bar.n))
        fitted = model.fit(runs, method, seed, monitor)
    if fitted.prior.eddies is None:
        errors, speed = model.validation_error(fitted, runs, seed), float(fitted.prior.speed)
        say(f"Validation RMSE with uniform sensors, on the last {fields.VALIDATION_SHARE:.0%} of each run:")
        for count, error in errors.items():
            say(f"{count:4d} sensors  {error:.4g} {fitted.grid.speed_unit}  ({error / (speed or 1):.1%} of the wind)")
    else:
        say(f"Eddies are taken to be {fitted.prior.eddies.length[0]:.2g} {fitted.grid.length_unit} across.")
        say("Steady cases have no frames to validate on; `predict` fits the eddies' size and strength to its log.")
    gaps = np.diff(angles := np.sort(fitted.prior.direction[fitted.prior.measured] % 360), append=angles[0] + 360)
    if gaps.max() > WIDE_GAP:
        say(f"Its directions are up to {gaps.max():.0f} degrees apart; a wind well inside such a gap is less reliable.")
    if not all(curve.converged for curve in monitor.curves):
        say("Training used its whole budget before it converged; --set steps=N gives it more.")
    model.save_model(fitted, out, overwrite)
    say(f"Wrote {out}.")


def _check_sensors(path: str | Path, fitted: model.Model, sensors: Sequence[sensor_table.Sensor], site: Site) -> None:
    with naming(path):
        site_layout(fitted, sensors, site.length_scale, site.noise)
    if not fitted.grid.has_heights and any(sensor.z is not None for sensor in sensors):
        say("The model is one plane, so the sensors are taken to lie in it, whatever their z.", file=sys.stderr)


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
    out, picture = drafts.local(out), drafts.local(picture or Path(out).with_suffix(".png"))
    _check_outputs([out], [model_path], picture, overwrite)
    fitted, present = model.load_model(model_path), sensor_table.read_sensors(installed) if installed else []
    if installed:
        _check_sensors(installed, fitted, present, site)
    advice = place(fitted, count, constraints, site, present)
    from wr_jax.site import pictures

    figure = pictures.placement_map(fitted, advice, constraints, site)
    with drafts.staged(picture, overwrite) as picture_draft, drafts.staged(out, overwrite) as table_draft:
        with drafts.writing(out):
            if installed:
                sensor_table.extend_sensors(table_draft, Path(installed), advice.sensors[len(present) :])
            else:
                sensor_table.write_sensors(table_draft, advice.sensors)
        with drafts.writing(picture):
            figure.savefig(picture_draft, dpi=130)
    say(f"At length scale {site.length_scale:g}, the roof is {fitted.grid.scaled(site.length_scale).extent}.")
    say(f"Expected RMSE, in {fitted.grid.speed_unit} at the training speed and as a share of the wind speed:")
    for number, error, share in zip(advice.counts, advice.errors, advice.shares, strict=True):
        say(f"{number:4d} sensors  {error:.4g}  {share:.1%}" + "  <- placed" * int(number == count))
    say(f"Wrote {out} and {picture}.")


def _open_site(
    model_path: str | Path, sensors_path: str | Path, site: Site
) -> tuple[model.Model, list[sensor_table.Sensor]]:
    sensors, fitted = sensor_table.read_sensors(sensors_path), model.load_model(model_path)
    _check_sensors(sensors_path, fitted, sensors, site)
    return fitted, sensors


def _describe_log(
    sensors: Sequence[sensor_table.Sensor], unusual: np.ndarray, present: np.ndarray, calm_or_dead: np.ndarray
) -> None:
    missing, strange = 1 - present.mean(), unusual.mean()
    say(f"{len(unusual):,} rows; {missing:.1%} of readings missing; {strange:.1%} of rows unlike training.")
    if empty := (~present.any(1)).sum():
        say(f"In {empty:,} rows every sensor is absent or stuck, so the wind there is unknown.")
    if calm_or_dead.any():
        say(f"In {calm_or_dead.sum():,} rows every sensor has long given exact zeros: calm, or dead.")
    for sensor, share in zip(sensors, 1 - present.mean(0), strict=True):
        if share > WORTH_A_WORD:
            say(f"Sensor {sensor.name} is absent, or stuck on one value, in {share:.0%} of rows.")
    if strange > WORTH_A_WORD:
        say(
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
    areas: Mapping[str, Box] | None = None,
    report: str | Path | None = None,
    reporting: Reporting = Reporting(),
    picture: str | Path | None = None,
    frame: int = -1,
    level: float | None = None,
    section: float | None = None,
    overwrite: bool = False,
    **declared: Any,
) -> None:
    """From a log to any of: the field at each row (`out`), area statistics (`report`), and a picture of one row.

    `declared` are the keywords of `read_log`.
    """
    out, report, picture = (drafts.local(path) if path else None for path in (out, report, picture))
    report = report or (out.with_name(f"{out.stem}_areas.csv") if areas and out else None)
    if not (out or report or picture) or bool(areas) != bool(report):
        raise InputError("say what to write: --out FIELD.nc, --picture FRAME.png, or --area with --report AREAS.csv")
    if (level, section) != (None, None) and not picture:
        raise InputError("--level and --section choose what is drawn; add --picture FRAME.png")
    if (reporting.limit or reporting.downdraught_limit or reporting.w_std_limit) and not areas:
        raise InputError("a limit is on the wind over an area; add --area NAME=X0,Y0,X1,Y1")
    if out:
        store.check_name(out)
    _check_outputs([out, report], [model_path, sensors_path, readings], picture, overwrite)
    fitted, sensors = _open_site(model_path, sensors_path, site)
    log = logs.read_log(readings, sensors, bearing, **declared)
    if not -len(log.times) <= frame < len(log.times):
        raise InputError(f"{readings}: there is no frame {frame}; its rows are frames 0 to {len(log.times) - 1}")
    grid, frame = (
        fitted.grid.scaled(site.length_scale).replace(speed_unit="m/s"),
        frame % len(log.times),
    )
    if picture:
        from wr_jax.site import pictures

        planes = pictures.cuts(grid, sensors, level, section)
    seen: list[tuple[Any, Any, Any]] = []
    drawn: list[Wind] = []

    def watched(chunks: Iterable[Wind]) -> Iterator[Wind]:
        for wind in chunks:
            if picture and 0 <= (row := frame - sum(len(flags[0]) for flags in seen)) < len(wind.mean):
                drawn.append(take(wind, row))
            seen.append((wind.unusual, wind.present, wind.calm_or_dead))
            yield wind

    local = log.times + np.nan_to_num(log.offsets[0])  # periods follow the log's own clock
    rows = area_statistics(fitted, sensors, log.values, local, areas, site, reporting) if areas else None
    chunks = watched(
        wind_chunks(predictor(fitted, sensors, site, keep=True), log.values, log.times, traces.covers(fitted.method))
    )
    with contextlib.ExitStack() as outputs:  # all appear together, or none does
        if out:
            outputs.enter_context(output.wind_file(out, grid, log, chunks, site, bearing, overwrite))
        for _ in chunks:  # with no field to write, the picture and the counts still need them
            pass
        unusual, present, calm_or_dead = map(np.concatenate, zip(*seen, strict=True))
        if picture:
            valid = log._replace(times=log.times + site.ahead)
            title = str(valid.stamp(frame)) if log.clock else f"t = {valid.times[frame]:g} s"
            title += f", forecast {site.ahead:g} s ahead" if site.ahead else ", smoothed" if site.smooth else ""
            figure = pictures.frame(grid, planes, drawn[0], sensors, [*(areas or {}).values()], title)
            with drafts.writing(picture):
                figure.savefig(outputs.enter_context(drafts.staged(picture, overwrite)), dpi=130)
        if rows is not None and report:
            with drafts.writing(report):
                draft = outputs.enter_context(drafts.staged(report, overwrite))
                table.write(draft, output.area_report(rows, log, local, unusual, reporting.period))
    say(*log.remarks)
    if fitted.prior.channels == 3:
        with_w = np.isfinite(log.values[..., 2:]).any((0, 2)).sum()
        say(f"{with_w} of the {len(sensors)} sensors give w, in a column <name>_w or the one that w_column names.")
    _describe_log(sensors, unusual, present, calm_or_dead)
    if rows is not None and rows.filter(pl.col("status").is_in(("ok", "partial")))["gust"].has_nulls():
        say(f"Gusts are left empty where the log is too thin: they need rows at most {gusts.GUST_SECONDS / 2} s apart.")
    say(f"Wrote {', '.join(str(path) for path in (out, report, picture) if path)}.")


def follow(
    model_path: str | Path, sensors_path: str | Path, site: Site = Site(), *, bearing: float = 0.0, **declared: Any
) -> None:
    """Read a live log on standard input, and print a line of JSON for each row. Remarks go to standard error."""
    fitted, sensors = _open_site(model_path, sensors_path, site)

    def rows() -> Iterator[logs.Log]:
        for log in logs.follow_log(sys.stdin.buffer, sensors, bearing, **declared):  # type: ignore[arg-type]
            say(*log.remarks, file=sys.stderr)
            yield log

    for line in output.json_lines(predictor(fitted, sensors, site), rows(), site.ahead, bearing):
        print(line, flush=True)
