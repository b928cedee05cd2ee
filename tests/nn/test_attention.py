from contextlib import nullcontext

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AbstractDevice, AbstractMesh

from octojax import sharding
from octojax.axes import MeshConfig
from octojax.nn.attention import attention
from octojax.nn.convolution import downsample
from octojax.nn.tokens import Tokens
from octojax.sharding.mesh import AXIS_TYPES, make_mesh
from octojax.sharding.rules import AXES


def sequence(*groups):
    return Tokens.join([Tokens.group(jnp.zeros((1, n, 1)), jnp.array(True), *where) for n, *where in groups])


def test_the_readout_mask():
    # language | image readout | image readout
    tokens = sequence((1, 0), (1, 1), (1, 1, 1), (1, 2), (1, 2, 1))
    truth = [[1, 0, 0, 0, 0], [1, 1, 0, 0, 0], [1, 1, 1, 0, 0], [1, 1, 0, 1, 0], [1, 1, 1, 1, 1]]
    assert tokens.visibility().astype(int).tolist() == truth


def test_the_prefix_mask_and_two_branches_that_ignore_each_other():
    truth = [[1, 1, 0, 0, 0], [1, 1, 0, 0, 0], [1, 1, 1, 0, 0], [1, 1, 1, 1, 0], [1, 1, 0, 0, 1]]
    assert sequence((2, 0), (1, 1, 1), (1, 2, 1), (1, 3, 2)).visibility().astype(int).tolist() == truth


@pytest.fixture(scope="module")
def case():
    visible = sequence((8, 0), (140, 1), (1, 1, 1), (140, 2), (1, 2, 1)).visibility()
    rng = np.random.default_rng(0)
    valid = rng.random((2, len(visible))) < 0.8
    valid[:, 0] = True
    return tuple(0.5 * rng.normal(size=(3, 2, len(visible), 2, 64)).astype(np.float32)), visible, valid


@pytest.mark.parametrize("kernel", ["xla", "splash"])
def test_values_and_gradients_equal_dense_attention(case, kernel):
    inputs, visible, valid = case

    def with_gradients(function):
        out, pull_back = jax.vjp(function, *inputs)
        return out, *pull_back(inputs[0])

    dense = with_gradients(lambda *x: jax.nn.dot_product_attention(*x, mask=visible & valid[:, None, None], scale=1))
    ours = with_gradients(lambda *x: attention(*x, visible, jnp.asarray(valid), kernel=kernel))
    np.testing.assert_allclose(ours, dense, atol=2e-5)


@pytest.mark.skipif(not sharding.has_cudnn(), reason="cuDNN needs an NVIDIA GPU from Ampere on, and JAX_PLATFORMS=cuda")
@pytest.mark.parametrize("on_mesh", [False, True])
def test_cudnn_agrees_with_xla(case, on_mesh):
    inputs, visible, valid = case
    *inputs, valid = (np.concatenate([x] * jax.device_count()) for x in (*inputs, valid))
    inputs = [jnp.asarray(x, jnp.bfloat16) for x in inputs]

    def with_gradients(kernel, inputs):
        out, pull_back = jax.vjp(lambda *x: attention(*x, visible, jnp.asarray(valid), kernel=kernel), *inputs)
        return jnp.stack([out, *pull_back(inputs[0])]).astype(jnp.float32)

    with jax.set_mesh(make_mesh(MeshConfig())) if on_mesh else nullcontext():
        ours, fused = (jax.jit(with_gradients, static_argnums=0)(kernel, inputs) for kernel in ("xla", "cudnn"))
    for expected, found in zip(np.asarray(ours), np.asarray(fused), strict=True):
        np.testing.assert_allclose(found, expected, atol=0.03 * np.abs(expected).max())


def test_cudnn_is_given_even_lengths_and_a_key_for_every_query(case, monkeypatch):
    (inputs, visible, valid), dense = case, jax.nn.dot_product_attention
    inputs, visible, valid = [x[:, :-1] for x in inputs], visible[:-1, :-1], valid[:, :-1].copy()
    valid[1, :8] = False

    def stand_in(*inputs, mask, scale, implementation):
        assert mask.shape[2:] == (290, 290)
        assert mask.any(-1).all()
        return dense(*inputs, mask=mask, scale=scale)

    monkeypatch.setattr(jax.nn, "dot_product_attention", stand_in)
    found, wanted = (np.asarray(attention(*inputs, visible, jnp.asarray(valid), kernel=k)) for k in ("cudnn", "xla"))
    sees = (visible & valid[:, None]).any(-1)
    np.testing.assert_allclose(found[sees], wanted[sees], atol=2e-5)


def test_the_splash_gradient_lowers_for_a_tpu_mesh(case):
    inputs, visible, valid = case
    gradient = jax.jit(jax.grad(lambda q, k, v, valid: attention(q, k, v, visible, valid).sum()))
    mesh = AbstractMesh((1, 1, 1), AXES, AXIS_TYPES, abstract_device=AbstractDevice("TPU v4", 2, "tpu"))
    with jax.sharding.use_abstract_mesh(mesh):
        exported = jax.export.export(gradient, platforms=["tpu"])(*(x.astype(jnp.bfloat16) for x in inputs), valid)
    assert "tpu_custom_call" in exported.mlir_module()


def test_a_query_with_nothing_to_see_stays_finite(case):
    inputs, visible, valid = case
    assert np.isfinite(attention(*inputs, visible, jnp.zeros_like(valid))).all()


@pytest.mark.parametrize(("side", "stride"), [(3, 2), (4, 4)])
def test_the_cpu_convolution_equals_the_accelerators(side, stride, monkeypatch):
    rng = np.random.default_rng(0)
    x, kernel = jnp.array(rng.normal(size=(2, 8, 12, 5))), jnp.array(rng.normal(size=(side, side, 5, 7)))
    on_cpu = downsample(x, kernel, stride, jnp.float32)
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    np.testing.assert_allclose(on_cpu, downsample(x, kernel, stride, jnp.float32), atol=1e-5)
