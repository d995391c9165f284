"""The whole grid, with one any-layout network for each strategy. This is also the default.

    python -m wr_jax.main --config=configs/grid.py

Under 10 minutes and 4 GB on 2 cores. It compares every method, placement, count, perturbation and
noise level, on every n-th test frame. Only the UNet gets near convergence in that time.
"""

from ml_collections import ConfigDict

from wr_jax.study import default_config


def get_config() -> ConfigDict:
    return default_config()
