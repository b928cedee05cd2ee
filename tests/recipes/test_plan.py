import json
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import pytest
from typer.testing import CliRunner

from octojax import OctojaxError
from octojax.axes import MeshConfig
from octojax.cli.main import app
from octojax.recipes import resolve
from octojax.recipes.plan import Planner
from octojax.recipes.summary import nominal_description
from octojax.sharding.chips import CHIPS, Devices
from octojax.sharding.mesh import described_mesh, make_mesh
from octojax.training import cost
from octojax.training.step import Trainer

SMALL = ["--set", "model.head.blocks=0", "--set", "model.depth=3"]


def plan(*arguments):
    result = CliRunner().invoke(app, ["plan", "octo-tiny", *SMALL, *arguments], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize(
    ("name", "known_as", "size", "hosts", "islands"),
    [
        ("tpu-v4-128", "tpu-v4-128", 64, 16, 1),
        ("V5P-8", "tpu-v5p-8", 4, 1, 1),
        ("v5litepod-256", "tpu-v5e-256", 256, 64, 1),
        ("tpu-v5e-256-x2", "tpu-v5e-256-x2", 512, 128, 2),
        ("v6e-8", "tpu-v6e-8", 8, 1, 1),
        ("H100x32", "h100-x32", 32, 4, 4),
        ("a100-80-x4", "a100-80gb-x4", 4, 1, 1),
        ("rtx-4090", "rtx4090-x1", 1, 1, 1),
        ("cpu-x12", "cpu-x12", 12, 1, 1),
    ],
)
def test_names_of_devices(name, known_as, size, hosts, islands):
    devices = Devices.named(name)
    assert (devices.name, devices.size, devices.hosts, devices.islands) == (known_as, size, hosts, islands)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("h1000-x8", "Did you mean 'h100'"),
        ("tpu-v6-8", "Did you mean 'tpu-v6e'"),
        ("a100-x8", "a100-40gb or a100-80gb"),
        ("h100-8", "must be h100-xN"),
        ("h100-x12", "whole hosts of 8"),
        ("h100-x0", "must be h100-xN"),
        ("tpu-v4", "cores, two to a chip"),
        ("tpu-v4-12", "multiple of 8"),
        ("tpu-v5e-512", "up to 256"),
        ("", "no known devices"),
    ],
)
def test_wrong_names_of_devices(name, message):
    with pytest.raises(OctojaxError, match=message):
        Devices.named(name)


def test_the_figures_with_a_text_encoder_that_is_never_downloaded():
    settings = ["--set", "data.language.encoder=google-t5/t5-base", "--set", "optimizer.ema=0.9", "--steps", "900"]
    report = json.loads(plan("--devices", "tpu-v4-128-x2", "--batch-size", "1024", "--json", *settings))
    memory, weights, encoder = report["memory"], 4 * report["parameters"], 4 * 109_628_544
    assert (report["mesh"], report["steps"]) == ({"data": 128, "fsdp": 1, "tensor": 1}, 900)
    assert (memory["weights"], memory["text_encoder"], report["fits"]) == (weights, encoder, True)
    assert memory["optimizer"] == pytest.approx(3 * weights, abs=64)
    assert memory["total"] == sum(size for name, size in memory.items() if name not in ("total", "usable"))
    assert report["checkpoint_bytes"] == pytest.approx(4 * weights + encoder, abs=64)
    assert report["communication"]["data"]["crosses_network"]
    assert report["host"]["per_step"]["samples"] == 32
    seconds = report["flops_per_step"] / (0.4 * 128 * 275e12)
    assert report["host"]["per_second"]["samples"] == pytest.approx(32 / seconds)


def test_a_run_that_does_not_fit_is_told_what_would():
    text = plan("--devices", "l4", "--batch-size", str(1 << 18))
    assert "It does not fit" in text
    assert all(word in text for word in ("exact", "estimate", "cores for loading", "storage requests"))
    remedy = next(line.split()[:2] for line in text.splitlines() if "--set accumulation" in line)
    assert "It fits" in plan("--devices", "l4", "--batch-size", str(1 << 18), *remedy)


def test_large_weights_are_divided_by_default_and_hopeless_ones_are_said_to_be():
    wide = ["--set", "model.width=16384", "--set", "model.depth=2"]  # 34 GB of state, for shares of at most 16
    assert json.loads(plan("--devices", "h100-x8", "--json", *wide))["mesh"] == {"data": 2, "fsdp": 4, "tensor": 1}
    assert "are not enough" in plan("--devices", "l4", *wide)


def test_what_training_would_refuse_is_refused():
    for settings, message in [
        ({"batch_size": 100}, "multiple of data x fsdp"),
        ({"mesh.tensor": 16, "model.heads": 16}, "one slice or GPU host"),
        ({"data.language.encoder": "someone/t5"}, "not known without a download"),
    ]:
        with pytest.raises(OctojaxError, match=message):
            Planner(resolve("octo-tiny", overrides=settings), Devices.named("h100-x16"))


def test_flops_of_loops_and_of_a_strided_convolutions_gradient():
    def work(x, kernel):
        y = jax.lax.conv_general_dilated(x, kernel, (2, 2), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))
        return jax.lax.scan(lambda y, _: (y @ jnp.ones((7, 7)), None), y, length=5)[0].sum()

    inputs = jnp.ones((2, 8, 8, 3)), jnp.ones((3, 3, 3, 7))
    convolution, loop = 2 * (2 * 4 * 4 * 7) * 27, 5 * 2 * (2 * 4 * 4 * 7) * 7
    assert cost.product_flops(jax.make_jaxpr(work)(*inputs).jaxpr) == convolution + loop
    assert cost.product_flops(jax.make_jaxpr(jax.grad(work, (0, 1)))(*inputs).jaxpr) == 3 * convolution + 2 * loop


def trainer(mesh, head_only=False, **settings):
    config = resolve("octo-tiny", overrides={"model.head.blocks": 0} | settings)
    shapes = (description := nominal_description(config)).blueprint("float32").shapes
    adaptation = SimpleNamespace(shapes=shapes, trainable={name for name in shapes if name.startswith("head/")})
    return Trainer(config, description, mesh, adaptation if head_only else None)


def test_model_flops_leave_out_recomputation_and_frozen_weights():
    flops = cost.model_flops(trainer(make_mesh(MeshConfig())))
    mesh = described_mesh((2, 2, 2), CHIPS["h100"])
    assert cost.seconds_at_peak(trainer(mesh, remat="layers", accumulation=2)) == pytest.approx(flops / (8 * 989e12))
    assert 0.3 < cost.model_flops(trainer(mesh, head_only=True)) / flops < 0.5


def test_an_unknown_peak_costs_no_trace(monkeypatch):
    monkeypatch.delattr(cost, "model_flops")
    assert cost.seconds_at_peak(trainer(make_mesh(MeshConfig()))) is None
