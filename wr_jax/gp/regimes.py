"""Which wind regimes the prior has: those in the data, their symmetric images, and any between them."""

from collections.abc import Sequence
from typing import NamedTuple

from wr_jax.data.directions import mean_angle, turn
from wr_jax.data.symmetry import Transform

SAME, NEIGHBOUR, WIDE_GAP, WIDEST_GAP = 7.0, 55.0, 36.0, 100.0  # degrees


class Image(NamedTuple):
    """A run as one transform sees it."""

    run: int
    transform: int


class Regime(NamedTuple):
    angle: float
    members: list[Image]
    neighbours: list[Image]
    seen: bool = True  # False for one that fills a gap between directions, from the runs on both sides


class Component(NamedTuple):
    """A regime as one transform sees it."""

    angle: float
    regime: int
    transform: int


def find(
    angles: Sequence[float], labels: Sequence[float | None], group: Sequence[Transform]
) -> tuple[list[Regime], list[Component]]:
    """From where each run's wind blows towards, and its label. Runs with no label are grouped by their angle."""
    for label in {*labels} - {None}:
        alike = [run for run, other in enumerate(labels) if other == label]
        shared = mean_angle([angles[run] for run in alike])
        angles = [shared if run in alike else angle for run, angle in enumerate(angles)]

    clusters: list[tuple[float, list[Image]]] = []
    for index, transform in enumerate(group):
        for run, label in enumerate(labels):
            angle = transform.direction(angles[run])
            if index == 0 and label is not None:
                homes = [c for c in clusters if labels[c[1][0].run] == label]
            else:
                homes = sorted(
                    (c for c in clusters if abs(turn(c[0], angle)) < 2 * SAME),
                    key=lambda c: abs(turn(c[0], angle)),
                )
            if homes:
                homes[0][1].append(Image(run, index))
            else:
                clusters.append((angle, [Image(run, index)]))
    clusters = [
        (mean_angle([group[image.transform].direction(angles[image.run]) for image in members]), members)
        for _, members in clusters
    ]

    regimes, gaps = [], []
    for angle, members in (c for c in clusters if c[1][0].transform == 0):
        neighbours = []
        for side in (1, -1):
            others = [(side * turn(angle, a) % 360, images) for a, images in clusters if images is not members]
            distance, images = min(others, default=(360, []))
            neighbours += images if distance < NEIGHBOUR else []
            if WIDE_GAP < distance < WIDEST_GAP:
                gaps.append(Regime(angle + side * distance / 2, members + images, [], seen=False))
        regimes.append(Regime(angle, members, neighbours))

    components = [Component(regime.angle, index, 0) for index, regime in enumerate(regimes)]

    def add(regime: int, transform: int, angle: float) -> bool:
        if new := all(abs(turn(angle, other.angle)) > SAME for other in components):
            components.append(Component(angle, regime, transform))
        return new

    for gap in [None, *gaps]:
        if gap and add(len(regimes), 0, gap.angle):
            regimes.append(gap)
        for index, regime in enumerate(regimes):
            for image, transform in enumerate(group):
                add(index, image, transform.direction(regime.angle))
    return regimes, components
