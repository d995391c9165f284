"""The usual names of a field's variables, in lower case, the most trusted first."""

import re
from collections.abc import Collection

from wr_jax.errors import InputError

LONGITUDE, LATITUDE = ("lon", "longitude"), ("lat", "latitude")
FRAME = ("frame", "snapshot", "step")
DIRECTION = ("wind_direction", "wind direction", "inflow_direction", "direction")  # of the approaching wind
_POSITIONS = (
    *("{x}", "position {x}", "{x} position", "position[{x}]", "coordinate{x}", "{x}-coordinate", "{x} coordinate"),
    *("points:{n}", "points_{n}", "centroid[{x}]", "c_{x}"),
)
_MAPS = {"x": (*LONGITUDE, "easting"), "y": (*LATITUDE, "northing"), "z": ("height",)}
AXES = {x: (*(name.format(x=x, n=n) for name in _POSITIONS), *_MAPS[x]) for n, x in enumerate("xyz")}

# How each component is spelt: as u, v, w; as x, y, z; as 0, 1, 2; as i, j, k; or by the compass.
_LETTERS = [
    {"u": "u", "x": "x", "n": "0", "i": "i", "east": "east", "eastward": "eastward"},
    {"u": "v", "x": "y", "n": "1", "i": "j", "east": "north", "eastward": "northward"},
    {"u": "w", "x": "z", "n": "2", "i": "k", "east": "up", "eastward": "upward"},
]
_VELOCITIES = (
    *("{u}", "v{x}", "u{x}", "velocity {u}", "{u} velocity", "velocity_{u}", "{u}_velocity", "velocity {x}"),
    *("velocity_{x}", "velocity{x}", "{x}-velocity", "{x}_velocity", "u_{x}", "u:{n}", "u_{n}", "displacement {u}"),
    *("{u}o", "{u}a", "{u}10", "{u}wnd", "{u}_wind", "water_{u}", "{x}_wind", "{eastward}_wind", "{east}_vel"),
    *("{eastward}_sea_water_velocity", "surface_{eastward}_sea_water_velocity", "sea_water_{x}_velocity"),
    *("{x} velocity", "{x}velocity", "{u}-velocity", "{u}_vel", "vel_{u}", "{u}_component", "{u} component"),
    *("{u}mean", "{u}_mean", "mean_{u}", "{u}_avg", "mean-{x}-velocity"),
)
VELOCITIES = [tuple(name.format(**letters) for letters in _LETTERS) for name in _VELOCITIES]
_DEVIATIONS = (
    *("{u}_std", "std_{u}", "{u}std", "{u} std", "{u}_sd", "{u}_stdev", "sigma_{u}", "{u}_sigma", "{u}_rms", "{u}rms"),
    *("rms_{u}", "u{x}_std", "v{x}_std", "u{x}_rms", "rms-{x}-velocity", "rmse-{x}-velocity"),
)
TURBULENCE = {
    "k": (
        *("k", "tke", "kmean", "k_mean", "turb-kinetic-energy"),
        *(
            gap.join((first, "kinetic", "energy"))
            for first in ("turbulent", "turbulence")
            for gap in (" ", "_", "-", "")
        ),
    ),
    **{f"{letters['u']}_std": tuple(name.format(**letters) for name in _DEVIATIONS) for letters in _LETTERS},
    "epsilon": ("epsilon", "eps", "turb-diss-rate", "turbulent dissipation rate", "turbulence eddy dissipation"),
    "omega": ("omega", "specific-diss-rate", "specific dissipation rate", "turbulence eddy frequency"),
}
# A solver's vector field, whatever its name, if that is a velocity's: UMean_x, Velocity:0, Mean of Velocity[i].
FIELD = re.compile(r"(?!.*(?:prime|rms|grad|std|var))(?:u[\w.]*|v|.*\bvel\w*|wind)")
_ENDINGS = [tuple(end.format(**letters) for letters in _LETTERS) for end in ("_{x}", ":{n}", "_{n}", "[{i}]", " {x}")]


def components(available: Collection[str]) -> tuple[str, ...] | None:
    """The names of u, v and w. The last need not be among those available."""
    known = next((names for names in VELOCITIES if names[0] in available and names[1] in available), None)
    if known:
        return known
    stems = {(name.removesuffix(ends[0]), ends) for name in available for ends in _ENDINGS if name.endswith(ends[0])}
    found = sorted(
        tuple(stem + end for end in ends)
        for stem, ends in stems
        if FIELD.fullmatch(stem) and stem + ends[1] in available
    )
    if len(found) > 1:
        raise InputError(
            f"it has several velocities ({', '.join(names[0] for names in found)}); "
            f"choose one, as in --column '{found[0][0]}=u' --column '{found[0][1]}=v'"
        )
    return next(iter(found), None)
