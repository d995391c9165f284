"""A model and the sensors of one site, and the way from readings there to the training data's units and back."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int
from pydantic import NonNegativeFloat, PositiveFloat

from wr_jax._internal import traces
from wr_jax._internal.grouping import by_group
from wr_jax._internal.settings import Settings
from wr_jax.data.directions import bearing
from wr_jax.errors import InputError
from wr_jax.gp import compass, wind_state
from wr_jax.gp.compass import Compass
from wr_jax.gp.prior import SPECTRUM_TICKS
from wr_jax.gp.wind_state import WindState
from wr_jax.methods import FlowGP, Method, SmoothedFlowGP, State
from wr_jax.model import Model
from wr_jax.sensors import Layout, Readings, history
from wr_jax.sensors.history import Window
from wr_jax.site import stuck
from wr_jax.site.installation import Sensors, as_sensors, site_layout

PAST_ROWS = 512  # history reaches at most this many rows, live and in bulk alike
# Below a share of a typical wind, time stops slowing. At the training data's own size, its own speed is typical.
TYPICAL_WIND, CALM = 8.0, 0.1
UNTIMED_TICK = 0.2  # seconds: for tracking the wind with a model whose training frames had no times
PATIENCE, PATIENCE_TICKS = 3.0, 20  # seconds that a reading may stand still; in a faster flow, this many ticks
WILDEST = 1e5  # a reading from here up is no wind, and would overflow what is carried to later rows
LEAD_STEP = 1.1  # a lead is rounded to whole ticks, and a long one to powers of this, so that few are factorised


class Site(Settings):
    """How the real roof relates to the training data."""

    length_scale: PositiveFloat = 1.0  # 200 for a model made at 1:200
    speed_scale: PositiveFloat | None = None  # by default, tracked from the readings
    window: PositiveFloat | None = None  # its time constant, in seconds; by default that adapts
    noise: NonNegativeFloat = 0.01  # a reading's error, as a share of the wind speed
    smooth: bool = False  # use later readings too
    ahead: NonNegativeFloat = 0.0  # give the wind this many seconds after each row


class Wind(NamedTuple):
    """In the readings' unit. Points that training never measured, and rows with no sensor present, are NaN."""

    mean: Float[Array, "... channel"]
    std: Float[Array, "... channel"] | None
    unusual: Bool[Array, "*time"]  # the readings are unlike anything in training
    speed_scale: Float[Array, "*time"]
    present: Bool[Array, "*time sensor"]  # neither absent nor stuck
    calm_or_dead: Bool[Array, "*time"]  # every sensor present has long given exact zeros
    wind_speed: Float[Array, "*time"]  # of the approaching wind, at the row itself
    wind_speed_std: Float[Array, "*time"]
    wind_direction: Float[Array, "*time"]  # where that comes from, in degrees clockwise from the grid's +y
    wind_direction_std: Float[Array, "*time"]

    @property
    def sensors(self) -> Int[Array, "*time"]:
        return self.present.sum(-1)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Predictor:
    """A model and the sensors of one site, as a pytree."""

    method: Method = dataclasses.field(metadata={"static": True})
    state: State
    layout: Layout
    compass: Compass
    blank: Float[Array, "*point channel"]  # 1, or NaN where nothing was measured
    tick: Float[Array, ""]  # site seconds in one of the prior's ticks, at a speed scale of 1
    tracking_tick: Float[Array, ""]  # the same, unless the model has no time scale
    training_tick: Float[Array, ""]  # the training data's seconds in one
    reference_speed: Float[Array, ""]  # the approaching wind at a speed scale of 1
    speed_scale: Float[Array, ""]  # NaN: from the readings
    window: Float[Array, ""]  # NaN: it adapts
    calm: Float[Array, ""]
    patience: Float[Array, ""]  # seconds that a reading may stand still
    ahead: Float[Array, ""] | None

    @property
    def row_shape(self) -> tuple[int, int]:
        return len(self.layout.active), self.blank.shape[-1]

    @property
    def smooths(self) -> bool:
        return isinstance(self.method, SmoothedFlowGP)


class Past(NamedTuple):
    """All that carries over from one row to the next."""

    readings: Readings  # the last rows, with times counted back from 0
    idle: stuck.Idle
    wind: wind_state.Filter
    clock: Float[Array, ""]  # in ticks, for samples


def _check_times(model: Model, site: Site) -> None:
    if site.smooth and site.ahead:
        raise InputError("a forecast cannot be smoothed; give --smooth or --ahead")
    if (site.smooth or site.ahead) and not isinstance(model.method, FlowGP):
        raise InputError(f"{type(model.method).__name__} knows nothing of time; --smooth and --ahead need flow_gp")
    if (site.smooth or site.ahead) and model.grid.time_unit != "s":
        raise InputError("--smooth and --ahead need a model that knows its time scale; fit it again with --frame-rate")


def predictor(model: Model, points: Sensors, site: Site = Site(), keep: bool = False) -> Predictor:
    """For `Sensor`s, or sensors at (x, y) or (x, y, z): the training grid's coordinates times the length scale.

    `keep` saves a traced program for later processes.
    """
    _check_times(model, site)
    prior, layout = model.prior, site_layout(model, as_sensors(points), site.length_scale, site.noise)
    typical = TYPICAL_WIND / max(float(prior.speed), 1e-6) if site.length_scale > 1 else 1.0
    # With no time scale to go by, a vanishing tick makes every row a frame on its own.
    timed = model.grid.time_unit == "s"
    tick = float(prior.tick) * site.length_scale if timed else 1e-12
    reals = (
        np.where(model.seen, 1, np.nan)[..., None].repeat(prior.channels, -1),
        tick,
        tick if timed else UNTIMED_TICK * typical,
        prior.tick,
        prior.speed if prior.reference_speed is None else prior.reference_speed,
        site.speed_scale or np.nan,
        site.window or np.nan,
        CALM * min(typical, site.speed_scale or np.inf),
        min(PATIENCE, PATIENCE_TICKS * tick / typical) if timed else PATIENCE,
        site.ahead or None,
    )
    return Predictor(
        SmoothedFlowGP(**dict(model.method)) if site.smooth else model.method,
        model.state,
        layout,
        (traces.kept(compass.of_layout, Compass) if keep else compass.of_layout)(prior, layout),
        *jax.device_put([x if x is None else np.asarray(x, np.float32) for x in reals]),
    )


def no_past(predictor: Predictor) -> Past:
    count, components = predictor.row_shape
    rows = 0 if predictor.method.memory(predictor.state) is None else PAST_ROWS
    blank: Any = np.full((rows, count, components), np.nan, np.float32), np.zeros(rows, np.float32), np.float32(0)
    idle = stuck.none_idle(count * (components - 1))
    return jax.device_put(Past(Readings(*blank[:2]), idle, wind_state.start(), blank[2]))


class Observed(NamedTuple):
    """Rows of a log, once the sensors have been judged and the wind tracked."""

    values: Float[Array, "time sensor component"]  # NaN where stuck
    steps: Float[Array, "time"]  # seconds since the row before
    wind: WindState
    calm_or_dead: Bool[Array, "time"]

    @property
    def apart(self) -> Float[Array, "time"]:
        """The steps, with a sudden change of speed as a gap: the rows before it are no history of those after."""
        return self.steps + 1e9 * self.wind.jumped.astype(np.float32)


def observe(
    predictor: Predictor,
    past: Past,
    values: Float[Array, "time sensor component"],
    steps: Float[Array, "time"],
    plan: compass.Plan | None = None,
) -> tuple[Past, Observed]:
    """`plan` is that of the readings present, if they are known to be the same in every row."""
    values = jnp.where(jnp.abs(values) < WILDEST, values, jnp.nan)
    idle, verdict = stuck.judge(past.idle, stuck.channels(values), steps, predictor.patience)
    values = stuck.without_stuck(values, verdict.present)
    sensed, used = history.sensed(values[..., :2], predictor.layout.rows(values.shape[2])[:, :2])
    if plan is None:
        fits = by_group(
            compass.prepare, lambda _, *rest: compass.fit(*rest), 2**20, predictor.compass, used, sensed, 256
        )
    else:
        fits = compass.fit(plan, sensed)
    count = used.astype(jnp.float32).sum((1, 2))

    def pace(scale: Float[Array, "time"]) -> Float[Array, "time"]:
        return jnp.where(count > 0, jnp.maximum(scale, predictor.calm), predictor.calm / CALM) / predictor.tracking_tick

    settings = predictor.window, predictor.speed_scale
    wind, state = wind_state.track(predictor.compass, past.wind, fits, count, steps, pace, *settings)
    return past._replace(idle=idle, wind=wind), Observed(values, steps, state, verdict.calm_or_dead)


def new_rows(
    predictor: Predictor, past: Past, rows: Observed, later: Observed | None = None
) -> tuple[Past, history.Batch]:
    """The rows with their history, in the training data's units. To smooth, `later` are the rows that follow."""
    scale, count = rows.wind.scale, len(rows.steps)
    tick, memory = predictor.tick / jnp.maximum(scale, predictor.calm), predictor.method.memory(predictor.state)
    known = rows if later is None else jax.tree.map(lambda *parts: jnp.concatenate(parts), rows, later)
    # Any gap longer than the memory is as good as another, and a short one keeps float32 times exact.
    longest = predictor.tick / predictor.calm * (1 if memory is None else 2 * memory.ticks[-1].astype(jnp.float32) + 2)
    times = jnp.cumsum(jnp.minimum(known.apart, longest))
    readings = jax.tree.map(lambda *parts: jnp.concatenate(parts), past.readings, Readings(known.values, times))
    at = len(past.readings.times) + jnp.arange(count, dtype=jnp.int32)
    batch = history.windows(
        readings, predictor.layout.rows(rows.values.shape[2]), memory and memory._replace(tick=tick), at, PAST_ROWS
    )
    clock = (past.clock + jnp.cumsum(rows.steps / tick % SPECTRUM_TICKS)) % SPECTRUM_TICKS
    values = batch.window.values / jnp.maximum(scale, 1e-9)[:, None, None, None]
    batch = batch._replace(window=Window(values, batch.window.depth, clock * predictor.training_tick, rows.wind.belief))
    last = slice(count, count + len(past.readings.times))
    kept = Readings(readings.values[last], readings.times[last] - times[count - 1])
    return past._replace(readings=kept, clock=clock[-1]), batch._replace(
        options=options(predictor, rows.wind.variant, tick)
    )


def options(predictor: Predictor, variant: Int[Array, "*time"], tick: Float[Array, "*time"]) -> tuple[Array, ...]:
    """What `FlowGP.prepare` takes beyond the contract: the variant and, for a forecast, the lead."""
    if predictor.ahead is None:
        return (variant,) if predictor.compass.margins is not None else ()
    power = jnp.round(jnp.log(jnp.minimum(predictor.ahead / tick, 200)) / np.log(LEAD_STEP).item())
    return variant, jnp.round(LEAD_STEP**power).astype(jnp.int32)


def speed_scale(rows: Observed, batch: history.Batch) -> Float[Array, "time"]:
    """NaN where no sensor is present."""
    return jnp.where(batch.present.any(1), rows.wind.scale, jnp.nan)


def at_site(predictor: Predictor, scale: Float[Array, "time"], field: Float[Array, "time *point channel"]) -> Array:
    return field * scale.reshape(-1, *[1] * predictor.blank.ndim) * predictor.blank[None]


def _with_drift(mean: Array, std: Array, variance: Float[Array, "time 2"]) -> Float[Array, "time *point channel"]:
    """The wind itself may turn and change before the time forecast: by these variances, in radians² and relative."""
    veer, surge = jnp.minimum(variance, 0.5).T.reshape(2, -1, *[1] * (mean.ndim - 1))
    across = jnp.concatenate([mean[..., 1::-1], mean[..., 2:]], -1)
    return jnp.sqrt(std**2 + veer * across**2 + surge * mean**2)


def as_wind(predictor: Predictor, estimate: Any, rows: Observed, batch: history.Batch) -> Wind:
    wind, scale, std = rows.wind, speed_scale(rows, batch), estimate.std
    if predictor.ahead is not None:
        std = _with_drift(estimate.mean, std, wind.drift * (predictor.ahead * wind.scale / predictor.tick)[:, None])
    mean, std = jax.tree.map(lambda field: at_site(predictor, scale, field), (estimate.mean, std))
    speed = scale * predictor.reference_speed
    direction = (jnp.where(scale > 0, x, jnp.nan) for x in (bearing(wind.direction), wind.direction_std))
    return Wind(
        mean, std, wind.unusual, scale, batch.present, rows.calm_or_dead, speed, speed * wind.scale_std, *direction
    )
