"""The reconstruction methods. Adding one is a file here and a line in `METHODS`."""

from wr_jax.methods.contract import Estimate, Method, Monitor, State
from wr_jax.methods.cwgan import CWGAN
from wr_jax.methods.flow_gp import FlowGP, SmoothedFlowGP
from wr_jax.methods.kriging import Kriging
from wr_jax.methods.regression import UNet, ViTAE

METHODS: dict[str, type[Method]] = {
    "kriging": Kriging,
    "unet": UNet,
    "vitae": ViTAE,
    "cwgan": CWGAN,
    "flow_gp": FlowGP,
}

__all__ = [
    "CWGAN",
    "METHODS",
    "Estimate",
    "FlowGP",
    "Kriging",
    "Method",
    "Monitor",
    "SmoothedFlowGP",
    "State",
    "UNet",
    "ViTAE",
]
