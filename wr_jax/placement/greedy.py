"""Place whole sensors where they most reduce the expected error, then improve the set by exchange.

The error is the flow prior's posterior variance, with sensor history, averaged over wind directions.
The search is NumPy, because its sets change size at every step.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from wr_jax import sensors
from wr_jax.backend import one_blas_thread
from wr_jax.errors import InputError
from wr_jax.fields import Grid
from wr_jax.flow import covariance, prior
from wr_jax.placement.constraints import Constraints
from wr_jax.sensors import Layout

MAX_CANDIDATES, PASSES = 400, 4
NOISE_FLOOR = 0.01  # of the reference wind: no layout should depend on better readings than that


class Placement(NamedTuple):
    layout: Layout  # the installed sensors first
    counts: Int[np.ndarray, "count"]
    errors: Float[np.ndarray, "count"]  # expected RMSE over the target with that many sensors


@jax.jit
def _joint(
    learnt: prior.Prior, component: Array, sites: Layout, points: Array, lags: Array, drift: Array
) -> covariance.Joint:
    view = prior.view(learnt, component)
    shape = view.mean.shape[:2]
    where = covariance.geometry(
        sites, jnp.asarray(sensors.cells(shape))[points], max(shape), view.shape.taper, lags, len(view.table)
    )
    return prior.sensed(view, sites, where, lags, points)[1](drift)


@dataclasses.dataclass
class _Posterior:
    """Given the chosen sites: each site's covariance with the target and with itself, for every direction."""

    among: Float[np.ndarray, "direction site reading all"]  # the prior's; `all` is site * reading
    cross: Float[np.ndarray, "direction site reading entry"]
    own: Float[np.ndarray, "direction site reading reading"]
    variance: float  # summed over directions and entries
    chosen: list[int]

    def gains(self) -> Float[np.ndarray, "site"]:
        gains = np.zeros(self.own.shape[1])
        free = np.setdiff1d(np.arange(len(gains)), self.chosen)
        gram = (self.cross @ self.cross.swapaxes(2, 3))[:, free]
        gains[free] = np.linalg.solve(self.own[:, free], gram).trace(axis1=2, axis2=3).sum(0)
        return gains

    def toggle(self, site: int, prior_cross: Float[np.ndarray, "direction site reading entry"]) -> None:
        """Add a site, or take it away: what it knows beyond the others leaves, or returns to, the covariances."""
        sign, others = 1 if site in self.chosen else -1, [s for s in self.chosen if s != site]
        directions, _, width = self.own.shape[:3]
        order = [*others, site]
        rows = self.among[:, order].reshape(directions, len(order) * width, -1)
        block = rows.reshape(*rows.shape[:2], -1, width)[:, :, order].reshape(*rows.shape[:2], -1).astype(float)
        last = np.linalg.solve(block, np.eye(block.shape[1])[None, :, -width:]).swapaxes(1, 2)
        whiten = np.linalg.solve(np.linalg.cholesky(last[..., -width:]), last)
        at_sites = (whiten @ rows).swapaxes(1, 2)
        at_target = whiten @ prior_cross[:, order].reshape(*rows.shape[:2], -1)
        # Only this large product is in float32. The site blocks are nearly singular, and would drift in it.
        self.cross += (at_sites.astype(np.float32) @ (sign * at_target).astype(np.float32)).reshape(self.cross.shape)
        at_sites = at_sites.reshape(self.own.shape)
        self.own += sign * at_sites @ at_sites.swapaxes(2, 3)
        self.variance += sign * float((at_target**2).sum())
        self.chosen = others if sign > 0 else order


class _Search:
    def __init__(
        self,
        learnt: prior.Prior,
        grid: Grid,
        usable: Bool[np.ndarray, "y x"],
        rules: Constraints,
        noise: float,
        compass: bool,
    ) -> None:
        cells, self.installed = sensors.cells(grid.shape), len(rules.installed)
        allowed = rules.allowed(grid, usable)
        nearby = prior.spread_out(allowed & rules.wanted(grid, usable) & bool(rules.target), MAX_CANDIDATES // 4)
        candidates = cells[np.union1d(prior.spread_out(allowed, MAX_CANDIDATES), nearby)]
        self.position = np.concatenate([rules.installed_at(grid), candidates])
        self.clash = rules.clashes(grid.coordinates(self.position))
        targets = prior.spread_out(rules.wanted(grid, usable), prior.TARGET_POINTS)
        level = jnp.float32(max(noise, NOISE_FLOOR * float(learnt["speed"])))
        sites = Layout(jnp.asarray(self.position, jnp.float32), jnp.ones(len(self.position), bool), level)
        lags = np.concatenate([learnt["ticks"][:1], learnt["ticks"][2:4]])  # enough history to favour upwind sites
        trained = (learnt["transform"] == 0) & (learnt["regimes"]["doubt"][learnt["regime"]] == 0)
        joints = [_joint(learnt, c, sites, targets, lags, rules.drift(grid)) for c in np.flatnonzero(trained | compass)]
        count, width = len(self.position), 2 * len(lags)
        by_site = np.arange(count * width).reshape(len(lags), count, 2).swapaxes(0, 1).reshape(count, width)
        among = np.stack([np.asarray(joint.among)[np.ix_(by_site.ravel(), by_site.ravel())] for joint in joints])
        self.prior_cross = np.stack([np.asarray(joint.cross)[by_site] for joint in joints])
        among = (among + among.swapaxes(1, 2)) / 2  # exactly symmetric, or taking a site away would not undo adding it
        blocks = np.arange(count * width).reshape(count, width)
        own = among[:, blocks[..., None], blocks[:, None]].astype(float)
        variance = sum(float(joint.variance.sum()) for joint in joints)
        self.state = _Posterior(
            among.reshape(len(joints), count, width, -1), self.prior_cross.copy(), own, variance, []
        )
        self.move_to(range(self.installed))

    def move_to(self, sites: Sequence[int]) -> None:
        for site in [s for s in self.state.chosen if s not in sites] + [s for s in sites if s not in self.state.chosen]:
            self.state.toggle(site, self.prior_cross)

    def error(self) -> float:
        return (max(self.state.variance, 0) / self.prior_cross[:, 0, 0].size) ** 0.5

    def add_best(self) -> bool:
        """False if the spacing leaves no room."""
        free = ~self.clash[self.state.chosen].any(0)
        if free.any():
            self.state.toggle(int(np.where(free, self.state.gains(), -np.inf).argmax()), self.prior_cross)
        return bool(free.any())

    def pack(self, count: int) -> None:
        """The best sites can crowd each other out; rows or columns filled in order leave the most room."""
        packings = []
        for order in (np.lexsort(self.position.T), np.lexsort(self.position.T[::-1])):
            packings.append(packed := list(range(self.installed)))
            for site in order:
                packed += [] if self.clash[site, packed].any() else [int(site)]
        if len(best := max(packings, key=len)) < count:
            raise InputError(f"found room for only {len(best)} of {count} sensors under these constraints; relax one")
        self.move_to(best[:count])

    def exchange(self) -> None:
        for _ in range(PASSES):
            before = self.state.variance
            for site in [s for s in self.state.chosen if s >= self.installed]:
                self.state.toggle(site, self.prior_cross)
                self.add_best()
            if self.state.variance > 0.997 * before:
                break


@one_blas_thread()
def greedy(
    learnt: prior.Prior,
    grid: Grid,
    counts: Sequence[int],
    constraints: Constraints = Constraints(),
    *,
    usable: Bool[np.ndarray, "y x"] | None = None,
    noise: float = 0.0,
    compass: bool = True,
    look_ahead: int = 0,
) -> list[Placement]:
    """A placement for each count, which includes the installed sensors, in the grid's units.

    With `compass`, it serves every direction that the declared symmetry gives, and otherwise only those in
    the training runs. The errors go on for `look_ahead` more sensors, as far as there is room.
    """
    usable = np.ones(grid.shape, bool) if usable is None else usable
    installed = len(constraints.installed)
    sensors.check_count(max(counts), installed + int(constraints.allowed(grid, usable).sum()))
    if min(counts) < max(installed, 1):
        raise InputError(
            f"{installed} sensors are installed, so the count, which includes them, cannot be {min(counts)}"
        )
    search = _Search(learnt, grid, usable, constraints, noise, compass)
    errors, layouts = {installed: search.error()} if installed else {}, {}
    for count in range(max(installed, 1), min(max(counts) + look_ahead, sensors.MAX_SENSORS) + 1):
        if count > installed and not search.add_best():
            if count > max(counts):
                break
            search.pack(count)
        if count in counts:
            search.exchange()
            layouts[count] = sensors.layout(search.position[search.state.chosen], noise=noise)
        errors[count] = search.error()
    # The prior is optimistic about data that it has not seen, by a factor that validation measured.
    tried = np.asarray(learnt["layouts"]["active"]).sum(1)
    optimism = np.interp(list(errors), np.sort(tried), np.asarray(learnt["optimism"])[np.argsort(tried)])
    return [Placement(layouts[count], np.array(list(errors)), optimism * list(errors.values())) for count in counts]
