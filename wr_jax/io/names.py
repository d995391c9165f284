"""The usual names of a field's variables, in lower case, the most trusted first."""

X = (
    "x",
    "position x",
    "x position",
    "coordinatex",
    "x-coordinate",
    "points:0",
    "x_m",
    "lon",
    "longitude",
    "easting",
)
Y = (
    "y",
    "position y",
    "y position",
    "coordinatey",
    "y-coordinate",
    "points:1",
    "y_m",
    "lat",
    "latitude",
    "northing",
)
U = (
    *(
        "u",
        "vx",
        "ux",
        "velocity u",
        "u velocity",
        "velocity_u",
        "u_velocity",
        "velocity x",
        "velocity_x",
        "velocityx",
    ),
    *(
        "x-velocity",
        "x_velocity",
        "u_x",
        "u:0",
        "u_0",
        "displacement u",
        "uo",
        "ua",
        "u10",
        "uwnd",
        "u_wind",
        "water_u",
    ),
    *(
        "x_wind",
        "eastward_wind",
        "east_vel",
        "eastward_sea_water_velocity",
        "surface_eastward_sea_water_velocity",
    ),
)
V = (
    *(
        "v",
        "vy",
        "uy",
        "velocity v",
        "v velocity",
        "velocity_v",
        "v_velocity",
        "velocity y",
        "velocity_y",
        "velocityy",
    ),
    *(
        "y-velocity",
        "y_velocity",
        "u_y",
        "u:1",
        "u_1",
        "displacement v",
        "vo",
        "va",
        "v10",
        "vwnd",
        "v_wind",
        "water_v",
    ),
    *(
        "y_wind",
        "northward_wind",
        "north_vel",
        "northward_sea_water_velocity",
        "surface_northward_sea_water_velocity",
    ),
)
LONGITUDE = ("lon", "longitude")
FRAME = ("frame", "snapshot", "step")


def components(available: "list[str] | tuple[str, ...]") -> tuple[str, str] | None:
    """The first matching pair of names for u and v."""
    return next(((u, v) for u, v in zip(U, V, strict=True) if u in available and v in available), None)
