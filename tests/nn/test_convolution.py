import jax
import numpy as np
import pytest

from octojax.nn.convolution import convolve
from octojax.nn.dropout import Dropout


@pytest.mark.parametrize("outputs", [2, 64], ids=["many positions", "few positions"])
@pytest.mark.parametrize(("side", "stride"), [(1, 2), (3, 1), (3, 2), (7, 2)])
def test_values_and_gradients_are_those_of_a_plain_convolution(side, stride, outputs):
    rng = np.random.default_rng(0)
    x, kernel = rng.standard_normal((2, 9, 12, 3), "f"), rng.standard_normal((side, side, 3, outputs), "f")

    def plain(x, kernel):
        padding, layout = [(side // 2,) * 2] * 2, ("NHWC", "HWIO", "NHWC")
        return jax.lax.conv_general_dilated(x, kernel, (stride,) * 2, padding, dimension_numbers=layout)

    def results(function):
        y, pull_back = jax.vjp(function, x, kernel)
        return y, *pull_back(jax.numpy.sin(y))

    with jax.default_matmul_precision("highest"):
        ours, theirs = jax.jit(lambda: (results(lambda *a: convolve(*a, stride, np.float32)), results(plain)))()
    for found, wanted in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-3)


def test_dropout_keeps_the_mean_and_follows_each_rows_key():
    keys, x = jax.random.split(jax.random.key(0), 3), np.ones((3, 101, 99), "f")

    def twice(keys):
        drop = Dropout(0.3, keys)
        return drop(x[: len(keys)]), drop(x[: len(keys)])

    first, second = jax.jit(twice)(keys)
    assert np.mean(first == 0) == pytest.approx(0.3, abs=0.01)
    assert first.mean() == pytest.approx(1, abs=0.02)
    assert np.mean((first == 0) & (second == 0)) == pytest.approx(0.09, abs=0.01)
    assert np.mean((first[..., 1:] == 0) & (first[..., :-1] == 0)) == pytest.approx(0.09, abs=0.01)
    np.testing.assert_array_equal(jax.jit(twice)(keys[2:])[0], first[2:])
    assert Dropout(0.3, None)(x) is x
