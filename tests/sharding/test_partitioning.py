"""What XLA's partitioner makes of the rules, and how near the plan comes to it."""

import math
import re
from collections import Counter

import pytest

from benchmarks.compiled import Collective
from benchmarks.planning import on_cpu_devices
from octojax.recipes import resolve
from octojax.recipes.summary import nominal_description
from octojax.sharding.chips import CHIPS
from octojax.sharding.mesh import described_mesh
from octojax.training.cost import traced_update
from octojax.training.step import Trainer

STEM_KERNEL = 8, 8, 6, 32


@pytest.fixture(scope="module")
def found():
    return on_cpu_devices("-m", "tests.sharding.partitioned")


def test_the_plan_is_near_xlas_own_analysis(found):
    assert found["alone"]["memory_ratio"] == pytest.approx(1, abs=0.2)
    assert found["mesh"]["memory_ratio"] == pytest.approx(1, abs=0.2)
    assert [found["mesh"][f"{axis}_ratio"] for axis in ("data", "tensor")] == pytest.approx([1, 1], abs=0.02)
    assert 1 <= found["mesh"]["fsdp_ratio"] < 1.25  # XLA gathers the weights outside the stack once for both pieces
    ours, with_elementwise_work = found["flops"]
    assert 0.95 < ours / with_elementwise_work < 1


def test_pieces_on_a_mesh_give_the_gradient_of_the_whole_batch_on_one_device(found):
    assert found["gradient_error"] < 1e-4


def test_the_partitioner_follows_the_rules(found):
    exchanges = [
        Collective(kind, tuple(axes), tuple(shape), *rest) for kind, axes, shape, *rest in found["collectives"]
    ]
    assert {(one.kind, one.axes) for one in exchanges if one.bytes > 64} == {
        ("all-gather", ("fsdp",)),
        ("all-reduce", ("fsdp",)),
        ("all-reduce", ("data",)),
        ("all-reduce", ("tensor",)),
    }
    # A device has 2 rows of 178 tokens in each of 2 pieces, and 2 of the 3 layers are in the loop.
    gathered = Counter((one.shape, one.times) for one in exchanges if one.kind == "all-gather")
    assert not [shape for shape, _ in gathered if shape[0] in (2 * 2, 2 * 4, 2 * 356) and shape != STEM_KERNEL]
    assert gathered[(96, 160), 2 * 2] == 2  # one layer's at a time, forwards and backwards
    summed = Counter((one.shape, one.times) for one in exchanges if one.axes == ("tensor",))
    assert summed[(356, 96), 2 * 2] == 4  # attention and the MLP, forwards and backwards
    assert {one.times for one in exchanges if one.axes == ("data",)} == {1}


def test_initialization_makes_each_device_its_own_part(found):
    assert {"768,48", "10,64,48", "48,160"} <= set(found["initialized"])
    assert not {"768,96", "10,64,96", "96,320"} & set(found["initialized"])


def lowered(chip, shape, platform, recipe="octo-base", **settings):
    config = resolve(recipe, overrides=settings)
    trainer = Trainer(config, nominal_description(config), described_mesh(shape, CHIPS[chip]))
    text = traced_update(trainer).lower(lowering_platforms=(platform,)).as_text()
    assert f"mhlo.num_partitions = {trainer.mesh.size} " in text
    assert ("stablehlo.convolution" if recipe == "octo-base" else "stablehlo.while") in text
    assert "xbf16>" in text
    return text


@pytest.mark.parametrize("accumulation", [1, 2])
def test_octo_base_lowers_for_256_tpus_with_splash(accumulation):
    text = lowered("tpu-v4", (16, 4, 4), "tpu", accumulation=accumulation)
    assert "tpu_custom_call" in text
    assert all(f"splash_mha_{kernel}" in text for kernel in ("fwd", "dq", "dkv"))


@pytest.mark.parametrize("recipe", ["openvla", "pi0", "pi05"])
def test_the_large_models_lower_for_256_tpus_with_their_weights_divided(recipe):
    text = lowered("tpu-v4", (4, 64, 1), "tpu", recipe, batch_size=256)
    shapes = re.findall(r"%arg\d+: tensor<([\dx]+)xf32> \{([^%]*)", text.partition(") -> (")[0])
    large = [layout for shape, layout in shapes if math.prod(map(int, shape.split("x"))) > 1 << 20]
    assert len(large) > 500
    assert all('"fsdp"' in layout for layout in large)


def test_octo_base_lowers_for_cuda(monkeypatch):
    """With XLA's attention, because cuDNN's can't be lowered without a GPU."""
    monkeypatch.setattr("octojax.sharding.has_cudnn", lambda: False)
    assert "tpu_custom_call" not in lowered("h100", (2, 2, 2), "cuda")
