import datetime
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wr_jax as wr
from wr_jax.io import Sensor, read_log, read_sensors
from wr_jax.io.log import follow_log
from wr_jax.io.sensor_table import write_sensors

MAST = [Sensor("Mast", 0, 0)]


def log(folder, text, sensors=MAST, **options):
    (folder / "log.csv").write_text(text)
    return read_log(folder / "log.csv", sensors, **options)


@pytest.mark.parametrize(
    ("direction", "bearing", "rotation", "wind"),
    [(0, 0, 0, (0, -2)), (270, 0, 0, (2, 0)), (90, 90, 0, (0, -2)), (0, 90, 0, (2, 0)), (270, 0, 90, (0, 2))],
)
def test_a_direction_is_where_the_wind_comes_from(tmp_path, direction, bearing, rotation, wind):
    got = log(
        tmp_path, f"time,mast_speed,mast_dir\n0,2,{direction}\n", [Sensor("Mast", 0, 0, rotation)], bearing=bearing
    )
    np.testing.assert_allclose(got.values[0, 0], wind, atol=1e-6)


def test_units_and_fault_codes(tmp_path):
    text = (
        "Site 4; date; 2024\nTIME [ms];MAST_V [km/h];Mast_U (km/h)\n500;3,6;7,2\n\n1000;;1\n1500;NAN;1\n2000;-9999;1\n"
    )
    got = log(tmp_path, text)
    assert (
        got.times.tolist() == [0.5, 1, 1.5, 2]
        and got.values[0, 0].tolist() == [2, 1]
        and np.isnan(got.values[1:]).all()
    )


@given(
    st.datetimes(datetime.datetime(1990, 1, 1), datetime.datetime(2060, 1, 1)),
    st.sampled_from(
        ["%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M:%SZ", "%Y/%m/%d %H:%M:%S,000", "%d.%m.%Y %H:%M:%S", "%d/%m/%Y %H:%M:%S",
         "%m/%d/%Y %I:%M:%S %p", "%d %b %Y %H:%M:%S", "%B %d, %Y %H:%M:%S", "%Y-%m-%d;%H:%M:%S"]
    ),
)  # fmt: skip
def test_any_spelling_of_a_timestamp(tmp_path_factory, moment, spelling):
    moment = moment.replace(day=13 + moment.day // 2, microsecond=0, tzinfo=datetime.UTC)
    text = f"{'Date;' * (';' in spelling)}Time;mast_u;mast_v\n{moment.strftime(spelling)};1;2\n"
    assert log(tmp_path_factory.mktemp("log"), text).times.tolist() == [moment.timestamp()]


def test_a_change_of_zone_is_not_a_jump_in_time(tmp_path):
    got = log(tmp_path, "time,mast_u,mast_v\n2024-10-27T02:59:59+02:00,1,1\n2024-10-27T02:00:00+01:00,1,1\n")
    assert np.diff(got.times).tolist() == [1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("time,mast_u,mast_v\n1,0,0\n\n0.5,0,0\n", "line 4: time runs backwards"),
        ("time,mast_u,mast_v\n1,0,0\n1,0,0\n", "line 3: time repeats"),
        ("time,mast_u,mast_w\n1,0,0\n", "'Mast' needs the columns mast_u and mast_v, or mast_speed and mast_dir"),
        ("when,mast_u,mast_v\n1,0,0\n", "no line names a time column"),
        ("time,mast_u,mast_v\n01/02/2024 10:00,0,0\n", "line 2: .* day-month or month-day"),
        ("time,mast_u,mast_v\n2024-01-01 10:00,0,0\nnoon,0,0\n", "line 3: 'noon'"),
        ("time,mast_u,mast_v\n1,0,0\n,0,0\n", "line 3: .* not a time"),
        ("time,mast_u,mast_v\n1,0,0\n2,0", "line 3: 2 values"),
        ("time,mast_u,mast_v\n45364.54166667,0,0\n45364.54167824,0,0\n", "spreadsheet's date in days"),
        ("time,mast_u [V],mast_v\n1,0,0\n", "not a known unit of speed"),
    ],
)
def test_a_bad_log(tmp_path, text, cause):
    with pytest.raises(wr.InputError, match=rf"log\.csv.*{cause}"):
        log(tmp_path, text)


def test_toa5_from_a_file_and_live(shared, tmp_path):
    (tmp_path / "sensors.csv").write_text("name,x,y,u_column,v_column\nsonic,0,0,Ux,Uy\n")
    sensors, path = read_sensors(tmp_path / "sensors.csv"), shared("formats/toa5_sonic.dat")
    got = read_log(path, sensors)
    np.testing.assert_allclose(np.diff(got.times), np.full(599, 0.05), atol=1e-6)
    np.testing.assert_allclose(got.values[0, 0], [2.00875, -1.59625])
    live = list(follow_log(io.BytesIO(b"".join(path.read_bytes().splitlines(True)[:30])), sensors))
    np.testing.assert_array_equal(np.concatenate([row.values for row in live]), got.values[:26])


def test_a_title_or_a_temperature_is_not_taken_for_a_column(tmp_path):
    (tmp_path / "sensors.csv").write_text("Sensor positions, x and y in metres\nname,x,y\nMast,0,0\n")
    assert read_sensors(tmp_path / "sensors.csv") == MAST
    got = log(tmp_path, "DateTime,mast_u,mast_v,T\n2024-01-01 10:00,1,2,20\n2024-01-01 10:01,-99.9,2,19\n")
    assert np.diff(got.times).tolist() == [60] and np.isnan(got.values[1]).all()


def test_sensor_names_survive_a_round_trip_and_stay_text(tmp_path):
    sensors = [Sensor("=1+1", 1.5, -2, 30), Sensor('a, "b"', 0, 0, 0, ("Ux(1)", "Uy(1)", "", "")), Sensor("007", 3, 3)]
    write_sensors(tmp_path / "sensors.csv", sensors)
    assert read_sensors(tmp_path / "sensors.csv") == sensors and "\n'=1+1," in (tmp_path / "sensors.csv").read_text()
    assert log(tmp_path, "time,Ux(1),Ux(2),Uy(1)\n0,1,2,3\n", sensors[1:2]).values.tolist() == [[[1, 3]]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,x,y\na,0,0\nA,1,1\n", "line 3: there is already"),
        ("name,x,y\na,0,\n", "line 2"),
        ("name,x\na,0\n", "columns name, x and y"),
    ],
)
def test_a_bad_sensor_table(tmp_path, text, cause):
    (tmp_path / "sensors.csv").write_text(text)
    with pytest.raises(wr.InputError, match=cause):
        read_sensors(tmp_path / "sensors.csv")
