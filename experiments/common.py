"""What the experiments share: the data sets and their splits, the reference values, and scoring."""

import argparse
import dataclasses
from pathlib import Path

import numpy as np
from scipy import ndimage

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


MASTS = [(x, y, 5) for y in (-10, 10) for x in (-20, 0, 20)]  # on the plant-room roof


def steady_cases(runs, k=1.0, error=0.0):
    """Each run's mean, with a smooth random error of this share of its speed, and its k times this factor."""
    rng, cases = np.random.default_rng(0), []
    for run in runs:
        mean, energy = run.load().mean(0)[None], 1.5 * k * run.load().var(0).mean(-1)
        wrong = ndimage.gaussian_filter(rng.normal(size=mean.shape), (0, *[3] * (mean.ndim - 2), 0))
        mean += error * wrong / wrong.std() * np.sqrt(np.nansum(mean**2, -1).mean())
        cases.append(dataclasses.replace(run, field=mean, times=run.times[:1], turbulence={"k": energy}))
    return cases


def on_site(model, points, runs, **site):
    """What `predict` makes of each run's exact readings."""
    roof = wr.predictor(model, points, wr.Site(**site))
    return [wr.predict(roof, wr.read(run.load(), roof.layout, run.grid), run.times) for run in runs]


def error_and_cover(winds, runs, lead=0):
    """RMSE, and the cover of 90% intervals, against the truth so many frames later."""
    pairs = zip(winds, runs, strict=True)
    error = np.concatenate([wind.mean[: len(run) - lead] - run.load()[lead:] for wind, run in pairs])
    std = np.concatenate([wind.std[: len(wind.std) - lead] for wind in winds])
    return float(np.sqrt(np.nanmean(error**2))), float(np.mean((abs(error) < 1.645 * std)[np.isfinite(error)]))
