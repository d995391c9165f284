import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import signal

import wr_jax as wr
from wr_jax.data import symmetry
from wr_jax.gp import tuning

UNET = {5: 0.1033, 15: 0.0559, 30: 0.0300}  # the authors' RMSE on the roof


def uniform(count):
    return wr.layout(wr.uniform((15, 15), count).position, slots=30)


@pytest.mark.parametrize("count", UNET)
def test_it_beats_the_authors_unet_with_honest_intervals(roof, roof_model, scores, count):
    got = scores(roof_model.method, roof_model.state, uniform(count), roof.test)
    assert got["rmse"] < 0.81 * UNET[count] and 0.87 <= got["coverage90"] <= 0.93


def test_a_declared_symmetry_covers_the_compass(roof, roof_model, scores):
    turn = symmetry.Transform(swap=True, flip_x=True)
    images = [turn.on(run.grid)(run.load().reshape(len(run), -1, 2)).reshape(run.field.shape) for run in roof.test]
    turned = [dataclasses.replace(run, field=image) for run, image in zip(roof.test, images, strict=True)]
    layout = uniform(25)  # the same under a quarter turn
    plain, other = (scores(roof_model.method, roof_model.state, layout, runs)["rmse"] for runs in (roof.test, turned))
    assert other == pytest.approx(plain, rel=0.02)


def test_misplaced_sensors_are_noticed(roof, roof_model, scores):
    moved = wr.perturb(jax.random.key(0), uniform(30), (15, 15))
    ours = scores(roof_model.method, roof_model.state, moved, roof.test, told=uniform(30))
    kriging = wr.Kriging().fit(None, roof.training, uniform(30))
    assert ours["rmse"] < 0.75 * scores(wr.Kriging(), kriging, moved, roof.test, told=uniform(30))["rmse"]


def test_it_falls_back_as_well_as_kriging_does_on_unseen_directions_and_says_so(roof, scores):
    runs, method = wr.rooftop_runs("none"), wr.FlowGP()
    state, kriging = (m.fit(None, runs[:3], [uniform(count) for count in UNET]) for m in (method, wr.Kriging()))
    for count in UNET:
        ours = scores(method, state, uniform(count), runs[3:])
        assert ours["rmse"] < 1.05 * scores(wr.Kriging(), kriging, uniform(count), runs[3:])["rmse"]
    known, strange = (
        method.reconstruct(state, uniform(15), wr.Readings(wr.read(run.load(), uniform(15)), run.times)).fallback.mean()
        for run in (runs[0], runs[-1])
    )
    assert known < 0.05 and strange > 0.9


@pytest.mark.parametrize("declared", ["none", "square"])
def test_sensors_along_one_edge_do_not_vouch_for_a_regime_in_an_unmeasured_wind(scores, declared):
    runs = wr.rooftop_runs(declared)
    layouts = [wr.layout(wr.pod_qr(runs[:3], count).position, slots=30) for count in (5, 10)]
    state, kriging = (method.fit(None, runs[:3], layouts) for method in (wr.FlowGP(), wr.Kriging()))
    for layout in layouts:
        ours = scores(wr.FlowGP(), state, layout, runs[3:])
        assert ours["rmse"] < 1.05 * scores(wr.Kriging(), kriging, layout, runs[3:])["rmse"]


def test_samples_have_the_stated_spread_and_the_true_error_s_coherence(roof, roof_model):
    run, layout = roof.test[0][:200], wr.uniform((15, 15), 5)
    args = roof_model.state, layout, wr.Readings(wr.read(run.load(), layout), run.times)
    mean, std, _ = roof_model.method.reconstruct(*args)
    samples = jax.vmap(lambda key: roof_model.method.sample(key, *args))(jax.random.split(jax.random.key(0), 24))
    drawn, true = np.asarray(samples - mean), np.asarray(run.load() - mean)[None]
    assert np.sqrt(np.mean((drawn / std) ** 2)) == pytest.approx(1, abs=0.1)
    for axis, shift in ((1, 5), (2, 2), (3, 2)):
        ours, theirs = (np.mean(e * np.roll(e, shift, axis)) / np.mean(e**2) for e in (drawn, true))
        assert ours == pytest.approx(theirs, abs=0.15) and ours > 0.2


def test_a_travelling_signal_is_read_from_upwind_history(scores):
    """Each column repeats its upwind neighbour a frame later, so with lags one sensor knows them all."""
    source = signal.lfilter([0.7], [1, -0.7], np.random.default_rng(0).normal(size=(3002, 2)), axis=0)
    field = np.stack([source[2 - column : 3002 - column] for column in range(3)], 1)[:, None].repeat(2, 1)
    run, layout = wr.Run(np.float32(field), np.arange(3000) * 0.005, wr.Grid((0, 1, 2), (0, 1))), wr.layout([(0, 0)])
    with_lags, without = (
        scores(method, method.fit(None, [run[:2000]], wr.stack([layout])), layout, [run[2000:]])["rmse"]
        for method in (wr.FlowGP(lags=(0.005, 0.01)), wr.FlowGP(history=False))
    )
    best_without = source.std() * np.sqrt((0 + (1 - 0.7**2) + (1 - 0.7**4)) / 3)
    assert without == pytest.approx(best_without, rel=0.08) and with_lags < 0.2 * without


def test_its_error_is_differentiable_in_the_sensor_positions(small_model, patch):
    model, run = small_model("flow_gp"), patch[1][:12]

    @jax.jit
    @jax.value_and_grad
    def error(position):
        layout = wr.layout(position)
        estimate = model.method.reconstruct(model.state, layout, wr.Readings(wr.read(run.load(), layout), run.times))
        return ((estimate.mean - run.load()) ** 2).mean()

    position, nudge = jnp.array([(1.4, 2.5), (4.6, 6.3)]), jnp.zeros((2, 2)).at[0, 1].set(0.02)
    assert error(position)[1][0, 1] == pytest.approx(
        float(error(position + nudge)[0] - error(position - nudge)[0]) / 0.04, rel=0.05
    )


def test_tuning_takes_a_missing_validation_reading_for_an_absent_sensor(small_model, patch):
    prior, layout = small_model("flow_gp").prior, wr.layout([(1, 1), (5, 2), (3, 6)])
    regime, targets, lags = prior.component(0)[0], np.arange(63), np.int32([0, 1])
    history = patch[1].load().reshape(300, 63, 2)[[[9, 8], [50, 49]]]

    def errors(history, layout, most):
        block = tuning.Block(regime.mean, regime.lagged_covariance[None], regime.truncation_variance, history)
        trial = tuning._trial(prior.mesh, prior.basis, targets, lags, block, layout)
        found = tuning._errors(
            prior.mesh, targets, lags, prior.hyperparameters, np.ones(1, np.float32), trial, most=most
        )
        return np.delete(found[:, 0], [20, 21], 1)

    holed = history.copy()
    holed[0, :, 10] = np.nan
    absent = layout._replace(active=np.array([False, True, True]))
    np.testing.assert_allclose(errors(holed, layout, 16), errors(history, absent, 0), atol=1e-3)
