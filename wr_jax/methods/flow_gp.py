"""A Gaussian process whose mean and covariance are learnt from the flow.

It is a mixture. Each wind regime appears twice: with the sensors where they are said to be, and with
them up to a cell off. The readings' evidence weighs these, and weighs them all against a stationary
kernel; where that wins, the answer is Kriging's, and `Estimate.fallback` says so.
"""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray
from pydantic import Field, PositiveFloat

from wr_jax import history, kernels, sensors
from wr_jax.backend import einsum, matmul, take
from wr_jax.fields import Run
from wr_jax.flow import covariance, prior
from wr_jax.history import Memory, Window
from wr_jax.methods import kriging
from wr_jax.methods.contract import Estimate, Method, Monitor, State
from wr_jax.sensors import Layout

MISPLACED, STRANGE = -1.5, -3.0  # log prior odds that the sensors are off, and that no regime applies
STATIONARY_LENGTH = 0.27  # in grid sides
HISTORY_DISCOUNT = 0.5
NEGLIGIBLE = 3e-3  # a component with less weight than this is skipped
INTERPOLATION = 0.05  # of a reading's slack: what bilinear interpolation misses between grid points


class Plan(NamedTuple):
    parts: covariance.Conditioned  # stacked over (component, placed or misplaced)
    mean: Float[Array, "part entry"]
    expected: Float[Array, "part reading"]  # the mean at the sensors
    stationary: tuple[Float[Array, "reading reading"], Float[Array, "1"]]  # whitening, for its evidence
    wild: Float[Array, ""]  # the spread of readings that have no pattern at all, as from faulty wiring
    kriging: kriging.Plan
    width: Float[Array, ""]
    layout: Layout
    lags: Int[Array, "lag"]


class Evidence(NamedTuple):
    innovations: Float[Array, "part time n"]
    gustiness: Float[Array, "part time"]
    weight: Float[Array, "part time"]  # among the learnt parts
    fallback: Float[Array, "time"]


def _weighted_sum(term: Callable[[Array], Any], weight: Float[Array, "part time"], zero: Any) -> Any:
    """The sum of `term(part)` over the parts that have any weight."""

    def add(total: Any, part: Array) -> tuple[Any, None]:
        return jax.lax.cond(
            weight[part].max() > 0, lambda: jax.tree.map(jnp.add, total, term(part)), lambda: total
        ), None

    return jax.lax.scan(add, zero, jnp.arange(len(weight)))[0]


class FlowGP(Method):
    history: bool = True  # False: single frames, like the paper's methods
    lags: tuple[PositiveFloat, ...] = Field(default=(), max_length=12)  # seconds; by default they follow the flow
    regimes: bool = True  # False: one Gaussian for all the training directions
    rank: int = Field(default=prior.RANK, ge=1, le=1024)  # spatial modes

    block: ClassVar[int] = 256 * 256

    def fit(self, key: PRNGKeyArray, runs: Sequence[Run], layouts: Layout, monitor: Monitor | None = None) -> State:
        lags = (self.lags or None) if self.history else ()
        return {
            "prior": prior.learn(runs, layouts, self.rank, lags, self.regimes),
            "kriging": kriging.Kriging().fit(key, runs, layouts),
        }

    def flow(self, state: State) -> State:
        return state

    def memory(self, state: State) -> Memory | None:
        return Memory(state["prior"]["tick"], state["prior"]["ticks"]) if self.history else None

    def prepare(self, state: State, layout: Layout, stride: Int[Array, ""]) -> Plan:
        plain = kriging.Kriging().prepare(state["kriging"], layout, stride)
        learnt, memory = state["prior"], self.memory(state)
        shape, ticks = learnt["basis"].shape[1:3], learnt["regimes"]["table"].shape[1]
        lags = jnp.zeros(1, jnp.int32) if memory is None else history.lags(memory, stride)
        where = covariance.geometry(layout, sensors.cells(shape), max(shape), learnt["shape"]["taper"], lags, ticks)
        between_points = (1 - (sensors.corners(layout.position, shape)[1] ** 2).sum(1)).repeat(2)

        def component(index: Array) -> Any:
            view = prior.view(learnt, index)
            expected, joint = prior.sensed(view, layout, where, lags)
            return jax.lax.map(
                lambda drift: (covariance.condition(joint(drift), len(lags)), view.mean.ravel(), expected),
                jnp.stack([INTERPOLATION * between_points, jnp.ones_like(expected)]),
            )

        stacked = jax.lax.map(component, jnp.arange(len(learnt["regime"])))
        parts, mean, expected = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), stacked)
        rivals = self._stationary(state, layout), learnt["speed"] / 2**0.5 + 1e-6
        return Plan(parts, mean, expected, *rivals, plain, prior.width(learnt, layout), layout, lags)

    def _stationary(self, state: State, layout: Layout) -> tuple[Array, Array]:
        """A flow about which only its speed and its roughness are known."""
        moments, used = state["kriging"], layout.active.astype(jnp.float32)
        spread = (moments["variance"] + (moments["mean"] - moments["mean"].mean((0, 1), keepdims=True)) ** 2).mean()
        smooth = kernels.matern(layout.position, layout.position, max(moments["mean"].shape[:2]) * STATIONARY_LENGTH)
        among = (spread * smooth + state["prior"]["speed"] ** 2 / 2) * jnp.outer(used, used)
        among += jnp.diag(
            1 - used + used * (layout.noise**2 + 1e-3 * spread + 1e-5 * state["prior"]["speed"] ** 2 + 1e-12)
        )
        return covariance.whitening(jnp.kron(among, jnp.eye(2, dtype=jnp.float32)), 1)

    def evidence(self, plan: Plan, window: Window) -> Evidence:
        frames, lags = window.values.shape[:2]
        values, count = (
            window.values.reshape(frames, lags, -1),
            2 * plan.layout.active.astype(jnp.float32).sum(),
        )
        centred = (values[None] - plan.expected[:, None, None]).reshape(len(plan.mean), frames, -1)
        there = (jnp.arange(lags)[None] < window.depth[:, None]).repeat(values.shape[2], 1)
        innovations = jnp.where(there[None], einsum("ptb,pab->pta", centred, plan.parts.whiten), 0)
        squares = (innovations**2).reshape(len(plan.mean), frames, lags, -1).sum(3)
        odds = jnp.tile(jnp.float32([0, MISPLACED]), len(plan.mean) // 2)[:, None] - jnp.log(len(plan.mean) / 2)
        seen = count * window.depth[None].astype(jnp.float32)
        evidence = covariance.log_evidence(squares.sum(2), seen, plan.parts.log_scale[:, window.depth - 1])
        now = covariance.log_evidence(squares[..., 0], count, plan.parts.log_scale[:, :1])
        # History speaks for a regime, at a discount since its lags share their errors of model. It says little
        # about placement: a misplaced sensor's readings are as smooth in time as any.
        past = (evidence - now).reshape(-1, 2, frames).mean(1).repeat(2, 0) * HISTORY_DISCOUNT
        now += odds
        weight = jnp.maximum(jax.nn.softmax(now + past, 0) - NEGLIGIBLE, 0)

        # The stationary kernel has no model of time, so the contest with it is on this frame alone.
        whiten, log_scale = plan.stationary
        plain = covariance.log_evidence((matmul(values[:, 0], whiten.T) ** 2).sum(1), count, log_scale)
        wild = covariance.log_evidence(((values[:, 0] / plan.wild) ** 2).sum(1), count, count * jnp.log(plan.wild))
        fallback = jax.nn.sigmoid(STRANGE + jnp.logaddexp(plain, wild) - jax.nn.logsumexp(now, 0))
        return Evidence(
            innovations,
            covariance.gustiness(squares.sum(2), seen),
            weight / weight.sum(0, keepdims=True),
            fallback,
        )

    def estimate(self, state: State, plan: Plan, window: Window) -> Estimate:
        return self._blend(state, plan, window, self.evidence(plan, window))

    def _blend(self, state: State, plan: Plan, window: Window, evidence: Evidence) -> Estimate:
        plain = kriging.Kriging().estimate(state["kriging"], plan.kriging, window)
        reference = plain.mean.reshape(len(plain.mean), -1)  # moments about it do not cancel in float32

        def moments(part: Array) -> tuple[Array, Array]:
            offset = plan.mean[part][None] + matmul(evidence.innovations[part], plan.parts.gain[part]) - reference
            variance = plan.parts.variance[part][window.depth - 1] * evidence.gustiness[part][:, None] * plan.width**2
            weight = (evidence.weight[part] * (1 - evidence.fallback))[:, None]
            return weight * offset, weight * (variance + offset**2)

        start = jnp.zeros_like(reference), evidence.fallback[:, None] * plan.kriging.std.reshape(1, -1) ** 2
        offset, square = (x.reshape(plain.mean.shape) for x in _weighted_sum(moments, evidence.weight, start))
        return Estimate(
            plain.mean + offset,
            jnp.sqrt(jnp.maximum(square - offset**2, 1e-6 * square + 1e-20)),
            evidence.fallback,
        )

    def draw(self, key: PRNGKeyArray, state: State, plan: Plan, window: Window) -> Float[Array, "time y x 2"]:
        """The estimate, plus the error that it would make on a made-up flow with the regime's spectrum.

        That flow is a sum of waves with random amplitudes, so a sample is a function of time and needs no state.
        """
        learnt, evidence = state["prior"], self.evidence(plan, window)
        estimate = self._blend(state, plan, window, evidence)
        weight = evidence.weight.reshape(-1, 2, len(window.times)).sum(1)
        turns = jnp.arange(prior.SPECTRUM_TICKS // 2, dtype=jnp.float32)[None] / prior.SPECTRUM_TICKS

        def waves(ticks: Float[Array, "time"]) -> Array:
            return jnp.exp(2j * jnp.pi * (turns * (ticks % prior.SPECTRUM_TICKS)[:, None]).astype(jnp.complex64))

        def unit_error(component: Array) -> Float[Array, "time entry"]:
            basis, part = prior.view(learnt, component).basis, take(plan.parts, 2 * component)
            spectrum = learnt["regimes"]["spectrum"][learnt["regime"][component]]
            sensed = jax.lax.complex(*matmul(spectrum, covariance.at_sensors(basis, plan.layout)[None]))
            lagged = (waves(-plan.lags.astype(jnp.float32)).T[..., None] * sensed[:, None]).reshape(len(sensed), -1)
            guess = matmul(matmul(jnp.concatenate([lagged.real, lagged.imag]), part.whiten.T), part.gain)
            error = matmul(spectrum.reshape(len(guess), -1), basis.reshape(len(basis), -1)) - guess
            amplitude = jax.lax.complex(
                *jax.random.normal(jax.random.fold_in(key, component), (2, *turns.shape), jnp.float32)
            )
            signal = amplitude * waves(window.times / learnt["tick"])
            unit = matmul(
                jnp.concatenate([signal.real, -signal.imag], 1),
                error / jnp.sqrt((error**2).sum(0, keepdims=True) + 1e-30),
            )
            return jnp.sqrt(weight[component])[:, None] * unit

        unit = _weighted_sum(unit_error, weight, jnp.zeros((len(window.times), plan.mean.shape[1]), jnp.float32))
        return estimate.mean + estimate.std * unit.reshape(estimate.mean.shape)
