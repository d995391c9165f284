"""Format 1 held u and v on one plane, with lengths in cells, and flow_gp's prior as dicts beside a Kriging state."""

from typing import Any

import numpy as np

from wr_jax._internal.backend import take
from wr_jax.data.stencils import Resampling
from wr_jax.gp.prior import STATIONARY_LENGTH, Calibration, Hyperparameters, Prior, Regimes, stationary
from wr_jax.sensors import Layout, Mesh


def prior(flow: dict[str, Any], mesh: Mesh) -> Prior:
    def flat(field: np.ndarray) -> Any:
        return field.reshape(*field.shape[:-3], -1, 2)

    old, shape, rows = flow["prior"], flow["prior"]["shape"], flow["prior"]["regimes"]
    sources = old["sources"].reshape(len(old["sources"]), -1, 1)  # signed, and counted from 1
    lengths = shape["taper"] * np.asarray(mesh.spacing), STATIONARY_LENGTH * np.asarray(mesh.size)
    images = Resampling(np.abs(sources) - 1, np.sign(sources).astype(np.float32))
    pairs = zip(old["regime"], old["transform"], strict=True)
    u, v = np.transpose([take(images, image)(flat(rows["mean"][own]))[mesh.seen].mean(0) for own, image in pairs])
    return Prior(
        mesh,
        flat(old["basis"]),
        Regimes(
            flat(rows["mean"]),
            rows["table"],
            flat(rows["leftover"]),
            flat(rows["slack"]),
            rows["doubt"],
            rows["spectrum"],
        ),
        images,
        old["regime"],
        old["transform"],
        np.degrees(np.arctan2(v, u)),
        Hyperparameters(lengths[0], shape["fade"], shape["nugget"], shape["stationary"], lengths[1]),  # type: ignore[arg-type]
        stationary(flat(flow["kriging"]["mean"]), flat(flow["kriging"]["variance"]), float(old["speed"]), mesh),
        Calibration(Layout(**old["layouts"]), old["width"], old["optimism"]),
        old["tick"],
        old["ticks"],
        old["speed"],
    )
