"""What the training runs say about the flow, as a prior that `flow_gp` and greedy placement share."""

from wr_jax.flow.prior import Prior, learn

__all__ = ["Prior", "learn"]
