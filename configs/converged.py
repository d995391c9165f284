"""The any-layout networks, trained until they stop improving: the run behind docs/results.md.

    python -m wr_jax.main --config=configs/converged.py

Half an hour to an hour of CPU time. It tests the paper's claims, and how close ViTAE and CWGAN come to the UNet.
"""

from ml_collections import ConfigDict

from wr_jax.study import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.placements = ("uniform", "qr")
    config.perturbations = ("none", "known")
    config.noise = (0.0,)
    config.test_frames = 600
    config.averaging_blocks = 3
    until_flat = {"steps": 0, "schedule": "plateau", "decay_patience": 3, "patience": 6, "check_every": 75}
    until_flat["count_power"] = 2.0  # sparse layouts are learnt anyway in so long a run
    config.unet.update(until_flat, learning_rate=5e-3)
    config.vitae.update(until_flat, learning_rate=5e-3, batch=32)
    config.cwgan.update(until_flat, learning_rate=3e-3, batch=16, min_gain=0.01)
    return config
