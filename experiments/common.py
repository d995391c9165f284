"""What the experiments share: the data sets and their splits, the reference values, and scoring."""

import argparse
from pathlib import Path

import numpy as np

import wr_jax as wr
from wr_jax.study.splits import mixed_direction

# RMSE in m/s of the authors' Keras UNet, one network for each uniform layout, on these same splits.
AUTHORS_UNET = {
    "roof": {5: 0.1033, 10: 0.0732, 15: 0.0559, 30: 0.0300},
    "jet": {5: 0.4508, 15: 0.2317, 30: 0.1404},
}
ORIGIN = {"roof": "simulated", "jet": "measured"}


def parser(description):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--jet", type=Path, help="the 15 x 15 wall-jet PIV run, if you have it")
    return parser


def data_sets(args):
    """Name, training runs and test runs, split as for mixed-direction training."""
    yield "roof", *mixed_direction(wr.rooftop_runs())
    if args.jet:
        yield "jet", *mixed_direction(wr.read_runs(args.jet))


def uniform_layouts(runs, counts):
    return [wr.uniform(runs[0].grid.shape, count) for count in counts]


def evaluate(method, state, layout, runs, every=1):
    """Scores on every n-th frame of the runs, with the full history of readings."""
    truth, estimates = [], []
    for run in runs:
        field, at = run.load(), np.arange(0, len(run), every)
        truth.append(field[at])
        estimates.append(method.reconstruct(state, layout, wr.Readings(wr.read(field, layout), run.times), at))
    mean = np.concatenate([estimate.mean for estimate in estimates])
    std = None if estimates[0].std is None else np.concatenate([estimate.std for estimate in estimates])
    return {name: float(value) for name, value in wr.score(np.concatenate(truth), mean, std).items()}


def row(*cells):
    print("|", " | ".join(f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)
