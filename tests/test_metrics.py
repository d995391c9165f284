import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats
from skimage.metrics import structural_similarity

import wr_jax as wr


def planes(*fields):
    return zip(
        *(np.moveaxis(field.astype(float), -1, 1).reshape(-1, *field.shape[1:3]) for field in fields), strict=True
    )


@given(st.integers(0, 2**31), st.sampled_from([(15, 15), (8, 21)]), st.sampled_from([0, 0.3, 50]))
def test_scores_match_scikit_image_and_numpy(seed, shape, offset):
    rng = np.random.default_rng(seed)
    truth = np.float32(rng.normal(offset, 0.1, (3, *shape, 2)))
    guess = np.float32(truth + rng.normal(0, 0.05, truth.shape))
    expected = np.mean(
        [
            (
                structural_similarity(o, p, data_range=np.ptp(o)),
                min(np.mean((o - p) ** 2) / abs(o.mean() * p.mean()), 1000),
                np.mean((p / o >= 0.5) & (p / o <= 2) | (abs(o) <= 0.005) & (abs(p) <= 0.005)),
                np.exp(np.log((o / p)[(o > 0) & (p > 0)]).mean()),
            )
            for o, p in planes(truth, guess)
        ],
        0,
    )
    got = wr.score(truth, guess)
    np.testing.assert_allclose([got[name] for name in ("ssim", "nmse", "fac2", "mg")], expected, rtol=1e-3)
    assert got["rmse"] == pytest.approx(np.sqrt(np.mean((truth - guess) ** 2)), rel=1e-4)


def test_missing_points_and_constant_frames_are_skipped():
    rng = np.random.default_rng(0)
    truth, guess = rng.normal(1, 0.2, (2, 2, 9, 12, 2)).astype(np.float32)
    holed = truth.copy()
    holed[:, :, 10:] = np.nan
    assert wr.score(holed, guess) == pytest.approx(
        jax.tree.map(float, wr.score(truth[:, :, :10], guess[:, :, :10])), rel=1e-4
    )
    truth[1] = 3
    assert wr.score(truth, guess)["ssim"] == pytest.approx(float(wr.score(truth[:1], guess[:1])["ssim"]), rel=1e-4)


def test_edge_cases_of_the_definitions():
    ones = np.ones((1, 7, 7, 2), np.float32)
    assert wr.score(-ones, -2 * ones)["mg"] == 1
    assert wr.score(2 * ones, ones)["mg"] == pytest.approx(2)
    assert wr.score(ones, 0 * ones)["nmse"] == 1000
    assert wr.score(0.004 * ones, -0.004 * ones)["fac2"] == 1


def test_crps_is_its_integral_and_true_intervals_cover():
    ones, law = np.ones((1, 7, 7, 2)), stats.norm(0.2, 0.5)
    integral = integrate.quad(lambda x: law.cdf(x) ** 2, -9, 1)[0] + integrate.quad(lambda x: law.sf(x) ** 2, 1, 9)[0]
    assert wr.score(ones, 0.2 * ones, 0.5 * ones)["crps"] == pytest.approx(integral, rel=1e-4)
    truth = np.random.default_rng(0).normal(size=(700, 7, 7, 2))
    got = wr.score(truth, 0 * truth, 0 * truth + 1)
    assert (got["coverage50"], got["coverage90"]) == pytest.approx((0.5, 0.9), abs=0.005)


def test_fields_of_other_shapes_are_refused():
    truth = np.ones((3, 8, 8, 2))
    for guess in (truth[0], truth[:2], wr.Estimate(truth)):
        with pytest.raises(wr.InputError, match="one shape"):
            wr.score(truth, guess)
