import numpy as np
import pytest

import wr_jax as wr
from wr_jax import symmetry
from wr_jax.flow import regimes

SQUARE = symmetry.group(wr.Grid((0, 1), (0, 1), symmetry="square"))


def find(degrees, labels, group):
    return regimes.find(np.stack([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))], 1), labels, group)


def test_an_eighth_of_the_compass_covers_it_whatever_the_labels():
    found, components = find([1, 23, 44], [270, 247.5, 225], SQUARE)
    np.testing.assert_allclose(np.sort([(c.angle + 5) % 360 - 5 for c in components]), np.arange(16) * 22.5, atol=1)
    assert [len(regime.members) for regime in found] == [2, 1, 2]


def test_a_wide_gap_gets_a_regime_and_unlabelled_runs_are_grouped_by_their_wind():
    found, _ = find([0, 2, 45], [None] * 3, SQUARE[:1])
    assert [(round(regime.angle), regime.seen) for regime in found] == [(1, True), (45, True), (23, False)]


@pytest.mark.parametrize("transform", SQUARE)
def test_transforms_move_points_and_vectors_together(transform):
    y, x = np.indices((5, 5)) - 2.0
    np.testing.assert_array_equal(transform.field(np.stack([x, y], -1)), np.stack([x, y], -1))
    u, v = transform.field(np.broadcast_to([np.cos(0.3), np.sin(0.3)], (5, 5, 2)))[0, 0]
    assert np.degrees(np.arctan2(v, u)) % 360 == pytest.approx(transform.direction(np.degrees(0.3)))


def test_symmetry_is_never_assumed_and_must_fit_the_grid(patch, save_npz):
    folder = save_npz(patch[:1])
    assert wr.read_runs(folder)[0].grid.symmetry == "none"
    with pytest.raises(wr.InputError, match="does not have the symmetry 'square'"):
        wr.read_runs(folder, symmetry="square")
