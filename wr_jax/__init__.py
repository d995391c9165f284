"""Reconstruct the wind over a roof from a handful of anemometers. docs/api.md describes these names."""

from wr_jax.data.cloud import Cloud
from wr_jax.data.fields import Run
from wr_jax.data.grid import Grid
from wr_jax.errors import InputError
from wr_jax.io import from_arrays, read_runs, rooftop_runs
from wr_jax.methods import CWGAN, METHODS, Estimate, FlowGP, Kriging, Method, SmoothedFlowGP, UNet, ViTAE
from wr_jax.metrics import score
from wr_jax.model import Model, fit, load_model, save_model
from wr_jax.placement import Constraints, pod_qr, uniform
from wr_jax.sensors import Layout, Readings, layout, perturb, read, stack
from wr_jax.site import Reporting, Site, Wind, area_statistics, place, predict, predictor, start, step
from wr_jax.version import __version__

__all__ = [
    "CWGAN",
    "METHODS",
    "Cloud",
    "Constraints",
    "Estimate",
    "FlowGP",
    "Grid",
    "InputError",
    "Kriging",
    "Layout",
    "Method",
    "Model",
    "Readings",
    "Reporting",
    "Run",
    "Site",
    "SmoothedFlowGP",
    "UNet",
    "ViTAE",
    "Wind",
    "__version__",
    "area_statistics",
    "fit",
    "from_arrays",
    "layout",
    "load_model",
    "perturb",
    "place",
    "pod_qr",
    "predict",
    "predictor",
    "read",
    "read_runs",
    "rooftop_runs",
    "save_model",
    "score",
    "stack",
    "start",
    "step",
    "uniform",
]
