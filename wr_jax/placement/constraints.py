"""Where sensors may go, and what they are for."""

import numpy as np
from jaxtyping import Bool, Float
from pydantic import Field, NonNegativeFloat

from wr_jax import sensors
from wr_jax.errors import InputError
from wr_jax.fields import Grid, Rectangle
from wr_jax.settings import Settings


class Constraints(Settings):
    """All lengths are in the grid's unit, and rectangles are (x0, y0, x1, y1)."""

    keep_out: tuple[Rectangle, ...] = ()  # edges included, and widened by the tolerance
    installed: tuple[tuple[float, float], ...] = Field(default=(), max_length=sensors.MAX_SENSORS)  # (x, y); they stay
    spacing: NonNegativeFloat = 0.0  # least distance from a new sensor to any other
    target: Rectangle | None = None  # minimise the error here only
    tolerance: NonNegativeFloat = 0.0  # a sensor may be mounted this far off along each axis

    def allowed(self, grid: Grid, usable: Bool[np.ndarray, "y x"]) -> Bool[np.ndarray, "y x"]:
        for area in self.keep_out:
            if not grid.inside(area, self.tolerance + max(np.diff(grid.x).max(), np.diff(grid.y).max())).any():
                corners = ",".join(f"{corner:g}" for corner in area)
                raise InputError(f"the keep-out area {corners} is off the roof, which is {grid.extent}")
            usable = usable & ~grid.inside(area, self.tolerance)
        return usable

    def wanted(self, grid: Grid, usable: Bool[np.ndarray, "y x"]) -> Bool[np.ndarray, "y x"]:
        wanted = usable & grid.inside(self.target) if self.target else usable
        if not wanted.any():
            raise InputError(f"the target area holds no measured grid point; the roof is {grid.extent}")
        return wanted

    def installed_at(self, grid: Grid) -> Float[np.ndarray, "sensor 2"]:
        position = grid.position(np.reshape(self.installed, (-1, 2)))
        if np.isnan(position).any():
            raise InputError(
                f"installed sensor {np.isnan(position).any(1).argmax() + 1} is outside the grid: {grid.extent}"
            )
        return position

    def clashes(self, points: Float[np.ndarray, "site 2"]) -> Bool[np.ndarray, "site site"]:
        """Which pairs of (x, y) are too close; a point always clashes with itself. The installed ones come first."""
        points = np.concatenate([np.reshape(self.installed, (-1, 2)), points[len(self.installed) :]])
        distance = np.linalg.norm(points[:, None] - points, axis=-1)
        return (distance < self.spacing * (1 - 1e-9)) | (distance <= 1e-4 * distance.max())

    def drift(self, grid: Grid) -> np.float32:
        """The variance of a mounting error, as a share of that of a move by -1, 0 or 1 cells."""
        return np.float32(self.tolerance**2 / (np.diff(grid.x).mean() * np.diff(grid.y).mean()) / 2)
