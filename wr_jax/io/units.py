"""Units that files state, converted to metres and seconds."""

import re

import numpy as np
from jaxtyping import ArrayLike, Float

from wr_jax.errors import InputError

METRES = {"m": 1.0, "cm": 1e-2, "mm": 1e-3, "um": 1e-6, "km": 1e3, "ft": 0.3048, "in": 0.0254}
SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60.0, "h": 3600.0, "d": 86400.0}
SPEEDS = {
    "kt": 1852 / 3600,
    "kn": 1852 / 3600,
    "knot": 1852 / 3600,
    "mph": 0.44704,
    "kph": 1 / 3.6,
    "mps": 1.0,
}
SPELLINGS = {
    r"milli": "m", r"centi": "c", r"micro|[µμ]": "u", r"nano": "n", r"kilo": "k", r"met(?:er|re)s?": "m",
    r"sec(?:ond)?s?": "s", r"min(?:ute)?s?": "min", r"h(?:ou)?rs?": "h", r"days?": "d", r"pix(?:el)?s?": "px",
    r"f[oe]{2}t": "ft", r"inch(?:es)?": "in", r"knots|kts": "kt", r"frames": "frame", r"[ _]per[ _]": "/",
    r"[ .*·]*(s|h)(?:\^|\*\*)?(?:-1|⁻¹)": r"/\1", r"\s": "",
}  # fmt: skip
EARTH_RADIUS = 6_371_000.0
UNSTATED = ("", "-", "1")


def _plain(unit: str) -> str:
    unit = unit.lower()
    for spelling, short in SPELLINGS.items():
        unit = re.sub(spelling, short, unit)
    return unit


def length(unit: str) -> tuple[float, str]:
    """The factor that converts, and the unit that results. Pixels, and any unit we don't know, stay."""
    plain = _plain(unit)
    return (METRES.get(plain, 1.0), "m") if plain in (*METRES, *UNSTATED) else (1.0, plain)


def speed(unit: str) -> tuple[float, str]:
    plain = _plain(unit)
    distance, _, time = plain.partition("/")
    if distance in METRES and time in SECONDS:
        return METRES[distance] / SECONDS[time], "m/s"
    if plain in (*SPEEDS, *UNSTATED):
        return SPEEDS.get(plain, 1.0), "m/s"
    return 1.0, plain if time or plain not in ("px", *METRES) else f"{plain}/frame"


def seconds(unit: str, source: str) -> float:
    plain = _plain(unit.partition(" since ")[0])
    if plain not in (*SECONDS, *UNSTATED):
        raise InputError(f"{source}: {unit!r} is not a unit of time; use one of {', '.join(SECONDS)}")
    return SECONDS.get(plain, 1.0)


def project(longitude: Float[ArrayLike, "x"], latitude: Float[ArrayLike, "y"]) -> tuple[np.ndarray, np.ndarray]:
    """Degrees to metres east and north of the centre."""
    east, north = np.unwrap(np.radians(np.asarray(longitude, float))), np.radians(np.asarray(latitude, float))
    return EARTH_RADIUS * np.cos(north.mean()) * (east - east.mean()), EARTH_RADIUS * (north - north.mean())
