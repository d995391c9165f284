"""Drawing fields and sensors, without pyplot and its global state."""

from typing import Any

import numpy as np
from jaxtyping import ArrayLike, Float
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from wr_jax.fields import Grid


def subplots(rows: int, columns: int, size: tuple[float, float], **options: Any) -> tuple[Figure, Any]:
    """Panels of `size` inches each, with room beside them for a legend or a colour bar."""
    figure = Figure((size[0] * columns + 1.4, size[1] * rows + 0.4), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def map_size(grid: Grid, width: float) -> tuple[float, float]:
    return width, 0.2 + width * float(np.clip(np.ptp(grid.y) / np.ptp(grid.x), 0.5, 1.6))


def scalar(axis: Axes, grid: Grid, values: Float[np.ndarray, "y x"], top: float | None, colours: str) -> Any:
    axis.set(aspect="equal", xticks=[], yticks=[])
    return axis.pcolormesh(grid.x, grid.y, values, vmin=0, vmax=top, cmap=colours, shading="nearest")


def flow(axis: Axes, grid: Grid, field: Float[np.ndarray, "y x 2"], top: float | None = None) -> Any:
    """Speed in colour, under about eight arrows a side."""
    image = scalar(axis, grid, np.linalg.norm(field, axis=-1), top, "viridis")
    rows, columns = (slice(n // 16, None, -(-n // 8)) for n in grid.shape)
    u, v = np.moveaxis(field[rows, columns], -1, 0)
    axis.quiver(
        grid.x[columns],
        grid.y[rows],
        u,
        v,
        color="white",
        pivot="mid",
        scale=9 * (image.norm.vmax or 1),
        width=0.008,
    )
    return image


def mark(axis: Axes, grid: Grid, position: Float[ArrayLike, "sensor 2"]) -> None:
    axis.scatter(
        *grid.coordinates(position).T, s=26, color="red", edgecolors="white", linewidths=0.8, zorder=3
    )
