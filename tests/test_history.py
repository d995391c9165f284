import jax
import jax.numpy as jnp
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import wr_jax as wr
from wr_jax.sensors import history

MEMORY = history.Memory(jnp.float32(0.1), jnp.array([0, 1, 2, 5, 10]))


def batch_of(times, values=None):
    """By default each reading is its own time, so that a window shows when it was taken."""
    times = jnp.asarray(times, jnp.float32)
    values = jnp.broadcast_to(times[:, None, None], (len(times), 2, 2)) if values is None else values
    return jax.jit(history.windows)(wr.Readings(values, times), jnp.ones((2, 2), bool), MEMORY)


@given(st.lists(st.sampled_from([0.03, 0.1, 0.1, 0.1, 0.13, 0.2, 0.41, 3.0]), min_size=40, max_size=40))
def test_every_value_in_a_window_is_from_the_time_that_it_stands_for(steps):
    window, _, stride, _ = batch_of(times := np.cumsum(steps))
    wanted = times[:, None] - 0.1 * history.lags(MEMORY, stride)
    kept = np.arange(5) < window.depth[:, None]
    np.testing.assert_allclose(window.values[..., 0, 0], np.where(kept, wanted, 0), atol=0.0051)
    assert (window.depth >= 1).all()


def test_history_restarts_after_a_gap_and_after_a_dropout():
    depth = batch_of(np.r_[0:12, 40:52] * 0.1).window.depth.tolist()
    assert depth == 2 * [1, 2, 3, 3, 3, 4, 4, 4, 4, 4, 5, 5]
    window, present, *_ = batch_of(np.arange(24) * 0.1, jnp.ones((24, 2, 2)).at[12, 1].set(jnp.nan))
    assert present[12, :, 0].tolist() == [True, False] and window.depth[12:15].tolist() == [5, 1, 2]


def test_a_slower_log_uses_its_own_rows():
    window, _, stride, _ = batch_of(np.arange(24) * 0.3)
    assert stride[-1] == 3 and history.lags(MEMORY, stride)[-1, : window.depth[-1]].tolist() == [0, 3, 6, 9]
