"""Models from a mean flow and its k alone."""

import dataclasses

import jax
import numpy as np
import polars as pl
import pytest
import xarray as xr
from scipy import ndimage, signal

import wr_jax as wr
from wr_jax.cli import main

UNET = {5: 0.1033, 15: 0.0559, 30: 0.0300}  # the authors' RMSE on the roof, with every frame to learn from


def cases(runs, k=1.0, error=0.0, **turbulence):
    """Means, with a smooth random error of this share of their speed, and k times this factor."""
    rng, found = np.random.default_rng(0), []
    for run in runs:
        mean, energy = run.load().mean(0)[None], 1.5 * k * run.load().var(0).mean(-1)
        wrong = ndimage.gaussian_filter(rng.normal(size=mean.shape), (0, *[3] * (mean.ndim - 2), 0))
        mean += error * wrong / wrong.std() * np.sqrt(np.nansum(mean**2, -1).mean())
        given = {"k": energy} | {name: of_k(energy) for name, of_k in turbulence.items()}
        found.append(dataclasses.replace(run, field=mean, times=run.times[:1], turbulence=given))
    return found


def scores(model, count, runs, skip=0):
    layout = wr.uniform((15, 15), count)
    site = wr.predictor(model, model.grid.coordinates(layout.position))
    winds = [wr.predict(site, wr.read(run.load(), layout), run.times) for run in runs]
    fields = ([run.load() for run in runs], [wind.mean for wind in winds], [wind.std for wind in winds])
    return wr.score(*(np.concatenate([field[skip:] for field in part]) for part in fields))


@pytest.mark.slow
@pytest.mark.parametrize("count", UNET)
def test_it_matches_the_authors_unet_and_forgives_a_wrong_k_or_mean(roof, count):
    got = scores(wr.fit(cases(roof.training)), count, roof.test)
    assert got["rmse"] <= UNET[count] and 0.85 <= got["coverage90"] <= 0.95
    for wrong in ({"k": 2}, {"k": 0.5}, {"error": 0.15}):
        assert 0.8 < scores(wr.fit(cases(roof.training, **wrong)), count, roof.test, 200)["coverage90"] < 0.96


@pytest.mark.slow
@pytest.mark.parametrize(("interval", "shared"), [(0.1, 0), (0.1, 1), (60, 3)])
def test_a_uniform_flow_does_as_well_as_the_average_where_that_is_best(interval, shared):
    """Sensors that share one gust and are otherwise independent, in a wind unlike that of the training."""
    rng, line = np.random.default_rng(0), np.linspace(-4, 44, 21)
    gusts = signal.lfilter([0.6], [1, -0.8], rng.normal(size=(1000, 9, 2)), axis=0)
    values, points = np.float32([-2, 3]) + shared * gusts[:, :1] + gusts[:, 1:], rng.uniform(0, 40, (8, 2))
    flow = wr.from_arrays(np.full((21, 21), 10), np.zeros((21, 21)), line, line)
    site = wr.predictor(wr.fit(wr.read_runs(flow, turbulence_intensity=0.2)), points)
    errors = []
    for left in range(8):
        others = np.where(np.arange(8)[:, None] == left, np.nan, values)
        found = wr.read(wr.predict(site, others, interval * np.arange(1000)).mean, site.layout)[:, left]
        errors.append([found - values[:, left], np.nanmean(others, 1) - values[:, left]])
    ours, average = np.sqrt(np.square(errors).mean((0, 2, 3)))
    assert ours < 1.01 * average


@pytest.mark.slow
def test_a_wind_between_cases_45_degrees_apart_is_found_and_smoothing_one_row_adds_nothing():
    x, y = np.meshgrid(line := np.arange(-8.0, 9, 2), line)

    def flow(angle):
        along = np.exp(1j * np.radians(angle))
        return 10 * along * (1 - 0.4 * np.exp(-(abs(x + 1j * y - 4 * along) ** 2) / 18))

    runs = [
        wr.from_arrays(flow(a).real, flow(a).imag, line, line, k=1.5 + 0 * x, direction=a) for a in range(0, 360, 45)
    ]
    model, points = wr.fit(wr.read_runs(runs, reference_speed=10)), [(-4, -4), (6, 0), (-2, 6)]
    for angle in range(5, 45, 7):
        mean = flow(angle)[[2, 4, 7], [2, 7, 3]]
        values = np.stack([mean.real, mean.imag], -1) + np.random.default_rng(angle).normal(0, 0.7, (300, 3, 2))
        wind = wr.predict(wr.predictor(model, points), values, np.arange(300))
        assert abs(270 - angle - wind.wind_direction[-1]) < min(5, wind.wind_direction_std[-1])
        assert abs(wind.wind_speed[-1] - 10) < wind.wind_speed_std[-1]
    alone = wr.predict(wr.predictor(model, points, wr.Site(smooth=True)), values[:1], [0])
    assert alone.wind_direction_std[0] == pytest.approx(wind.wind_direction_std[0], rel=1e-3)


def test_epsilon_and_omega_set_the_eddies_size_alike(patch):
    def size(**given):
        return float(wr.fit(cases(patch[:1], **given)).prior.eddies.length[0])

    plain = size()
    twice = size(epsilon=lambda k: 0.4 * k**1.5 / (2 * plain))
    assert twice == pytest.approx(plain * 2**0.5, rel=1e-3)
    assert size(omega=lambda k: 0.4 * k**0.5 / (2 * plain) / 0.09) == pytest.approx(twice, rel=1e-3)


@pytest.mark.slow
def test_it_adapts_alike_live_and_in_bulk_in_either_precision(patch):
    model, run, layout = wr.fit(cases([patch[0], patch[5]], k=0.2)), patch[6][:80], wr.uniform((7, 9), 6)
    site, values = wr.predictor(model, model.grid.coordinates(layout.position)), np.asarray(wr.read(run.load(), layout))
    whole, live = wr.predict(site, values, 5 * run.times), wr.start(site)
    for row in values:
        live, now = wr.step(site, live, row, 0.04)
    np.testing.assert_allclose([now.mean, now.std], [whole.mean[-1], whole.std[-1]], atol=2e-3)
    with jax.enable_x64(), jax.numpy_dtype_promotion("strict"):
        wide = wr.predictor(model, model.grid.coordinates(layout.position))
        np.testing.assert_allclose(wr.predict(wide, values, 5 * run.times).mean, whole.mean, atol=2e-3)


@pytest.mark.slow
def test_someone_else_s_cfd_goes_through_as_it_is(shared, tmp_path, capsys):
    data, (model, masts, log, out) = shared("district_steady"), (tmp_path / n for n in ("m", "s.csv", "l.csv", "o.nc"))
    assert not main(["fit", str(data), "--out", str(model), "--reference-speed", "10"])
    assert "--angles 0,cw" in capsys.readouterr().out
    assert not main(["place", str(model), "--sensors", "8", "--out", str(masts)])
    (case,), sensors = wr.read_runs(data / "120deg.csv"), pl.read_csv(masts)
    mean = wr.read(case.load(), wr.layout(case.grid.position(sensors["x", "y"].to_numpy())))
    values = 0.5 * np.asarray(mean) + np.random.default_rng(0).normal(0, 0.1, (200, 8, 3))
    columns = {f"{n}_{c}": values[:, i, j] for i, n in enumerate(sensors["name"]) for j, c in enumerate("uvw")}
    pl.DataFrame({"time": np.arange(200) / 2} | columns).write_csv(log)
    flags = f"--sensors {masts} --readings {log} --out {out} --area square=100,-120,160,-60 --samples 4"
    assert not main(["predict", str(model), *flags.split()])
    last, report = xr.load_dataset(out).isel(time=-1), pl.read_csv(tmp_path / "o_areas.csv")
    assert abs(last.wind_direction - 120) < 5 and abs(last.wind_speed - 5) < 0.3
    assert np.nanmean(np.abs(last.u - 0.5 * case.load()[0, ..., 0])) < 0.15
    assert (report["gust"] > report["mean_speed"]).all()
