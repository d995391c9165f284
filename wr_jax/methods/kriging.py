"""Ordinary Kriging of u and v, as a Gaussian process with a constant unknown mean."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray
from pydantic import NonNegativeFloat

from wr_jax import fields, kernels, linalg, sensors
from wr_jax.backend import einsum, matmul
from wr_jax.history import Window
from wr_jax.methods.contract import Estimate, Method, Monitor, State
from wr_jax.sensors import Layout

RANGES = np.geomspace(0.5, 10, 14, dtype=np.float32)  # in cells
# Where close sensors bring an eigenvalue near float32's rounding, a jitter decides it in rounding's place.
FRAGILE, JITTER = 1e-5, 5e-7
FIT_FRAMES, FIT_VALUES = 256, 2**22


class Plan(NamedTuple):
    weights: Float[Array, "sensor*2 point*2"]
    offset: Float[Array, "y x 2"]  # the training mean if there is no sensor, and otherwise 0
    std: Float[Array, "y x 2"]


def correlation(a: Float[ArrayLike, "a 2"], b: Float[ArrayLike, "b 2"], reach: Array) -> Float[Array, "a b"]:
    """exp(-d² / (4 reach / 7)²): the Gaussian variogram as PyKrige defines its range."""
    return kernels.gaussian(a, b, reach * (4 / 7 / 2**0.5))


def solve(
    layout: Layout, shape: Sequence[int], reach: Array, nugget: ArrayLike
) -> tuple[Float[Array, "sensor point"], Float[Array, "point"]]:
    """Kriging weights, and the variance as a share of the sill. Sensors on one spot are averaged."""
    position, active = layout.position, layout.active
    together = (jnp.abs(position[:, None] - position[None]).max(-1) < 1e-3) & active[None] & active[:, None]
    share = together.astype(jnp.float32) / jnp.maximum(together.sum(0, keepdims=True), 1).astype(jnp.float32)
    used = (active & (together.argmax(1) == jnp.arange(len(active)))).astype(jnp.float32)
    pairs = jnp.outer(used, used)
    gram = correlation(position, position, reach) * pairs + jnp.diag(1 - used)
    jitter = jnp.where(linalg.least_eigenvalue(gram) < FRAGILE, JITTER, 0)
    between = pairs - gram - jnp.diag(jitter + nugget * share.diagonal())
    system = jnp.block([[between, used[:, None]], [used[None], 1 - used.max()[None, None]]])
    to_points = (1 - correlation(position, sensors.cells(shape), reach)) * used[:, None]
    wanted = jnp.concatenate([to_points, jnp.ones_like(to_points[:1])])
    solution = linalg.refined_solve(system, wanted)  # a Cholesky factor of so smooth a kernel fails in float32
    return matmul(share, solution[:-1]), jnp.maximum((solution * wanted).sum(0), 0)


@jax.jit
def _trial(reach: Array, truth: Float[Array, "frame y x 2"], layouts: Layout) -> tuple[Array, Array]:
    """For each layout, the squared error of u and of v, and the mean Kriging variance."""

    def one(layout: Layout) -> tuple[Array, Array]:
        values = sensors.read(truth, layout)
        typical = jnp.nanmean(values, 0, keepdims=True)
        layout = layout._replace(active=jnp.isfinite(typical[0]).all(-1))
        weights, variance = solve(layout, truth.shape[1:3], reach, 0.0)
        guess = einsum("tsc,sp->tpc", jnp.nan_to_num(jnp.where(jnp.isnan(values), typical, values)), weights)
        return jnp.nanmean((guess.reshape(truth.shape) - truth) ** 2, (0, 1, 2)), variance.mean()

    return jax.lax.map(one, layouts)


class Kriging(Method):
    """Gaussian variogram, with no nugget unless the layout has noise. Distances are in cells."""

    range: NonNegativeFloat = 0.0  # in cells; 0 picks the best of 0.5 to 10 on training data

    block: ClassVar[int] = 2**26  # one matmul needs no blocks, and joining them would cost more than it does

    def fit(
        self, key: PRNGKeyArray, runs: Sequence[fields.Run], layouts: Layout, monitor: Monitor | None = None
    ) -> State:
        """For each layout, the range with the least error, and the sill that matches that error."""
        truth = jnp.asarray(fields.frames(runs, min(FIT_FRAMES, FIT_VALUES // runs[0].grid.size)))
        moments = fields.statistics(runs)
        ranges = np.asarray([self.range], np.float32) if self.range else RANGES
        error, variance = map(np.array, zip(*(_trial(reach, truth, layouts) for reach in ranges), strict=True))
        best = error.sum(2).argmin(0), np.arange(error.shape[1])
        sill = (error[best] + 1e-6 * moments.speed**2 + 1e-12) / (variance[best][:, None] + 1e-6)
        state = {"range": ranges[best[0]], "sill": sill, "mean": moments.mean, "variance": moments.variance}
        return {name: jnp.asarray(x, jnp.float32) for name, x in state.items()} | {"layouts": layouts._asdict()}

    def parameters(self, state: State) -> int:
        return state["range"].size + state["sill"].size

    def prepare(self, state: State, layout: Layout, stride: Int[Array, ""]) -> Plan:
        count, shape = layout.active.astype(jnp.float32).sum(), state["mean"].shape
        nearest = sensors.closest(Layout(**state["layouts"]), layout)
        sill = state["sill"][nearest]
        weights, variance = solve(layout, shape[:2], state["range"][nearest], layout.noise**2 / sill.mean())
        variance = jnp.where(count > 0, variance.reshape(*shape[:2], 1) * sill[None, None], state["variance"])
        # u and v stay interleaved, so that the one matmul writes the field in its final order.
        weights = jnp.kron(weights, jnp.eye(2, dtype=jnp.float32))
        return Plan(weights, jnp.where(count > 0, 0, state["mean"]), jnp.sqrt(variance + 1e-20))

    def estimate(self, state: State, plan: Plan, window: Window) -> Estimate:
        values = window.values[:, 0].reshape(len(window.times), -1)
        values = jnp.concatenate([values, jnp.ones_like(values[:, :1])], 1)
        mean = matmul(values, jnp.concatenate([plan.weights, plan.offset.reshape(1, -1)])).reshape(-1, *plan.std.shape)
        return Estimate(mean, jnp.broadcast_to(plan.std, mean.shape))
