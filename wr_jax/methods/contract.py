"""What every method is: frozen settings, and pure functions over a pytree of arrays."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from wr_jax._internal.backend import tuned_jit
from wr_jax._internal.grouping import by_group
from wr_jax._internal.settings import Settings
from wr_jax.data.fields import Run, as_runs, planar
from wr_jax.errors import InputError
from wr_jax.sensors.history import Batch, Memory, Window, windows
from wr_jax.sensors.layouts import Layout, check_on_grid, stack
from wr_jax.sensors.readings import Readings, as_readings, from_zero

State = Any  # a pytree of arrays: all that a fitted method knows


class Estimate(NamedTuple):
    """A method may return a named tuple that has more: its own diagnostics."""

    mean: Float[Array, "time *point channel"]
    std: Float[Array, "time *point channel"] | None = None


class Curve(NamedTuple):
    """How one network's training went."""

    steps: list[int]
    training: list[float]
    validation: list[float]
    converged: bool  # stopped early, rather than out of budget


@dataclasses.dataclass
class Monitor:
    """The side of a fit that is not its result: progress, checkpoints and training curves."""

    folder: Path | None = None  # training is saved here, and goes on from here
    progress: Callable[[float], None] = lambda share: None
    curves: list[Curve] = dataclasses.field(default_factory=list)


def _with_batches(fit: Callable[..., State]) -> Callable[..., State]:
    """Let a caller give one run, and one layout or a list, to a `fit` written for a list and a batch."""

    @functools.wraps(fit)
    def checked(method: "Method", key: PRNGKeyArray, runs: Any, layouts: Any, *rest: Any, **named: Any) -> State:
        runs = method.usable(as_runs(runs))
        if not isinstance(layouts, Layout) or layouts.active.ndim == 1:
            layouts = stack([layouts] if isinstance(layouts, Layout) else layouts)
        check_on_grid(layouts, runs[0].grid.shape)
        return fit(method, key, runs, layouts, *rest, **named)

    return checked


class Method(Settings):
    """Subclass this with `fit` and `estimate`; the fields of the subclass are its settings.

    Override `prepare` for work that depends only on the layout, `memory` to be given sensor history,
    and `draw` to offer samples. Missing readings, chunking and live use then come for free.
    """

    block: ClassVar[int] = 2**20  # grid points times frames handed to `estimate` at once
    holds_out: ClassVar[bool] = False  # `fit` learns nothing from the validation block of each run

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "fit" in vars(cls):
            cls.fit = _with_batches(cls.fit)  # type: ignore[method-assign]

    def usable(self, runs: Sequence[Run]) -> list[Run]:
        """As much of the runs as the method can take: by default, u and v on one plane of a grid."""
        return planar(runs, type(self).__name__)

    def fit(self, key: PRNGKeyArray, runs: Sequence[Run], layouts: Layout, monitor: Monitor | None = None) -> State:
        """Learn from training runs. `layouts` is a batch of those that the method is likely to meet."""
        raise NotImplementedError

    def memory(self, state: State) -> Memory | None:
        """The sensor history that `estimate` wants, if any."""
        return None

    def prepare(self, state: State, layout: Layout, stride: Int[Array, ""]) -> Any:
        """All that frames with these sensors, sampled every `stride` ticks, have in common."""
        return layout

    def estimate(self, state: State, plan: Any, window: Window) -> Estimate:
        """The field for each frame of a window, given what `prepare` returned."""
        raise NotImplementedError

    def draw(self, key: PRNGKeyArray, state: State, plan: Any, window: Window) -> Float[Array, "time *point channel"]:
        """One possible field for each frame; a function of the key, the window and its times alone."""
        raise InputError(f"{type(self).__name__} draws no samples")

    def parameters(self, state: State) -> int:
        """How many numbers were learnt."""
        return sum(leaf.size for leaf in jax.tree.leaves(state))

    @property
    def draws_samples(self) -> bool:
        return type(self).draw is not Method.draw

    def evaluate(
        self, state: State, layout: Layout, batch: Batch, key: PRNGKeyArray | None = None, always: int = 0
    ) -> Any:
        """`estimate`, or with a key `draw`, for windows that differ in the sensors present; see `by_group`."""

        def prepare(shared: Any, group: Any) -> Any:
            _, state, layout = shared
            return self.prepare(state, layout.only(group[0]), *group[1:])

        def apply(shared: Any, plan: Any, window: Window) -> Any:
            key, state, _ = shared
            return self.estimate(state, plan, window) if key is None else self.draw(key, state, plan, window)

        return by_group(prepare, apply, self.block, (key, state, layout), batch.group, batch.window, always)

    def reconstruct(
        self, state: State, layout: Layout, readings: Readings, at: Int[ArrayLike, "frame"] | None = None
    ) -> Estimate:
        """The field at every frame, or at the rows in `at`. Works under jit, vmap and grad."""
        estimate = _apply(self, None, state, layout, *_checked(layout, readings, at))
        check_on_grid(layout, estimate.mean.shape[1:-1])
        return estimate

    def sample(
        self,
        key: PRNGKeyArray,
        state: State,
        layout: Layout,
        readings: Readings,
        at: Int[ArrayLike, "frame"] | None = None,
    ) -> Float[Array, "time *point channel"]:
        """One possible history of the field, given the readings."""
        field = _apply(self, key, state, layout, *_checked(layout, readings, at))
        check_on_grid(layout, field.shape[1:-1])
        return field


def check_plain(method: Method, layout: Layout) -> None:
    """For methods that take each reading to be the u and v of a point on one plane."""
    if layout.axes is not None or layout.position.shape[1] != 2:
        raise InputError(f"{type(method).__name__} takes level sensors on one plane, with u and v alone; use flow_gp")


def _checked(layout: Layout, readings: Readings, at: Int[ArrayLike, "frame"] | None) -> tuple[Readings, Any]:
    if not isinstance(readings, tuple):
        raise InputError("readings must be Readings(values, times)")
    values: Any = readings[0]
    times: Any = readings[1]
    expected = (*np.shape(times), *layout.active.shape)
    if np.shape(values) not in ((*expected, 2), (*expected, 3)) or len(expected) != 2 or not expected[0]:
        raise InputError(
            f"readings must be [time, sensor, 2], or 3 with w, for one layout and at least one time: "
            f"got {np.shape(values)} for times {np.shape(times)} and positions {layout.position.shape}"
        )
    times = times - times[0] if _traced(times) else from_zero(times)
    values = values if isinstance(values, jax.Array) or _traced(values) else as_readings(values)
    return Readings(jnp.asarray(values, jnp.float32), jnp.asarray(times, jnp.float32)), _rows(at, len(times))


def _traced(values: Any) -> bool:
    return isinstance(values, jax.core.Tracer)


def _rows(at: Int[ArrayLike, "frame"] | None, count: int) -> Int[ArrayLike, "frame"] | None:
    """Row numbers from 0; negative ones count from the end."""
    if at is None:
        return None
    rows: Any = at if _traced(at) else np.asarray(at)
    if rows.ndim != 1 or not rows.size or rows.dtype.kind not in "iu":
        raise InputError(f"`at` must be a list of one or more row numbers, not {rows.dtype} of shape {rows.shape}")
    if not _traced(rows) and (outside := (rows < -count) | (rows >= count)).any():
        raise InputError(f"`at` asks for row {rows[outside][0]}, and the readings have rows 0 to {count - 1}")
    rows = rows.astype(np.int32)
    return rows + count * (rows < 0).astype(np.int32)


@functools.partial(tuned_jit, static_argnums=0)
def _apply(method: Method, key: PRNGKeyArray | None, state: State, layout: Layout, readings: Readings, at: Any) -> Any:
    batch = windows(readings, layout.rows(readings.values.shape[2]), method.memory(state), at)
    result = method.evaluate(state, layout, batch, key)
    if at is None:
        return result
    inside = (at >= 0) & (at < len(readings.times))  # traced rows could not be checked
    return jax.tree.map(lambda x: jnp.where(inside.reshape(-1, *[1] * (x.ndim - 1)), x, jnp.nan), result)
