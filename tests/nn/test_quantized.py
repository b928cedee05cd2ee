"""Quantized kernels: their values, their products, and the memory of the programs that use them."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from octojax.nn import lora
from octojax.nn.backbone_config import LanguageConfig
from octojax.nn.generation import greedy
from octojax.nn.one_row import DecodingDense
from octojax.nn.quantized import quantize, shrink, widen
from octojax.nn.vlm import backbone_blueprint, in_order
from octojax.nn.weights import Blueprint

close = partial(np.testing.assert_allclose, rtol=0, atol=1e-4)


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, "f")


def decoder(width, layers, tied=True):
    sizes = {"hidden_size": width, "intermediate_size": width, "num_hidden_layers": layers, "num_attention_heads": 2}
    return backbone_blueprint(LanguageConfig(**sizes, vocab_size=24, tie_word_embeddings=tied))


def decoded(blueprint, weights, ids, **options):
    model = blueprint.bind(weights)
    return greedy(model, in_order(model.embed(ids), ids > 0), 3, **options)


@pytest.mark.parametrize(("bits", "inputs", "group"), [(8, 48, 48), (4, 64, 32), (4, 48, 16)])
def test_levels_are_packed_and_are_the_nearest(bits, inputs, group):
    kernel = normal(inputs, 5) * np.float32([1, 100, 1e-4, 1, 0])
    found, largest = quantize(kernel, bits), np.abs(kernel).reshape(-1, group, 5).max(1).repeat(group, 0)
    assert (found.levels.nbytes, found.shape, found.bits) == (kernel.size * bits / 8, kernel.shape, bits)
    errors, levels = np.abs(found.matrix() - kernel), np.arange(2**bits) - 2 ** (bits - 1)
    choices = np.asarray(found.scales, "f").repeat(group, 0)[..., None] * levels
    slack = largest * (1e-6 if bits == 8 else 2**-7)  # a 4-bit scale is rounded after the levels are chosen
    assert (errors <= np.abs(choices - kernel[..., None]).min(-1) + slack).all()
    assert (errors <= largest / 250)[np.abs(kernel) == largest].all()


@pytest.mark.parametrize("bits", [8, 4])
@pytest.mark.parametrize("rows", [1, 3])
def test_a_layer_and_its_gradients_are_those_of_the_widened_kernel(bits, rows):
    blueprint = Blueprint(lambda rngs: {"layer": DecodingDense(64, 6, dtype=jnp.float32, rngs=rngs)})
    held = shrink({"layer/kernel": normal(64, 6), "layer/bias": normal(6)}, ["layer/kernel"], bits)
    adapter = {f"layer{lora.DOWN}": normal(64, 2), f"layer{lora.UP}": normal(2, 6), f"layer{lora.SCALE}": 0.1}

    def loss(x, adapter, weights):
        layer = blueprint.bind(weights | adapter)["layer"]
        return jnp.sin(layer(x)).sum() + layer.some(x, slice(2, 5)).sum()

    run = partial(jax.jit(jax.value_and_grad(loss, (0, 1))), normal(rows, 64), adapter)
    jax.tree.map(partial(close, atol=1e-3), run(held), run(widen(held)))
    assert lora.merge(held | adapter).keys() == (held | adapter).keys()


@pytest.mark.parametrize("tied", [True, False])
def test_decoding_among_some_ids_gives_what_a_mask_gives(tied):
    blueprint, ids, among = decoder(16, 1, tied), np.array([[3, 4, 5], [6, 7, 0]]), range(15, 21)
    weights, others = {name: normal(*x.shape) for name, x in blueprint.shapes.items()}, np.arange(24) != 17
    masked = jax.jit(partial(decoded, blueprint, allowed=others & np.isin(np.arange(24), among)))(weights, ids)
    found = jax.jit(partial(decoded, blueprint, allowed=others, among=among))(weights, ids)
    np.testing.assert_array_equal(found, masked)
    assert len(np.unique(found)) > 1


@pytest.mark.parametrize(("bits", "work"), [(4, "one row"), (8, "two rows"), (4, "gradient"), (16, "two rows")])
def test_no_program_holds_all_of_its_kernels_widened(bits, work):
    blueprint, ids = decoder(512, 2), np.ones((1 + (work == "two rows"), 2), np.int32)
    kernels = [name for name in blueprint.shapes if name.endswith("kernel")]
    held = blueprint.shapes | dict.fromkeys(kernels, jax.ShapeDtypeStruct((512, 512), jnp.bfloat16))
    held = held if bits == 16 else jax.eval_shape(partial(shrink, names=kernels, bits=bits), held)

    def gradient(weights, ids):
        model = blueprint.bind(weights)
        return jax.grad(lambda x: model(in_order(x, ids > 0)).std())(model.embed(ids))

    compiled = jax.jit(gradient if work == "gradient" else partial(decoded, blueprint)).lower(held, ids).compile()
    assert len(kernels) == 14
    assert compiled.memory_analysis().temp_size_in_bytes < 5 * 512 * 512 * 4
