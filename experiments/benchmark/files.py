"""Both command lines, from files to files."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import peers
import polars as pl
from networks import CONFIGS
from records import PAPER_FRAMES, all_runs, record
from timing import Command, Timer, compare

import wr_jax as wr
from wr_jax.io.store import write_runs


def write_csv(path, run):
    time, y, x = (axis.ravel() for axis in np.meshgrid(run.times, run.grid.y, run.grid.x, indexing="ij"))
    u, v = run.load().reshape(-1, 2).T
    pl.DataFrame({"Time": time, "X": x, "Y": y, "U": u, "V": v}).write_csv(path, float_precision=6)
    return len(u)


def write_log(folder, run, layout, rows):
    x, y = run.grid.coordinates(layout.position).T
    pl.DataFrame({"name": [f"s{i}" for i in range(len(x))], "x": x, "y": y}).write_csv(folder / "sensors.csv")
    values = np.resize(wr.read(run.load(), layout), (rows, len(x), 2))
    columns = {f"s{i}_{c}": values[:, i, j] for i in range(len(x)) for j, c in enumerate("uv")}
    pl.DataFrame({"time": np.arange(rows) * 0.008} | columns).write_csv(folder / "log.csv", float_precision=4)
    return "--sensors", folder / "sensors.csv", "--readings", folder / "log.csv", "--out", folder / "field.nc"


def files(side, keras):
    run, layout, scale = record(side, 1000), wr.uniform((side, side), 10), (15 / side) ** 2
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def cli(title, *words, items=1, peer=None, rounds=1):
            cache = tempfile.mkdtemp(dir=folder)
            command = Command("-m", "wr_jax", *words, "--overwrite", cache=cache, items=items)
            compare(f"`wr-jax {words[0]}`, {title}", command, peer, rounds=rounds)

        rows = write_csv(csv := folder / "0deg_1.csv", record(side, round(PAPER_FRAMES * scale)))
        compare(f"Reading a CSV of {rows:,} rows", Timer(lambda: len(wr.read_runs(csv))))
        cli("that CSV", "convert", csv, "--out", folder / "csv.zarr")
        for title, runs in (("8 x 7,999 frames", all_runs(side, PAPER_FRAMES)), ("1,000 frames", [run])):
            write_runs(folder / "runs.zarr", runs)
            cli(title, "fit", folder / "runs.zarr", "--out", folder / "flow_gp")
        cli("10 sensors", "place", folder / "flow_gp", "--sensors", 10, "--out", folder / "placed.csv")
        cli("200 rows", "predict", folder / "flow_gp", *write_log(folder, run, layout, 200), rounds=3)
        wr.save_model(wr.fit([run], "kriging"), folder / "kriging")
        words, peer = (
            write_log(folder, run, layout, rows := int(round(500_000 * scale, -3))),
            peers.pykrige(run, layout),
        )
        cli(f"a row of {rows:,}", "predict", folder / "flow_gp", *words, items=rows)
        cli(f"Kriging, a row of {rows:,}", "predict", folder / "kriging", *words, items=rows, peer=peer, rounds=2)


def study(side, keras):
    for frames in (1000, PAPER_FRAMES):
        with tempfile.TemporaryDirectory() as name:
            write_runs(data := Path(name) / "runs.zarr", all_runs(side, frames))
            flags = f"--config={CONFIGS / 'quick.py'}", f"--config.data.path={data}", f"--workdir={name}/out"

            def afresh(name=name):
                shutil.rmtree(f"{name}/out", ignore_errors=True)

            command = Command("-m", "wr_jax.main", *flags, cache=name, before=afresh)
            compare(f"`configs/quick.py`, 8 x {frames:,} frames", command, rounds=1)
