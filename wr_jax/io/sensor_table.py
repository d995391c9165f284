"""sensors.csv: each sensor's name, place, rotation, and the log columns that hold its readings."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from jaxtyping import Float

from wr_jax.errors import InputError
from wr_jax.io import table, units
from wr_jax.sensors import MAX_SENSORS

QUANTITIES = ("u", "v", "speed", "dir")


class Sensor(NamedTuple):
    name: str
    x: float
    y: float
    rotation: float = 0.0  # degrees from the grid's +x to the sensor's u axis, turning towards +y
    columns: tuple[str, ...] = ("",) * len(QUANTITIES)  # in the log; empty means `<name>_u` and so on


def points(sensors: Sequence[Sensor]) -> Float[np.ndarray, "sensor 2"]:
    return np.array([(sensor.x, sensor.y) for sensor in sensors], float).reshape(-1, 2)


def read_sensors(path: str | Path) -> list[Sensor]:
    path = Path(path)
    header = table.find_header(str(path), table.head(path), lambda names: {"x", "y"} <= {*names})
    if header is None or not (name := header.find(("name", "sensor", "id"))):
        raise InputError(f"{path}: no line names the columns name, x and y")
    header.find("x"), header.find("y")
    rotation = header.find(("rotation", "rotation_deg"))
    columns = [header.find((f"{q}_column", f"{q} column", f"{q}_col", q)) for q in QUANTITIES]
    rows = table.read(path, header, ["x", "y", *filter(None, [rotation])], [name, *filter(None, columns)])
    if len(rows) > MAX_SENSORS:
        raise InputError(f"{path}: it lists {len(rows):,} sensors, and the limit is {MAX_SENSORS}")
    scales = [units.length(header.unit(axis))[0] for axis in "xy"]
    sensors: dict[str, Sensor] = {}
    for row in rows.iter_rows(named=True):
        place, label = f"{path}, line {row[table.LINE]}", " ".join(table.unescape(row[name]).split())
        if not label or not np.isfinite([row["x"], row["y"]]).all():
            raise InputError(f"{place}: a sensor needs a name, an x and a y")
        if label.casefold() in sensors:
            raise InputError(f"{place}: there is already a sensor named {label!r}")
        turn = float(np.nan_to_num(row.get(rotation or "", 0.0)))
        named = tuple(table.unescape(row[column]) if column else "" for column in columns)
        sensors[label.casefold()] = Sensor(label, row["x"] * scales[0], row["y"] * scales[1], turn, named)
    return list(sensors.values())


def write_sensors(path: Path, sensors: Sequence[Sensor]) -> None:
    columns = {field: [getattr(sensor, field) for sensor in sensors] for field in ("name", "x", "y", "rotation")}
    columns |= {f"{q}_column": [sensor.columns[i] or None for sensor in sensors] for i, q in enumerate(QUANTITIES)}
    table.write(
        path,
        pl.DataFrame({key: values for key, values in columns.items() if key in "xy" or any(values)}, strict=False),
    )
