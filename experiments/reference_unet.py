"""Our per-layout UNet, with the paper's recipe, against the authors'.

python experiments/reference_unet.py [--jet DIR]      (about 15 minutes on 2 cores)

"""

from pathlib import Path

import common
import jax

import wr_jax as wr
from wr_jax.study import config

if __name__ == "__main__":
    args = common.parser(__doc__).parse_args()
    method = wr.UNet(**config.load(Path(__file__).parents[1] / "configs" / "paper.py").unet)
    common.row("data", "sensors", "RMSE", "authors'", "ratio")
    for name, training, test in common.data_sets(args):
        for count, theirs in common.AUTHORS_UNET[name].items():
            (layout,) = common.uniform_layouts(training, [count])
            state = method.fit(jax.random.key(0), training, wr.stack([layout]))
            ours = common.evaluate(method, state, layout, test)["rmse"]
            common.row(f"{name} ({common.ORIGIN[name]})", count, ours, theirs, ours / theirs)
