"""The turbulence of steady cases: what solvers call it, its units, and what stands in for it."""

import dataclasses
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float

from wr_jax.data import fields
from wr_jax.data.fields import DEVIATIONS, Run
from wr_jax.errors import InputError
from wr_jax.io import names, units

Turbulence = dict[str, Float[np.ndarray, "*point"]]
SPEED_POWER = {"k": 2, "epsilon": 2, "omega": 0} | dict.fromkeys(DEVIATIONS, 1)
WILDEST = 30.0  # m/s: gusts with a larger standard deviation are a fill code, as a k of 999 is


def named(available: Collection[str]) -> dict[str, str]:
    """The name of each quantity that there is. Beside i and j, k is an index; and without k, omega is a vorticity."""
    found = {role: next((n for n in spellings if n in available), "") for role, spellings in names.TURBULENCE.items()}
    if found["k"] == "k" and {"i", "j"} <= {*available}:
        found["k"] = next((name for name in names.TURBULENCE["k"][1:] if name in available), "")
    return {role: name for role, name in found.items() if name and (found["k"] or role in DEVIATIONS)}


def _speed_factor(unit: str, usual: float) -> float:
    """To m/s, for the speed in a unit such as m2/s2, cm² s-3 or km/h. Failing one, the wind's own."""
    speed = re.sub(r"[\^*]*[23²³]|[()]", "", re.sub("-[23]|⁻[²³]", "-1", unit.lower().replace("j/kg", "m/s")))
    return units.speed(speed)[0] if units.kind(speed) == "speed" else abs(usual)


def converted(given: Mapping[str, np.ndarray], stated: Mapping[str, str], factor: float, up: str) -> Turbulence:
    """In SI units and along our axes, with NaN for fill codes and negative values. `factor` converts the wind."""
    swap = {"v_std": "w_std", "w_std": "v_std"} if up == "y" else {}
    found = {}
    for role, values in given.items():
        raw = np.ma.filled(np.asanyarray(values).astype(float), np.nan)
        values = raw * _speed_factor(stated.get(role, ""), factor) ** SPEED_POWER[role]
        wildest = WILDEST ** SPEED_POWER[role] if role in ("k", *DEVIATIONS) else 1e20
        found[swap.get(role, role)] = np.where((values < -1e-3) | (values > wildest), np.nan, values).astype(np.float32)
    return found


def beside(path: Path, rows: int) -> Turbulence:
    """OpenFOAM samples each field to a file of its own: k_roof.raw has the rows of U_roof.raw."""
    found = {}
    for role in ("k", "epsilon", "omega"):
        if (other := path.with_name(f"{role}_{path.name.partition('_')[2]}")).is_file():
            try:
                (found[role],) = np.loadtxt(other, usecols=[3], ndmin=2).T
            except ValueError as error:
                raise InputError(f"{other}: {error}") from None
            if len(found[role]) != rows:
                raise InputError(f"{other}: it has {len(found[role]):,} rows, and {path.name} has {rows:,}")
    return found


def _checked(run: Run) -> Run:
    air = np.isfinite(run.load()[0, ..., 0])
    given = np.stack([run.turbulence[name][air] for name in run.turbulence.keys() & {"k", *DEVIATIONS}])
    lacking = np.isnan(given).any(0).sum()
    if not (given > 0).any() or lacking > air.sum() / 2:
        raise InputError(
            f"{run.name}: its turbulence is zero or missing at most points; "
            "give k, or leave it out with --column k=unused and give --turbulence-intensity"
        )
    remark = f"{Path(run.name).name}: {lacking:,} points have no valid turbulence, and are given the average."
    return dataclasses.replace(run, remarks=(*run.remarks, remark)) if lacking else run


def as_cases(runs: Sequence[Run], intensity: float | None, reference_speed: float | None) -> list[Run]:
    """Runs that never vary and state no turbulence get k = 3/2 (intensity * reference speed)². Cases are in seconds."""
    if reference_speed is not None and not 0 < reference_speed < np.inf:
        raise InputError(f"the reference speed must be positive, not {reference_speed}")
    runs = [dataclasses.replace(run, reference_speed=reference_speed or run.reference_speed) for run in runs]
    if intensity is not None:
        if not 0 < intensity <= 1:
            raise InputError(f"the turbulence intensity is a share, as in 0.15 for 15%; not {intensity:g}")
        if not (bare := [run for run in runs if not run.steady and fields.is_still(run)]):
            raise InputError(f"{runs[0].name}: it gives its own turbulence; leave --turbulence-intensity out")
        k = 1.5 * (intensity * (runs[0].reference_speed or fields.statistics(runs).speed)) ** 2
        even = {"k": np.full(runs[0].grid.shape, k, np.float32)}
        runs = [dataclasses.replace(run[:1], turbulence=even) if run in bare else run for run in runs]
    runs = [_checked(run) if run.steady else run for run in runs]
    timed = all(run.steady for run in runs) and runs[0].grid.speed_unit == "m/s" and runs[0].grid.length_unit == "m"
    return [dataclasses.replace(run, grid=run.grid.replace(time_unit="s")) if timed else run for run in runs]
