"""Time wr_jax beside PyKrige, scikit-image, PySensors and Keras, in one run, on a quiet machine.

    python experiments/benchmark/run.py [--keras PYTHON] [--sides 15 64] [--parts arrays networks files growth]

It needs the `test` extra and python-sensors. --keras is a Python that has TensorFlow. The data is the bundled
simulation, resampled to each side and repeated to each length. Expect tens of minutes on 2 cores.
"""

import argparse
import tempfile
import warnings
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import polars as pl
import pysensors
from natsort import natsorted
from pykrige.ok import OrdinaryKriging
from scipy import ndimage
from skimage.metrics import structural_similarity
from timing import Keras, command, compare, duration, row, timer

import wr_jax as wr
from wr_jax.backend import one_blas_thread, take, tuned_jit
from wr_jax.io.store import write_runs
from wr_jax.methods import training
from wr_jax.networks import Generator
from wr_jax.study import config

PAPER = config.load(Path(__file__).parents[2] / "configs" / "paper.py")
KEY = jax.random.key(0)


def record(side, frames):
    field = ndimage.zoom(wr.rooftop_runs()[0].load(), (1, side / 15, side / 15, 1), order=1)
    axis = np.linspace(-0.049, 0.049, side)
    return wr.Run(np.resize(field, (frames, side, side, 2)), np.arange(frames) * 0.008, wr.Grid(axis, axis))


def reconstruction(method, run, layout, state=None):
    state = state or method.fit(KEY, [run], wr.stack([layout]))
    readings, compiled = wr.Readings(wr.read(run.load(), layout), jnp.asarray(run.times)), tuned_jit(method.reconstruct)
    return timer(lambda: compiled(state, layout, readings), len(run))


def pykrige_loop(run, layout):
    (rows, columns), axis = np.float64(layout.position).T, np.arange(float(len(run.grid.x)))
    frames, variogram = np.float64(wr.read(run[:20].load(), layout)), {"sill": 1.0, "range": 10.0, "nugget": 0.0}

    def loop():
        for values in frames.swapaxes(1, 2).reshape(-1, len(rows)):
            OrdinaryKriging(columns, rows, values, "gaussian", variogram).execute("grid", axis, axis)

    return timer(loop, len(frames))


def numpy_metrics(truth, guess):
    for o, p in zip(*(np.moveaxis(x, -1, 1).reshape(-1, *x.shape[1:3]) for x in (truth, guess)), strict=True):
        both = (o > 0) & (p > 0)
        structural_similarity(o, p, data_range=np.ptp(o))
        min(np.mean((o - p) ** 2) / abs(o.mean() * p.mean()), 1000)
        np.mean((p / o >= 0.5) & (p / o <= 2) | (abs(o) <= 0.005) & (abs(p) <= 0.005))
        np.exp(np.log(o[both] / p[both]).sum() / max(both.sum(), 1))


def arrays(side, args):
    layout = wr.uniform((side, side), 15)
    for frames in (1000, 7999):
        run = record(side, frames)
        with one_blas_thread():
            ours = reconstruction(wr.Kriging(range=10), run, layout)
            compare(f"Kriging, a frame of {frames:,}", ours, pykrige_loop(run, layout), "PyKrige")
    truth, guess = run.load(), run.load() + np.float32(0.01)
    on_device = jax.device_put((truth, guess))
    peer = timer(lambda: numpy_metrics(truth[:100], guess[:100]), 100)
    compare("Four metrics, a frame", timer(lambda: wr.score(*on_device), len(truth)), peer, "scikit-image, NumPy")

    run = record(side, 3000)
    snapshots = run.load().reshape(len(run), -1)

    def sspor(optimizer, **options):
        model = pysensors.SSPOR(pysensors.basis.SVD(40), optimizer, n_sensors=30)
        return model.fit(snapshots - snapshots.mean(0), quiet=True, **options).get_all_sensors()

    compare("POD-QR", timer(lambda: wr.pod_qr([run], 30)), timer(lambda: sspor(pysensors.optimizers.QR())), "PySensors")
    model, area, ranked = wr.fit([run]), (-0.02, -0.02, 0.02, 0.02), sspor(pysensors.optimizers.QR())
    options = {"idx_constrained": np.flatnonzero(run.grid.inside(area).ravel().repeat(2)), "n_const_sensors": 0}
    options |= {"n_sensors": 15, "all_sensors": ranked, "constraint_option": "max_n"}
    with one_blas_thread():
        ours = timer(lambda: wr.place(model, 15, wr.Constraints(keep_out=[area])).errors)
        compare("Constrained placement", ours, timer(lambda: sspor(pysensors.optimizers.GQR(), **options)), "PySensors")
        compare("flow_gp, a frame", reconstruction(model.method, run, layout, model.state))


def keras_order(variables):
    """Our weights as Keras lists them: layer by layer in the order of use."""

    def layers(path, params, stats):
        if "bias" in params:
            yield (
                path,
                [
                    part[key]
                    for part, key in (
                        (params, "kernel"),
                        (params, "scale"),
                        (params, "bias"),
                        (stats, "mean"),
                        (stats, "var"),
                    )
                    if key in part
                ],
            )
        for name in params.keys() - {"kernel", "scale", "bias"}:
            yield from layers((*path, name), params[name], stats.get(name, {}))

    found = dict(layers((), variables["params"], variables.get("batch_stats", {})))
    if ("Block_0", "Dense_0") not in found:
        order = natsorted(found, key=lambda path: (len(path), path[-1]))
    else:
        inner = ("LayerNorm_0", "Dense_0", "Dense_1", "LayerNorm_1", "Dense_2", "Dense_3")
        order = [
            ("Dense_0",),
            *((f"Block_{i}", name) for i in range(8) for name in inner),
            ("LayerNorm_0",),
            ("Dense_1",),
        ]
        order += [*((f"{kind}_{i}",) for i in range(5) for kind in ("Conv", "BatchNorm")), ("Dense_2",)]
    return [weight for path in order for weight in found[path]]


def check_against_keras(keras, name, method, state, side):
    rng, weights = np.random.default_rng(0), take(state["weights"], 0)
    inputs = [np.float32(rng.normal(size=shape)) for shape in [(2, side, side, 3), (2, 100)][: 1 + (name == "cwgan")]]
    ours = (Generator() if name == "cwgan" else method.network).apply(weights, *inputs)
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := f"{folder}/weights.npz", *inputs, *keras_order(weights))
        row(
            f"{name}: largest difference from Keras",
            f"{np.abs(ours - np.array(keras.ask('oracle', name, side, path))).max():.1e}",
            "",
            "",
            "same weights",
        )


def networks(side, args):
    keras, run, layout = (
        args.keras and Keras(args.keras),
        record(side, 512 if side < 32 else 64),
        wr.uniform((side, side), 15),
    )
    square = jnp.ones((2048, 2048))
    ceiling = 2 * 2048**3 / timer(lambda: square @ square)()
    row("Matmul ceiling", f"{ceiling / 1e9:.0f} GFLOP/s", "", "", "")
    epochs = 0.0
    for name in ("unet", "vitae", "cwgan"):
        method = wr.METHODS[name](**PAPER[name]).replace(steps=2)
        state, field = method.fit(KEY, [run], wr.stack([layout])), jnp.asarray(run.load())
        if keras:
            check_against_keras(keras, name, method, state, side)
        init, advance, _ = training.programs(method.task((side, side)), 1)
        learner, data = [init(KEY[None])], {"scaling": state["scaling"], "training": field}
        for batch in (8, 64):
            rest = (
                KEY[None],
                take(wr.stack([layout]), None),
                np.float32([[1e-4]]),
                data,
                np.arange(batch)[None],
                np.int32([0]),
            )

            def step(learner=learner, advance=advance, rest=rest):
                learner[0], loss = advance(learner[0], *rest)
                return loss

            peer = keras and keras.timer(name, side, [batch], True)
            seconds = compare(f"{name}: training, a sample at batch {batch}", timer(step, batch), peer, "Keras")[1]
            epochs += seconds * 3 * 7999 * 0.8 if batch == 8 else 0
        for frames, batches in ((len(run), [32, len(run)]), (1, [1])):
            ours, peer = (
                reconstruction(method, run[:frames], layout, state),
                keras and keras.timer(name, side, batches, False),
            )
            one = wr.Readings(wr.read(field[:1], layout), jnp.zeros(1))
            flops = jax.jit(method.reconstruct).lower(state, layout, one).cost_analysis()["flops"]
            compare(
                f"{name}: inference, a frame of {frames}",
                ours,
                peer,
                f"Keras; {flops / ours() / ceiling:.0%} of the ceiling",
            )
    if keras:
        row("72 Keras networks at paper size, 30 epochs each", "", f"{24 * 30 * epochs / 3600:.0f} h", "", "projected")

    live_step(side, keras)


def live_step(side, keras):
    run = record(side, 1000)
    site = wr.predictor(wr.fit([run]), run.grid.coordinates(wr.uniform((side, side), 8).position))
    live, values = [wr.start(site)], np.asarray(wr.read(run.load(), site.layout))[0]

    def step():
        live[0], wind = wr.step(site, live[0], values, 0.008)
        return wind

    compare(
        "flow_gp: a live step, 8 sensors",
        timer(step),
        keras and keras.timer("unet", side, [1], False),
        "Keras UNet",
    )


def files(side, args):
    run, layout = record(side, 7999 if side < 32 else 440), wr.uniform((side, side), 10)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def cli(title, *words, runs=("cold", "warm")):
            for kind in runs:
                seconds, peak = command("-m", "wr_jax", *words, "--overwrite", cache=folder / "cache")
                row(f"wr-jax {title}, {kind}", duration(seconds), "", "", f"{peak:.2f} GB")
            return seconds

        def log(rows):
            values = np.resize(wr.read(run.load(), layout), (rows, 10, 2))
            columns = {f"s{i}_{c}": values[:, i, j] for i in range(10) for j, c in enumerate("uv")}
            pl.DataFrame({"time": np.arange(rows) * 0.008} | columns).write_csv(folder / "log.csv", float_precision=4)
            return "--sensors", folder / "sensors.csv", "--readings", folder / "log.csv", "--out", folder / "field.nc"

        time, y, x = (axis.ravel() for axis in np.meshgrid(run.times, run.grid.y, run.grid.x, indexing="ij"))
        u, v = run.load().reshape(-1, 2).T
        pl.DataFrame({"Time": time, "X": x, "Y": y, "U": u, "V": v}).write_csv(folder / "0deg_1.csv", float_precision=6)
        compare(f"Reading a CSV of {len(u):,} rows", timer(lambda: len(wr.read_runs(folder / "0deg_1.csv"))))
        write_runs(folder / "runs.zarr", [record(side, 3000)])
        cli("convert", "convert", folder / "0deg_1.csv", "--out", folder / "csv.zarr", runs=["cold"])
        cli("fit", "fit", folder / "runs.zarr", "--out", folder / "flow_gp")
        cli("place", "place", folder / "flow_gp", "--sensors", 10, "--out", folder / "placed.csv")
        x, y = run.grid.coordinates(layout.position).T
        pl.DataFrame({"name": [f"s{i}" for i in range(10)], "x": x, "y": y}).write_csv(folder / "sensors.csv")
        cli("predict, 200 rows", "predict", folder / "flow_gp", *log(200))
        wr.save_model(wr.fit([run[:1000]], "kriging"), folder / "kriging")
        words = log(rows := 1_000_000 * 15**2 // side**2)
        cli(f"predict, {rows:,} rows", "predict", folder / "flow_gp", *words, runs=["cold"])
        seconds = cli(f"predict with Kriging, {rows:,} rows", "predict", folder / "kriging", *words, runs=["cold"])
        compare("The same, a row", lambda: seconds / rows, pykrige_loop(run, layout), "PyKrige's loop alone")


def growth(side, args):
    """Ten times the frames, the layouts and the grid points."""
    for title, width, frames, count in (
        ("base", side, 1000, 2),
        ("frames", side, 10000, 2),
        ("layouts", side, 1000, 20),
        ("points", round(side * 10**0.5), 1000, 2),
    ):
        run, method = record(width, frames), wr.FlowGP()
        layouts = wr.stack(
            [wr.perturb(key, wr.uniform((width, width), 10), (width, width)) for key in jax.random.split(KEY, count)]
        )
        with one_blas_thread():
            state, truth = method.fit(KEY, [run], take(layouts, slice(2))), jnp.asarray(run.load())

            def error(layout, state=state, truth=truth, run=run, method=method):
                estimate = method.reconstruct(state, layout, wr.Readings(wr.read(truth, layout), run.times))
                return wr.score(truth, estimate.mean)["rmse"]

            program = jax.jit(lambda layouts, error=error: jax.lax.map(error, layouts)).lower(layouts).compile()
            memory = f"{program.memory_analysis().temp_size_in_bytes / 2**20:.0f} MB of working memory"
            compare(
                f"flow_gp, reconstruct and score: {title}", timer(lambda p=program, x=layouts: p(x)), None, memory, 2
            )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (arrays, networks, files, growth)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--keras", help="a Python that has TensorFlow")
    parser.add_argument("--sides", type=int, nargs="+", default=[15, 64])
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    for side in args.sides:
        row(f"{side} x {side} on {jax.devices()[0].device_kind}", "wr_jax", "peer", "ratio (range)", "")
        for part in args.parts:
            parts[part](side, args)
