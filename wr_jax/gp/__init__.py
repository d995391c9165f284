"""The Gaussian core: one prior, and one way to condition it on readings.

- `prior`: what is known of the flow, as one typed pytree. `learning` makes it from frames, through `modes`, `regimes`,
  `moments` and `tuning`; `steady` makes it from mean flows, with `eddies`.
- `covariance`: the joint Gaussian of a layout's readings and the field.
- `posterior`: that Gaussian conditioned on the readings. Estimation, sampling, tuning and placement all come here.
- `mixture`, `sampling`: the regimes weighed by their evidence, and random flows that fit the readings.
- `compass`, `wind_state`: the approaching wind's direction and speed, tracked along a log.

Methods: Gaussian conditioning (Rasmussen and Williams, Gaussian Processes for Machine Learning, 2006, chapter 2);
Student-t processes (Shah, Wilson and Ghahramani, AISTATS 2014); covariance tapering (Furrer, Genton and Nychka, JCGS
15, 2006); the method of snapshots (Sirovich, Q. Appl. Math. 45, 1987); pathwise conditioning (Wilson and others, JMLR
22, 2021).
"""

from wr_jax.gp.fitting import learn
from wr_jax.gp.prior import Hyperparameters, Prior

__all__ = ["Hyperparameters", "Prior", "learn"]
