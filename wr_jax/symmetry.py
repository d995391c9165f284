"""The mirror images and quarter turns that a declared symmetry allows. They are never assumed."""

from typing import NamedTuple, get_args

import numpy as np
from jaxtyping import Float

from wr_jax.errors import InputError, suggestion
from wr_jax.fields import Grid, Symmetry


class Transform(NamedTuple):
    """Swap x and y, then reverse x, then reverse y: each only if set."""

    swap: bool = False
    flip_x: bool = False
    flip_y: bool = False

    def field(self, field: Float[np.ndarray, "*batch y x 2"]) -> Float[np.ndarray, "*batch y x 2"]:
        if self.swap:
            field = field.swapaxes(-3, -2)[..., ::-1]
        along_x, along_y = -1 if self.flip_x else 1, -1 if self.flip_y else 1
        return field[..., ::along_y, ::along_x, :] * np.array([along_x, along_y], field.dtype)

    def direction(self, degrees: float) -> float:
        """Where a wind towards `degrees` (from +x, turning to +y) goes."""
        degrees = 90 - degrees if self.swap else degrees
        degrees = 180 - degrees if self.flip_x else degrees
        return (-degrees if self.flip_y else degrees) % 360


def group(grid: Grid) -> list[Transform]:
    """The transforms that the grid's symmetry declares, the identity first. Raises if the grid lacks it."""
    if grid.symmetry not in get_args(Symmetry):
        raise InputError(f"there is no symmetry {grid.symmetry!r}; {suggestion(grid.symmetry, get_args(Symmetry))}")
    swap = grid.symmetry == "square"
    flip_x, flip_y = (grid.symmetry in (mirror, "rectangle", "square") for mirror in ("mirror_x", "mirror_y"))
    dx, dy = np.diff(grid.x), np.diff(grid.y)
    for needed, a, b in ((flip_x, dx, dx[::-1]), (flip_y, dy, dy[::-1]), (swap, dx, dy)):
        if needed and (a.shape != b.shape or not np.allclose(a, b, rtol=0.05, atol=0)):
            raise InputError(f"its grid ({grid}) does not have the symmetry {grid.symmetry!r}")
    return [Transform(*map(bool, flags)) for flags in np.ndindex(1 + swap, 1 + flip_x, 1 + flip_y)]
