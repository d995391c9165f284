import jax
import jax.numpy as jnp
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import wr_jax as wr
from wr_jax.gp import eddies, kernels
from wr_jax.gp.prior import Eddies, Regime
from wr_jax.sensors import Mesh
from wr_jax.sensors.operator import operator

LINE = np.arange(9) / 4
GRID = wr.Grid(LINE, LINE, z=LINE, channels=("u", "v", "w"))
SCALES = Eddies(jnp.ones(3), jnp.float32(50), jnp.float32(0.25 / eddies.CONVECTION), None)


def regime(mean, variance=1.0):
    return Regime(None, *(jnp.broadcast_to(jnp.float32(x), (729, 3)) for x in (mean, 0, 0, 0, variance)))


@jax.jit
def covariances(flow, position):
    mesh = Mesh.of(GRID)
    return eddies.covariances(flow, SCALES, mesh, operator(mesh, wr.layout(position), 3), jnp.array([0, 2, -3]), None)


def test_along_the_offset_it_is_gpjax_s_matern_and_it_conserves_mass(monkeypatch):
    monkeypatch.setattr(eddies, "SOLENOIDAL", 1.0)
    k = np.asarray(covariances.__wrapped__(regime(0), [(4, 4, 4)]).k_yf[0]).reshape(9, 9, 9, 3)
    smooth, rough = (kernels._correlation(name, [[1.0]], LINE[:, None], 1.0)[0] for name in ("Matern52", "Matern32"))
    np.testing.assert_allclose(k[4, 4, :, 0], (smooth + rough) / 2, atol=1e-4)
    slopes = np.array([np.gradient(k[..., channel], axis=2 - channel)[1:-1, 1:-1, 1:-1] for channel in range(3)])
    assert np.abs(slopes.sum(0)).mean() < 0.05 * np.abs(slopes[0]).mean()


def test_an_earlier_reading_speaks_of_the_place_downwind():
    k = np.asarray(covariances(regime((1, 0, 0)), jnp.full((1, 3), 4.0)).k_yf[::3]).reshape(3, 9, 9, 9, 3)
    assert k[:, 4, 4, :, 0].argmax(1).tolist() == [4, 6, 1]


@given(st.integers(0, 10**6))
def test_it_is_positive_definite_in_any_mean_flow(seed):
    rng = np.random.default_rng(seed)
    flow = regime(rng.normal(0, 2, (729, 3)), rng.uniform(0, 2, (729, 3)))
    found = covariances(flow, jnp.float32(rng.uniform(0, 8, (5, 3))))
    k_yy, k_yf = np.asarray(found.k_yy, float), np.asarray(found.k_yf, float)
    np.testing.assert_allclose(k_yy, k_yy.T, atol=1e-5)
    assert np.linalg.eigvalsh(k_yy)[0] > 0 and ((k_yf * np.linalg.solve(k_yy, k_yf)).sum(0) < found.k_ff * 1.001).all()


def test_its_waves_have_its_variance_and_correlation():
    _, amplitude = eddies.waves(regime(0, 2.0), SCALES, Mesh.of(GRID))
    flat = np.asarray(amplitude).reshape(len(amplitude), -1)
    exact = covariances(regime(0, 2.0), jnp.full((1, 3), 4.0)).k_yf[:3]
    assert np.abs(flat[:, 3 * 364 : 3 * 365].T @ flat - exact).mean() < 0.1
