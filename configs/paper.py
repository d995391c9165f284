"""The paper's recipe in full: 72 networks, one for each strategy, placement and sensor count.

    python -m wr_jax.main --config=configs/paper.py

For a GPU or TPU, where the networks train stacked; on 2 CPU cores it would take about a day.
Add --config.data.path=DIR to run it on the authors' CSVs.
"""

from ml_collections import ConfigDict

from wr_jax.study import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.methods = ("kriging", "unet", "vitae", "cwgan")
    config.placements = ("uniform", "qr")
    config.test_frames = 0
    config.averaging_blocks = 8
    config.ablation.values = (1.0, 10.0)
    config.kriging.range = 10.0
    recipe = {
        "per_layout": True,
        "residual": False,
        "optimiser": "adam",
        "batch": 8,
        "steps": 0,
        "checks": 100,
        "check_every": 0,
    }
    regression = {"learning_rate": 1e-3, "schedule": "plateau", "decay_patience": 10, "patience": 20}
    config.unet.update(recipe | regression)
    config.vitae.update(recipe | regression)
    config.cwgan.update(recipe, learning_rate=1e-4, schedule="constant", patience=10, watch="generator")
    return config
