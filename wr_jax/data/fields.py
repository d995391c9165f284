"""Runs of velocity fields, and their statistics."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from wr_jax.data.domain import PLANAR, Domain
from wr_jax.data.grid import Grid
from wr_jax.errors import InputError

CHUNK_VALUES = 2**23  # values read at a time from a run, which may be on disk
VALIDATION_SHARE, VALIDATION_GAP = 0.18, 0.02
MIN_TRAINING_FRAMES = 10
DEVIATIONS = ("u_std", "v_std", "w_std")
TURBULENCE = ("k", *DEVIATIONS, "epsilon", "omega")


@dataclasses.dataclass(frozen=True, eq=False)
class Run:
    """One record of the flow. `field` is NaN where missing, and in memory or on disk.

    It is [time, y, x, channel] on a plane, [time, z, y, x, channel] with heights, and [time, point, channel] if
    scattered.
    """

    field: Any
    times: Float[np.ndarray, "time"]
    grid: Domain
    name: str = "run"
    direction: float | None = None
    remarks: tuple[str, ...] = ()  # what its file stated, and what was assumed
    # A steady case is one frame, the mean, with some of `TURBULENCE` at each point.
    turbulence: Mapping[str, Float[np.ndarray, "*point"]] = dataclasses.field(default_factory=dict)
    directions: Float[np.ndarray, "time"] | None = None  # of a run that turns, counted like `direction`
    angles: str = ""  # how directions are counted, as in "0,cw"; by default that is fitted
    reference_speed: float | None = None  # of the approaching wind

    def __post_init__(self) -> None:
        object.__setattr__(self, "times", np.asarray(self.times, float))
        expected = (self.times.size, *self.grid.field_shape)
        if tuple(self.field.shape) != expected or self.times.ndim != 1:
            raise InputError(f"{self.name}: the field is {tuple(self.field.shape)}, but its axes give {expected}")
        if not len(self):
            raise InputError(f"{self.name}: there are no frames")
        wrong = ~np.isfinite(self.times) | ~(np.diff(self.times, prepend=-np.inf) > 0)
        if wrong.any():
            raise InputError(f"{self.name}: time does not increase at frame {wrong.argmax() + 1}")
        if self.directions is not None and np.shape(self.directions) != self.times.shape:
            raise InputError(f"{self.name}: it has {len(self)} frames, and {np.size(self.directions)} directions")

    @property
    def steady(self) -> bool:
        return bool(self.turbulence.keys() & {"k", *DEVIATIONS})

    def __len__(self) -> int:
        return len(self.times)

    @property
    def entries(self) -> int:
        """Values in a frame."""
        return self.grid.size * len(self.grid.channels)

    def __getitem__(self, frames: slice) -> "Run":
        start, stop, step = frames.indices(len(self))
        directions = None if self.directions is None else self.directions[frames]
        field, times = self.field[start:stop:step], self.times[frames]
        return dataclasses.replace(self, field=field, times=times, directions=directions)

    def load(self) -> Float[np.ndarray, "time *point channel"]:
        return np.asarray(self.field, np.float32)

    def take(self, rows: Int[np.ndarray, "row"]) -> Float[np.ndarray, "row *point channel"]:
        """These frames, in ascending order, reading no more than a chunk at a time."""
        groups = np.split(rows, np.flatnonzero(np.diff(rows // max(1, CHUNK_VALUES // self.entries))) + 1)
        return np.concatenate([self[some[0] : some[-1] + 1].load()[some - some[0]] for some in groups])

    def chunks(self) -> Iterator[Float[np.ndarray, "time *point channel"]]:
        step = max(1, CHUNK_VALUES // self.entries)
        for start in range(0, len(self), step):
            yield self[start : start + step].load()


def as_runs(runs: Run | Sequence[Run]) -> list[Run]:
    runs = [runs] if isinstance(runs, Run) else list(runs)
    if not runs or not all(isinstance(run, Run) for run in runs):
        raise InputError("runs must be one or more of what read_runs or from_arrays returns")
    return runs


@dataclasses.dataclass(frozen=True)
class _Part:
    """Some of each frame of a field, which stays on disk if it is there."""

    whole: Any
    index: tuple[Any, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.whole.shape[0], *np.broadcast_to(0, self.whole.shape[1:])[self.index].shape

    def __getitem__(self, frames: slice) -> "_Part":
        return _Part(self.whole[frames], self.index)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        step = max(1, CHUNK_VALUES // int(np.prod(self.whole.shape[1:])))
        chunks = (np.asarray(self.whole[start : start + step]) for start in range(0, self.whole.shape[0], step))
        return np.concatenate([chunk[:, *self.index] for chunk in chunks])


def _part(field: Any, index: tuple[Any, ...]) -> Any:
    return field[:, *index] if isinstance(field, np.ndarray) else _Part(field, index)


def horizontal(run: Run) -> Run:
    """Without w."""
    if run.grid.channels == PLANAR:
        return run
    return dataclasses.replace(run, field=_part(run.field, np.s_[..., :2]), grid=run.grid.replace(channels=PLANAR))


def at_level(run: Run, height: float) -> Run:
    """One plane of a grid with heights."""
    levels = run.grid.z if isinstance(run.grid, Grid) else ()
    away = np.abs(np.subtract(levels, height))
    if not levels or away.min() > 0.01 * np.diff(levels).min():
        has = f"its levels are {', '.join(f'{z:.9g}' for z in levels)}" if levels else "it is not a grid with levels"
        raise InputError(f"{run.name}: there is no level at z = {height:g}; {has}")
    level = int(away.argmin())
    turbulence = {name: values[level] for name, values in run.turbulence.items()}
    return dataclasses.replace(
        run, field=_part(run.field, (level,)), grid=run.grid.replace(z=()), turbulence=turbulence
    )


def check_planar(runs: Sequence[Run], who: str) -> Grid:
    """The grid, if the runs are u and v on one plane."""
    grid = runs[0].grid
    if runs[0].steady:
        raise InputError(f"{runs[0].name}: {who} needs frames in time, and this is a steady case; use flow_gp")
    if not isinstance(grid, Grid):
        raise InputError(f"{runs[0].name}: {who} needs a grid, and these points are scattered; use flow_gp")
    if grid.z:
        raise InputError(f"{runs[0].name}: {who} needs one plane; choose it with --level Z, or use flow_gp")
    if grid.channels != PLANAR:
        raise InputError(f"{runs[0].name}: {who} takes u and v alone; read the runs with components='uv'")
    return grid


def planar(runs: Sequence[Run], who: str) -> list[Run]:
    """The runs as the paper's methods take them, with a remark if w was left out."""
    note = (f"w was left out, as {who} takes u and v alone.",) if runs[0].grid.channels != PLANAR else ()
    runs = [dataclasses.replace(horizontal(run), remarks=run.remarks + note) for run in runs]
    check_planar(runs, who)
    return runs


class Statistics(NamedTuple):
    """Moments over time at each point; zero where a point was never seen."""

    mean: Float[np.ndarray, "*point channel"]
    variance: Float[np.ndarray, "*point channel"]
    coverage: Float[np.ndarray, "*point"]  # share of frames in which the point has a value
    weights: Float[np.ndarray, "*point"]

    @property
    def seen(self) -> Bool[np.ndarray, "*point"]:
        return self.coverage > 0

    def average(self, field: Float[np.ndarray, "*point channel"]) -> Float[np.ndarray, "channel"]:
        """Over the area, or the volume, that was seen."""
        return np.average(field[self.seen], 0, self.weights[self.seen])

    @property
    def speed(self) -> float:
        """Root-mean-square speed: the reference wind, of which noise levels are a share."""
        return float(np.sqrt(self.average(self.mean**2 + self.variance).sum()))

    @property
    def sites(self) -> Bool[np.ndarray, "*point"]:
        return sites(self.coverage)


def sites(coverage: Float[np.ndarray, "*point"]) -> Bool[np.ndarray, "*point"]:
    """Points measured often enough to put a sensor on: half as often as the best."""
    return coverage >= coverage.max() / 2


def statistics(runs: Sequence[Run]) -> Statistics:
    count, total, squares = np.zeros((3, *runs[0].grid.field_shape))
    for run in runs:
        for chunk in run.chunks():
            if (present := np.isfinite(chunk)).all():
                count += len(chunk)
            else:
                count, chunk = count + present.sum(0), np.where(present, chunk, 0)
            total += chunk.sum(0, dtype=float)
            squares += np.einsum("t...,t...->...", chunk, chunk, dtype=float)
    if not count.any():
        raise InputError(f"{runs[0].name}: every value is missing")
    mean = total / np.maximum(count, 1)
    variance = np.maximum(squares / np.maximum(count, 1) - mean**2, 0)
    coverage = count.min(-1) / sum(map(len, runs))
    return Statistics(mean, variance, coverage, runs[0].grid.weights.reshape(coverage.shape))


def is_still(run: Run) -> bool:
    """Whether every frame is the same."""
    first = run[:1].load()
    alike = (np.allclose(chunk, first, 1e-6, 0, equal_nan=True) for chunk in run[:: max(1, len(run) // 7)].chunks())
    return all(alike) and all(np.allclose(chunk, first, 1e-6, 0, equal_nan=True) for chunk in run.chunks())


def check_unsteady(runs: Sequence[Run]) -> None:
    """Gusts are learnt from how the frames differ."""
    if any(run.steady for run in runs):
        steady, other = (next((run for run in runs if run.steady == wanted), runs[0]) for wanted in (True, False))
        raise InputError(
            f"{other.name}: it gives no k, and {steady.name} does; give steady cases alone, or frames alone"
        )
    if still := next(filter(is_still, runs), None):
        raise InputError(
            f"{still.name}: its wind never varies; give frames in time, or the mean with k or u_std and v_std "
            "beside it, or --turbulence-intensity"
        )


def split_in_time(run: Run, first: float, gap: float) -> tuple[Run, Run]:
    """The first share of a run, and what follows a gap after it."""
    if len(run) < MIN_TRAINING_FRAMES:
        raise InputError(
            f"{run.name}: {len(run)} frames are too few to learn from and hold some out; "
            f"{MIN_TRAINING_FRAMES} is the least"
        )
    return run[: round(first * len(run))], run[round((first + gap) * len(run)) :]


def hold_out(runs: Sequence[Run]) -> tuple[list[Run], list[Run]]:
    """Training and validation blocks: the end of each run validates, after a gap."""
    pairs = [split_in_time(run, 1 - VALIDATION_SHARE - VALIDATION_GAP, VALIDATION_GAP) for run in runs]
    return [pair[0] for pair in pairs], [pair[1] for pair in pairs]


def frames(runs: Sequence[Run], at_most: int | None = None) -> Float[np.ndarray, "frame *point channel"]:
    """The frames of all the runs in one array, evenly thinned to about `at_most`."""
    step = -(-sum(map(len, runs)) // at_most) if at_most else 1
    return np.concatenate([run[::step].load() for run in runs])


def by_direction(runs: Sequence[Run]) -> dict[float | None, list[Run]]:
    """Runs grouped by wind direction, ascending; those with none come last, as one group."""
    directions = sorted({run.direction for run in runs}, key=lambda d: (d is None, d))
    return {direction: [run for run in runs if run.direction == direction] for direction in directions}
