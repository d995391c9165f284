import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import interpolate, spatial

import wr_jax as wr
from wr_jax import sensors


@given(st.integers(0, 2**31))
def test_readings_are_bilinear_and_the_fill_is_by_physical_distance(seed):
    rng = np.random.default_rng(seed)
    field, position = rng.normal(size=(2, 5, 8, 2)), rng.uniform(0, (4, 7), (6, 2))
    layout = wr.layout(position, slots=9)
    values = np.asarray(wr.read(field, layout))
    expected = interpolate.interpn((np.arange(5), np.arange(8)), field.transpose(1, 2, 0, 3), position)
    np.testing.assert_allclose(values[:, :6], expected.swapaxes(0, 1), atol=1e-5)
    assert np.isnan(values[:, 6:]).all()

    nearest = sensors.voronoi(layout, jnp.arange(8.0), 3 * jnp.arange(5.0)).nearest.ravel()
    points = sensors.cells((5, 8)) * (3, 1)
    distance = np.linalg.norm(points - position[nearest] * (3, 1), axis=1)
    np.testing.assert_allclose(distance, spatial.KDTree(position * (3, 1)).query(points)[0], rtol=1e-3)


def test_a_missing_neighbour_spoils_only_sensors_that_lean_on_it():
    field = np.ones((1, 4, 4, 2))
    field[0, 1, 2] = np.nan
    values = wr.read(field, wr.layout([(1, 1), (1, 1.5), (3, 3)]))
    assert np.isnan(values[0, :, 0]).tolist() == [False, True, False]


def test_perturbation_is_even_over_nine_moves_and_stays_on_the_grid():
    layout = wr.layout([(5, 5), (0, 14)])
    moved = jax.vmap(lambda key: wr.perturb(key, layout, (15, 15)).position)(jax.random.split(jax.random.key(0), 4500))
    moves, counts = np.unique(moved[:, 0] - 5, axis=0, return_counts=True)
    assert len(moves) == 9 and abs(moves).max() == 1 and abs(counts - 500).max() < 80
    assert moved.min() == 0 and moved.max() == 14


def test_noise_has_the_layout_s_level():
    noisy = sensors.add_noise(jax.random.key(0), jnp.zeros((5000, 1, 2)), wr.layout([(0, 0)], noise=0.3))
    assert noisy.std() == pytest.approx(0.3, rel=0.03)


def test_a_perturbed_layout_is_still_recognised(roof):
    layouts = [
        make(count)
        for make in (lambda k: wr.uniform((15, 15), k), lambda k: wr.pod_qr(roof.training, k))
        for count in (5, 10, 30)
    ]
    for index, layout in enumerate(layouts):
        assert sensors.closest(wr.stack(layouts), wr.perturb(jax.random.key(index), layout, (15, 15))) == index
