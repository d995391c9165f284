"""The study: every method, strategy, placement, count, perturbation and noise level, and its report."""

from wr_jax.study.config import default_config
from wr_jax.study.run import run_study

__all__ = ["default_config", "run_study"]
