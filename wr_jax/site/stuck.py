"""A dead anemometer often goes on logging one value, such as 0, which would pass for a calm."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

STUCK_ROWS = 16  # in which another sensor's reading changed and this one's did not


class Idle(NamedTuple):
    last: Float[Array, "sensor 2"]
    rows: Int[Array, "sensor"]


def none_idle(sensors: int) -> Idle:
    return Idle(np.full((sensors, 2), np.nan, np.float32), np.zeros(sensors, np.int32))  # type: ignore[arg-type]


def drop_stuck(idle: Idle, values: Float[Array, "time sensor 2"]) -> tuple[Idle, Float[Array, "time sensor 2"]]:
    """NaN for each sensor from the row at which it counts as stuck, until its reading changes."""

    def one(idle: Idle, row: Float[Array, "sensor 2"]) -> tuple[Idle, Array]:
        changed = jnp.isfinite(row).all(1) & (row != idle.last).any(1)
        rows = jnp.where(changed, 0, jnp.minimum(idle.rows + changed.any().astype(jnp.int32), STUCK_ROWS))
        return Idle(jnp.where(changed[:, None], row, idle.last), rows), rows == STUCK_ROWS

    idle, stuck = jax.lax.scan(one, idle, values)
    return idle, jnp.where(stuck[..., None], jnp.nan, values)
