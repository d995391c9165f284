"""Steady cases, runs that turn, and the angles that both are labelled with."""

import dataclasses

import numpy as np
import polars as pl
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import wr_jax as wr
from wr_jax.data import directions
from wr_jax.io.store import write_runs

X, Y = np.arange(4.0), np.arange(3.0)
U, V, K = np.random.default_rng(0).uniform(1, 2, (3, 3, 4)).round(3)
COLUMNS = {"x": np.tile(X, 3), "y": Y.repeat(4), "u": U.ravel(), "v": V.ravel()}


def csv(path, factor, **extra):
    pl.DataFrame(COLUMNS | {"u": factor * U.ravel()} | (extra or {"k": K.ravel()})).write_csv(path.with_suffix(".csv"))


def npz(path, factor):
    np.savez(path.with_suffix(".npz"), x=X, y=Y[::-1], u=factor * U[::-1], v=V[::-1], k=K[::-1])


def netcdf(path, factor):
    fields = {"u": factor * U, "v": V}
    variables = {name: (("x", "y"), 100 * x.T, {"units": "cm/s"}) for name, x in fields.items()}
    xr.Dataset(variables | {"TKE": (("y", "x"), 1e4 * K)}, {"x": X, "y": Y}).to_netcdf(path.with_suffix(".nc"))


def foam(path, factor):
    (folder := path / "postProcessing" / "roof" / "2000").mkdir(parents=True)
    places = COLUMNS["x"], COLUMNS["y"], np.ones(12)
    wind = factor * U.ravel(), V.ravel(), np.zeros(12)
    np.savetxt(folder / "U_roof.raw", np.transpose([*places, *wind]), header="U POINT_DATA 12\nx y z U_x U_y U_z")
    np.savetxt(folder / "k_roof.raw", np.transpose([*places, K.ravel()]), header="k POINT_DATA 12\nx y z k")


def vtk(path, factor):
    mesh = pytest.importorskip("pyvista").PolyData(np.stack([COLUMNS["x"], COLUMNS["y"], np.ones(12)], 1))
    mesh.point_data.update({"U": np.stack([factor * U.ravel(), V.ravel(), np.zeros(12)], 1), "k": K.ravel()})
    mesh.save(path.with_suffix(".vtp"))


@pytest.mark.parametrize("write", [csv, npz, netcdf, foam, vtk])
def test_every_format_gives_the_same_cases_and_a_store_keeps_them(tmp_path, write):
    (folder := tmp_path / "cases").mkdir()
    write(folder / "0deg", 1)
    write(folder / "30deg", 2)
    write_runs(tmp_path / "cases.nc", runs := wr.read_runs(folder))
    for found in (runs, wr.read_runs(tmp_path / "cases.nc")):
        assert [run.direction for run in found] == [0, 30] and found[0].grid.time_unit == "s"
        np.testing.assert_allclose(found[1].load(), [np.stack([2 * U, V], -1)], rtol=1e-6)
        np.testing.assert_allclose(found[1].turbulence["k"], K, rtol=1e-6)


def test_what_stands_in_for_k(tmp_path):
    csv(tmp_path / "a", 1, u_rms=K.ravel(), sigma_v=K.ravel(), omega=-K.ravel())
    assert [*wr.read_runs(tmp_path / "a.csv")[0].turbulence] == ["u_std", "v_std"]  # this omega is a vorticity
    csv(tmp_path / "b", 1, i=COLUMNS["x"], j=COLUMNS["y"], k=np.ones(12))
    (run,) = wr.read_runs(tmp_path / "b.csv", turbulence_intensity=0.2, reference_speed=10)
    assert (run.turbulence["k"] == 6).all() and run.reference_speed == 10


@pytest.mark.parametrize(("unit", "factor"), [("m2/s2", 1), ("m^2 s^-2", 1), ("cm²/s²", 1e-4), ("J/kg", 1)])
def test_k_keeps_a_unit_of_its_own_and_loses_its_fill_codes(tmp_path, unit, factor):
    csv(tmp_path / "a", 1, **{f"k [{unit}]": np.r_[999, -1, K.ravel()[2:]] / factor})
    (run,) = wr.read_runs(tmp_path / "a.csv", speed_unit="km/h")
    np.testing.assert_allclose(run.turbulence["k"].ravel(), np.r_[np.nan, np.nan, K.ravel()[2:]], rtol=1e-6)
    assert "2 points have no valid turbulence" in run.remarks[-1]


def test_names_that_contradict_the_flow_are_pointed_out():
    def cases(flows, **declared):
        winds = np.exp(1j * np.radians(flows))
        runs = [
            wr.from_arrays(U * w.real, U * w.imag, X, Y, k=K, name=f"c{i}", direction=45 * i)
            for i, w in enumerate(winds)
        ]
        return directions.remarks(wr.read_runs(runs, **declared))

    assert len(cases(45 * np.arange(8))) == 1 and "180 from" in cases(45 * np.arange(8), angles="90,ccw")[1]
    with pytest.raises(wr.InputError, match="c1: its mean flow comes from 45 degrees"):
        cases([0, 225, 90, 135, 180, 225, 270, 315])
    with pytest.raises(wr.InputError, match="the geometry stay"):
        cases([0] * 8)


def test_with_y_up_the_deviations_turn_too():
    lines, cube = {name: np.arange(2.0 + n) for n, name in enumerate("xyz")}, np.ones((4, 3, 2))
    (run,) = wr.read_runs(lines | {"u": cube, "v": cube, "w": cube, "v_std": 2 * cube, "w_std": 3 * cube}, up="y")
    assert run.turbulence["w_std"].shape == (3, 4, 2) and run.turbulence["w_std"].max() == 2


@pytest.mark.parametrize("frames", [1, 50])
def test_no_variance_and_no_k_says_what_to_give(frames):
    run = wr.from_arrays(np.stack([U] * frames), np.stack([V] * frames), X, Y, np.arange(frames))
    with pytest.raises(wr.InputError, match=r"never varies.*with k.*--turbulence-intensity"):
        wr.fit(run)
    assert wr.read_runs(run, turbulence_intensity=0.1)[0].steady


def test_other_refusals(patch):
    case = wr.from_arrays(U, V, X, Y, k=K, name="case")
    with pytest.raises(wr.InputError, match=r"case: UNet needs frames"):
        wr.fit(case, "unet")
    with pytest.raises(wr.InputError, match="bare: it gives no k, and case does"):
        wr.fit([case, wr.from_arrays(U, V, X, Y, name="bare")])
    with pytest.raises(wr.InputError, match="zero or missing"):
        wr.read_runs(wr.from_arrays(U, V, X, Y, k=0 * K))
    with pytest.raises(wr.InputError, match="is a share"):
        wr.read_runs(case, turbulence_intensity=15)
    with pytest.raises(wr.InputError, match="its own turbulence"):
        wr.read_runs(patch[0], turbulence_intensity=0.1)
    with pytest.raises(wr.InputError, match="cw or ccw"):
        wr.read_runs(case, angles="north")


@given(st.sampled_from([0, 90, 180, 270, 37, 220]), st.booleans(), st.integers(0, 999))
def test_any_way_of_counting_angles_is_found(zero, clockwise, seed):
    way, labels = directions.Convention(zero, clockwise), np.arange(8) * 30.0
    runs = [wr.from_arrays(U, V, X, Y, direction=label) for label in labels]
    flows = way.towards(labels) + np.random.default_rng(seed).uniform(-10, 10, 8)
    found = directions.convention(runs, flows)
    assert found.clockwise == clockwise and abs(found.zero - zero) <= (8 if zero % 90 else 0)
    assert directions.convention([dataclasses.replace(runs[0], angles="5, CW"), *runs[1:]], flows) == (5, True)


def test_labels_that_are_not_angles_leave_the_flow_to_say():
    runs = [wr.from_arrays(U, V, X, Y, direction=label) for label in (1, 2, 3)]
    assert directions.headings(runs, [0, 45, 90]) == [0, 45, 90]


def test_a_direction_for_each_frame_is_read_and_stored(tmp_path):
    angles, u = np.array([10.0, 20, 35]), U * np.arange(1, 4)[:, None, None]
    rows = {name: np.tile(values, 3) for name, values in COLUMNS.items()} | {"u": u.ravel(), "t": np.arange(36) // 12}
    pl.DataFrame(rows | {"wind direction": angles.repeat(12)}).write_csv(tmp_path / "a.csv")
    pl.DataFrame(rows | {"direction": np.arange(36)}).write_csv(tmp_path / "each.csv")  # each vector's own
    fields = {"u": (("time", "y", "x"), u), "v": (("time", "y", "x"), u), "angle": ("time", angles)}
    dataset = xr.Dataset(fields, {"x": X, "y": Y, "time": np.arange(3)})
    write_runs(
        tmp_path / "both.zarr", wr.read_runs([tmp_path / "a.csv", wr.from_arrays(u, u, X, Y, [1, 2, 3], direction=5)])
    )
    (stored, fixed), (named,) = (
        wr.read_runs(tmp_path / "both.zarr"),
        wr.read_runs(dataset, columns={"angle": "direction"}),
    )
    assert stored.directions.tolist() == named.directions.tolist() == angles.tolist()
    assert fixed.direction == 5 and fixed.directions is None is wr.read_runs(tmp_path / "each.csv")[0].directions
