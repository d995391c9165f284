"""A fitted model at work on a real roof: placing sensors, scaling, predicting and reporting gusts."""

from wr_jax.site.advice import place
from wr_jax.site.gusts import Reporting, area_statistics
from wr_jax.site.wind import Site, Wind, predict, predictor, start, step

__all__ = ["Reporting", "Site", "Wind", "area_statistics", "place", "predict", "predictor", "start", "step"]
