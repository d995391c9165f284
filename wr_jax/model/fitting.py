"""Fit a method, and the prior that a site needs beside it."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from wr_jax import sensors
from wr_jax._internal.backend import quick_jit, take
from wr_jax.data import directions, fields
from wr_jax.data.domain import Domain
from wr_jax.data.fields import Run
from wr_jax.errors import InputError, suggestion
from wr_jax.gp import Prior, learn
from wr_jax.methods import METHODS, Method, Monitor, State
from wr_jax.placement import uniform

DEFAULT_METHOD = "flow_gp"
COUNTS = (3, 5, 8, 12, 20, 30)  # of the layouts that a model is tuned and validated on
VALIDATION_VALUES = 2**24


@dataclasses.dataclass(frozen=True, eq=False)
class Model:
    method: Method
    state: State
    prior: Prior  # whatever the method: it places sensors, sets the scale, flags strange readings and gives gusts
    grid: Domain
    coverage: Float[np.ndarray, "*point"]  # share of training frames in which each point was measured

    @property
    def seen(self) -> Bool[np.ndarray, "*point"]:
        return self.coverage > 0

    def check_finite(self, outcome: str) -> None:
        for place, values in jax.tree.leaves_with_path({"state": self.state, "prior": self.prior}):
            if not np.isfinite(np.asarray(values)).all():
                raise InputError(
                    f"{outcome}: its {jax.tree_util.keystr(place, simple=True, separator='.')} is not finite; "
                    "look for wild values in the fields, or lower the learning rate"
                )


def method_named(name: str, **settings: Any) -> Method:
    if name not in METHODS:
        raise InputError(f"there is no method {name!r}; {suggestion(name, METHODS)}")
    return METHODS[name](**settings)


def _layouts(domain: Domain, coverage: Float[np.ndarray, "*point"]) -> sensors.Layout:
    sites = fields.sites(coverage)
    counts = sorted({min(count, max(1, int(sites.sum()) // 2)) for count in COUNTS})
    return sensors.stack([uniform(domain, count, sites) for count in counts])


def fit(
    runs: Run | Sequence[Run], method: Method | str = DEFAULT_METHOD, seed: int = 0, monitor: Monitor | None = None
) -> Model:
    """Fit a method to runs from `read_runs`, for any layout."""
    method = method_named(method) if isinstance(method, str) else method
    runs = method.usable(fields.as_runs(runs))
    domain, coverage = runs[0].grid, fields.statistics(runs).coverage
    state = method.fit(jax.random.key(seed), runs, layouts := _layouts(domain, coverage), monitor)
    model = Model(method, state, state if isinstance(state, Prior) else learn(runs, layouts), domain, coverage)
    model.check_finite(f"{runs[0].name}: the fit failed")
    return model


def validation_error(model: Model, runs: Sequence[Run], seed: int = 0) -> dict[int, float]:
    """RMSE by count of uniform sensors, on the last 18% of each run, from a fit that did not learn from it."""
    method, layouts = model.method, _layouts(model.grid, model.coverage)
    training, held = fields.hold_out(method.usable(directions.by_sector(runs)))
    state = model.state if method.holds_out else method.fit(jax.random.key(seed), training, layouts)
    length = min(*map(len, held), max(32, VALIDATION_VALUES // (len(held) * held[0].entries)))
    areas = model.grid.weights.reshape(1, *model.grid.shape, 1)

    @quick_jit
    def squares(state: State, mesh: sensors.Mesh, layout: sensors.Layout, truth: Array, times: Array) -> Array:
        estimate = method.reconstruct(state, layout, sensors.Readings(sensors.read(truth, layout, mesh), times))
        weights = jnp.where(jnp.isfinite(truth), areas, 0)
        return jnp.stack([(weights * jnp.nan_to_num(estimate.mean - truth) ** 2).sum(), weights.sum()])

    errors = {}
    for index, count in enumerate(np.asarray(layouts.active).sum(1).tolist()):
        blocks = ((run[:length].load(), np.float32(run.times[:length] - run.times[0])) for run in held)
        total, area = np.sum([squares(state, model.prior.mesh, take(layouts, index), *block) for block in blocks], 0)
        errors[count] = float(np.sqrt(total / area))
    return errors
