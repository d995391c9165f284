"""A Gaussian process whose mean and covariance are learnt from the flow: `wr_jax.gp` as a method."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray
from pydantic import Field, PositiveFloat

from wr_jax.data.fields import Run
from wr_jax.gp import learn, mixture, sampling
from wr_jax.gp.mixture import Mixture
from wr_jax.gp.prior import Prior
from wr_jax.methods.contract import Method, Monitor
from wr_jax.sensors import Layout
from wr_jax.sensors.history import Memory, Window, lags


class FlowEstimate(NamedTuple):
    """An `Estimate`, and flow_gp's own diagnostic."""

    mean: Float[Array, "time *point channel"]
    std: Float[Array, "time *point channel"]
    fallback: Float[Array, "time"]  # 0 to 1: how far the learnt regimes were set aside


def _fields(prior: Prior, entries: Float[Array, "time entry"]) -> Float[Array, "time *point channel"]:
    return entries.reshape(-1, *prior.mesh.shape, prior.channels)


class FlowGP(Method):
    history: bool = True  # False: single frames, like the paper's methods
    lags: tuple[PositiveFloat, ...] = Field(default=(), max_length=12)  # seconds; by default they follow the flow
    regimes: bool = True  # False: one Gaussian for all the training directions
    rank: int = Field(default=0, ge=0, le=1024)  # spatial modes; 0 for the default

    block: ClassVar[int] = 256 * 256

    def usable(self, runs: Sequence[Run]) -> list[Run]:
        return list(runs)

    def fit(self, key: PRNGKeyArray, runs: Sequence[Run], layouts: Layout, monitor: Monitor | None = None) -> Prior:
        return learn(runs, layouts, self.rank, (self.lags or None) if self.history else (), self.regimes)

    def memory(self, state: Prior) -> Memory | None:
        return Memory(state.tick, state.lags) if self.history else None

    def prepare(
        self, state: Prior, layout: Layout, stride: Int[Array, ""], variant: Array | int = 0, lead: Array | None = None
    ) -> Mixture:
        """`variant` is a row of `prior.VARIANTS`. With a `lead`, the field is that many ticks after the frame."""
        memory = self.memory(state)
        ticks = jnp.zeros(1, jnp.int32) if memory is None else lags(memory, stride)
        if lead is not None or (memory is not None and memory.later is not None):
            state = state.far_sighted()
        return mixture.prepare(state, layout, ticks if lead is None else ticks + lead, variant)

    def estimate(self, state: Prior, plan: Mixture, window: Window) -> Any:
        evidence = mixture.evidence(plan, window)
        mean, std = mixture.moments(plan, evidence)
        return FlowEstimate(_fields(state, mean), _fields(state, std), evidence.fallback)

    def draw(
        self, key: PRNGKeyArray, state: Prior, plan: Mixture, window: Window
    ) -> Float[Array, "time *point channel"]:
        evidence = mixture.evidence(plan, window)
        mean, std = mixture.moments(plan, evidence)
        return _fields(state, mean + std * sampling.unit_errors(key, state, plan, evidence, window.times))


class SmoothedFlowGP(FlowGP):
    """It uses later readings too, so it is for finished logs, and no fair rival to a method that sees only the past."""

    def memory(self, state: Prior) -> Memory:
        return Memory(state.tick, state.lags, state.lags)
