"""The bundled simulation, resampled to any side and length, and a timer of reconstructing it."""

import dataclasses

import jax.numpy as jnp
import numpy as np
from scipy import ndimage
from timing import Timer

import wr_jax as wr

PAPER_FRAMES = 7999


def resampled(run, side, frames):
    """The run on side x side points: cut short, or else interpolated in time, to this many frames."""
    run, field = run[:frames], run[:frames].load()
    for axis, size in ((1, side), (2, side), (0, frames)):
        weights = ndimage.zoom(np.eye(field.shape[axis], dtype=np.float32), (size / field.shape[axis], 1), order=1)
        field = np.moveaxis(np.tensordot(weights, field, (1, axis)), 0, axis)
    axis, times = np.linspace(-0.049, 0.049, side), np.linspace(*run.times[[0, -1]], frames)
    return dataclasses.replace(run, field=np.ascontiguousarray(field), times=times, grid=wr.Grid(axis, axis))


def record(side, frames):
    return resampled(wr.rooftop_runs()[0], side, frames)


def all_runs(side, frames):
    return [resampled(run, side, frames) for run in wr.rooftop_runs()]


def reconstruction(method, state, run, layout):
    """Readings on the device to the estimate there, factorisation included."""
    readings = wr.Readings(wr.read(run.load(), layout), jnp.asarray(run.times))
    return Timer(lambda: method.reconstruct(state, layout, readings), len(run))
