"""Place whole sensors where they most reduce the expected error, then improve the set by exchange.

The error is the prior's posterior variance, with sensor history, averaged over the area and the wind directions.
Of more than three lags it uses three, which span them.
The search is NumPy, because its sets change size at every step: it adds or removes one sensor's rows of the whitening
that `gp.posterior.condition` makes whole.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from wr_jax import sensors
from wr_jax._internal.backend import one_blas_thread, one_off_jit, quick_jit
from wr_jax.data.domain import Domain, spread_out
from wr_jax.errors import InputError
from wr_jax.gp import covariance
from wr_jax.gp.learning import TARGET_POINTS
from wr_jax.gp.posterior import condition
from wr_jax.gp.prior import Prior
from wr_jax.placement.constraints import Constraints
from wr_jax.sensors import Layout
from wr_jax.sensors.layouts import check_count
from wr_jax.sensors.operator import operator

MAX_READINGS, PASSES = 800, 4  # the first bounds the candidate sites, times their components
SEARCH_LAGS = 3  # enough history to favour upwind sites
NOISE_FLOOR = 0.01  # of the reference wind: no layout should depend on better readings than that


class Placement(NamedTuple):
    layout: Layout  # the installed sensors first
    points: Float[np.ndarray, "sensor axis"]  # the same as coordinates, without float32's rounding
    counts: Int[np.ndarray, "count"]
    errors: Float[np.ndarray, "count"]  # expected RMSE over the target with that many sensors


@quick_jit
def _joint(
    prior: Prior, component: Array, sites: Layout, targets: Array, lags: Array, misplacement: Array
) -> covariance.Joint:
    rows = operator(prior.mesh, sites, prior.channels)
    return covariance.of_component(prior, component, rows, lags, targets)(misplacement)


@one_off_jit
def _variance(joint: covariance.Joint) -> Float[Array, "entry"]:
    return condition(joint).variance[-1]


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
        prior: Prior,
        domain: Domain,
        usable: Bool[np.ndarray, "point"],
        rules: Constraints,
        noise: float,
        compass: bool,
        installed_noise: Sequence[float] = (),
    ) -> None:
        self.prior, self.installed, misplacement = prior, len(rules.installed), rules.misplacement(domain)
        self.measured = 2 if rules.two_axis else prior.channels
        self.position = np.concatenate([rules.installed_at(domain), self._candidates(domain, usable, rules)])
        self.clash = rules.clashes(domain.coordinates(self.position))
        wanted = rules.wanted(domain, usable)
        kept, stands_for = spread_out(domain.cells[wanted], TARGET_POINTS)
        targets, areas = np.flatnonzero(wanted)[kept], np.bincount(stands_for, domain.weights[wanted])
        areas = (areas / areas.mean()).astype(np.float32).repeat(prior.channels)
        noise = max(noise, NOISE_FLOOR * float(prior.speed))
        trained = (np.asarray(prior.transform) == 0) & np.asarray(prior.measured)
        components = np.flatnonzero(trained | compass).astype(np.int32)

        lags = np.asarray(prior.lags)
        lags = lags if len(lags) <= SEARCH_LAGS else lags[[0, len(lags) // 2, 3 * len(lags) // 4]]
        sites = self.layout(range(count := len(self.position)), noise)
        if len({*installed_noise, noise}) > 1:
            levels = np.maximum(installed_noise, NOISE_FLOOR * float(prior.speed))
            sites = sites._replace(noise=jnp.asarray(np.append(levels, [noise] * (count - len(levels))), jnp.float32))
        readings = np.arange(len(lags) * count * prior.channels).reshape(len(lags), count, -1)
        by_site = readings[..., : self.measured].swapaxes(0, 1).reshape(count, -1)
        among, cross, self.k_ff = [], [], []
        for component in components:
            joint = jax.device_get(_joint(prior, component, sites, targets, lags, misplacement))
            k_yy = joint.k_yy[np.ix_(by_site.ravel(), by_site.ravel())]
            among.append((k_yy + k_yy.T) / 2)  # exactly symmetric, or taking a site away would not undo adding it
            cross.append(joint.k_yf[by_site] * np.sqrt(areas))
            self.k_ff.append(joint.k_ff * areas)
        k_yy, self.prior_cross, blocks = np.stack(among), np.stack(cross), np.arange(by_site.size).reshape(count, -1)
        own = k_yy[:, blocks[..., None], blocks[:, None]].astype(float)
        self.state = _Posterior(
            k_yy.reshape(*own.shape[:3], -1), self.prior_cross.copy(), own, float(np.sum(self.k_ff)), []
        )
        self.move_to(range(self.installed))

    def _candidates(self, domain: Domain, usable: Bool[np.ndarray, "point"], rules: Constraints) -> np.ndarray:
        """Spread over where sensors may go, and more closely over the target."""
        points, most = rules.sites(domain, usable), MAX_READINGS // self.prior.channels
        cells, nearby = (
            domain.position(points),
            np.flatnonzero(domain.inside(rules.target, 0, points) if rules.target else []),
        )
        return cells[np.union1d(spread_out(cells, most)[0], nearby[spread_out(cells[nearby], most // 4)[0]])]

    def layout(self, sites: Sequence[int], noise: float) -> Layout:
        count, channels = len(sites), self.prior.channels
        layout = Layout(jnp.asarray(self.position[list(sites)], jnp.float32), jnp.ones(count, bool), jnp.float32(noise))
        rows = np.tile(np.arange(channels) < self.measured, (count, 1))
        return layout if self.measured == channels else layout.only(jnp.asarray(rows))

    def conditioned_error(self) -> float:
        """`error`, worked out afresh by the core, and so free of the updates' rounding."""
        chosen, (directions, sites, width) = self.state.chosen, self.state.own.shape[:3]
        count, total = len(chosen) * width, 0.0
        k_yy = self.state.among[:, chosen].reshape(directions, count, sites, width)[:, :, chosen]
        for among, cross, k_ff in zip(k_yy, self.prior_cross[:, chosen], self.k_ff, strict=True):
            parts: Any = np.zeros(count, np.float32), 0 * k_ff, among.reshape(count, -1), cross.reshape(count, -1), k_ff
            total += float(np.mean(_variance(covariance.Joint(*parts))))
        return (total / directions) ** 0.5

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
    prior: Prior,
    domain: Domain,
    counts: Sequence[int],
    constraints: Constraints = Constraints(),
    *,
    usable: Bool[np.ndarray, "*point"] | None = None,
    noise: float = 0.0,
    compass: bool = True,
    look_ahead: int = 0,
    installed_noise: Sequence[float] = (),
) -> list[Placement]:
    """A placement for each count, which includes the installed sensors, in the domain's units.

    With `compass`, it serves every direction that the declared symmetry gives, and otherwise only those in
    the training runs. The errors go on for `look_ahead` more sensors, as far as there is room.
    """
    usable = np.asarray(prior.mesh.seen) if usable is None else usable.ravel()
    installed = len(constraints.installed)
    check_count(max(counts), installed + len(constraints.sites(domain, usable)))
    if min(counts) < max(installed, 1):
        raise InputError(
            f"{installed} sensors are installed, so the count, which includes them, cannot be {min(counts)}"
        )
    search = _Search(prior, domain, usable, constraints, noise, compass, installed_noise)
    errors, layouts = {installed: search.error()} if installed else {}, {}
    for count in range(max(installed, 1), min(max(counts) + look_ahead, sensors.MAX_SENSORS) + 1):
        if count > installed and not search.add_best():
            if count > max(counts):
                break
            search.pack(count)
        if count in counts:
            search.exchange()
            chosen = search.state.chosen
            layouts[count] = search.layout(chosen, noise), domain.coordinates(search.position[chosen])
        errors[count] = search.conditioned_error() if count == max(counts) else search.error()
    # The prior is optimistic about data that it has not seen, by a ratio that validation measured.
    tried, ratios = np.asarray(prior.calibration.layouts.active).sum(1), np.asarray(prior.calibration.error_ratio)
    factors = np.interp(list(errors), np.sort(tried), ratios[np.argsort(tried)])
    return [Placement(*layouts[count], np.array(list(errors)), factors * list(errors.values())) for count in counts]
