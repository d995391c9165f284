"""Where to put sensors. Adding a placement to the study is a file here and a line in `PLACEMENTS`."""

from collections.abc import Callable, Sequence

from wr_jax import fields, sensors
from wr_jax.placement.pod_qr import pod_qr
from wr_jax.placement.uniform import uniform

Placement = Callable[[Sequence[fields.Run], Sequence[int]], list[sensors.Layout]]
"""Training runs and sensor counts in, a layout for each count out."""


def _uniform(runs: Sequence[fields.Run], counts: Sequence[int]) -> list[sensors.Layout]:
    usable = fields.statistics(runs).sites
    return [uniform(runs[0].grid.shape, count, usable) for count in counts]


def _qr(runs: Sequence[fields.Run], counts: Sequence[int]) -> list[sensors.Layout]:
    ranked = pod_qr(runs, max(counts)).position
    return [sensors.layout(ranked[:count]) for count in counts]


PLACEMENTS: dict[str, Placement] = {"uniform": _uniform, "qr": _qr}

__all__ = ["PLACEMENTS", "Placement", "pod_qr", "uniform"]
