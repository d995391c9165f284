"""Forecasts from 15 uniform sensors, beside persistence and the mean flow; and the seconds after a squall.

python experiments/forecast.py [--jet DIR]      (about 2 minutes on 2 cores)

"""

import common
import numpy as np

import wr_jax as wr
from wr_jax._internal.backend import one_blas_thread, take


def forecasts(title, model, points, training, test):
    means, now = {run.direction: run.load().mean(0) for run in training}, common.on_site(model, points, test)
    usual = [w._replace(mean=0 * w.mean + means[run.direction]) for w, run in zip(now, test, strict=True)]
    for lead in (1, 5, 12, 25, 40, 100):
        ahead = common.on_site(model, points, test, ahead=lead * np.diff(test[0].times).mean())
        ours, *rivals = (common.error_and_cover(winds, test, lead) for winds in (ahead, now, usual))
        common.row(title, lead, ours[0], *(ours[0] / error for error, _ in rivals), f"{ours[1]:.0%}")


def squalls(model, points, test):
    """At 1:200 in about 7 m/s. Before the squall the wind is a quarter as strong, and the flow as much slower."""
    site, found = wr.predictor(model, 200 * points, wr.Site(length_scale=200)), []
    for run in test:
        truth = 10 * run.load()
        values = np.asarray(wr.read(truth, site.layout))
        for start in range(200, 1000, 200):
            speed, after = np.where(np.arange(len(run)) < start, 0.25, 1), slice(start, start + 31)
            logs = (values * speed[:, None, None], np.cumsum(0.16 / speed)), (values, 20 * run.times)
            sudden, always = (take(wr.predict(site, *log), after) for log in logs)
            error = sudden.mean - truth[after]
            ratio = np.linalg.norm(error) / np.linalg.norm(always.mean - truth[after])
            found.append((ratio, np.mean(abs(error) < 1.645 * sudden.std)))
    ratio, cover = np.transpose(found)
    print(f"{len(points)} sensors, {len(found)} squalls: RMSE ratio {ratio.mean():.3f}, at most {ratio.max():.3f}")
    print(f"90% intervals cover {cover.mean():.0%}, at least {cover.min():.0%}")


if __name__ == "__main__":
    common.row("data", "frames ahead", "RMSE in m/s", "over persistence", "over the mean flow", "90% intervals cover")
    with one_blas_thread():
        for name, training, test in common.data_sets(common.parser(__doc__).parse_args()):
            model, layouts = wr.fit(training), common.uniform_layouts(training, (5, 15))
            few, many = (model.grid.coordinates(layout.position) for layout in layouts)
            forecasts(f"{name} ({common.ORIGIN[name]})", model, many, training, test)
            for points in (few, many) if name == "roof" else ():
                squalls(model, points, test)
