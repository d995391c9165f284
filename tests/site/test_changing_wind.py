"""A wind that turns or jumps; the past, smoothed; and the next seconds."""

import dataclasses
import io
import json
import sys

import jax.numpy as jnp
import numpy as np
import polars as pl
import pytest
import xarray as xr

import wr_jax as wr
from wr_jax.cli import main
from wr_jax.data.directions import bearing, turn
from wr_jax.sensors import history
from wr_jax.site import bulk

TEN = wr.uniform((15, 15), 10)
PATCH = wr.layout([(1, 1), (5, 2), (3, 4.5), (1, 7), (5.5, 7)])


def predictor(model, layout, **site):
    return wr.predictor(model, model.grid.coordinates(layout.position) * site.get("length_scale", 1), wr.Site(**site))


def rmse(mean, truth):
    return float(np.sqrt(np.nanmean((mean - truth) ** 2)))


def cover(wind, truth, rows):
    return np.mean(np.abs(wind.mean[rows] - truth) < 1.645 * wind.std[rows])


@pytest.mark.parametrize("factor", [1 / 4, 4], ids=["squall", "lull"])
def test_the_five_seconds_after_a_sudden_change_are_as_if_it_had_always_been_so(roof, roof_model, factor):
    site = predictor(roof_model, TEN, length_scale=200)
    for run, start in zip(roof.test, range(300, 800, 100), strict=True):
        truth, after = 10 * run.load(), slice(start, start + 31)
        values, speed = np.asarray(wr.read(truth, TEN)), np.where(np.arange(1000) < start, factor, 1)
        always = wr.predict(site, values, 20 * run.times)
        sudden = wr.predict(site, values * speed[:, None, None], np.cumsum(0.16 / speed))
        assert rmse(sudden.mean[after], truth[after]) < 1.15 * rmse(always.mean[after], truth[after])
        assert cover(sudden, truth[after], after) > 0.8


def test_direction_and_speed_are_given_with_honest_spreads_and_follow_a_sudden_turn(roof, roof_model):
    runs = roof.test[0], roof.test[-1], roof.test[2]
    values = np.concatenate([wr.read(run.load(), TEN) for run in runs])
    wind = wr.predict(predictor(roof_model, TEN), 2 * values, np.arange(3000) * 0.004)
    miss = turn(bearing(np.repeat([run.direction for run in runs], 1000)), wind.wind_direction)
    settled = np.arange(3000) % 1000 > 50
    assert rmse(miss[settled], 0) < 4 and np.mean(np.abs(miss) < 1.645 * wind.wind_direction_std) > 0.85
    assert np.mean(np.abs(wind.wind_speed - 2 * roof_model.prior.speed) < 2 * wind.wind_speed_std) > 0.75


@pytest.mark.parametrize("wild", [40, 1e30])
def test_one_wild_row_is_soon_forgotten(roof, roof_model, wild):
    run, site = roof.test[2], predictor(roof_model, TEN)
    values = np.array(wr.read(run.load(), TEN))
    clean = wr.predict(site, values, run.times)
    values[500, 3] = wild
    after = wr.predict(site, values, run.times).mean[515:560]
    assert np.isfinite(after).all() and rmse(after, run.load()[515:560]) < 1.05 * rmse(
        clean.mean[515:560], run.load()[515:560]
    )


def test_later_lags_are_read_by_time_and_stop_at_the_end():
    times, ticks = np.arange(20, dtype=np.float32), jnp.array([0, 1, 4])
    readings = wr.Readings(jnp.broadcast_to(times[:, None, None], (20, 1, 2)), jnp.asarray(times))
    window = history.windows(readings, jnp.ones((1, 2), bool), history.Memory(jnp.float32(1.25), ticks, ticks)).window
    np.testing.assert_allclose(window.values[10, :, 0, 0], [10, 8.75, 11.25, 5, 15])
    assert window.depth[np.array([0, 3, 10, 16, 19])].tolist() == [1, 3, 5, 4, 2]


@pytest.mark.slow
def test_smoothing_gains_and_does_not_depend_on_the_chunks(roof, roof_model, monkeypatch):
    run, site = roof.test[2], predictor(roof_model, TEN, smooth=True)
    truth, values = run.load(), np.array(wr.read(run.load(), TEN))
    values[500:520, 2] = values[700:705] = np.nan
    live, smoothed = wr.predict(predictor(roof_model, TEN), values, run.times), wr.predict(site, values, run.times)
    assert rmse(smoothed.mean, truth) < 0.97 * rmse(live.mean, truth)
    assert 0.86 < cover(smoothed, truth[:700], np.s_[:700]) < 0.94
    monkeypatch.setattr(bulk, "CHUNK_ROWS", 96)
    np.testing.assert_allclose(wr.predict(site, values, run.times).mean, smoothed.mean, atol=5e-3)


@pytest.mark.slow
@pytest.mark.parametrize("lead", [1, 5, 12, 25, 40, 200])
def test_forecasts_beat_persistence_and_the_mean_flow(roof, roof_model, lead):
    means, errors, covers = {run.direction: run.load().mean(0) for run in roof.training}, [], []
    for run in roof.test:
        truth, values, rows = run.load()[50 + lead :], wr.read(run.load(), TEN), np.s_[50:-lead]
        now, then = (wr.predict(predictor(roof_model, TEN, ahead=t), values, run.times) for t in (0, lead * 0.008))
        errors.append([rmse(guess, truth) for guess in (then.mean[rows], now.mean[rows], means[run.direction])])
        covers.append(cover(then, truth, rows))
    ours, *rivals = np.sqrt(np.square(errors).mean(0))
    assert ours < (1 if lead <= 25 else 1.02) * min(rivals) and 0.84 < np.mean(covers) < 0.96


def test_a_forecast_has_both_times_and_a_compass_bearing_from_a_file_and_live(
    small_model, patch, tmp_path, capsys, monkeypatch
):
    wr.save_model(model := small_model("flow_gp"), tmp_path / "m")
    (x, y), values = model.grid.coordinates(PATCH.position).T, np.asarray(wr.read(patch[1][:30].load(), PATCH))
    pl.DataFrame({"name": [*"abcde"], "x": x, "y": y}).write_csv(tmp_path / "s.csv")
    columns = {f"{n}_{c}": values[:, i, j] for i, n in enumerate("abcde") for j, c in enumerate("uv")}
    pl.DataFrame({"time": 100 + patch[1].times[:30]} | columns).write_csv(tmp_path / "l.csv")
    command = f"predict {tmp_path}/m --sensors {tmp_path}/s.csv --ahead 0.04 --bearing 100 --readings".split()
    assert not main([*command, str(tmp_path / "l.csv"), "--out", str(tmp_path / "o.nc")])
    capsys.readouterr()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO((tmp_path / "l.csv").read_bytes())))
    assert not main([*command, "-"])
    line, saved = json.loads(capsys.readouterr().out.splitlines()[-1]), xr.load_dataset(tmp_path / "o.nc").isel(time=-1)
    assert line["time"] - line["issued"] == pytest.approx(0.04)
    on_the_grid = wr.predict(predictor(model, PATCH), values, patch[1].times[:30]).wind_direction[-1]
    assert turn(on_the_grid, line["wind_direction"]) == pytest.approx(100, abs=0.1)
    for name in ("time", "issued", "u", "v_std", "wind_direction", "wind_speed_std"):
        np.testing.assert_allclose(line[name], saved[name], atol=5e-3)


def test_what_cannot_be_smoothed_or_forecast_is_refused(small_model):
    with pytest.raises(wr.InputError, match="need flow_gp"):
        predictor(small_model("kriging"), PATCH, ahead=1)
    with pytest.raises(wr.InputError, match="cannot be smoothed"):
        predictor(small_model("flow_gp"), PATCH, ahead=1, smooth=True)
    with pytest.raises(wr.InputError, match="no live feed"):
        wr.start(predictor(small_model("flow_gp"), PATCH, smooth=True))


@pytest.mark.slow
def test_a_run_that_turns_and_changes_speed_trains_a_model(roof):
    fixed = [dataclasses.replace(run, grid=run.grid.replace(symmetry="none")) for run in roof.training]
    swell = (1 + 0.3 * np.sin(np.arange(3000) / 400))[:, None, None, None]
    turning = wr.Run(
        np.float32(np.concatenate([run.load() for run in fixed]) * swell),
        np.arange(3000) * 0.008,
        fixed[0].grid,
        directions=np.repeat([run.direction for run in fixed], 1000) + np.linspace(-5, 5, 3000),
    )
    sites, run = [predictor(wr.fit(runs), TEN) for runs in (turning, fixed)], roof.test[2]
    ours, usual = (wr.predict(site, wr.read(run.load(), TEN), run.times) for site in sites)
    assert rmse(ours.mean, run.load()) < 1.05 * rmse(usual.mean, run.load())
    assert abs(np.median(ours.wind_direction) - bearing(22.5)) < 3
