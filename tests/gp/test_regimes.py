import numpy as np
import pytest

import wr_jax as wr
from wr_jax.data import symmetry
from wr_jax.gp import regimes

SQUARE = symmetry.group(wr.Grid((0, 1), (0, 1), symmetry="square"))


def find(degrees, labels, group):
    return regimes.find(list(degrees), labels, group)


def test_an_eighth_of_the_compass_covers_it_whatever_the_labels():
    found, components = find([1, 23, 44], [270, 247.5, 225], SQUARE)
    np.testing.assert_allclose(np.sort([(c.angle + 5) % 360 - 5 for c in components]), np.arange(16) * 22.5, atol=1)
    assert [len(regime.members) for regime in found] == [2, 1, 2]


def test_a_wide_gap_gets_a_regime_and_unlabelled_runs_are_grouped_by_their_wind():
    found, _ = find([0, 2, 45], [None] * 3, SQUARE[:1])
    assert [(round(regime.angle), regime.seen) for regime in found] == [(1, True), (45, True), (23, False)]


@pytest.mark.parametrize("transform", SQUARE)
def test_transforms_move_points_and_vectors_together(transform):
    line = np.arange(-2.0, 3)
    grid = wr.Grid(line, line, z=(1, 4), channels=("u", "v", "w"))
    cloud = wr.Cloud(np.random.default_rng(0).permutation(grid.points), channels=grid.channels)
    for domain in (grid, cloud):
        np.testing.assert_allclose(transform.on(domain)(domain.points), domain.points, atol=1e-6)
    u, v, _ = transform.on(grid)(np.tile([np.cos(0.3), np.sin(0.3), 0], (50, 1)))[0]
    assert np.degrees(np.arctan2(v, u)) % 360 == pytest.approx(transform.direction(np.degrees(0.3)))


def test_symmetry_is_never_assumed_and_must_fit_the_grid(patch, save_npz):
    folder = save_npz(patch[:1])
    assert wr.read_runs(folder)[0].grid.symmetry == "none"
    with pytest.raises(wr.InputError, match="does not have the symmetry 'square'"):
        wr.read_runs(folder, symmetry="square")
