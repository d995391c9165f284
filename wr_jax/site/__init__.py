"""A fitted model at work on a real roof: placing sensors, scaling, predicting and reporting gusts."""

from wr_jax.site.advice import place
from wr_jax.site.bulk import predict
from wr_jax.site.gusts import Reporting, area_statistics
from wr_jax.site.live import start, step
from wr_jax.site.wind import Site, Wind, predictor

__all__ = ["Reporting", "Site", "Wind", "area_statistics", "place", "predict", "predictor", "start", "step"]
