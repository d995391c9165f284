"""Files in and out."""

from wr_jax.io.arrays import from_arrays
from wr_jax.io.runs import read_runs, rooftop_runs

__all__ = ["from_arrays", "read_runs", "rooftop_runs"]
