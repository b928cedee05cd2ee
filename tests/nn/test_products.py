import jax
import jax.numpy as jnp
import numpy as np

from octojax.nn.products import product


def test_bfloat16_values_and_gradients_are_those_of_the_rounded_inputs():
    rng = np.random.default_rng(0)
    a, b, g = (jnp.array(rng.normal(size=shape), jnp.float32) for shape in [(5, 7), (7, 3), (5, 3)])
    out, pull_back = jax.vjp(lambda a, b: product("ni,io->no", a, b, jnp.bfloat16), a, b)
    gradients = pull_back(g)
    a, b, g = (np.asarray(x.astype(jnp.bfloat16), np.float64) for x in (a, b, g))
    for ours, exact in zip((out, *gradients), (a @ b, g @ b.T, a.T @ g), strict=True):
        np.testing.assert_allclose(ours, exact, atol=1e-5)
