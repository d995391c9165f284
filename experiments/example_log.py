"""A simulated anemometer log to try `wr-jax predict` on: a bundled run at full scale (200 times) in a 7 m/s wind.

python experiments/example_log.py SENSORS.csv LOG.csv
"""

import sys

import numpy as np
import polars as pl

import wr_jax as wr
from wr_jax.io import read_sensors

LENGTH_SCALE, SPEED_SCALE = 200, 10

if __name__ == "__main__":
    sensors, run = read_sensors(sys.argv[1]), wr.rooftop_runs()[4]
    layout = wr.layout(run.grid.scaled(LENGTH_SCALE).position([(sensor.x, sensor.y) for sensor in sensors]))
    values = SPEED_SCALE * np.asarray(wr.read(run.load(), layout))
    columns = {f"{s.name}_{c}": values[:, i, j] for i, s in enumerate(sensors) for j, c in enumerate("uv")}
    with open(sys.argv[2], "x") as file:
        pl.DataFrame({"time": run.times * LENGTH_SCALE / SPEED_SCALE} | columns).write_csv(file, float_precision=3)
