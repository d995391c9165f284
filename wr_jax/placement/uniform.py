"""The paper's regular layout."""

import math

import numpy as np
from jaxtyping import Bool

from wr_jax import sensors
from wr_jax.sensors import Layout


def uniform(shape: tuple[int, int], count: int, usable: Bool[np.ndarray, "y x"] | None = None) -> Layout:
    """Centres of floor(sqrt(count)) rows of cells, thinned evenly to `count`.

    A sensor that lands on a point that is taken, or not `usable`, goes to the nearest free one.
    """
    free = np.ones(shape, bool).ravel() if usable is None else np.array(usable).ravel()
    sensors.check_count(count, int(free.sum()))
    rows = math.isqrt(count)
    pattern = rows, -(-count // rows)
    centres = np.floor((sensors.cells(pattern).astype(float) + 0.5) * shape / pattern)
    centres = centres[np.arange(count) * (len(centres) - 1) // max(count - 1, 1)]
    points, chosen = sensors.cells(shape), []
    for centre in centres:
        chosen.append(np.where(free, ((points - centre) ** 2).sum(1), np.inf).argmin())
        free[chosen[-1]] = False
    return sensors.layout(points[chosen])
