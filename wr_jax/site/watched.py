"""A second opinion for methods that cannot tell when readings are unlike their training data."""

from typing import Any

from jaxtyping import Array, Int

from wr_jax.history import Memory, Window
from wr_jax.methods import Estimate, FlowGP, Method, State
from wr_jax.sensors import Layout


class Watched(Method):
    """Any method, with flow_gp's verdict on whether the readings resemble the training data."""

    inner: Method

    @property
    def block(self) -> int:  # type: ignore[override]
        return self.inner.block

    def memory(self, state: State) -> Memory | None:
        return self.inner.memory(state["inner"])

    def prepare(self, state: State, layout: Layout, stride: Int[Array, ""]) -> Any:
        return self.inner.prepare(state["inner"], layout, stride), FlowGP(history=False).prepare(
            state["flow"], layout, stride
        )

    def estimate(self, state: State, plan: Any, window: Window) -> Estimate:
        verdict = FlowGP(history=False).evidence(
            plan[1], window._replace(values=window.values[:, :1], depth=window.depth * 0 + 1)
        )
        return self.inner.estimate(state["inner"], plan[0], window)._replace(fallback=verdict.fallback)
