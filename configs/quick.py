"""A check that everything runs: every method, on a corner of the grid.

    python -m wr_jax.main --config=configs/quick.py

Under 90 seconds on 2 cores. The networks are small and barely trained, so their scores mean little.
"""

from ml_collections import ConfigDict

from wr_jax.study import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.strategies = ("mdt",)
    config.sensor_counts = (5, 15)
    config.noise = (0.0,)
    config.draws = 2
    config.test_frames = 100
    config.windows = (5, 10)
    config.ablation.values = ()
    brief = {"steps": 90, "check_every": 30, "optimiser": "adam", "batch": 8, "learning_rate": 3e-3}
    config.unet.update(brief, widths=(16, 32))
    config.vitae.update(brief, depth=1)
    config.cwgan.update(brief, widths=(16,), critic_widths=(16,))
    return config
