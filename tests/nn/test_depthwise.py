import jax
import numpy as np
import pytest

from octojax.nn.depthwise import _grouped, _on_cpu


@pytest.mark.parametrize(("side", "stride"), [(3, 1), (5, 2)])
def test_the_cpus_values_and_gradients_equal_a_grouped_convolutions(side, stride):
    rng = np.random.default_rng(0)
    x, kernel = rng.standard_normal((2, 7, 6, 3), "f"), rng.standard_normal((side, side, 1, 3), "f")

    def results(convolve):
        y, back = jax.vjp(lambda x, kernel: convolve(x, kernel, stride), x, kernel)
        return y, *back(y)

    for ours, theirs in zip(*jax.jit(lambda: (results(_on_cpu), results(_grouped)))(), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4)
