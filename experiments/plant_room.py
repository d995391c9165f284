"""u, v and w over the simulated plant-room roof, from six masts, while the wind veers.

    python experiments/plant_room.py TRAIN TURNING.nc      (about 2 minutes on 2 cores)

experiments/site_les.py makes the runs.
"""

import argparse

import common
import numpy as np
import xarray as xr
from common import MASTS

import wr_jax as wr
from wr_jax._internal.backend import one_blas_thread
from wr_jax.data.directions import bearing, turn


def scattered(run, order):
    u, v, w = np.moveaxis(run.load().reshape(len(run), -1, 3)[:, order], -1, 0)
    x, y, z = run.grid.points[order].T
    return wr.from_arrays(u, v, x, y, run.times, w=w, z=z, name=run.name, direction=run.direction)


def trial(title, model, run):
    truth = run.load()
    values = np.asarray(wr.read(truth, wr.layout(run.grid.position(MASTS)), run.grid))
    for masts, components, smooth in (("three-axis", 3, False), ("two-axis", 2, False), ("smoothed", 3, True)):
        wind = wr.predict(wr.predictor(model, MASTS, wr.Site(smooth=smooth)), values[..., :components], run.times)
        error, std = (field[np.isfinite(truth)].reshape(-1, 3) for field in (wind.mean - truth, wind.std))
        square, covered = (error**2).mean(0), (abs(error) < 1.645 * std).mean(0)
        errors = (float(np.sqrt(part.mean())) for part in (square, square[:2], square[2]))
        common.row(f"{title}, {masts}", *errors, f"{covered.mean():.1%}", f"{covered[2]:.1%}")


def planes(training, tests):
    """From u and v at one height, with the masts in that plane; and how well the inflow is tracked."""
    for level in (5, 2):
        plane, runs = (wr.read_runs(part, level=level, components="uv") for part in (training, tests))
        winds = common.on_site(wr.fit(wr.read_runs(plane, reference_speed=10)), [mast[:2] for mast in MASTS], runs)
        error, cover = common.error_and_cover(winds, runs)
        common.row(f"the plane at {level} m", "", error, "", f"{cover:.1%}", "")
        wind, inflow = winds[0], xr.load_dataset(runs[0].name)
        misses = (
            turn(bearing(inflow.true_angle.values), wind.wind_direction),
            wind.wind_speed - inflow.true_speed.values,
        )
        for name, miss, std in zip(
            ("direction", "speed"), misses, (wind.wind_direction_std, wind.wind_speed_std), strict=True
        ):
            print(f"  {name}: RMSE {np.sqrt(np.mean(miss**2)):.2g}, cover {np.mean(abs(miss) < 1.645 * std):.0%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("train")
    parser.add_argument("turning", nargs="+")
    args = parser.parse_args()
    training, tests = wr.read_runs(args.train, symmetry="rectangle"), wr.read_runs(args.turning)
    air = np.flatnonzero(np.isfinite(tests[0][:1].load()[..., 0]))
    order = np.random.default_rng(0).permutation(air)
    common.row("simulated; RMSE in m/s", "u, v and w", "u and v", "w", "90% intervals cover", "of w")
    with one_blas_thread():
        for title, change in (("grid", lambda run: run), ("shuffled points", lambda run: scattered(run, order))):
            model = wr.fit(wr.read_runs([change(run) for run in training], symmetry="rectangle"))
            for run in tests:
                trial(title, model, change(run))
        planes(training, tests)
