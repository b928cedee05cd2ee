"""A small OpenVLA in 8 and 4 bits: loaded, fine-tuned under LoRA, resumed, exported and planned."""

import shutil
from functools import partial

import jax
import numpy as np
import pytest
from typer.testing import CliRunner

import octojax
from octojax import OctojaxError
from octojax.checkpoint import shards, store
from octojax.checkpoint.store import Checkpoint
from octojax.cli.main import app
from octojax.data.mixture import Mixture
from octojax.nn import lora, quantized
from octojax.policy import Policy
from octojax.recipes import resolve
from octojax.recipes.finetune import finetuning
from octojax.recipes.plan import Planner
from octojax.sharding.chips import Devices
from octojax.sim import Tabletop
from octojax.training.setup import Setup, describe
from tests.support import assert_same

SMALL = {"model.backbone.language.num_hidden_layers": 1, "data.cameras.wrist": None, "model.film": False}
QLORA = {"finetune.mode": "lora", "finetune.bits": 4, "steps": 2, "batch_size": 2, "save_every": 1}
QLORA |= {"validation_frames": 2, "data.validation_share": 0, "optimizer.learning_rate": 1}
QLORA |= {"finetune.lora.layers": ["vlm/decoder/layers/0/up", "vlm/decoder/head"]}
LAYER = "vlm/decoder/layers/0/up"


@pytest.fixture(scope="module")
def base(recordings, tmp_path_factory):
    config, rng = resolve("openvla-tiny", [recordings["gantry"]], SMALL), np.random.default_rng(0)
    description = describe(config, Mixture(config.data), None)
    shapes = description.blueprint("float32").shapes
    weights = {
        name: rng.standard_normal(x.shape, "f") * x.shape[0] ** -0.5 + name.endswith("scale")
        for name, x in shapes.items()
    }
    with store.saving(folder := tmp_path_factory.mktemp("base"), keep=1) as saver:
        store.save(saver, 0, {"description": description.model_dump(mode="json")}, {"weights": weights})
    return folder


def actions(policy):
    observation, info = Tabletop("gantry").reset(seed=0)
    return policy.predict(observation, info["instruction"])


def test_an_export_is_quantized_a_layer_at_a_time_and_still_checked(base, tmp_path, monkeypatch, capsys):
    out, read, sizes = octojax.export(base, tmp_path / "policy"), shards.read, []
    monkeypatch.setattr(shards, "read", lambda *args: sizes.append(list(found := read(*args))) or found)
    policy = octojax.load(out, bits=8)
    assert [f"{LAYER}/kernel"] in sizes
    assert "is in 8 bits, and its sample outputs move by a median of 0," in capsys.readouterr().err
    held = policy._sample.args[0]
    assert {held[name].dtype.name for name in quantized.TABLES} == {"bfloat16"}
    assert (held[LAYER + quantized.LEVELS].dtype, f"{LAYER}/kernel" in held) == (np.int8, False)
    np.testing.assert_array_equal(actions(policy), actions(Policy(policy.description, quantized.widen(held))))

    matrix = quantized.Quantized.scaled
    monkeypatch.setattr(quantized.Quantized, "scaled", lambda self, rows: matrix(self, rows)[:, ::-1])
    with pytest.raises(OctojaxError, match="is not the policy that was exported"):
        octojax.load(out, bits=8)


def test_a_damaged_layer_is_refused(base, monkeypatch):
    read = shards.read
    monkeypatch.setattr(
        shards, "read", lambda *args: {name: x + name.startswith(LAYER) for name, x in read(*args).items()}
    )
    with pytest.raises(OctojaxError, match="fails its checksum"):
        Checkpoint.find(base).by_layer(dict)


def test_lora_on_four_bits_resumes_exports_and_reloads(base, recordings, tmp_path, capsys):
    finetune = partial(octojax.finetune, base, [recordings["gantry"]], overrides=QLORA)
    whole = finetune(out=tmp_path / "whole")
    assert "frozen, 4 bits" in capsys.readouterr().out
    shutil.copytree(whole, tmp_path / "broken", ignore=shutil.ignore_patterns("2"))
    stored = Checkpoint.find(whole).weights()
    assert_same(Checkpoint.find(finetune(out=tmp_path / "broken")).weights(), stored)
    assert "Resuming from step 1" in capsys.readouterr().err

    wanted = quantized.quantize(Checkpoint.find(base).weights()[f"{LAYER}/kernel"], 4)
    assert_same(quantized.split(stored)[1][LAYER], wanted)
    assert np.abs(stored[LAYER + lora.UP]).max() > 1e-3
    out, plain = octojax.export(whole, tmp_path / "policy"), lora.merge(quantized.widen(stored))
    assert_same(Checkpoint.find(out).arrays("weights"), stored)
    policy = octojax.load(out, bits=4)
    np.testing.assert_array_equal(actions(policy), actions(Policy(policy.description, plain)))
    with pytest.raises(OctojaxError, match="fine-tuned on 4-bit weights"):
        octojax.load(out, bits=8)

    again = Setup(finetuning(out, [recordings["gantry"]]), tmp_path / "again").initial_state().weights
    jax.tree.map(partial(np.testing.assert_allclose, atol=1e-6), again, plain)


def test_the_plan_counts_packed_weights_divided_over_a_mesh():
    settings = SMALL | {"finetune.mode": "lora", "model.backbone.language.pretrained": "a/b"}
    settings |= {"data.language.tokenizer": "a/b", "mesh.fsdp": 2, "mesh.tensor": 2, "finetune.lora.rank": 1}
    settings |= {"model.backbone.language.vocab_size": 64}
    full, packed = (
        Planner(resolve("openvla-tiny", overrides=settings | {"finetune.bits": bits}), Devices.named("tpu-v4-8"))
        for bits in (None, 4)
    )
    assert packed.trainer.shapes.weights[LAYER + quantized.LEVELS].sharding.spec == jax.P("fsdp", "tensor")
    kernels, tables = 4 * 64 * 64 + 3 * 64 * 128, 64 * 64 * (1 / 2 + 1 / 2)
    assert full.cost.weights - packed.cost.weights == kernels * (4 - 4.5 / 8) / 4 + tables * 2


def test_bits_that_make_no_sense_are_refused(base):
    with pytest.raises(OctojaxError, match=r"bits needs finetune\.mode=lora"):
        finetuning(base, ["data"], overrides={"finetune.bits": 4})
    for command in (["serve", "--port", "0"], ["eval", "--env", "tabletop"]):
        assert "bits must be 8 or 4" in str(CliRunner().invoke(app, [*command, str(base), "--bits", "3"]).exception)
