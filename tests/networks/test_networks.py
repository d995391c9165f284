import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wr_jax import networks
from wr_jax.networks.gan import Halve
from wr_jax.networks.layers import conv

INPUTS = jnp.zeros((1, 15, 15, 3))


def sizes(network, *args):
    variables = jax.eval_shape(network.init, jax.random.key(0), *args)
    return {kind: sum(leaf.size for leaf in jax.tree.leaves(tree)) for kind, tree in variables.items()}


def test_parameter_counts_are_the_published_ones():
    assert sizes(networks.UNet(), INPUTS) == {"params": 471_586}
    assert sizes(networks.ViTAE(), INPUTS) == {"params": 467_138, "batch_stats": 320}
    assert sizes(networks.Generator(), INPUTS, jnp.zeros((1, 100))) == {"params": 1_906_503}
    over_padding = 12 * 256 * 512  # taps of the last layer that never meet a value, which we do not store
    assert sum(sizes(networks.Critic(), INPUTS, INPUTS[..., :2]).values()) + over_padding == 2_762_689


@pytest.mark.parametrize("network", [networks.UNet((32, 64, 128, 256)), networks.ViTAE()])
@pytest.mark.parametrize("shape", [(2, 3), (22, 52)])
def test_any_grid_size(network, shape):
    output, _ = jax.eval_shape(network.init_with_output, jax.random.key(0), jnp.zeros((2, *shape, 3)))
    assert output.shape == (2, *shape, 2)


@pytest.mark.parametrize("shape", [(2, 2), (4, 6)])
def test_the_critic_s_matmul_is_a_strided_convolution(shape):
    rng = np.random.default_rng(0)
    x, kernel = np.float32(rng.normal(size=(2, *shape, 3))), np.float32(rng.normal(size=(4, 4, 3, 5)))
    live = kernel[1:3, 1:3] if shape == (2, 2) else kernel
    ours = Halve(5).apply({"params": {"Dense_0": {"kernel": live.reshape(-1, 5), "bias": np.zeros(5)}}}, x)
    theirs = jax.lax.conv_general_dilated(x, kernel, (2, 2), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


@given(st.tuples(*[st.integers(1, 5)] * 5))
@settings(max_examples=5)
def test_the_training_convolution_has_jax_s_own_gradients(sizes):
    rng = np.random.default_rng(0)
    x, kernel, slope = (np.float32(rng.normal(size=s)) for s in (sizes[:4], (3, 3, *sizes[3:]), (*sizes[:3], sizes[4])))
    params = {"params": {"kernel": kernel, "bias": np.zeros(sizes[4], np.float32)}}
    ours, theirs = (jax.vjp(conv(sizes[4], train).apply, params, x)[1](slope) for train in (True, False))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), ours, theirs)
