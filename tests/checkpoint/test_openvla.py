"""OpenVLA's Hub layout, from files that these tests write."""

import hashlib
import itertools
import json
import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from octojax import OctojaxError
from octojax.checkpoint import openvla
from octojax.checkpoint.description import Description
from octojax.nn import backbone_config
from octojax.policy.policy import Policy
from octojax.recipes import resolve
from octojax.training.adaptation import Adaptation
from octojax.training.config import FinetuneConfig
from tests.checkpoint import openvla_files
from tests.checkpoint.openvla_files import NORM_STATS, TEXT, statistics, write_weights
from tests.nn.hollow import located, write_hollow

FRAME = np.random.default_rng(0).integers(256, size=(48, 64, 3), dtype=np.uint8)
DINO = "vision_backbone.featurizer."


@pytest.fixture
def arrays(monkeypatch):
    openvla_files.shrink_towers(monkeypatch)
    return openvla_files.random_weights()


@pytest.fixture
def folder(tmp_path, arrays):
    openvla_files.write_settings(tmp_path, TEXT)
    write_weights(tmp_path, arrays)
    return tmp_path


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_weights_keep_their_values_and_their_type_and_name_no_folder(folder, arrays):
    description, items = openvla.convert(folder)
    weights, packed = items["weights"], arrays[DINO + "blocks.0.attn.qkv.weight"]
    for name, rows in zip(("query", "key", "value"), np.split(packed, 3), strict=True):
        np.testing.assert_array_equal(weights[f"vlm/vision/0/stack/layers/0/attention/{name}/kernel"], rows.T)
    gain = weights["vlm/vision/0/stack/layers/0/mlp_gain"]
    np.testing.assert_array_equal(gain, arrays[DINO + "blocks.0.ls2.scale_factor"].astype("f"))
    assert all((x.dtype == jnp.bfloat16) == name.endswith(("kernel", "embedding")) for name, x in weights.items())
    assert str(folder) not in (stored := description.model_dump_json())
    assert Description.read(json.loads(stored), "") == description
    assert description.model.backbone.vision[0].colours[0][0] == 0.484375


def test_any_part_of_a_packed_tensor_is_read_alone(folder):
    found = located(backbone_config.backbone_config(str(folder)))
    for tensor in (found[f"vision/1/stack/layers/0/attention/{name}/kernel"] for name in ("query", "value")):
        for part in itertools.product([slice(None), slice(0, 4), slice(4, 8)], repeat=2):
            np.testing.assert_array_equal(tensor.read(part), tensor.read()[part])


ON_A_MESH = """
import sys, jax, numpy as np
from octojax.axes import MeshConfig
from octojax.nn.backbone_config import VlmConfig
from octojax.nn.vlm import load_backbone
from octojax.sharding.mesh import make_mesh

config = VlmConfig.model_validate_json(sys.argv[1])
whole, divided = load_backbone(config), load_backbone(config, mesh=make_mesh(MeshConfig(fsdp=2, tensor=2)))
assert not divided.vision[0].stack.layers[0].attention.value.kernel[...].is_fully_replicated
jax.tree.map(np.testing.assert_array_equal, jax.tree.leaves(whole), jax.tree.leaves(divided))
"""


@pytest.mark.slow
def test_four_devices_read_the_weights_that_one_does(folder):
    command = [sys.executable, "-c", ON_A_MESH, backbone_config.backbone_config(str(folder)).model_dump_json()]
    subprocess.run(command, env=os.environ | {"JAX_NUM_CPU_DEVICES": "4"}, check=True)


def test_a_token_becomes_the_middle_of_its_bin_between_the_quantiles(folder, arrays):
    # With nothing from the layers, each token's embedding alone picks the next one.
    chain, table, head = [29_871, 31_999, 31_744, 31_745, 31_872, 31_900, 31_800, 31_760], *np.zeros((2, 32_064, 8))
    table[chain], head[chain[1:]] = np.eye(8), np.eye(8)[:7]
    head[5] = 2  # likelier still, and no action
    arrays |= {name: 0 * x for name, x in arrays.items() if name.endswith(("o_proj.weight", "down_proj.weight"))}
    planted = {"model.embed_tokens": table, "lm_head": head, "model.norm": np.ones(8)}
    write_weights(folder, arrays | {f"language_model.{name}.weight": x.astype("f") for name, x in planted.items()})
    description, items = openvla.convert(folder)
    policy, middles = Policy(description, items["weights"]), (np.array([0, 254, 254, 127, 99, 199, 239]) + 0.5) / 255

    for robot, camera in ("bridge_orig", "image_0"), ("kuka", "image"):
        low, high = (np.array(NORM_STATS[robot]["action"][key]) for key in ("q01", "q99"))
        [found] = policy.predict({camera: FRAME}, "Lift the PLATE", robot=robot)
        np.testing.assert_allclose(found, [*(low + middles * (high - low))[:6], 2 * middles[6] - 1], atol=1e-6)
    unmasked = policy.predict({"image_primary": FRAME}, "lift", robot="mine")[0, 6]
    assert unmasked == pytest.approx(0.25 + 0.5 * middles[6])

    task = policy.prepare([{"image_0": FRAME}], ["Lift the PLATE"], robot="bridge_orig").task
    words = np.array(description.text().words)[task.tokens[task.token_mask]]
    assert "".join(words) == " In: What action should the robot take to lift the plate?\nOut: ".replace(" ", "▁")
    assert "kuka, mine." in description.provenance.notes[0]


def test_a_fine_tuned_model_has_its_own_statistics_and_may_be_cropped(folder):
    (folder / "dataset_statistics.json").write_text(json.dumps({"libero_spatial": (own := statistics(3))}))
    whole, cropped = (openvla.convert(folder, crop)[0] for crop in (False, True))
    assert [one.augmentation["primary"].centre_box()[2] for one in (whole, cropped)] == pytest.approx([1, 0.9**0.5])
    [(name, body)] = cropped.robots.items()
    assert (name, body.spec.name, list(body.cameras)) == ("libero_spatial", "libero_spatial_no_noops", ["primary"])
    commands = body.spec.actions_to_robot(body.action.decode(np.array([[[1.0] * 7, [-1] * 6 + [0]]])))["action"][0]
    np.testing.assert_allclose(commands, [[*own["action"]["q99"][:6], -1], [*own["action"]["q01"][:6], 1]], atol=1e-6)


def test_fine_tuning_trains_float32_copies(folder):
    description, items = openvla.convert(folder)
    start, fresh = Adaptation(FinetuneConfig(), description, description), description.blueprint("float32").shapes
    weights = jax.eval_shape(start.weights, fresh, items["weights"], jax.random.key(0))
    assert {x.dtype.name for x in weights.values()} == {"float32"}


def test_robots_may_differ_in_width(folder):
    edit(folder / "config.json", norm_stats={"bridge_orig": statistics(0, 3), "two": statistics(1, 14)})
    description = openvla.convert(folder)[0]
    assert [body.action.mask.sum() for body in description.robots.values()] == [3, 14]
    assert description.layout.action_width == description.layout.template.action_length == 14


@pytest.mark.parametrize("config", [None, "", "[]", "{", '{"model": {}}', '{"model_type": "llama"}'])
def test_another_folder_is_not_taken_for_one(tmp_path, config):
    if config is not None:
        (tmp_path / "config.json").write_text(config)
    assert not openvla.holds(tmp_path)
    with pytest.raises(OctojaxError, match="no OpenVLA checkpoint"):
        openvla.convert(tmp_path)


def _action(**changes):
    return {"norm_stats": {"mine": {"action": statistics(0)["action"] | changes}}}


@pytest.mark.parametrize(
    ("file", "changes", "message"),
    [
        ("config", {"llm_backbone_id": "vicuna-v15-7b"}, "llm_backbone_id"),
        ("config", {"timm_model_ids": ["vit_so400m_patch14_siglip_224"]}, "has the towers"),
        ("config", {"norm_stats": None}, "norm_stats"),
        ("config", {"norm_stats": {}}, "norm_stats"),
        ("config", _action(q99=None), r"mine\.action\.q99"),
        ("config", _action(q99=[float("nan")] * 7), "finite"),
        ("config", _action(q99=[-1] * 7), "above q99"),
        ("config", _action(mask=[True]), "one value for each column"),
        ("config", {"pad_to_multiple_of": 0}, "should have 32,064 tokens"),
        ("config", {"text_config": None}, "text_config"),
        ("config", {"text_config": TEXT | {"intermediate_size": 16}}, "does not fit"),
        ("preprocessor_config", {"image_resize_strategy": "letterbox"}, "resize-naive"),
        ("preprocessor_config", {"input_sizes": [[3, 384, 384]] * 2}, "input_sizes"),
        ("preprocessor_config", {"tvf_normalize_params": []}, "tvf_normalize_params"),
        ("preprocessor_config", {"tvf_normalize_params": [{"mean": [0] * 3, "std": [0] * 3}] * 2}, "colours"),
    ],
)
def test_settings_that_would_be_run_wrongly_are_refused(folder, file, changes, message):
    edit(folder / f"{file}.json", **changes)
    assert openvla.holds(folder)
    with pytest.raises(OctojaxError, match=message):
        openvla.convert(folder)


@pytest.mark.parametrize(
    ("name", "array", "message"),
    [
        (DINO + "blocks.0.ls1.scale_factor", None, "attention_gain is absent"),
        (DINO + "blocks.0.attn.qkv.weight", np.ones((25, 8), "f"), "does not fit"),
        (DINO + "blocks.0.scale.weight", np.ones((8, 8), "f"), "has no place"),
        ("projector.fc3.weight", np.full((8, 8), np.nan, jnp.bfloat16), "NaN"),
        ("projector.fc3.weight", np.ones((8, 8), np.int8), "not quantized"),
    ],
)
def test_weights_that_are_absent_spare_or_broken_are_refused(folder, arrays, name, array, message):
    write_weights(folder, {key: x for key, x in (arrays | {name: array}).items() if x is not None})
    with pytest.raises(OctojaxError, match=message):
        openvla.convert(folder)


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("action_head--150000_checkpoint.pt", "", "OpenVLA-OFT"),
        ("tokenizer.json", lambda: openvla_files.tokenizer(space=900), "29871 for a space"),
        ("dataset_statistics.json", "{}", r"dataset_statistics\.json"),
        ("model-00002-of-00003.safetensors", "version https://git-lfs", "is damaged"),
    ],
)
def test_files_that_belong_to_something_else_are_refused(folder, name, contents, message):
    (folder / name).write_text(contents() if callable(contents) else contents, encoding="utf-8")
    with pytest.raises(OctojaxError, match=message):
        openvla.convert(folder)


@pytest.mark.slow
def test_the_recipe_finds_each_weight_among_the_released_tensors(tmp_path):
    """The digest is of the names and shapes in the headers of openvla/openvla-7b at 47a0ec7."""
    shapes = openvla_files.inventory(backbone_config.LanguageConfig(vocab_size=32_064).model_dump())
    listing = "\n".join(f"{name} {shape}" for name, shape in sorted(shapes.items()))
    assert hashlib.sha256(listing.encode()).hexdigest().startswith("99212ba7b2a20bff01a94924f7787248")
    write_hollow(tmp_path / "model.safetensors", shapes)
    openvla_files.write_settings(tmp_path, {"vocab_size": 32_064})

    config = backbone_config.backbone_config(str(tmp_path))
    assert config == backbone_config.openvla(str(tmp_path))
    assert resolve("openvla").model.backbone == backbone_config.openvla("openvla/openvla-7b")
    assert sum(np.prod(tensor.shape) for tensor in located(config).values()) == 7_498_156_704
