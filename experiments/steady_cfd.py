"""flow_gp from a mean flow and k alone; and from a uniform flow, beside the average of the other sensors.

python experiments/steady_cfd.py [--jet DIR] [--plant-room TRAIN TURNING.nc]      (about 3 minutes on 2 cores)

"""

import common
import numpy as np

import wr_jax as wr
from wr_jax._internal.backend import one_blas_thread

FAULTS = {"as they are": {}, "k doubled": {"k": 2}, "k halved": {"k": 0.5}, "means 15% off": {"error": 0.15}}


def from_means(title, training, test, layouts):
    for name, fault in FAULTS.items():
        model = wr.fit(common.steady_cases(training, **fault))
        scores = (common.error_and_cover(common.on_site(model, points, test), test) for points in layouts)
        common.row(title, name, *(f"{error:.4g} ({cover:.0%})" for error, cover in scores))


def from_uniform_flow(title, run):
    """Each of eight random points is predicted from the other seven."""
    field, (low, high) = run.load().reshape(len(run), -1, 2), run.grid.bounds
    chosen = np.random.default_rng(0).choice(np.flatnonzero(np.isfinite(field).all((0, 2))), 8, replace=False)
    values, ones, errors, covers = field[:, chosen], np.ones((21, 21)), [], []
    flow = wr.from_arrays(np.sqrt(2 * np.mean(values**2)) * ones, 0 * ones, *np.linspace(low, high, 21).T)
    site = wr.predictor(wr.fit(wr.read_runs(flow, turbulence_intensity=0.2)), run.grid.points[chosen])
    for left in range(8):
        others = np.where(np.arange(8)[:, None] == left, np.nan, values)
        mean, std = (wr.read(part, site.layout)[:, left] for part in wr.predict(site, others, run.times)[:2])
        errors.append([mean - values[:, left], np.nanmean(others, 1) - values[:, left]])
        covers.append(abs(errors[-1][0]) < 1.645 * std)
    ours, average = np.sqrt(np.square(errors).mean((0, 2, 3)))
    common.row(title, "uniform flow, over the average", f"{ours / average:.2f} ({np.mean(covers):.0%})")


if __name__ == "__main__":
    parser = common.parser(__doc__)
    parser.add_argument("--plant-room", nargs=2)
    args = parser.parse_args()
    common.row("data", "training", "RMSE in m/s (90% intervals cover)")
    with one_blas_thread():
        for name, training, test in common.data_sets(args):
            layouts = common.uniform_layouts(training, (5, 15, 30))
            title = f"{name} ({common.ORIGIN[name]})"
            from_means(title, training, test, [test[0].grid.coordinates(layout.position) for layout in layouts])
            from_uniform_flow(title, test[-1])
        if args.plant_room:
            training, test = wr.read_runs(args.plant_room[0], symmetry="rectangle"), wr.read_runs(args.plant_room[1])
            from_means("plant room (simulated)", training, test, [common.MASTS])
            from_uniform_flow("plant room (simulated)", *wr.read_runs(test, level=5, components="uv"))
