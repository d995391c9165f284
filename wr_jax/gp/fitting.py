"""The prior, from either kind of training data."""

from collections.abc import Sequence

from wr_jax.data.fields import Run
from wr_jax.gp import learning, steady
from wr_jax.gp.prior import Prior
from wr_jax.sensors import Layout


def learn(
    runs: Sequence[Run],
    layouts: Layout,
    rank: int = 0,
    lags: Sequence[float] | None = None,
    regimes_apart: bool = True,
) -> Prior:
    """A `rank` of 0 is the default. `lags` are in seconds: by default they follow the flow, and `()` means none."""
    if all(run.steady for run in runs):
        return steady.learn(runs, layouts, lags, regimes_apart)
    return learning.learn(runs, layouts, rank, lags, regimes_apart)
