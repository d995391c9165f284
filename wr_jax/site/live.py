"""The wind one row at a time, as a pure function."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float

from wr_jax._internal.backend import quick_jit, take
from wr_jax.errors import InputError
from wr_jax.gp import compass
from wr_jax.sensors.readings import as_readings
from wr_jax.site.installation import with_channels
from wr_jax.site.wind import Past, Predictor, Wind, as_wind, new_rows, no_past, observe, options


class Live(NamedTuple):
    """The past, and the factorisations for the sensors, sampling rate and options last seen."""

    past: Past
    group: tuple[Array, ...]  # as in `Batch.group`
    plans: dict[str, Any]  # the method's, and the tracker's


@quick_jit
def _plans(predictor: Predictor, group: tuple[Array, ...]) -> dict[str, Any]:
    own = predictor.method.prepare(predictor.state, predictor.layout.only(group[0]), *group[1:])
    return {"method": own, "wind": compass.prepare(predictor.compass, group[0][:, :2])}


@quick_jit
def _try_step(predictor: Predictor, live: Live, row: Array) -> tuple[Past, Wind, tuple[Array, ...], Bool[Array, ""]]:
    """A step with the plans at hand; also the group that the row belongs to, and whether they are for another."""
    past, rows = observe(predictor, live.past, row[:-1].reshape(1, *predictor.row_shape), row[-1:], live.plans["wind"])
    past, batch = new_rows(predictor, past, rows)
    used, stride, *others = take(batch.group, 0)
    group = used, jnp.where(batch.window.depth[0] > 1, stride, live.group[1]), *others
    estimate = predictor.method.estimate(predictor.state, live.plans["method"], batch.window)
    stale = jnp.stack([(new != old).any() for new, old in zip(group, live.group, strict=True)]).any()
    return past, take(as_wind(predictor, estimate, rows, batch), 0), group, stale


def start(predictor: Predictor) -> Live:
    """What `step` needs before the first row."""
    if predictor.smooths:
        raise InputError("smoothing needs later readings, so it takes a finished log and no live feed")
    group = (
        predictor.layout.rows(predictor.row_shape[1]),
        jnp.int32(1),
        *options(predictor, jnp.int32(0), predictor.tick),
    )
    return Live(no_past(predictor), group, _plans(predictor, group))


def step(
    predictor: Predictor, live: Live, values: Float[ArrayLike, "sensor component"], elapsed: ArrayLike
) -> tuple[Live, Wind]:
    """One row, `elapsed` seconds after the last. Pure, equal to `predict`, and usable inside jit or scan."""
    numpy: Any = jnp if any(isinstance(x, jax.core.Tracer) for x in (values, elapsed)) else np
    values = with_channels((as_readings if numpy is np else jnp.float32)(values), predictor.row_shape[1])
    if values.shape != predictor.row_shape:
        raise InputError(f"a row of readings must be {predictor.row_shape}, not {values.shape}")
    if numpy is np and not np.asarray(elapsed) >= 0:
        raise InputError(f"the time since the last row must be 0 seconds or more, not {elapsed}")
    row = numpy.append(values, numpy.float32(numpy.minimum(elapsed, 1e9)))

    def again(tried: tuple[Live, Any]) -> tuple[Live, Any]:
        fresh = Live(live.past, group := tried[1][2], _plans(predictor, group))
        return fresh, _try_step(predictor, fresh, row)

    # Other sensors give another speed, and so perhaps other lags: it takes two more tries at most.
    # Branching on the host, where that is possible, saves copying the plans at every row.
    tried = live, _try_step(predictor, live, row)
    if isinstance(tried[1][3], jax.core.Tracer):
        tried = jax.lax.fori_loop(0, 2, lambda _, tried: jax.lax.cond(tried[1][3], again, lambda x: x, tried), tried)
    else:
        while tried[1][3]:
            tried = again(tried)
    return tried[0]._replace(past=tried[1][0]), tried[1][1]
