"""From the angles that runs are labelled with, in any convention, to where the wind blows."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy
from jaxtyping import Float, Int

from wr_jax.data import fields
from wr_jax.data.fields import Run
from wr_jax.errors import InputError

SNAP = 15.0  # degrees: a fitted zero this close to an axis is that axis
SECTOR, SECTOR_FRAMES = 22.5, 40  # a turning run is cut into sectors; the least frames that make one


def turn(a: Any, b: Any) -> Any:
    """Degrees from a to b, within a half turn either way."""
    return (b - a + 180) % 360 - 180


def bearing(towards: Any) -> Any:
    """Where a wind comes from, clockwise from +y, given where it blows towards, from +x to +y. And the reverse."""
    return (270 - towards) % 360


def mean_angle(angles: Any) -> float:
    return float(np.degrees(np.angle(np.exp(1j * np.radians(angles)).sum())))


class Convention(NamedTuple):
    """How the user counts directions."""

    zero: float  # the bearing of the wind that is labelled 0
    clockwise: bool

    @classmethod
    def parse(cls, text: str) -> "Convention":
        if not (found := re.fullmatch(r"\s*([-+]?\d+\.?\d*)\s*,\s*(c?cw)\s*", text.lower())):
            raise InputError(f"angles are a bearing and cw or ccw, as in 0,cw; not {text!r}")
        return cls(float(found[1]) % 360, found[2] == "cw")

    def towards(self, label: Any) -> Any:
        return bearing(self.zero + (label if self.clockwise else -label))

    def __str__(self) -> str:
        sense = "clockwise" if self.clockwise else "anticlockwise"
        return (
            f"At 0 degrees the wind comes from {self.zero:g} degrees clockwise of +y, and angles run {sense} "
            f"(--angles {self.zero:g},{'cw' if self.clockwise else 'ccw'})."
        )


def flow_angle(moments: fields.Statistics) -> float:
    u, v = moments.average(moments.mean)[:2]
    return float(np.degrees(np.arctan2(v, u)))


def _oddest(runs: Sequence[Run], flows: Sequence[float], way: Convention) -> tuple[str, float]:
    """The run whose mean flow is furthest from its label, in words; and by how many degrees."""
    pairs = zip(runs, flows, strict=True)
    off, name, flow = max(
        (abs(turn(way.towards(run.direction), flow)), run.name, flow)
        for run, flow in pairs
        if run.direction is not None
    )
    return f"{name}: its mean flow comes from {bearing(flow):.0f} degrees clockwise of +y", off


def convention(runs: Sequence[Run], flows: Sequence[float]) -> Convention | None:
    """The declared one, or the one that best fits the runs' flow angles. None if the labels are not angles."""
    pairs = [(run.direction, flow) for run, flow in zip(runs, flows, strict=True) if run.direction is not None]
    if runs[0].angles or not pairs:
        return Convention.parse(runs[0].angles) if runs[0].angles else None
    labels, found = np.transpose(pairs)

    def miss(way: Convention) -> float:
        return float(np.sqrt(np.mean(turn(way.towards(labels), found) ** 2)))

    def fitted(clockwise: bool) -> Convention:
        zero = mean_angle(bearing(found) - (labels if clockwise else -labels))
        axis = 90 * round(zero / 90)
        return Convention((axis if abs(zero - axis) < SNAP else round(zero)) % 360, clockwise)

    best = min(map(fitted, (False, True)), key=lambda way: miss(way) + (way.zero % 90 > 0) * SNAP)
    if miss(best) <= max(SNAP, np.sqrt(np.mean(turn(mean_angle(found), found) ** 2)) / 2):
        return best
    if runs[0].steady:
        raise InputError(
            f"{_oddest(runs, flows, best)[0]}, and no way of counting angles fits all the names; "
            "the wind must turn and the geometry stay. If the names are right, give --angles"
        )
    return None


def headings(runs: Sequence[Run], flows: Sequence[float]) -> list[float]:
    """Where each run's wind blows towards: by its label, or else as its mean flow does."""
    way = convention(runs, flows)
    return [
        flow if way is None or run.direction is None else way.towards(run.direction)
        for run, flow in zip(runs, flows, strict=True)
    ]


def remarks(runs: Sequence[Run]) -> list[str]:
    """How the directions were understood, and what is odd about them."""
    moments = [fields.statistics([run[:: -(-len(run) // 500)]]) for run in runs]
    flows, speeds = [*map(flow_angle, moments)], np.array([one.speed for one in moments]) + 1e-12
    if all(run.direction is None for run in runs):
        return []
    if not (way := convention(runs, flows)):
        return ["The names fit no way of counting angles, so each run's direction is that of its mean flow."]
    (odd, off), ratios = _oddest(runs, flows, way), np.abs(np.log(speeds / np.median(speeds)))
    lines = [str(way), *([f"Warning: {odd}, {off:.0f} from what its name says."] if off > 60 else [])]
    if ratios.max() > np.log(1.6):
        lines.append(
            f"Warning: the wind in {runs[ratios.argmax()].name} is far from the others' speed; all need the same."
        )
    return lines


@dataclasses.dataclass(frozen=True)
class _Chosen:
    """Some frames of a run, each times a factor. They stay on disk if they are there."""

    run: Run
    rows: Int[np.ndarray, "time"]
    factor: Float[np.ndarray, "time"]

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.rows), *self.run.grid.field_shape

    def __getitem__(self, frames: slice) -> "_Chosen":
        return _Chosen(self.run, self.rows[frames], self.factor[frames])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return (self.run.take(self.rows).T * self.factor).T


def _sectors(run: Run, speed: float | None) -> list[Run]:
    assert run.directions is not None
    square = np.concatenate([np.nan_to_num(chunk**2).reshape(len(chunk), -1).sum(1) for chunk in run.chunks()])
    envelope = np.sqrt(scipy.ndimage.gaussian_filter1d(square, max(25, len(run) / 50), mode="nearest")) + 1e-12
    factor = np.sqrt(square.mean()) / envelope * (speed / fields.statistics([run]).speed if speed else 1)
    sector = np.round(run.directions / SECTOR) * SECTOR % 360
    found = []
    for centre in np.unique(sector[np.isfinite(sector)]):
        if len(rows := np.flatnonzero(sector == centre)) >= SECTOR_FRAMES:
            field = _Chosen(run, rows, factor[rows].astype(np.float32))
            found.append(
                dataclasses.replace(run, field=field, times=run.times[rows], direction=float(centre), directions=None)
            )
    if not found:
        raise InputError(
            f"{run.name}: its wind stays in no sector of {SECTOR:g} degrees for {SECTOR_FRAMES} frames; "
            "if these are steady cases, give each a file of its own"
        )
    return found


def by_sector(runs: Sequence[Run]) -> list[Run]:
    """With each run that turns cut into one for each sector. Its slow changes of speed are divided out."""
    fixed = [run for run in runs if run.directions is None]
    speed = fields.statistics(fixed).speed if 0 < len(fixed) < len(runs) else None
    return [part for run in runs for part in ([run] if run.directions is None else _sectors(run, speed))]
